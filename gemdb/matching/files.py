"""Pipeline files, in the format of the thesis, and the presets that come with gemdb."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import groupby
from pathlib import Path

from gemdb.common.text import decode_text, read_bytes
from gemdb.errors import InputError, reading
from gemdb.matching.features import Compared
from gemdb.matching.filters import CONDITIONS, Boost, Condition, Filter
from gemdb.matching.names import WholeMeasure, find_measure, nearest
from gemdb.matching.pipeline import BOOSTED, RANKING, STATISTICAL, Pipeline, Section
from gemdb.matching.ranker import Confidence, Ranker

PRESET_FOLDER = Path(__file__).parent / "presets"
PRESETS = ("default", "wang2006", "zhu2003", "contour")
KEYWORDS = (*CONDITIONS, "boost{", "score{", "candidates", "stage", "confidence")
SEGMENTS = ("phrases", "windows")
MOST_BYTES = 1_000_000  # A hundred times a trained pipeline.

PipelineLike = Pipeline | str | os.PathLike[str]
Line = tuple[int, str]  # Its number in the file, and its text.


def load_pipeline(source: PipelineLike = "default") -> Pipeline:
    """Read the `Pipeline` that `source` names: a preset's name, or else a file's path.

    A `Pipeline` is returned as it is.
    """
    if isinstance(source, Pipeline):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a pipeline is a preset's name or a file's path, not {source!r}")
    if isinstance(source, str) and source.lower() in PRESETS:
        return read_preset(source.lower())
    name = os.fspath(source)
    if not os.path.exists(name):
        preset = nearest(name, PRESETS)
        advice = f"did you mean {preset!r}?" if preset else f"presets are {', '.join(PRESETS)}"
        raise InputError(f"pipeline {name!r}: no such preset or file; {advice}")
    text = decode_text(read_bytes(name, limit=MOST_BYTES))
    with reading(name):
        return parse_pipeline(text)


def parse_pipeline(text: str) -> Pipeline:
    """The `Pipeline` that the `text` of a pipeline file states. An error names the line."""
    if not isinstance(text, str):
        raise InputError(f"give a pipeline's text, not {text!r}; load_pipeline takes a path")
    reader = _PipelineReader(text)
    for number, line in reader.lines:
        with _on_line(number):
            reader.read(line)
    return reader.pipeline()


@cache
def read_preset(name: str) -> Pipeline:
    """The pipeline in the file of this `name`, of those that come with gemdb."""
    return parse_pipeline((PRESET_FOLDER / f"{name}.txt").read_text(encoding="utf-8"))


class _PipelineReader:
    def __init__(self, text: str):
        self.lines = _lines(text)
        self.stage: str | None = None
        # Each filter with its stage's name. None in place of a filter keeps a stage that has none.
        self.filters: list[tuple[str | None, Filter | None]] = []
        self.ranker: Ranker | None = None
        self.confidence: Confidence | None = None
        self.segments = "phrases"
        self.nearest: int | None = None

    def read(self, line: str) -> None:
        """Take one line in. If it opens a block, the rest of the block is read too."""
        block = re.fullmatch(r"(boost|score) *\{[, ]*(.*)", line, re.IGNORECASE)
        keyword, *fields = _fields(line)
        keyword = keyword.lower()
        if self.ranker is not None and keyword != "confidence":
            raise InputError("only a confidence line can follow the score block")
        if block and block[1].lower() == "boost":
            self.filters.append((self.stage, self._boost(block[2])))
        elif block:
            self._score(block[2])
        elif keyword == "candidates":
            self._candidates(fields)
        elif keyword == "stage":
            if len(fields) != 1:
                raise InputError("a stage has one name, such as stage,statistical filters")
            self.stage = fields[0]
            self.filters.append((self.stage, None))
        elif keyword == "confidence":
            if self.confidence is not None:
                raise InputError("there is a confidence line already")
            self.confidence = Confidence.parse(fields)
            for name in self.confidence.measures:
                find_measure(name)
        elif keyword == "}":
            raise InputError("this } closes no block")
        else:
            self.filters.append((self.stage, self._condition(keyword, fields, KEYWORDS)))

    def pipeline(self) -> Pipeline:
        """The pipeline that the lines read so far make up."""
        if self.ranker is None and not any(filter for _, filter in self.filters):
            raise InputError("the pipeline is empty; the shortest is the line rank,ts_ldtw5,10")
        sections = [
            Section(name, tuple(filter for _, filter in entries if filter))
            for name, entries in groupby(self.filters, lambda entry: entry[0] or _stage(entry[1]))
        ]
        return Pipeline(tuple(sections), self.ranker, self.confidence, self.segments, self.nearest)

    def _candidates(self, fields: list[str]) -> None:
        if self.filters:
            raise InputError("the candidates line comes before the stages and filters")
        self.segments = _known(fields[0] if fields else "", SEGMENTS, "segments")
        if len(fields) > (2 if self.segments == "phrases" else 1):
            raise InputError("write candidates,windows or candidates,phrases[,count]")
        self.nearest = _count(fields[1]) if fields[1:] else None

    def _condition(self, kind: str, fields: list[str], keywords: tuple[str, ...]) -> Condition:
        kind = _known(kind, keywords, "condition")
        if len(fields) - (kind == "rank" and len(fields) == 3) != 1 + len(CONDITIONS[kind]):
            form = ",".join([kind, "measure", *CONDITIONS[kind]])
            raise InputError(f"write {form}, with a point in a decimal number")
        name, found = fields[0], self._measure(fields[0])
        if kind == "rank":
            return Condition(kind, name, (_count(fields[1]), *map(_share, fields[2:])))
        limits = tuple(map(_number, fields[1:]))
        if limits[0] > limits[-1]:
            raise InputError(f"nothing lies from {fields[1]} to {fields[2]}; put the lowest first")
        if kind == "e" and isinstance(found, Compared) and limits[0] not in (0, 1):
            raise InputError(
                "e takes 1 for equal features or 0 for different ones; for a value of the "
                f"measure, write in,{name},{fields[1]},{fields[1]}"
            )
        return Condition(kind, name, limits)

    def _measure(self, name: str) -> WholeMeasure | Compared:
        found = find_measure(name)
        if isinstance(found, WholeMeasure) and found.group.segments not in (None, self.segments):
            raise InputError(f"{name} needs the first line candidates,{found.group.segments}")
        return found

    def _block(self) -> tuple[list[Line], Line]:
        """Read to the end of the open block. Return its lines, and what follows its `}`."""
        body: list[Line] = []
        for at, line in self.lines:
            if line.startswith("}"):
                return body, (at, line[1:].lstrip(", "))
            if "{" in line:
                break
            body.append((at, line))
        raise InputError("this block has no line with its closing }")

    def _boost(self, header: str) -> Boost:
        body, (last, closing) = self._block()
        conditions = []
        for at, line in body:
            with _on_line(at):
                kind, *fields = _fields(line)
                conditions.append(self._condition(kind, fields, tuple(CONDITIONS)))
        # The thesis's own file has three weights of 0 beyond its filters, and then a brace.
        header = header.rstrip("}, ")
        weights = tuple(map(_number, _fields(header))) if header else (1.0,) * len(conditions)
        if len(weights) < len(conditions) or any(weights[len(conditions) :]):
            raise InputError(f"{len(weights)} weights for {len(conditions)} filters")
        if not 0 < sum(weights) < math.inf or min(weights) < 0:
            raise InputError("a boost block needs filters with weights of 0 or more, not all 0")
        boost = Boost(weights[: len(conditions)], tuple(conditions))
        if not closing:
            return boost
        with _on_line(last):
            kind, *fields = _fields(closing.lower())
            if len(fields) in (1, 2) and kind == "rank":
                share = _share(fields[1]) if fields[1:] else 0.0
                return boost._replace(kind=kind, limit=_count(fields[0]), share=share)
            if len(fields) == 1 and kind == "ge":
                return boost._replace(limit=_share(fields[0]))
            raise InputError("a boost block ends with }, },rank,count[,share] or },ge,share")

    def _score(self, header: str) -> None:
        body, (last, closing) = self._block()
        if header or closing or not body:
            wrong = last if closing else None
            raise InputError("write score{, a line for each measure, and }", line=wrong)
        self.ranker = Ranker.parse(body)
        for (at, _), name in zip(body, self.ranker.measures, strict=True):
            with _on_line(at):
                self._measure(name)
        self.filters.append((self.stage, None))


def _lines(text: str) -> Iterator[Line]:
    """The lines of a file without its comments and blanks, with commas between fields."""
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        line = re.split(r"#|(?<!\S)/", line.replace('"', ""))[0].replace("\u2212", "-")
        if re.match(r"[^,]*[;\t]", line.strip()):  # Another separator: commas are decimal ones.
            line = re.sub(r"[;\t]", ",", line.replace(",", "."))
        if line := " ".join(line.split()).strip(",; "):
            yield number, line


def _fields(line: str) -> list[str]:
    return [field.strip() for field in line.split(",")]


def _stage(filter: Filter | None) -> str:
    """The stage of a filter in a file that names none."""
    if isinstance(filter, Boost):
        return BOOSTED
    return RANKING if filter is None or filter.kind == "rank" else STATISTICAL


def _known(word: str, known: tuple[str, ...], what: str) -> str:
    if word.lower() in known:
        return word.lower()
    guess = nearest(word, known)
    advice = f"did you mean {guess!r}?" if guess else f"use {', '.join(known)} (/ begins a comment)"
    raise InputError(f"unknown {what} {word[:40]!r}; {advice}")


def _number(text: str) -> float:
    try:
        if not math.isnan(number := float(text)):
            return number
    except ValueError:
        pass
    raise InputError(f"{text!r} is not a number")


def _count(text: str) -> int:
    if not (_number(text) >= 1 and _number(text).is_integer()):
        raise InputError(f"a count is a whole number, 1 or more, not {text}")
    return int(_number(text))


def _share(text: str) -> float:
    if not 0 <= _number(text) <= 1:
        raise InputError(f"a share is from 0 to 1, not {text}")
    return _number(text)


@contextmanager
def _on_line(number: int) -> Iterator[None]:
    """Give this line number to any `InputError` in the block that has none yet."""
    try:
        yield
    except InputError as error:
        error.line = error.line or number
        raise
