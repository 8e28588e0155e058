import pytest

from gemdb.common.display import TextTable, percent


@pytest.mark.parametrize(
    ("part", "whole", "shown"),
    [(0, 5, "0%"), (1, 4000, "0.025%"), (1, 20, "5.0%"), (9999, 10_000, "99.9%"), (1, 0, "")],
)
def test_percent(part, whole, shown):
    assert percent(part, whole) == shown


def test_columns_line_up_with_wide_characters_and_line_ends():
    table = TextTable(("title", "n"), [("茉莉花", 1), ("a\nb", 200)], {"n"})
    assert table.text().splitlines() == ["title     n", "茉莉花    1", "a b     200"]
