import pytest

import gemdb
from gemdb.matching.files import PRESETS

TEXT = """/ A résumé, of sorts
in,no_len_ratio,-0.5,0.25
boost{0.5,1
le,no_zcr,3
e,no_dcc,1
},ge,0.4
rank,no_len,9,0.5
boost{1
le,no_zcr,3
},rank,5,0.1
score{
no_ldtw5,0:1.5,2:0
}
confidence,1,2,3,4,5
"""


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_survives_being_saved(name, tmp_path):
    pipeline = gemdb.load_pipeline(name)
    pipeline.save(tmp_path / "copy.txt")
    assert gemdb.load_pipeline(tmp_path / "copy.txt") == pipeline


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("\n", "\r").encode("cp1252"),
        TEXT.upper().encode(),
        TEXT.replace("boost{0.5,1", "boost{0.5,1,0,0}").encode(),
        TEXT.replace(",", " ,\t").replace("\n", "  # note\n\n  ").encode(),
        TEXT.replace("\n", ",,\n,,\n").encode(),
        TEXT.replace(",", "\t").encode(),
        TEXT.replace(",", ";").replace("0.25", "0,25").replace("-0.5", "\u22120,5").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(data, tmp_path):
    (tmp_path / "p.txt").write_bytes(data)
    assert str(gemdb.load_pipeline(tmp_path / "p.txt")).lower() == str(gemdb.parse_pipeline(TEXT))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n/ note\nin,no_stdev_ratio,0,1", "line 3: .*did you mean 'no_stddev_ratio'"),
        ("le,no_ldtw_no6,1", "line 1: .*did you mean 'no_ldtw_no5'"),
        ("rnak,no_len,1", "line 1: unknown condition 'rnak'; did you mean 'rank'"),
        ("bost{1\nle,no_len,1\n}", "line 1: .*did you mean 'boost{'"),
        ("candidates,window", "line 1: .*did you mean 'windows'"),
        ("le,no_len_paa8,1", "line 1: .*paa takes series or envelope, not scalar"),
        ("le,no_paa0,1", "line 1: .*paa takes a whole number from 1"),
        ("le,no_uni999999999,1", "line 1: .*to 4096"),
        ("le,no_len,0,5", "line 1: write le,measure,highest, with a point"),
        ("le,no_len,nan", "line 1: 'nan' is not a number"),
        ("in,no_len,2,1", "line 1: .*lowest first"),
        ("rank,no_len,2.5", "line 1: a count is a whole number"),
        ("e,no_len,2", "line 1: .*write in,no_len,2,2"),
        ("boost{1,1\nle,no_len,1\n}", "line 1: 2 weights for 1 filters"),
        ("boost{0\nle,no_len,1\n}", "line 1: .*not all 0"),
        ("boost{1\nle,no_lne,1\n}", "line 2: .*'no_len'"),
        ("boost{1\nle,no_len,1", "line 1: .*closing }"),
        ("boost{1\nle,no_len,1\n},ge,2", "line 3: a share is from 0 to 1"),
        ("boost{1\nle,no_len,1\n},le,1", "line 3: a boost block ends with"),
        ("rank,no_len,2,5", "line 1: a share is from 0 to 1"),
        ("le,no_len,1\n}", "line 2: this } closes no block"),
        ("score{\nno_lne,0:1\n}", "line 2: .*'no_len'"),
        ("score{\nno_len,0:1\n}\nle,no_len,1", "line 4: only a confidence line"),
        ("le,no_len,1\ncandidates,windows", "line 2: the candidates line comes before"),
        ("le,no_len,1\nconfidence,1", "line 2: a confidence line has"),
        ("le,votes,1", "line 1: votes needs the first line candidates,windows"),
        ("/ nothing", "empty"),
    ],
)
def test_a_mistake_is_reported_with_its_file_and_line(text, message, tmp_path):
    (tmp_path / "p.txt").write_text(text)
    after_name = ", " if message.startswith("line") else ": .*"
    with pytest.raises(gemdb.InputError, match=f"p.txt{after_name}{message}"):
        gemdb.load_pipeline(tmp_path / "p.txt")


def test_a_mistyped_preset_gets_the_nearest_name():
    with pytest.raises(gemdb.InputError, match="did you mean 'wang2006'"):
        gemdb.load_pipeline("wang")
