"""Every parser that gemdb wrote gives a result or a `gemdb.Error`, quickly, on mangled input.

`GEMDB_TRIALS` sets how many inputs each gets.
"""

import io
import os
import random
import re
import time
import zipfile
from contextlib import suppress
from importlib.resources import files

import mido
import pytest

import gemdb
from gemdb.audio.pitch_table import read_pitch_table
from gemdb.common import tables
from gemdb.matching.files import parse_pipeline
from gemdb.music.read import read_songs
from gemdb.music.typed import parse_typed

TRIALS = int(os.environ.get("GEMDB_TRIALS", 150))
HANG_SECONDS = 10  # Of CPU time, for an input of a few kilobytes.
AWKWARD = [
    *b"0 -1 1e999 nan inf 99999999999999999999 0.000000001 1/0 4294967295 \0 \xff\xfe".split(b" "),
    *b'" , ; { } ( ) [ ] |: :| < > / \n \r \xc2\xb2 \xff\xff\xff\x7f \xef\xbb\xbf'.split(b" "),
]


def midi():
    file = mido.MidiFile()
    for channel in range(2):
        track = file.add_track(f"Part {channel}")
        track.append(mido.MetaMessage("set_tempo", tempo=400_000))
        track.append(mido.Message("program_change", program=40, channel=channel))
        for pitch in [60, 62, 64, 65, 67, 65, 64, 62] * 2:
            track.append(mido.MetaMessage("lyrics", text="la "))
            track.append(mido.Message("note_on", note=pitch - 12 * channel, channel=channel))
            track.append(
                mido.Message("note_off", note=pitch - 12 * channel, channel=channel, time=240)
            )
    file.save(file=(stream := io.BytesIO()))
    return stream.getvalue()


def mxl():
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        container = '<container><rootfiles><rootfile full-path="a.xml"/></rootfiles></container>'
        for name, content in [("META-INF/container.xml", container), ("a.xml", MUSICXML)]:
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


RMID = b"RIFF\0\4\0\0RMIDdata" + len(midi()).to_bytes(4, "little") + midi()
ABC = b"""X:1\nT:One\nM:6/8\nL:1/8\nQ:1/4=120\nK:Ador\n|:"Am"A2B (3cde|1 ^f>g a3-:|2 a3 z3|]\nw:la
\nX:2\nT:Two\nP:AAB\nK:G\nP:A\nV:1\n{g}[GB]4 ~d/2 Z2|\nP:B\n[K:D] c'2 A,2|\n"""
NOTES = "".join(
    f"<note><pitch><step>{step}</step><alter>1</alter><octave>4</octave></pitch>"
    '<duration>2</duration><voice>1</voice><tie type="start"/></note>'
    for step in "CDFG"
)
MUSICXML = f"""<?xml version="1.0" encoding="UTF-8"?><score-partwise><part-list>
<score-part id="P"><part-name>Voice</part-name></score-part></part-list><part id="P">
<measure number="1"><attributes><divisions>2</divisions><transpose><chromatic>-2</chromatic>
</transpose></attributes><sound tempo="90"/>{NOTES}<backup><duration>2</duration></backup>
<barline><ending number="1" type="start"/><repeat direction="backward" times="2"/></barline>
</measure><measure number="2">{NOTES}</measure></part></score-partwise>""".encode()
FREQUENCIES = "".join(f"{row / 50},{220 + row},0.9\n" for row in range(40)).encode()


def as_text(parse):
    return lambda data: parse(data.decode(errors="replace"))


def score(name):
    return lambda data: read_songs(data, name)


PARSERS = {
    "midi": (score("a.mid"), [midi(), RMID]),
    "abc": (score("a.abc"), [ABC]),
    "musicxml": (score("a.xml"), [MUSICXML, mxl()]),
    "typed melody": (
        as_text(parse_typed),
        [b"C4 D#4 Eb4 F G5", b"E E F G | G2 F/2 ^c' z", b"*UUDRDDU", ABC],
    ),
    "pitch table": (
        lambda data: read_pitch_table(data, "hum.csv"),
        [b"time,frequency,confidence\n" + FREQUENCIES, b"0\n60.5\n61\n" * 12],
    ),
    "table": (
        lambda data: tables.read_records(data, required=["query", "song"]),
        [b'Hums\n\nQuery;Song;Singer\na.wav;"o;de";1\nb.wav;\'=x;2\n'],
    ),
    "pipeline": (
        as_text(parse_pipeline),
        [
            preset.read_bytes()
            for preset in sorted(files("gemdb.matching.presets").iterdir(), key=str)
        ],
    ),
}


def mangled(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 5])):
        start = chance.randrange(len(data) + 1)
        end = start + chance.choice([0, 1, 1, 4, 30])
        numbers = [found.span() for found in re.finditer(rb"\d+", data)]
        match chance.randrange(6):
            case 0:
                data[start:end] = chance.randbytes(end - start)
            case 1:
                data[start:end] = data[start:end] * chance.choice([0, 2, 100])
            case 2:
                data[start:end] = chance.choice(AWKWARD)
            case 3 | 4 if numbers:
                data[slice(*chance.choice(numbers))] = chance.choice(AWKWARD)
            case _:
                del data[start:]
    return bytes(data)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", PARSERS)
def test_mangled_input_gives_a_result_or_an_error(name):
    parse, samples = PARSERS[name]
    for sample in samples:
        parse(sample)
    chance = random.Random(name)
    for _ in range(TRIALS):
        data = mangled(chance.choice(samples), chance)
        start = time.thread_time()
        try:
            with suppress(gemdb.Error):
                parse(data)
            assert time.thread_time() - start < HANG_SECONDS
        except Exception as error:
            error.add_note(f"on {data!r}")
            raise
