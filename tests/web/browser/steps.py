"""What the tests of the page do again and again."""

from base64 import b64encode

from playwright.sync_api import expect

TYPED_ODE = "E4 E4 F4 G4 G4 F4 E4 D4 C4 C4 D4 E4"
TOKEN = "a-token-for-tests"
#: Notes what the page plays: the Hz of its `tones`, and the seconds and peak of its `clips`.
#: `notesHeard` has the names of the notes that it showed while it recorded.
LISTEN = """
    window.tones = [];
    window.clips = [];
    const notice = (kind, note) => {
        const start = kind.prototype.start;
        kind.prototype.start = function (when) {
            note(this);
            start.call(this, when);
        };
    };
    notice(OscillatorNode, (tone) => tones.push(tone.frequency.value));
    notice(AudioBufferSourceNode, ({ buffer }) => {
        const peak = buffer.getChannelData(0).reduce((a, b) => Math.max(a, b));
        clips.push([buffer.duration, peak]);
    });
    window.notesHeard = new Set();
    new MutationObserver((changes) => {
        for (const { target, addedNodes } of changes) {
            if (target.id === "note") notesHeard.add(addedNodes[0]?.data);
        }
    }).observe(document, { childList: true, subtree: true });
"""
#: Replaces what the microphone gives with what `sing(base64, from, to)` is given. In real time,
#: a busy machine would drop some of the sound, and a test could miss a passing state.
SING = """
    const port = {};
    Object.defineProperty(AudioWorkletNode.prototype, "port", { value: port });
    window.sing = async (base64, from, to) => {
        const room = new AudioContext();
        const rate = room.sampleRate / Math.floor(room.sampleRate / 16000);
        room.close();
        const wav = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt());
        const sound = await new OfflineAudioContext(1, 1, rate).decodeAudioData(wav.buffer);
        for (let at = from * rate; port.onmessage && at < to * rate; at += 512) {
            const data = new Float32Array(512);
            data.set(sound.getChannelData(0).subarray(at, at + 512));
            port.onmessage({ data });
        }
    };
"""


def sing(page, wav, start, end):
    """Once the page records, let it hear those seconds of `wav`, or of the silence after it."""
    expect(button(page, "Stop and search")).to_be_visible()
    page.evaluate("(given) => sing(...given)", [b64encode(wav).decode(), start, end])


def button(within, name, **options):
    return within.get_by_role("button", name=name, **options)


def type_melody(page, text):
    page.get_by_label("Or type the notes").fill(text)
    button(page, "Find").click()


def upload(page, box, files):
    """Pick `files`, given as `{name: bytes}`."""
    kinds = {"wav": "audio/wav", "jpg": "image/jpeg"}
    picked = [
        {"name": name, "mimeType": kinds.get(name[-3:], "text/plain"), "buffer": content}
        for name, content in files.items()
    ]
    page.set_input_files(box, picked)


def drop(page, *paths):
    """Drop files or folders on the page, as from a file manager."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 200, "y": 200, "data": data})


def pick_song(page, keyword):
    page.locator("#picker [type=search]").fill(keyword)
    expect(page.locator("#picker .tally")).to_contain_text(keyword)
    button(page, "This one").first.click()


def fits_a_phone(page):
    page.set_viewport_size({"width": 320, "height": 640})
    return page.evaluate("document.documentElement.scrollWidth") == 320
