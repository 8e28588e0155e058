from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemdb
from gemdb.common.tables import CsvTable, id_finder, read_records, table_bytes
from gemdb.common.tables.cells import table_text


def read_numbers(saved, **options):
    """The names and the values of the columns of numbers."""
    table = CsvTable(table_text(saved)[0], **options)
    columns = [i for i, kind in enumerate(table.kinds) if kind == "number"]
    names = tuple(table.names[i].lower() for i in columns if table.names)
    return SimpleNamespace(header=names, values=table.numbers(columns))


@pytest.mark.parametrize(
    "saved",
    [
        'id,title\node,"Café, Noël"\nair,\n'.encode(),
        "ID;Title\r\node;Café, Noël\r\nair\r\n".encode("cp1252"),
        "id\ttitle\r\node\tCafé, Noël\r\nair\t\r\n".encode("utf-16"),
        "sep=;\nMy songs, 2020;;\n;;\n; Id ;title;\n;ode; Café, Noël;\n;;\n;air;;".encode(
            "utf-8-sig"
        ),
        "id|title\rode|Café, Noël\rid|title\rair|".encode(),
    ],
    ids=range(5),
)
def test_records_read_the_same_however_they_were_saved(saved):
    assert [record.fields for record in read_records(saved, required=[("id", "file")])] == [
        {"id": "ode", "title": "Café, Noël"},
        {"id": "air", "title": ""},
    ]


@pytest.mark.parametrize(
    ("saved", "header"),
    [
        (b"0.5,440\n1,220.25\n", ()),
        (b"Time,Hz\r\n0.5,440\r\n\r\n1,220.25", ("time", "hz")),
        (b"Take 2\n\nTime;Hz;\n0,5;440;\n;;\n1;220,25;\n", ("time", "hz")),
        (b'time,hz\n"0,5",440\n1,"220,25"\n', ("time", "hz")),
        (b"My hum\n0,5\t440\n1\t220,25\n", ()),
        (b"# time hz\n  0.5   4.4e2\n  1   220.25\n", ("time", "hz")),
        (b"0.5,440,sung\n1,220.25,\n", ()),
        (b"time,hz,voiced\n0.5,440,true\n1,220.25,false\n", ("time", "hz")),
    ],
)
def test_numbers_read_the_same_however_they_were_saved(saved, header):
    table = read_numbers(saved)
    assert (table.header, table.values.tolist()) == (header, [[0.5, 440], [1, 220.25]])


def test_one_column_with_decimal_commas():
    assert read_numbers(b"60,5\n61,5", one_column=True).values.tolist() == [[60.5], [61.5]]
    assert read_numbers(b"0\n61,5").values.tolist() == [[0], [61.5]]
    assert read_numbers(b"60,5\n61,5").values.tolist() == [[60, 5], [61, 5]]


def test_a_blank_is_nan():
    assert np.isnan(read_numbers(b"1,2,3\n4,,NA\n").values[1, 1:]).all()


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (b"name,title\na,b", "no header row names the columns 'id'"),
        (b"id,title\na,one, two", "line 2: 3 cells under 2"),
        (b'id,title\na,"open\nb,next\n', "line 2: a quotation mark"),
        (b"id,title,Title\na,b,c", "two columns are named 'title'"),
        (b"PK\3\4...", "save the sheet as CSV"),
    ],
)
def test_faulty_records_name_the_cause(saved, message):
    with pytest.raises(gemdb.InputError, match=message):
        read_records(saved, required=["id"])


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (b"1,2\n3,x4\n5,6", "line 2: 'x4' is not a number"),
        (b"a,b\n1,2x\n3,4\n5,6\n", "line 2: '2x' is not a number"),
        (b"1;2.5\n2;3,5", "line 2: '3,5' is not a number"),
        (b"#DIV/0!,2,3\n4,5,6", "line 1: '#DIV/0!' is not a number"),
        (b"only\nwords", "no rows of numbers"),
        (b"", "no rows of numbers"),
    ],
)
def test_faulty_numbers_name_the_cause(saved, message):
    with pytest.raises(gemdb.InputError, match=message):
        read_numbers(saved)


def test_a_folder_or_a_missing_file_is_an_error(tmp_path):
    for path in tmp_path, tmp_path / "missing.csv":
        with pytest.raises(gemdb.InputError, match=path.name):
            read_records(path, required=["id"])


def test_formulas_are_written_as_text_and_numbers_as_numbers():
    assert (
        table_bytes(["a", "b"], [["=1+1", -2], ["'Tis", "@x"]]).decode("utf-8-sig")
        == "a,b\r\n'=1+1,-2\r\n'Tis,'@x\r\n"
    )


@given(st.lists(st.text("=+-@'\" ,;\t\r\naé月"), max_size=5))
def test_text_reads_back_unchanged(titles):
    data = table_bytes(["id", "title"], enumerate(titles))
    assert [record.fields["title"] for record in read_records(data, required=["id"])] == titles


def test_an_id_is_found_without_its_leading_zeros_unless_that_is_ambiguous():
    finder = id_finder(["0042", "007", "07", "01", "1"])
    assert (finder["42"], finder["1"], finder.get("7")) == ("0042", "1", None)


def test_a_first_row_in_full_width_digits_is_no_header():
    table = read_numbers("０．５,－２２０\n1.5,220".encode("utf-8-sig"))
    assert table.values.tolist() == [[0.5, -220], [1.5, 220]]
