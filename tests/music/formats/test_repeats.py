import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemdb.music.formats.repeats import Mark, Signs, playing_order


def signs(text):
    """A bar's signs from words such as `|:`, `:|3`, `:|again`, `[12` and `dalsegno=b@2`."""
    bar = Signs()
    for word in text.split():
        if word == "|:":
            bar.opens_repeat = True
        elif word.startswith(":|"):
            bar.repeats_after_jump = word.endswith("again")
            bar.passes = int(word[2:].removesuffix("again") or 2)
        elif word.startswith("["):
            bar.endings = frozenset(map(int, word[1:]))
        else:
            kind, name, times = re.fullmatch(r"(\w+)=?(\w*)@?(\d*)", word).groups()
            bar.marks.append(Mark(kind, name, frozenset(map(int, times))))
    return bar


@pytest.mark.parametrize(
    ("bars", "order"),
    [
        (", |:, :|3, ", "01212123"),
        (":|, :|", "0011"),
        (":|1, ", "01"),
        (":|999999", "0" * 8),
        ("|:, |: :|, :|", "01120112"),
        (", [1 :|, [2, , :|", "01023434"),
        (", [12 :|, [3", "010102"),
        (", [1 :|, [2 :|, [3", "010203"),
        (", [13 :|, [2 :|, [4", "01020103"),
        (", [1, :|, [2", "01203"),
        (", :|, [2, ", "010123"),
        ("|:, [1, [2, :|", "013023"),
        (", [1 :|, [2 |:, , :|", "010234234"),
        (", [1 :|, [2, |:, [1 :|, [2", "01023435"),
        ("|:, |:, [1 :|, [2, :|", "012134012134"),
        (", [2, ", "021"),
        (":| fine, dacapo", "0010"),
        (":|again fine, dacapo", "00100"),
        ("fine, :|again, dacapo", "01012010"),
        (", [1 :|, [2 dacapo", "010202"),
        (", [1 :|again, [2 fine, dacapo", "010230102"),
        (", [1 :|, [2 dacapo, [3", "010203"),
        (", [1 dacapo, [2", "0102"),
        (", :| dacapo", "010101"),
        ("fine, dacapo, |:, :|", "0102323"),
        (", segno, tocoda, dalsegno, coda", "0123124"),
        ("tocoda, dacapo, coda |:, :|", "0102323"),
        (", coda, dacapo, coda", "01203"),
        ("tocoda, :|, coda", "0102"),
        ("segno=a, segno=b, dalsegno=a, ", "0120123"),
        ("segno=a, dalsegno=a, segno=b, dalsegno=b", "01012323"),
        ("segno, dalsegno, segno, dalsegno", "01012323"),
        ("tocoda=a, tocoda=b, dacapo, coda=a dacapo, coda=b", "01203014"),
        ("tocoda=b, dacapo, coda=a, coda=b", "01032"),
        ("tocoda@3, dacapo@12, coda", "010102"),
        ("fine@3, dacapo@12", "01010"),
        ("segno, dalsegno@2, :|", "01201012"),
    ],
)
def test_playing_order(bars, order):
    played = playing_order([signs(bar) for bar in bars.split(",")], limit=100)
    assert "".join(map(str, played)) == order


def test_too_many_repeats_are_played_as_written():
    assert playing_order([signs(":|8")] * 20, limit=100) == list(range(20))


WORDS = "|: :| :|again [1 [2 [13 segno coda dacapo dalsegno dacapo@12 tocoda tocoda@2 fine fine@1"


@given(st.lists(st.lists(st.sampled_from(WORDS.split()), max_size=3), max_size=10))
def test_no_signs_lose_a_bar(bars):
    played = playing_order([signs(" ".join(bar)) for bar in bars], limit=1000)
    assert set(played) == set(range(len(bars)))
