"""From ABC to MIDI, by symusic's `abc2midi`, as a separate process in an empty folder."""

import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from gemdb.errors import InputError

_OPTIONS = ("-silent", "-NGUI", "-NGRA", "-NFER", "-NCOM")
_MAX_PLAYED_BYTES = 4_000_000  # abc2midi itself gives up on a voice at 500,000.
_TIMEOUT_SECONDS = 10  # A batch takes milliseconds; the rest is room for a busy machine.
_MAX_STALLS = 4


class Player:
    """Plays the tunes of one book, and gives up on a book whose tunes keep timing out."""

    def __init__(self) -> None:
        self._stalls = 0

    def play(self, tunes: Sequence[str]) -> list[bytes | None]:
        """A MIDI file for each tune, or None for one that cannot be played.

        Starting the program costs far more than playing a tune, so the tunes share one process.
        But a malformed tune can spoil the one after it. So they are also played in reverse order,
        and a tune that fails, or differs between the two orders, gets a process of its own.
        """
        numbered = list(enumerate(tunes, 1))
        try:
            played = self._convert(numbered)
            if len(tunes) <= 1:
                return played
            again = self._convert(numbered[::-1])[::-1] if any(played) else played
            return [
                first if first and first == second else self._convert([tune])[0]
                for tune, first, second in zip(numbered, played, again, strict=True)
            ]
        except OSError as error:
            raise InputError(f"ABC needs a temporary folder and abc2midi: {error}") from None

    def _convert(self, tunes: Sequence[tuple[int, str]]) -> list[bytes | None]:
        book = "".join(f"X:{number}\n{tune}\n\n" for number, tune in tunes)
        with tempfile.TemporaryDirectory(prefix="gemdb-") as folder:
            Path(folder, "tune.abc").write_bytes(book.encode("ascii"))
            try:
                subprocess.run(
                    [_program(), "tune.abc", *_OPTIONS],
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    timeout=_TIMEOUT_SECONDS,
                    check=True,
                )
            except subprocess.SubprocessError as error:
                self._stalls += isinstance(error, subprocess.TimeoutExpired)
                if self._stalls == _MAX_STALLS:
                    raise InputError("several tunes never end; check their repeats") from None
                return [None] * len(tunes)
            return [_played(Path(folder, f"tune{number}.mid")) for number, _ in tunes]


def _played(file: Path) -> bytes | None:
    return file.read_bytes() if file.exists() and file.stat().st_size <= _MAX_PLAYED_BYTES else None


@cache
def _program() -> str:
    return str(distribution("symusic").locate_file("symusic/bin/abc2midi"))
