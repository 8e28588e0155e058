import numpy as np
import pytest

import gemdb
from gemdb.audio.query import read_query
from gemdb.music.melody import hz_of
from tests.audio.sounds import heard

PITCHES = [57, 59, 0, 64]
ROWS = list(zip(np.arange(120) / 100, np.repeat(PITCHES, 30), strict=True))


def table(header, row):
    lines = [row(time, pitch, float(hz_of(pitch)) * bool(pitch)) for time, pitch in ROWS]
    return "\n".join(filter(None, [header, *lines]))


CREPE = table("time,frequency,confidence", lambda t, p, hz: f"{t},{hz or 80},{0.9 if p else 0.1}")
TABLES = {
    "CREPE": CREPE,
    "CREPE without its header": CREPE.partition("\n")[2],
    "German Excel": CREPE.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "a title": f"My hum\n\n{CREPE}\n,,\n",
    "Sonic Visualiser": table("", lambda t, p, hz: f"{t + 7},{hz}," if p else ""),
    "Sonic Visualiser labels": table("TIME,VALUE,LABEL", lambda t, p, hz: p and f"{t},{hz},sung"),
    "labels first": table("take,time,hz", lambda t, p, hz: f"mine,{t},{hz}"),
    "Melodia": table("", lambda t, p, hz: f"{t}\t{hz or -220}"),
    "Praat": table("Time_s   F0_Hz", lambda t, p, hz: f"{t}   {hz or '--undefined--'}"),
    "pandas": table(",time,f0", lambda t, p, hz: f"{round(t * 100)},{t},{hz or ''}"),
    "swift-f0": table(
        "timestamp,pitch_hz,confidence,voiced",
        lambda t, p, hz: f"{t},{hz},0.9,true" if p else f"{t},99,0.1,false",
    ),
    "swapped columns": table("Frequency (Hz),Time (ms)", lambda t, p, hz: f"{hz},{t * 1000}"),
    "a row of units": table("time,pitch\nms,Hz", lambda t, p, hz: f"{t * 1000},{hz}"),
    "durations": table("", lambda t, p, hz: f"{t},{hz},0.01"),
    "durations first": table("", lambda t, p, hz: f"{t},0.01,{hz}"),
    "ten rows a second": table("time,hz", lambda t, p, hz: not t * 10 % 1 and f"{t + 1},{hz}"),
    "MIDI numbers": table("", lambda t, p, hz: f"{t} {p}"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("kind", TABLES)
def test_tables_of_time_and_pitch(kind, encoding):
    track = read_query(TABLES[kind].encode(encoding))
    assert heard(track, notes=4) == pytest.approx(PITCHES, abs=0.01)


@pytest.mark.parametrize("text", ["0\n60.5\n61\n", "0\r\n60,5\r\n61\r\n\r\n", "nan\n60.5\n61"])
def test_pv(tmp_path, text):
    (tmp_path / "hum.PV").write_text(text, newline="")
    track = read_query(tmp_path / "hum.PV")
    assert (track.pitches.tolist(), track.rate) == ([0, 60.5, 61], 31.25)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("220\n220\n247", "line 3: 247 is not a MIDI pitch"),
        ("0,98\n0.01,98\n0.02,110", "Hz or MIDI"),
        ("0,220\n0.5,220\n1,247", "0.5 apart"),
        ("0,220\n0,220\n0,247", "different times"),
        ("0,220\n0.01,220\n0.02,220\n1e9,247", "minutes long"),
        ("time,hz\n0,\n0.01,\n0.02,", "'hz' is empty"),
        ("time,confidence\n0,0.9\n0.01,0.8\n0.02,0.9", "no column holds pitches"),
        pytest.param("60\n" * 1_000_000 + "x", "minutes long", id="refused unread"),
        ("0,220\n0.01,inf\n0.02,220", "line 2"),
    ],
)
def test_an_unclear_table_gets_its_cause(text, cause):
    with pytest.raises(gemdb.InputError, match=cause):
        read_query(text.encode())
