"""Browsing, editing, adding and syncing songs."""

import numpy as np
from playwright.sync_api import expect

import gemdb
from tests.web.browser.steps import button, drop, fits_a_phone, upload

ONE = b"X:1\nT:One\nK:C\nCEGc BGEC|DFAd cAFD|\n\n"
TWO = b"X:2\nT:Two\nK:G\nGGBB dded|c2A2 B4|\n\n"
THREE = b"X:3\nT:Three\nK:D\nDEFG ABcd|fdAF D4|\n\n"
# The audio clock runs this much faster, so that minutes of music pass in a moment.
HURRY = """() => {
    const { get } = Object.getOwnPropertyDescriptor(BaseAudioContext.prototype, "currentTime");
    Object.defineProperty(AudioContext.prototype, "currentTime", {
        get() { return 100 * get.call(this); },
    });
}"""


def test_the_list_pages_sorts_and_filters(visit, db):
    for id, year in {"ode-to-joy": 1824, "greensleeves": 1580, "happy-birthday": 1893}.items():
        db.update(id, metadata={"heard": year})
    page = visit(db, "catalogue")
    titles = page.locator("#view-catalogue .list h3")
    button(page, "Show more").click()
    expect(titles).to_have_count(len(db))
    page.get_by_label("Sort by").select_option("heard")
    expect(titles.first).to_have_text("Greensleeves")
    page.get_by_label("Direction").select_option("Down")
    expect(titles.first).to_contain_text("Happy Birthday")

    button(page, "Add filter").click()
    page.get_by_label("Field", exact=True).select_option("heard")
    page.get_by_label("Value", exact=True).fill("1500..1850")
    expect(titles).to_have_text(["Ode to Joy", "Greensleeves"])
    expect(page.locator("#view-catalogue .list li").first).to_contain_text("1824")
    assert fits_a_phone(page)
    page.get_by_label("Value", exact=True).fill(">soon")
    expect(page.locator("#view-catalogue .tally")).to_contain_text("needs a number")


def test_a_song_is_opened_edited_and_removed(visit, db):
    fields = {"tags": ["a", "b"], "code": "007", "junk": "x"}
    db.add(gemdb.Song("a/b #1", db["ode-to-joy"].melody, "Cover", fields, "la\r\nla"))
    page = visit(db, "catalogue")
    page.get_by_role("searchbox", name="Search the catalogue").fill("cover")
    button(page, "Open Cover").click()
    editor = page.locator("#editor")
    expect(editor.locator("#song-versions")).to_contain_text("Ode to Joy")
    editor.get_by_label("Title").fill("Freude")
    editor.get_by_label("junk").fill("")
    button(editor, "Add a field").click()
    page.keyboard.type("year")
    editor.get_by_label("Field value").fill("1985")
    page.once("dialog", lambda question: question.dismiss())
    button(editor, "Close").click()  # It asks first, since the changes would be lost.
    button(editor, "Save").click()
    expect(page.locator("#toast")).to_have_text("Saved Freude.")
    song = db["a/b #1"]
    assert (song.title, song.lyrics) == ("Freude", "la\r\nla")
    assert song.metadata == {"tags": ["a", "b"], "code": "007", "year": 1985}

    page.get_by_role("searchbox", name="Search the catalogue").fill("freude 1985")
    button(page, "Open Freude").click()
    page.once("dialog", lambda question: question.accept())
    button(editor, "Remove song").click()
    expect(page.locator("#view-catalogue .tally")).to_contain_text("No song has")
    assert song.id not in db


def test_no_number_of_escapes_loses_changes_that_the_user_keeps(visit, tunes):
    page = visit(tunes, "catalogue")
    button(page, "Open").first.click()
    title = page.locator("#song-title")
    title.fill("Changed")
    page.on("dialog", lambda question: question.dismiss())
    for _ in range(4):
        page.keyboard.press("Escape")
        expect(title).to_be_visible()
    expect(title).to_have_value("Changed")


