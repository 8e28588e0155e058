import io
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import pytest

import gemdb
from gemdb import KeptHums
from gemdb.songs.hums import TABLE

ODE = "ode-to-joy"


def test_a_table_edited_in_a_spreadsheet_loses_nothing(tmp_path):
    (tmp_path / TABLE).write_text("Song;Query;Notes\n\node;old.wav;a good take\n")
    hums = KeptHums(tmp_path)
    hums.keep(b"new", "hum.wav", song=ODE, singer="")
    assert hums.rows()["old"]["notes"] == "a good take" and len(hums.rows()) == 2


@pytest.mark.parametrize(
    "table", ["no header\n", "query,song\n../a.wav,ode\n", "query,song\na.wav,x\na.mp3,y\n"]
)
def test_a_strange_table_is_left_alone(tmp_path, table):
    (tmp_path / TABLE).write_text(table)
    with pytest.raises(gemdb.StorageError, match=TABLE):
        KeptHums(tmp_path).keep(b"new", "hum.wav", song=ODE, singer="")
    assert (tmp_path / TABLE).read_text() == table


def test_several_writers_lose_no_label(tmp_path):
    def keep(number):
        KeptHums(tmp_path / "hums").keep(bytes([number]), "hum.wav", song=ODE, singer="")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(keep, range(12)))
    assert len(KeptHums(tmp_path / "hums").rows()) == 12


def test_a_backup_has_the_kept_hums(tmp_path):
    with gemdb.open(tmp_path / "songs.gem") as db:
        db.backup(tmp_path / "none.gem")
        hums = KeptHums.beside(db.path)
        id = hums.keep(b"la la", "hum.wav", song=ODE, singer="me").id
        db.backup(tmp_path / "copy.gem")
        (tmp_path / "taken.gem.hums").write_text("mine")
        for taken in ("taken.gem", "none.gem"):
            with pytest.raises(gemdb.InputError, match="already exists"):
                db.backup(tmp_path / taken)
    copy = KeptHums.beside(tmp_path / "copy.gem")
    assert (copy.rows(), copy.recording(id).read_bytes()) == (hums.rows(), b"la la")
    assert copy.folder.stat().st_mode == hums.folder.stat().st_mode
    assert {path.name.removesuffix(".hums") for path in tmp_path.glob("*.hums")} == {
        "songs.gem",
        "copy.gem",
        "taken.gem",
    }
    assert not (tmp_path / "taken.gem").exists()


def test_exported_hums_are_for_their_owner_alone(tmp_path):
    hums, archive = KeptHums(tmp_path / "hums"), io.BytesIO()
    hums.keep(b"la la", "hum.wav", song=ODE, singer="me")
    hums.export(archive, [ODE])
    assert [entry.external_attr >> 16 & 0o77 for entry in ZipFile(archive).infolist()] == [0, 0]
