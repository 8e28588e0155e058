"""Asking for a song, and what the page answers."""

import numpy as np
from playwright.sync_api import expect

import gemdb
from gemdb import starter
from gemdb.audio.decode import decode
from gemdb.common.tables import read_records
from gemdb.music.melody import midi_of
from gemdb.web.access import Access
from tests.audio.sounds import encode
from tests.web.browser.steps import (
    TOKEN,
    TYPED_ODE,
    button,
    drop,
    fits_a_phone,
    sing,
    type_melody,
    upload,
)
from tests.web.running import running

ABC_ODE = "X:1\nT:Guess\nM:4/4\nL:1/4\nK:D\nFFGA|AGFE|\nDDEF|F>EE2|"
TYPED_BIRTHDAY = "G4 G4 A4 G4 C5 B4 G4 G4 A4 G4 D5 C5"
# Each request waits in `held` until the test lets it `fail` or gives its `answer`, aborted or not.
HOLD_REQUESTS = """() => {
    const send = fetch;
    window.held = [];
    window.fetch = (address, { signal, ...options }) =>
        new Promise((succeed, fail) => {
            async function answer() {
                const response = await send(address, options);
                const json = await response.json();
                succeed(Object.assign(response, { json: () => json }));
            }
            held.push({ signal, fail, answer });
        });
}"""


def test_the_microphone_is_heard_at_its_pitch(visit, tunes):
    page = visit(tunes, sings=False)
    button(page, "Start recording").click()
    page.wait_for_function("() => notesHeard.has('A4')")


def test_from_the_button_to_the_title_the_playback_and_the_label(visit, db, data):
    hums = read_records(data / "hums" / "mir.csv", required=["query", "song"])
    birthday = [row.fields["query"] for row in hums if row.fields["song"] == "mir-00020"]
    hum = encode(decode(data / "hums" / birthday[1]).samples)
    page = visit(db)

    page.get_by_role("button", name="Start recording").press("Space")
    sing(page, hum, 0, 6)
    expect(page.locator("#verdict")).to_have_text("Best guesses so far")
    assert page.locator("#live path").get_attribute("d").count("L") > 20
    sing(page, hum, 6, 15)
    expect(page.locator("#verdict")).to_have_text("Best match")  # The silence at its end stops it.
    best = page.locator(".match").first
    expect(best.get_by_role("heading")).to_have_text(db["happy-birthday"].title)
    assert best.locator("path.hum").get_attribute("d").count("L") > 50

    best.get_by_role("button", name="Play").press("Enter")
    page.wait_for_function("() => tones.length")
    played = midi_of(np.array(page.evaluate("tones"))).round()
    assert len(played) == best.locator("rect").count() > 8
    assert played.astype(np.float32).tobytes() in db["happy-birthday"].melody.pitches.tobytes()

    folder = db.path.with_suffix(".gem.hums")
    assert not folder.exists()
    best.get_by_role("button", name="That’s it").press("Enter")
    expect(page.locator("#kept-note")).to_contain_text("Kept as Happy Birthday")
    [result] = gemdb.evaluate(db, folder / "hums.csv").results
    assert result.rank == 1


def test_a_hum_outlives_a_double_click_and_a_dropped_network(visit, tunes, hum):
    page = visit(tunes)
    verdict, record = page.locator("#verdict"), page.locator("#record")
    record.click()
    sing(page, hum, 0, 6)
    expect(verdict).to_have_text("Best guesses so far")
    page.context.set_offline(True)
    record.dblclick()
    expect(verdict).to_have_text("The server does not answer")
    page.context.set_offline(False)
    button(page, "Try again").click()
    expect(page.locator(".match").first).to_be_visible()
    asked = page.locator("#asked").inner_text()
    assert asked.startswith("For your hum of")

    record.click()  # By mistake. Neither way out of this recording loses the hum before it.
    expect(verdict).to_have_text("Listening…")
    page.keyboard.press("Escape")
    expect(page.locator("#asked")).to_have_text(asked)
    record.click()
    sing(page, encode(np.zeros(16_000)), 0, 2)
    record.evaluate("(button) => { button.click(); button.click(); }")  # As after it stops itself.
    expect(verdict).to_have_text("No tune was heard")
    expect(page.locator("#advice")).to_contain_text("The recording is silent")
    button(page, "Back to the last results").click()
    expect(page.locator("#asked")).to_have_text(asked)
    expect(page.locator(".match").first).to_be_visible()


def test_a_hung_search_ends_and_a_late_answer_is_dropped(visit, tunes):
    page = visit(tunes)
    page.clock.install()
    expect(page.locator("#ideas")).to_contain_text("Searching")
    page.evaluate(HOLD_REQUESTS)
    type_melody(page, TYPED_ODE)
    page.evaluate("held[0].signal.onabort = held[0].fail; 0")
    page.clock.fast_forward(31_000)
    expect(page.locator("#verdict")).to_have_text("The search took too long")

    button(page, "Try again").click()
    type_melody(page, TYPED_BIRTHDAY)
    page.evaluate("held[2].answer()")
    expect(page.locator(".match h3").first).to_contain_text("Happy Birthday")
    page.evaluate("held[1].answer()")
    expect(page.locator(".match h3").first).to_contain_text("Happy Birthday")
    expect(page.locator("#asked")).to_have_text(f"For “{TYPED_BIRTHDAY}”")


