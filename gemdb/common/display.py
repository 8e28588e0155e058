"""Tables as text and as HTML, for terminals, notebooks and pages.

Titles, ids and file names are shown as text: never as markup or terminal escapes.
"""

import html
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

# Control characters but the line feed, marks that reverse text, and a file name's stray bytes.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WIDEST_COLUMN = 48  # A longer cell pushes its own row out, and no other.
_FIRST_ROWS = 20  # A result that shows itself, as at a prompt, shows only this many rows.


class TextTable(NamedTuple):
    """Rows under their column names. The columns named in `right` hold numbers."""

    columns: Sequence[str]
    rows: Iterable[Sequence[object]]
    right: Collection[str] = ()

    @classmethod
    def first_of(
        cls, columns: Sequence[str], rows: Iterator[Sequence[object]], right: Collection[str]
    ) -> "TextTable":
        """The first rows, and a row of dots if there are more."""
        first = [row for _, row in zip(range(_FIRST_ROWS), rows, strict=False)]
        more = [] if next(rows, None) is None else [["..."] * len(columns)]
        return cls(columns, first + more, right)

    def lines(self) -> Iterator[str]:
        """A line a row, for grep. A million rows take seconds, unlike in rich's tables."""
        from rich.cells import cell_len

        rows = (self.columns, *self.rows)
        lines = [[plain(str(cell)).replace("\n", " ") for cell in row] for row in rows]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            cells = []
            for name, cell, width in zip(self.columns, line, widths, strict=True):
                padding = " " * (min(width, _WIDEST_COLUMN) - cell_len(cell))
                cells.append(padding + cell if name in self.right else cell + padding)
            yield "  ".join(cells).rstrip()

    def text(self) -> str:
        return "\n".join(self.lines())

    def html(self) -> str:
        # A cell names its column, so that a narrow page can lay a row out on several lines.
        attributes = [
            f'style="text-align:{"right" if name in self.right else "left"}" '
            f'data-column="{escape(name)}"'
            for name in self.columns
        ]

        def row(tag: str, cells: Sequence[object]) -> str:
            inner = "".join(
                f"<{tag} {attribute}>{escape(str(cell))}</{tag}>"
                for attribute, cell in zip(attributes, cells, strict=True)
            )
            return f"<tr>{inner}</tr>\n"

        head, body = row("th", self.columns), "".join(row("td", cells) for cells in self.rows)
        # The classes keep Jupyter from reading two dollar signs as a formula.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><thead>{head}</thead>'
            f"<tbody>{body}</tbody></table>"
        )


class Tabular:
    """A result that shows itself as a table, at a prompt and in a notebook."""

    __slots__ = ()

    def table(self) -> TextTable:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()


def plain(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text)


def escape(text: str) -> str:
    return html.escape(plain(text))


def clock(seconds: float) -> str:
    """A time in a song, as 1:05."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(part: float, whole: float = 1) -> str:
    """A share, with two figures however small it is; nothing if it is undefined."""
    if not whole or math.isnan(part):
        return ""
    share = 100 * part / whole
    if 99.5 <= share < 100:  # Nearly all is not all.
        return f"{min(share, 99.9):.1f}%"
    return f"{share:.0f}%" if share >= 9.95 or not share else f"{share:#.2g}%"
