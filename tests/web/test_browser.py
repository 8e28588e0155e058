"""The page in Chromium, with a file for its microphone."""

import shutil
import threading
import zipfile
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

import gemdb
from gemdb.audio.decode import decode
from gemdb.common.tables import read_records
from gemdb.music.melody import midi_of
from gemdb.web.access import Access
from gemdb.web.app import create_app
from gemdb.web.server import bind
from tests.audio.sounds import encode
from tests.conftest import need

TYPED_ODE = "E4 E4 F4 G4 G4 F4 E4 D4 C4 C4 D4 E4"
PATIENCE_MS = 30_000
LISTEN_TO_TONES = """
    window.tones = [];
    const start = OscillatorNode.prototype.start;
    OscillatorNode.prototype.start = function (when) {
        tones.push(this.frequency.value);
        start.call(this, when);
    };
"""

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def microphone(tmp_path_factory):
    """The WAV file that Chromium plays whenever a page begins to record."""
    return tmp_path_factory.mktemp("browser") / "microphone.wav"


@pytest.fixture(scope="module")
def browser(microphone):
    chromium = shutil.which("chromium")
    need(chromium, "chromium")
    fake = [
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone}%noloop",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=fake)


@contextmanager
def running(db, **options):
    server = uvicorn.Server(uvicorn.Config(create_app(db, **options), log_config=None))
    with bind("127.0.0.1", 0) as listener:
        listener.listen()
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def visit(browser):
    """Serve a database, and open its page. It must raise no error and ask no other site."""
    faults = []
    with ExitStack() as stack:

        def open_page(db, *, permissions=("microphone",), **options):
            address = stack.enter_context(running(db, **options))
            context = stack.enter_context(browser.new_context(permissions=permissions))
            page = context.new_page()
            page.on("pageerror", faults.append)
            page.on("request", lambda sent: address[:-1] in sent.url or faults.append(sent.url))
            page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
            page.add_init_script(LISTEN_TO_TONES)
            page.goto(address)
            return page

        yield open_page
    assert not faults


def type_melody(page, text):
    page.get_by_label("Or type the notes").fill(text)
    page.keyboard.press("Enter")


def test_from_the_button_to_the_title_the_playback_and_the_label(visit, db, data, microphone):
    hums = read_records(data / "hums" / "mir.csv", required=["query", "song"])
    birthday = [row.fields["query"] for row in hums if row.fields["song"] == "mir-00020"]
    microphone.write_bytes(encode(decode(data / "hums" / birthday[1]).samples))
    db.search(microphone)  # Any compiling is over before the clock of the recording runs.
    page = visit(db)

    page.get_by_role("button", name="Start recording").press("Space")
    expect(page.locator("#verdict")).to_have_text("Best guesses so far")
    assert page.locator("#live path").get_attribute("d").count("L") > 20
    expect(page.locator("#verdict")).to_have_text("Best match")  # The silence at its end stops it.
    best = page.locator(".match").first
    expect(best.get_by_role("heading")).to_have_text(db["happy-birthday"].title)
    assert best.locator("path.hum").get_attribute("d").count("L") > 50

    best.get_by_role("button", name="Play").press("Enter")
    expect(best.locator(".roll.playing")).to_be_visible()
    played = midi_of(np.array(page.evaluate("tones"))).round()
    assert len(played) == best.locator("rect").count() > 8
    assert played.astype(np.float32).tobytes() in db["happy-birthday"].melody.pitches.tobytes()

    folder = db.path.with_suffix(".gem.hums")
    assert not folder.exists()
    best.get_by_role("button", name="That’s it").press("Enter")
    expect(page.locator("#kept-note")).to_contain_text("Kept as Happy Birthday")
    [result] = gemdb.evaluate(db, folder / "hums.csv").results
    assert result.rank == 1