def test_each_failure_has_its_own_heading_and_advice(visit, tunes, tmp_path):
    page = visit(tunes, permissions=())

    def says(heading, advice):
        expect(page.locator("#verdict")).to_have_text(heading)
        expect(page.locator("#advice")).to_contain_text(advice)
        assert "da-da-da" not in page.locator("#advice").inner_text()

    button(page, "Start recording").click()
    says("The microphone was refused", "site settings")
    upload(page, "#file", {"photo.jpg": b"\xff\xd8\xff\xe0\x00\x10JFIF\x00\x01"})
    says("This file cannot be searched", "Not a recording")
    upload(page, "#file", {"quiet.wav": encode(np.zeros(32_000))})
    says("This recording cannot be searched", "silent")
    drop(page, tmp_path)
    says("That is a folder", "drop it on the catalogue")
    type_melody(page, "E4 E4 F4 X9 G4 F4")
    says("Check what you typed", "'X9' is not a note")
    type_melody(page, "C4 G4 C#4 A#4 A#3 F#4 C5 D#4 B3 A4 D4 B4 C#4 G#4 A3 F4")
    says("No good match", "may not be in the catalogue")
    assert page.locator(".best").count() == 0
    page.get_by_label("Narrow by keyword").fill("no such words")
    says("No song has “no such words”", "spelling")


def test_a_dropped_hum_abc_and_parsons_code_are_found(visit, tunes, hum, tmp_path):
    page = visit(tunes)
    expect(page.locator("#notations")).to_contain_text("ABC")
    (tmp_path / "hum.wav").write_bytes(hum)
    drop(page, tmp_path / "hum.wav")
    expect(page.locator(".best h3")).to_have_text("Ode to Joy")
    expect(page.locator("#asked")).to_have_text("For hum.wav")
    page.get_by_text("Pruning funnel").click()
    expect(page.locator("#funnel tbody")).to_contain_text("ldtw")

    type_melody(page, ABC_ODE)
    expect(page.locator(".best h3")).to_have_text("Ode to Joy")
    expect(page.locator(".legend span")).to_have_text(["The melody", "Your notes"])
    page.get_by_label("Or type the notes").fill("*RUURDDDDRUURDRURUURDDDDRUUDDR")
    page.keyboard.press("Enter")
    expect(page.locator(".legend span")).to_have_text(["The melody"])
    page.get_by_label("Or type the notes").fill("E:2 F G G F E D C")  # This is no ABC header.
    page.keyboard.press("Enter")
    expect(page.locator("#asked")).to_have_text("For “E:2 F G G F E D C”")


def test_a_tune_has_one_row_with_its_artist_and_versions(visit, db):
    ode, title = db["ode-to-joy"], "<i>Joy</i> & " + "x" * 80
    db.add(gemdb.Song(ode.id, ode.melody, title, {"composer": "Beethoven"}), replace=True)
    db.add(gemdb.Song("cover", ode.melody, title, {"artist": "The <b>Band</b>"}))
    page = visit(db)
    type_melody(page, TYPED_ODE)
    best = page.locator(".match").first
    best.get_by_text("1 other version").click()
    expect(best.locator("h3")).to_have_text([title, title])
    assert set(best.locator(".artist").all_inner_texts()) == {"Beethoven", "The <b>Band</b>"}
    assert page.locator(".match > .row h3", has_text=title).count() == 1
    assert page.locator("i, b").count() == 0 and fits_a_phone(page)


def test_the_recording_is_played_with_the_token_and_else_the_notes(visit, db, music):
    page = visit(db, access=Access(token=TOKEN))
    audio = starter.hum("greensleeves")
    upload(page, "#file", {"hum.wav": encode(audio.samples, audio.rate)})
    play, source = button(page, "Play the passage of Mine"), page.locator("#player p")
    play.click()
    expect(source).to_have_text("The notes; the recording needs the token")
    assert page.evaluate("tones.length > 8 && !clips.length")

    button(page.locator("#player"), "Unlock").click()
    page.get_by_label("The server printed it").fill(TOKEN)
    with page.expect_request("**/api/sound/mine?*") as asked:
        page.keyboard.press("Enter")
    expect(source).to_have_text("The recording")
    start = float(asked.value.url.split("start=")[1].split("&")[0])
    [(seconds, peak)] = page.evaluate("clips")
    assert 2.5 < start < 5 and 5 < seconds < len(audio.samples) / audio.rate + 1 and peak > 0.02

    button(page, "Stop", exact=True).click()
    (music / "mine.wv").unlink()
    play.click()
    expect(source).to_have_text("The notes; the recording is not available")


def test_a_page_of_an_allowed_origin_calls_the_api(browser, db):
    """The other site is a second server's `/openapi.json`, which loads nothing itself."""
    call = """async ([address, text, token]) => {
        const headers = { "Content-Type": "application/json", Authorization: `Bearer ${token}` };
        const ask = (method, path, body) =>
            fetch(address + path, { method, headers, body: JSON.stringify(body) }).then(
                (answer) => answer.status, () => "blocked");
        return [await ask("POST", "api/search", { text }), await ask("PATCH", "api/songs/x", {})];
    }"""
    with running(db) as site, browser.new_context(bypass_csp=True) as context:
        (page := context.new_page()).goto(f"{site}openapi.json")
        with running(db, access=Access(token=TOKEN, origins={site})) as address:
            assert page.evaluate(call, [address, TYPED_ODE, TOKEN]) == [200, 404]
            assert page.evaluate(call, [address, TYPED_ODE, "wrong"]) == [200, 401]
        with running(db, access=Access(token=TOKEN)) as address:
            assert page.evaluate(call, [address, TYPED_ODE, TOKEN]) == ["blocked", "blocked"]
