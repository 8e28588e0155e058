import numpy as np
import pytest
import symusic

import gemdb
from gemdb.common.tables import read_records
from gemdb.music.export import export_songs, midi_bytes
from tests.music.scores import song

MELODY = gemdb.Melody([60, 60, 64.25, 66.6], [0.5, 0.25, 1 / 3, 2], [1, 1.5, 2, 3])
SONG = gemdb.Song(
    "book#1",
    MELODY,
    title="=月の光 untitled",
    metadata={"year": 1890, "Tags": ["slow", "night"]},
    lyrics="la\nla",
    alternatives=(gemdb.Melody([80, 82], [1, 1]),),
)


def test_a_song_reads_back():
    back = song(midi_bytes(SONG))
    assert (back.title, back.metadata, back.lyrics) == (SONG.title, SONG.metadata, SONG.lyrics)
    assert back.alternatives == SONG.alternatives
    assert np.allclose(back.melody.pitches, MELODY.pitches, atol=0.01)
    assert np.allclose(back.melody.onsets, MELODY.onsets, atol=1e-4)
    assert np.allclose(back.melody.durations, MELODY.durations, atol=1e-4)


def test_sixteen_lines_read_back_though_one_channel_is_for_drums():
    lines = tuple(gemdb.Melody([50 + number, 70.25], [1, 1]) for number in range(16))
    assert song(midi_bytes(gemdb.Song("a", lines[0], alternatives=lines[1:]))).lines == lines


def test_another_program_reads_the_notes():
    first = symusic.Score.from_midi(midi_bytes(SONG)).to("second").tracks[0]
    assert first.name == "Melody"
    assert [note.pitch for note in first.notes] == [60, 60, 64, 67]


def test_any_id_gets_its_own_file_in_the_folder(tmp_path):
    ids = ["../up", "a/b", "a:b", "nul", "月" * 300, "book#1", "."]
    paths = export_songs((gemdb.Song(id, MELODY) for id in ids), tmp_path / "out")
    assert {path.parent for path in paths} == {tmp_path / "out"}
    assert len(set(paths)) == len(ids)
    rows = read_records(tmp_path / "out/metadata.csv", required=["file", "id"])
    assert [(row.fields["file"], row.fields["id"]) for row in rows] == [
        (path.name, id) for path, id in zip(paths, ids, strict=True)
    ]


def test_no_file_is_named_after_a_device_of_windows(tmp_path):
    ids = ["CON", "nul ", "aux.1", "Com1", "LPT²", "conin$", "console"]
    paths = export_songs((gemdb.Song(id, MELODY) for id in ids), tmp_path)
    assert [path.stem for path in paths] == [*(f"_{id}" for id in ids[:-1]), "console"]


def test_ids_that_differ_only_in_case_keep_their_own_songs(tmp_path):
    paths = export_songs((gemdb.Song(id, MELODY) for id in ["Reel", "reel"]), tmp_path)
    assert b'"id": "Reel"' in paths[0].read_bytes() and b'"id": "reel"' in paths[1].read_bytes()


def test_only_an_earlier_export_is_replaced(tmp_path):
    for name in "book#1.mid", "metadata.csv":
        (tmp_path / name).write_text("mine")
    assert export_songs([SONG], tmp_path) == export_songs([SONG], tmp_path)
    assert len(list(tmp_path.iterdir())) == 4
    assert (
        (tmp_path / "book#1.mid").read_text() == (tmp_path / "metadata.csv").read_text() == "mine"
    )


def test_a_file_in_place_of_the_folder_is_an_error(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(gemdb.InputError, match="out"):
        export_songs([SONG], tmp_path / "out")


def test_a_later_export_keeps_the_rows_of_the_other_songs(tmp_path):
    export_songs([SONG, gemdb.Song("a/b", MELODY)], tmp_path)
    export_songs([SONG], tmp_path)
    rows = read_records(tmp_path / "metadata.csv", required=["id"])
    assert [row.fields["id"] for row in rows] == ["a/b", SONG.id]


def test_a_title_from_a_name_that_is_no_unicode_reads_back():
    assert song(midi_bytes(gemdb.Song("caf\udce9", MELODY))).title == "caf\udce9"


def test_the_folder_is_a_path_that_may_begin_at_home(tmp_path, home):
    assert export_songs([SONG], "~/out") == [tmp_path / "out/book#1.mid"]
    for folder in None, "", "a\0":
        with pytest.raises(gemdb.InputError, match="folder"):
            export_songs([SONG], folder)


def test_files_that_were_edited_by_hand_are_not_replaced(tmp_path):
    [midi] = export_songs([SONG], tmp_path)
    table = tmp_path / "metadata.csv"
    midi.write_bytes(midi.read_bytes().replace(b"\x90\x3c", b"\x90\x3e"))
    table.write_bytes(table.read_bytes().replace(b"1890", b"1891"))
    edited = midi.read_bytes(), table.read_bytes()
    for _ in range(2):
        assert export_songs([SONG], tmp_path) == [tmp_path / "book#1-2.mid"]
    assert (midi.read_bytes(), table.read_bytes()) == edited
    [row] = read_records(tmp_path / "metadata-2.csv", required=["id"])
    assert (row.fields["file"], row.fields["year"]) == ("book#1-2.mid", "1890")


def test_an_untouched_export_is_replaced_by_the_song_as_it_is_now(tmp_path):
    export_songs([SONG], tmp_path)
    [midi] = export_songs([gemdb.Song(SONG.id, MELODY, "New")], tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [midi.name, "metadata.csv"]
    assert song(midi.read_bytes()).title == "New"
