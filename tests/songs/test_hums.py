from concurrent.futures import ThreadPoolExecutor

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
