import os
from pathlib import Path

import numpy as np
import pytest

from gemdb import starter
from gemdb.audio import microphone
from gemdb.audio.simulate import simulate_audio
from tests.audio.sounds import encode, voice


def record(name, id):
    Path(name).write_bytes(encode(starter.hum(id).samples, format="ipod", codec="aac"))
    return name


def test_the_demo_finds_its_synthetic_hum_and_says_that_it_is_one(cli):
    run = cli("demo")
    assert run.code == 0
    assert "synthetic" in run.out
    assert "Best match: Greensleeves" in run.out
    assert not os.listdir()


def test_the_demo_takes_a_recording_and_keeps_its_catalogue(cli):
    for _ in range(2):
        run = cli("demo", record("my hum.m4a", "silent-night"), "--save", "songs.gem")
        assert "Best match: Silent Night" in run.out
        assert "synthetic" not in run.out
    assert len(cli("list", "songs.gem", "--json").json) == len(starter.songs())


def test_json_has_a_line_for_each_hum_in_order(cli, starter_path):
    hums = [record("a.m4a", "danny-boy"), "gone.wav", record("b.m4a", "yankee-doodle")]
    run = cli("search", starter_path, *hums, "-k", 3, "--json")
    first, missing, last = run.json
    assert run.code == 1
    assert missing == {"query": "gone.wav", "error": "gone.wav: no such file"}
    assert set(first) == {"query", "matches", "stats"}
    assert set(first["matches"][0]) == {
        *("id", "title", "score", "confidence", "start", "end"),
        *("artist", "metadata", "versions"),
    }
    assert [line["matches"][0]["id"] for line in (first, last)] == ["danny-boy", "yankee-doodle"]
    assert len(last["matches"]) == 3


@pytest.mark.parametrize(
    "typed",
    [
        "E E F G G F E D C C D E",
        "F#4 F#4 G4 A4 A4 G4 F#4 E4 D4 D4 E4 F#4 F#4:1.5 E4:1/2 E4:2",
        "BBcd dcBA GGAB B>AA2",
        "*RUURDDDDRUURDR",
    ],
)
def test_typed_melodies(cli, starter_path, typed):
    assert cli("search", starter_path, typed, "--json").json[0]["matches"][0]["id"] == "ode-to-joy"


def test_notes_without_quotes_are_one_melody(cli, starter_path):
    (line,) = cli("search", starter_path, *"EEFGGFEDCCDE", "--json").json
    assert line["matches"][0]["id"] == "ode-to-joy"


def test_a_whistle(cli, starter_path):
    whistle = simulate_audio(starter.song("korobeiniki").melody, whistle=True)
    Path("whistle.wav").write_bytes(encode(whistle.samples))
    assert "Best match: Korobeiniki" in cli("search", starter_path, "whistle.wav").out


def test_listening(cli, starter_path, monkeypatch):
    monkeypatch.setattr(
        microphone, "record", lambda seconds, progress: starter.hum("amazing-grace")
    )
    assert "Best match: Amazing Grace" in cli("search", starter_path, "--listen").out


def test_a_poor_match_is_called_one(cli, starter_path):
    Path("x.wav").write_bytes(encode(voice(np.random.default_rng(0).integers(50, 66, 25))))
    run = cli("search", starter_path, "x.wav")
    assert run.code == 0
    assert run.out.startswith(("Nothing matches well", "No song matches"))


def test_keyword(cli, starter_path):
    hum = record("a.m4a", "o-christmas-tree")
    found = cli("search", starter_path, hum, "--keyword", "TANNENBAUM", "--json").json[0]
    assert [match["id"] for match in found["matches"]] == ["o-christmas-tree"]
    assert "No song matches among" in cli("search", starter_path, hum, "--keyword", "zebra").out


def test_a_bad_hum_is_named_once_with_its_cause(cli, starter_path):
    Path("short.wav").write_bytes(encode(voice()[:6000]))
    for command in (["search", starter_path], ["demo"]):
        run = cli(*command, "short.wav")
        assert (run.code, run.err.count("short.wav")) == (1, 1)
        assert "hum for" in run.err


@pytest.mark.parametrize("arguments", [[], ["a.wav", "--listen"], ["a.wav", "-k", "0"]])
def test_mistakes_in_the_command_line(cli, starter_path, arguments):
    assert cli("search", starter_path, *arguments).code == 2