def test_the_report_of_adding_names_every_file_and_stays(visit, db, tmp_path):
    for album, tune in {"a": ONE, "b": TWO}.items():
        (tmp_path / "cds" / album).mkdir(parents=True)
        (tmp_path / "cds" / album / "track01.abc").write_bytes(tune)
    (tmp_path / "cds" / ".hidden").write_bytes(ONE)
    page = visit(db, "catalogue")
    page.clock.install()
    lines, title = page.locator("#report li"), page.locator("#report h2")
    drop(page, tmp_path / "cds")
    expect(title).to_have_text("2 songs added from 2 files")
    expect(lines).to_have_text([f"cds/{album}/track01.abc: 1 song added" for album in "ab"])

    files = {"track01.abc": ONE, "book.abc": THREE} | {f"{n}.jpg": b"\xff\xd8" for n in range(5)}
    upload(page, "#scores", files)
    expect(title).to_have_text("3 songs added from 9 files · 5 files to check")
    expect(lines.nth(2)).to_have_text("track01.abc: already there")
    expect(lines.last).to_contain_text("4.jpg: not added")
    page.clock.fast_forward(600_000)
    expect(lines).to_have_count(9)
    assert fits_a_phone(page)
    button(page, "Close").click()
    upload(page, "#scores", {"book.abc": THREE + b"X:4\nT:Four\nK:F\nF2c2 BAGc|f3e dcA2|\n"})
    expect(lines).to_have_count(1)
    expect(lines).to_contain_text("1 song added")
    assert [db.browse(title).songs[0].title for title in ("one", "four")] == ["One", "Four"]


def test_a_recording_that_is_added_on_the_page_plays_as_itself(visit, db, lossless):
    page = visit(db, "catalogue")
    upload(page, "#scores", {"mine.wv": lossless})
    expect(page.locator("#report li")).to_have_text("mine.wv: 1 song added")
    page.get_by_role("searchbox", name="Search the catalogue").fill("Åsa")
    button(page, "Play Mine").click()
    expect(page.locator("#player p")).to_have_text("The recording")


def test_a_sync_is_previewed_and_applied(visit, db, tmp_path):
    (folder := tmp_path / "tunes").mkdir()
    (folder / "one.abc").write_bytes(ONE)
    (folder / "two.abc").write_bytes(TWO)
    db.add(folder)
    (folder / "one.abc").unlink()
    (folder / "three.abc").write_bytes(THREE)
    page = visit(db, "catalogue", sync=folder)
    button(page, "Preview").click()
    expect(page.locator("#report li")).to_have_text(
        ["three: would be added", "one: would be removed"]
    )
    assert "one" in db and "three" not in db
    button(page, "Apply").click()
    expect(page.locator("#report h2")).to_have_text("Synced: 1 song added, 1 song removed")
    assert "one" not in db and "three" in db


def test_playback_can_always_be_stopped_and_goes_to_the_end(visit, db):
    pitches = 60 + np.random.default_rng(0).integers(12, size=90)
    db.add(gemdb.Song("long", gemdb.Melody(pitches, [2.0] * 90), "Three minutes"))
    page = visit(db, "catalogue")
    search = page.get_by_role("searchbox", name="Search the catalogue")
    expect(button(page, "Sync folder")).to_be_hidden()
    search.fill("three minutes")
    button(page, "Play Three minutes").click()
    search.fill("ode to joy")  # Its row is gone now.
    expect(button(page, "Play Three minutes")).to_be_hidden()
    button(page, "Stop", exact=True).click()
    expect(page.locator("#player")).to_be_hidden()

    search.fill("three minutes")
    page.evaluate(HURRY)
    page.evaluate("tones.length = 0")
    button(page, "Play Three minutes").click()
    expect(page.locator("#player")).to_be_hidden()
    assert page.evaluate("tones.length") == 90
