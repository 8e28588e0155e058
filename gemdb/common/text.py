"""From a user's file to bytes, and from bytes to text."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager

from gemdb.errors import InputError

# What editors, spreadsheets and sequencers save. Only one single-byte code page is listed, as a
# second would be picked for some Western text that has few accents.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"),
    *("gb18030", "big5", "cp932", "cp949"),
)


def decode_text(data: bytes) -> str:
    """Return the text of a file, without its byte order mark. Line ends are left as they are."""
    import chardet

    guess = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)
    return data.decode(guess["encoding"] or "utf-8", errors="replace")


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
