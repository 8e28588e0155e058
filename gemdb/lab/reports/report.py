"""What every report can do: give its data, print itself, and write a page."""

import base64
import math
import os
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from gemdb.common.display import TextTable, escape, plain
from gemdb.common.text import file_errors
from gemdb.lab import charts
from gemdb.lab.reports.terms import Terms

TEXT_WIDTH = 96
NARROW = "(max-width: 46rem)"  # Below this, the text of a wide chart is too small to read.
# In the dark a chart is inverted, with its hues turned back, so that its white becomes the page's
# colour. On a narrow page, each row of a table with five columns or more wraps, with its labels.
_STYLE = """
:root { color-scheme: light dark; --ink: #1a1a1a; --soft: #595959; --rule: #ddd; --paper: #fff }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e6e6e6; --soft: #b0b0b0; --rule: #404040; --paper: #1a1a1a }
  img { filter: invert(.9) hue-rotate(180deg) }
}
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
       max-width: 58rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem; line-height: 1.25 } h1 + p { font-size: 1.15rem }
h2 { font-size: 1.15rem; margin-top: 2.2rem }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; vertical-align: top; overflow-wrap: break-word }
td[data-column=title], td[data-column=id], td[data-column=artist] { overflow-wrap: anywhere }
tr { border-bottom: 1px solid var(--rule) } thead tr { border-color: var(--soft) }
pre { border: 1px solid var(--rule); padding: .8rem; white-space: pre-wrap }
dl { font-size: .875rem; color: var(--soft) } dl div { margin: .2rem 0 }
dt, dd { display: inline; margin: 0 } dt { font-weight: 600 }
@media NARROW {
  img { width: 30rem }
  th, td { padding: .2rem .3rem }
  table:has(th:nth-child(5)) {
    &, tbody { display: block }
    thead, td:empty { display: none }
    tr { display: flex; flex-wrap: wrap; gap: 0 .9rem; padding: .35rem 0 }
    td { padding: 0; text-align: left !important; overflow-wrap: anywhere }
    td::before { content: attr(data-column) " "; color: var(--soft); font-size: .8rem }
    td:first-child, td[data-column=title] { font-weight: 600 }
    td:is([data-column=stage], [data-column=measure]) {
      flex-basis: 100%; &::before { content: none }
    }
  }
}
""".replace("NARROW", NARROW)


class Heading(NamedTuple):
    text: str


class Code(NamedTuple):
    text: str


class Drawing(Protocol):
    """Draws a chart: for a page or, if `narrow`, for a phone."""

    def __call__(self, *, narrow: bool = False) -> charts.Figure: ...


class Chart(NamedTuple):
    """A chart that is drawn only when it is wanted."""

    name: str
    draw: Drawing


Written = Heading | str | Code | TextTable | Terms  # A string is a paragraph.
Block = Written | Chart


class Report(ABC):
    """The base of every report, which is a dataclass of findings that prints as text.

    Only its charts need the `lab` extra.
    """

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """The report from top to bottom, beginning with its title and then its answer."""

    def written(self) -> Iterator[Written]:
        """The blocks other than charts."""
        return (block for block in self.blocks() if not isinstance(block, Chart))

    def paragraphs(self) -> list[tuple[str, bool]]:
        """The report without its charts: each block as text, and whether it is a heading."""
        return [(text(block), isinstance(block, Heading)) for block in self.written()]

    def to_json(self) -> dict[str, Any]:
        """The fields by name, as values that JSON holds. An undefined number is None."""
        return _json(self)

    def charts(self) -> dict[str, charts.Figure]:
        """Its charts by name, as matplotlib figures."""
        return {block.name: block.draw() for block in self.blocks() if isinstance(block, Chart)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page to `path`. It holds its charts, runs no script and loads nothing."""
        title, *blocks = self.blocks()
        assert isinstance(title, Heading)
        page = (
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f'<link rel="icon" href="data:,">\n<title>{escape(title.text)}</title>\n'
            f"<style>{_STYLE}</style>\n<h1>{escape(title.text)}</h1>\n{_html(blocks)}\n</html>\n"
        )
        with file_errors(path):
            Path(path).write_text(page, encoding="utf-8")

    def __repr__(self) -> str:
        return "\n\n".join(map(text, self.written()))

    def _repr_html_(self) -> str:
        shown = self.blocks() if find_spec("matplotlib") else self.written()
        return f'<div class="tex2jax_ignore mathjax_ignore">{_html(shown)}</div>'


def text(block: Written) -> str:
    """A block as plain text for a terminal."""
    if isinstance(block, TextTable):
        return block.text()
    if isinstance(block, Code):
        return textwrap.indent(plain(block.text), "    ")
    if isinstance(block, Terms):
        return "\n".join(
            _wrapped(f"  {w}: {meaning}", "    ") for w, meaning in block.meanings.items()
        )
    return _wrapped(block.text if isinstance(block, Heading) else block)


def _wrapped(words: str, indent: str = "") -> str:
    return textwrap.fill(
        plain(words),
        TEXT_WIDTH,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _html(blocks: Iterable[Block]) -> str:
    return "\n".join(map(_element, blocks))


def _element(block: Block) -> str:
    if isinstance(block, TextTable):
        return block.html()
    if isinstance(block, Chart):
        wide, narrow = _address(block.draw()), _address(block.draw(narrow=True))
        return (
            f'<picture><source media="{NARROW}" srcset="{narrow}">'
            f'<img alt="Chart: {escape(block.name)}" style="max-width:100%" src="{wide}"></picture>'
        )
    if isinstance(block, Terms):
        entries = (
            f"<div><dt>{escape(word)}:</dt> <dd>{escape(meaning)}</dd></div>"
            for word, meaning in block.meanings.items()
        )
        return f"<dl>{''.join(entries)}</dl>"
    if isinstance(block, str):
        return f"<p>{escape(block)}</p>"
    tag = "h2" if isinstance(block, Heading) else "pre"
    return f"<{tag}>{escape(block.text)}</{tag}>"


def _address(chart: charts.Figure) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(charts.svg(chart).encode()).decode()}"


def _json(value: Any) -> Any:
    """Fields become keys, and a number that is undefined becomes null."""
    if not isinstance(value, Report) and hasattr(value, "to_json"):
        value = value.to_json()
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _json(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_json(part) for part in value]
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else None
    return value
