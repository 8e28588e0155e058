"""From a user's file to bytes, and from bytes to text."""

import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from gemdb.errors import InputError

_SAMPLE_LINES = 2000  # Far more words than it takes to tell an encoding.
# So many ASCII words, about a header's worth, join the sample to hint at the language. More English
# would outweigh one foreign title.
_FIRST_WORDS = 5
_FIRST_BYTES = 1000  # Where those words are looked for.
_ASCII_WORD = re.compile(rb"(?<![\x80-\xff])\b[A-Za-z]{3,}\b(?![\x80-\xff])")
# Very short words, as in "Valse à Jo" and "Ó Ró", say nothing about the code page, but chardet
# takes them for Russian. So they are left out of the sample.
_TINY_WORD = re.compile(rb"(?<!\S)([\x80-\xff](?= +[A-Za-z])|[A-Za-z][\x80-\xff](?!\S))")
# Programs declare a standard, and write the larger code page that Windows has for it.
_AS_WRITTEN = {
    **dict.fromkeys(["shift_jis", "shift-jis", "x-sjis", "windows-31j"], "cp932"),
    **dict.fromkeys(["gb2312", "gbk"], "gb18030"),
    "big5": "cp950",
    "euc-kr": "cp949",
    "iso-8859-1": "cp1252",
}


class Encoding(NamedTuple):
    """The encoding of a file. `guessed` is true of a legacy code page that nobody declared."""

    name: str
    guessed: bool = False

    def decode(self, data: bytes) -> str:
        """Return the text, without its byte order mark. Line ends are left as they are."""
        return data.decode(self.name, errors="replace").removeprefix("\ufeff")


def find_encoding(data: bytes, *, words: bytes = b"", encoding: str | None = None) -> Encoding:
    """Return the encoding of `data`: `encoding` if one is declared or given, else a detected one.

    `words` are the parts of `data` that people wrote, such as titles and lyrics, which tell the
    encoding better than notes or numbers do. By default they are picked as from a table.

    >>> find_encoding("1,Калинка".encode("cp1251"))
    Encoding(name='cp1251', guessed=True)
    """
    if encoding is not None:
        try:
            data.decode(encoding)
        except (LookupError, TypeError):
            raise InputError(f"{encoding!r} is not an encoding, such as 'cp1252'") from None
        except UnicodeError:
            raise InputError(f"the text is not in {encoding}; give its real encoding") from None
        return Encoding(encoding)
    import chardet

    sample = _words(data) if words.isascii() else words.strip() + b"\n"
    name = chardet.detect(
        sample if sample.isascii() or b"\0" in sample else _TINY_WORD.sub(b"", sample),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        compat_names=False,
    )["encoding"]
    name = name or "utf-8"  # Bytes that are no text have no encoding; their reader refuses them.
    return Encoding(name, guessed=not name.startswith("utf") and not data.isascii())


def as_written(declared: bytes) -> str:
    """The encoding to read a file with, given the name of the one that it has `declared`."""
    name = declared.decode().lower()
    return _AS_WRITTEN.get(name, name)


def decode_text(data: bytes, *, encoding: str | None = None) -> str:
    """Return the text of a file, for a caller that need not know how it was encoded."""
    return find_encoding(data, encoding=encoding).decode(data)


def _words(data: bytes) -> bytes:
    """The first few words, which give the language, and the cells that are not ASCII."""
    if data.isascii() or b"\0" in data:  # UTF-16 has zero bytes, and cannot be cut at any byte.
        return data
    first = _ASCII_WORD.findall(data, 0, _FIRST_BYTES)[:_FIRST_WORDS]
    lines = islice((line for line in io.BytesIO(data) if not line.isascii()), _SAMPLE_LINES)
    cells = re.split(rb'[\r\n\t,;:"]', b"".join(lines))
    return b" ".join([*first, *(cell for cell in cells if not cell.isascii())]) + b"\n"


def read_bytes(path: str | os.PathLike[str], *, limit: int) -> bytes:
    """Return the content of a regular file of at most `limit` bytes."""
    with file_errors(path):
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise InputError("not a regular file", path)
        check_size(status.st_size, str(path), limit=limit)
        with open(path, "rb") as file:
            return file.read()


@contextmanager
def file_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn the system's refusal to read or write a user's file into an error that names it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.strerror}", path) from None


def check_size(size: int, name: str, *, limit: int) -> None:
    """Refuse a file of more than `limit` bytes."""
    if size > limit:
        raise InputError(f"{size / 1e6:,.1f} MB is over the limit of {limit / 1e6:,.0f} MB", name)