def test_a_refused_microphone_silence_and_a_weak_match_get_advice(visit, db, microphone):
    page = visit(db, permissions=())
    verdict, advice = page.locator("#verdict"), page.locator("#advice")
    page.get_by_role("button", name="Start recording").click()
    expect(advice).to_contain_text("The microphone was refused")
    expect(verdict).to_have_text("No good match")

    microphone.write_bytes(encode(np.zeros(16_000)))
    page.context.grant_permissions(["microphone"])
    page.get_by_role("button", name="Start recording").click()
    expect(page.locator("#prompt")).to_contain_text("0:01")
    page.get_by_role("button", name="Stop and search").click()
    expect(advice).to_contain_text("The recording is silent")
    expect(verdict).to_have_text("No good match")

    type_melody(page, "C4 G4 C#4 A#4 A#3 F#4 C5 D#4 B3 A4 D4 B4 C#4 G#4 A3 F4")
    expect(advice).to_contain_text("may not be in the catalogue")
    assert page.locator(".best").count() == 0


def test_a_dropped_file_is_narrowed_relabelled_exported_and_deleted(visit, db, hum):
    page = visit(db)
    expect(page.locator("#ideas li").first).to_be_visible()
    dropped = page.evaluate_handle(
        """(text) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([Uint8Array.from(text, (c) => c.charCodeAt())], "hum.wav"));
            return transfer;
        }""",
        hum.decode("latin-1"),
    )
    page.dispatch_event("main", "drop", {"dataTransfer": dropped})
    expect(page.locator(".best h3")).to_have_text("Ode to Joy")
    page.get_by_text("Pruning funnel").click()
    expect(page.locator("#funnel tbody")).to_contain_text("ldtw")
    page.get_by_label("Narrow by keyword").fill("no such words")
    expect(page.locator("#advice")).to_contain_text("no such words")

    page.get_by_role("button", name="It was this song").click()
    page.keyboard.type("greensleeves")
    expect(page.locator("#picker li")).to_have_count(1)
    page.get_by_role("button", name="This one").click()
    expect(page.locator("#kept-note")).to_contain_text("Kept as Greensleeves")

    page.get_by_role("link", name="Kept hums").click()
    play = page.get_by_role("button", name="Play the hum of Greensleeves")
    play.click()
    expect(play).to_have_attribute("aria-pressed", "true")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    archive = zipfile.ZipFile(download.value.path())
    [row] = read_records(archive.read("hums.csv"), required=["query", "song"])
    assert (archive.read(row.fields["query"]), row.fields["song"]) == (hum, "greensleeves")
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Delete the hum").click()
    expect(page.locator("#view-kept .tally")).to_contain_text("None yet")


def test_titles_stay_text_and_the_token_is_asked_for(visit, db):
    title = "<i>Joy</i> & " + "x" * 80
    db.add(gemdb.Song("ode-to-joy", db["ode-to-joy"].melody, title), replace=True)
    page = visit(db, access=Access(token="a-token-for-tests"))
    page.set_viewport_size({"width": 320, "height": 640})
    type_melody(page, TYPED_ODE)
    expect(page.locator(".match h3").first).to_have_text(title)
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    page.get_by_role("button", name="That’s it").first.click()
    page.get_by_label("The server printed it").fill("a-token-for-tests")
    page.keyboard.press("Enter")
    expect(page.locator("#kept-note")).to_contain_text(title)
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#kept-note")).to_contain_text("Say which song")

    page.get_by_role("link", name="Catalogue", exact=True).click()
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#view-catalogue li")).to_have_count(len(db))
    tune = {"name": "new.abc", "mimeType": "text/plain", "buffer": b"X:1\nK:C\nCEGc BGEC|DFAd|\n"}
    page.set_input_files("#scores", tune)
    expect(page.locator("#toast")).to_have_text("1 song added.")
    assert "new" in db and page.locator("i").count() == 0


def test_a_database_of_series(visit, tmp_path):
    rows = np.random.default_rng(0).normal(size=(30, 16)).cumsum(axis=1)
    with gemdb.open_series(tmp_path / "s.gem", length=16, radius=2, normalize="z") as db:
        db.add(rows)
        page = visit(db)
        expect(page.locator("#about")).to_contain_text("30 series")
        page.get_by_role("button", name="Find").click()
        nearest = db.knn(rows[0], 1, exclude=[0]).ids[0]
        expect(page.locator(".best h3")).to_have_text(f"Series {nearest}")
        page.fill("#query", "\n".join(f"{value:.3f}".replace(".", ",") for value in rows[0]))
        page.get_by_role("button", name="Find").click()
        expect(page.locator(".best h3")).to_have_text("Series 0")
