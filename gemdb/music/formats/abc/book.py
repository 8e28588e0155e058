"""A tunebook: its encoding, and where each of its tunes begins."""

import codecs
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from gemdb.common.text import Encoding, as_written, find_encoding
from gemdb.errors import InputError

MAX_TUNES = 100_000  # In a book. The largest collections have about half as many.
MAX_TUNE_CHARACTERS = 200_000  # A movement of a string quartet has 30,000.
_MAX_LINES = 4_000_000  # A real book that is at the limit for its size has 2,500,000.
_MOST_BYTES_A_CHARACTER = 4
_LONGEST_FILE_HEADER = 5_000  # Characters of the fields that every tune inherits.

_CHARSET = re.compile(rb"(?:%%|I: ?)abc-charset[ \t]+([\w-]{1,40})")
_TEXT_FIELD = re.compile(rb"[\r\n][TCOWw]:([^\r\n]*)")
# The encoding is told from a book's first few texts, which give its language, and from all that are
# not ASCII. More ASCII than that would outweigh one foreign title.
_FIRST_TEXTS = 3
_SAMPLE_BYTES = 1_000_000  # Where a declaration and the words are looked for.
_SPACE = r"[^\S\n]*+"
# An `X:` line. With a small x it may be music, so the number must then stand alone.
_NUMBER = (
    r"(?:X ?:(?![|:])[^\S\n]*+(?P<number>[\w.-]{0,40}).*|x ?: *(?P<small>\w{0,40}) *(?=[%\n]).*)"
)
# An `X:` line, or a `T:` line after a blank one, and the rest of the header that it may begin.
_HEADER = re.compile(
    rf"\n{_SPACE}(?:{_NUMBER}|(?=\n{_SPACE}T:))"
    rf"(?:\n{_SPACE}(?:(?![KkXx])[A-Za-z+] ?:.*|%.*|(?=\n)))*+(?P<key>\n{_SPACE}[Kk] ?:)?"
)
_GLUED_START = re.compile(r"X(?<=[|\]]X)(?=: *\d+ *\n)")  # Where two files were joined.
_MUSIC_LINE = re.compile(rf"(?m)^(?!{_SPACE}(?:[A-Za-z+]:(?![|:])|%|$))")
_SHARED_FIELD = re.compile(rf"\n{_SPACE}((?:[LMUmICORSB]:|%%(?!begin|end)).*)")


class WrittenTune(NamedTuple):
    """A tune's `text`, its `number`, which is unique in its file, and metadata from outside it."""

    number: str
    text: str
    metadata: Mapping[str, str] = {}


def book_encoding(data: bytes, encoding: str | None) -> Encoding:
    """The encoding of a book: `encoding`, else its `abc-charset`, else that of its words."""
    if encoding is None and (declared := _CHARSET.search(data, 0, _SAMPLE_BYTES)):
        # An editor that saves a book as UTF-8 leaves the old directive in it.
        encoding = None if data.startswith(codecs.BOM_UTF8) else as_written(declared[1])
    texts = [] if data.isascii() else _TEXT_FIELD.findall(data, 0, _SAMPLE_BYTES)
    words = b" ".join(
        text for at, text in enumerate(texts) if at < _FIRST_TEXTS or not text.isascii()
    )
    return find_encoding(data, words=words, encoding=encoding)


def with_line_feeds(text: str) -> str:
    """`text` with a line feed for each kind of line break, and with no byte order marks."""
    for other in "\r\n", "\r", "\x85", "\u2028", "\f":
        text = text.replace(other, "\n")
    return text.replace("\ufeff", "")


def split_tunes(text: str) -> list[WrittenTune]:
    """The tunes of a book, in order, each with the fields that it inherits from the file's header.

    A header after a blank line begins a tune even without `X:`. Text with no header is one tune.
    """
    text = with_line_feeds(text)
    if text.count("\n") > _MAX_LINES:
        raise InputError(f"over the limit of {_MAX_LINES:,} lines in a book; split it")
    text = _GLUED_START.sub("\nX", f"\n\n{text}\n")
    headers = list(islice(_HEADER.finditer(text), 2 * MAX_TUNES))
    starts = [each for each in headers if each["key"] or each.lastindex]
    check_tune_count(max(len(starts), len(headers) // 2 + 1))
    bounds = [*(start.start() for start in starts), len(text)]
    preamble = text[: bounds[0]]
    if not starts:
        return [WrittenTune("1", preamble)]
    tunes = []
    if "\nK:" in preamble and "|" in preamble.partition("\nK:")[2]:  # A tune that lacks its X:.
        tunes, preamble = [WrittenTune("0", preamble)], ""
    shared = _shared_fields(preamble)
    numbers = unique_numbers(start["number"] or start["small"] or "" for start in starts)
    for number, start, end in zip(numbers, bounds, bounds[1:], strict=False):
        tune = text[start:end]
        # A tune's own settings come later, and so win. Text such as its composer would be added to
        # the file's, so that is inherited only by a tune that has none.
        inherited = (lines for field, lines in shared.items() if not field or field not in tune)
        tunes.append(WrittenTune(number, "".join(inherited) + tune))
    return tunes


def split_header(tune: str) -> tuple[str, str]:
    """The lines of a tune before its first line of music, and the rest."""
    music = _MUSIC_LINE.search(tune)
    return (tune[: music.start()], tune[music.start() :]) if music else (tune, "")


def check_book_size(data: bytes) -> None:
    """Refuse a file that is far too large for its few tunes, before it takes memory as text."""
    most_tunes = 1 + sum(map(data.count, (b"X:", b"K:", b"X\0", b"K\0")))  # Also in UTF-16.
    check_tune_length(len(data) // (_MOST_BYTES_A_CHARACTER * most_tunes))


def check_tune_length(characters: int) -> None:
    """Refuse a tune that is too long."""
    if characters > MAX_TUNE_CHARACTERS:
        raise InputError(f"over the limit of {MAX_TUNE_CHARACTERS:,} characters in a tune")


def check_tune_count(count: int) -> None:
    """Refuse a file with too many tunes."""
    if count > MAX_TUNES:
        raise InputError(f"over the limit of {MAX_TUNES:,} tunes in a book; split it")


def unique_numbers(numbers: Iterable[str]) -> Iterator[str]:
    """Give a tune that has no number its position from 1, and a repeated number a suffix.

    >>> list(unique_numbers(["4", "", "4"]))
    ['4', '2', '4-2']
    """
    seen: Counter[str] = Counter()
    for position, number in enumerate(numbers, 1):
        number = number or str(position)
        seen[number] += 1
        yield number if seen[number] == 1 else f"{number}-{seen[number]}"


def _shared_fields(preamble: str) -> dict[str, str]:
    r"""The lines of a file's header. Text is under its field, as "\nC:", and settings under ""."""
    shared: dict[str, str] = {}
    for line in _SHARED_FIELD.findall(preamble, 0, _LONGEST_FILE_HEADER):
        start = f"\n{line[:2]}" if line[0] in "CORSB" else ""
        shared[start] = f"{shared.get(start, '')}\n{line}"
    return shared
