"""The folder that is a database: its files, their locks, and changes to them that are atomic."""

import errno
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import lmdb

from gemdb.common import system
from gemdb.errors import DamageError, FormatError, StorageError

DATA = "data.mdb"
MANIFEST = "manifest.json"  # What a sharded database has in its place.
LOCK = "lock.mdb"
WRITER_LOCK = f"writer{system.LOCK_SUFFIX}"
UNFINISHED = "unfinished.mdb"  # The next data file, until it is whole and takes the name DATA.
UPLOADS = "uploads"  # The folder of recordings that the web page has kept, to play them.
DAMAGED = "damaged.mdb"  # A data file that a repair has replaced.
# The locks that Windows needs as files: of the folder, and of the data file.
STAND_IN_LOCKS = {f"folder{system.LOCK_SUFFIX}", f"data{system.LOCK_SUFFIX}"}

Write = Callable[[Path], object]

# LMDB's cursor gets "full" when a leaf is wrongly marked as a branch, and leads in a circle.
_SIGNS_OF_DAMAGE = (
    lmdb.CorruptedError,
    lmdb.PageNotFoundError,
    lmdb.BadTxnError,
    lmdb.CursorFullError,
)
_held = threading.local()


@contextmanager
def locked(folder: Path, *, exclusive: bool) -> Iterator[None]:
    """Hold the folder lock, which works even where nothing can be written.

    Whoever changes the data file holds this lock exclusively. Whoever opens that file shares it.
    A thread that holds it exclusively may take it again.
    """
    mine: set[tuple[int, Path]] = vars(_held).setdefault("folders", set())
    key = (os.getpid(), folder)
    if key in mine:
        yield
        return
    with explained(str(folder)):
        lock = system.FileLock(folder)
    with closing(lock):
        lock.acquire(exclusive=exclusive)
        try:
            if exclusive:
                mine.add(key)
            yield
        finally:
            mine.discard(key)


def is_vacant(folder: Path) -> bool:
    """Whether a database can be made here without touching anything else."""
    leftovers = {UNFINISHED, *STAND_IN_LOCKS}
    return not folder.exists() or (folder.is_dir() and set(os.listdir(folder)) <= leftovers)


def can_write(folder: Path) -> bool:
    """Whether the database in `folder` may be changed: it is on a local disk, and permitted."""
    paths = (folder, folder / DATA, folder / LOCK)
    is_permitted = all(system.can_write(path) for path in paths if path.exists())
    return is_permitted and not system.network_file_system(folder)


def require_local(folder: Path, name: str) -> None:
    """LMDB's locks hold on one machine only, so writing over a network could destroy the data."""
    if kind := system.network_file_system(folder):
        raise StorageError(
            f"{name} is on a network file system ({kind}), where a database can be read but not "
            "safely changed; keep it on a local disk. Its music and its backups may be anywhere"
        )


def make(folder: Path, *, like: Path | None = None) -> None:
    """Make a folder if it is missing.

    A copy of the folder `like` is no more open than that folder, than the data file in it, or than
    the empty folder that was there.
    """
    allowed = folder.stat().st_mode if folder.exists() else 0o7777
    folder.mkdir(0o700 if like else 0o777, parents=True, exist_ok=True)
    if like:
        if (like / DATA).exists():
            # Only those who may read the data file get any permission on the new folder.
            readers = (like / DATA).stat().st_mode & 0o444
            allowed &= 0o7000 | readers | readers >> 1 | readers >> 2
        system.copy_access(like, folder, allowed)


@contextmanager
def drafted(file: Path, write: Write, *, like: Path | None) -> Iterator[Path]:
    """Have `write` fill the empty `file`, and sync it. It is deleted unless the block renames it.

    At no time is it more open than the file `like`.
    """
    system.delete(file)
    try:
        file.touch(0o600 if like else 0o666, exist_ok=False)
        if like:
            system.copy_access(like, file)
        write(file)
        system.sync(file)
        yield file
    finally:
        system.delete(file)


def install(file: Path, write: Write, *, like: Path | None = None) -> None:
    """Have `write` make a file, then put it in place in one step that outlasts a power cut.

    It is as open as the file `like`, or else as the one that it replaces. The caller must hold the
    folder lock exclusively.
    """
    like = like or (file if file.exists() else None)
    with drafted(file.with_name(UNFINISHED), write, like=like) as draft:
        system.replace(draft, file)


def write_whole(file: Path, data: bytes) -> None:
    """`install` a file that holds `data`."""
    with explained(str(file)):
        install(file, lambda draft: draft.write_bytes(data))


def copy(source: Path, target: Path) -> None:
    """Copy a file, or a folder of files, so that the copy is no more open than its source."""
    if source.is_dir():
        make(target, like=source)
        for file in source.iterdir():
            if file.name not in (UNFINISHED, LOCK, WRITER_LOCK, *STAND_IN_LOCKS):
                copy(file, target / file.name)
        return
    unfinished = target.with_name(f"{target.name}.part")
    with drafted(unfinished, partial(shutil.copyfile, source), like=source) as draft:
        system.replace(draft, target)


def create(folder: Path, write: Write, *, like: Path | None = None) -> bool:
    """Make a database if the place is vacant, and say whether it was.

    A copy of the database in the folder `like` is no more open than that.
    """
    if not is_vacant(folder):
        return False
    make(folder, like=like)
    with locked(folder, exclusive=True):
        if not is_vacant(folder):
            return False
        install(folder / DATA, write, like=like and like / DATA)
    system.sync(folder.parent)
    return True


@contextmanager
def untouched_if_refused(folder: Path) -> Iterator[None]:
    """Delete the lock files that the block made on Windows, if it finds no database to open."""
    missing = [folder / name for name in STAND_IN_LOCKS if not (folder / name).exists()]
    try:
        yield
    except StorageError:
        for file in missing:
            with suppress(OSError):  # Windows refuses if somebody else is using it.
                file.unlink()
        raise


def require_data(folder: Path, name: str) -> None:
    """Raise unless `folder` holds a data file. Messages call the database `name`."""
    if not folder.is_dir():
        raise FormatError(f"{name} is a file, not a gemdb database (a folder that holds {DATA})")
    if not (folder / DATA).is_file():
        if (folder / MANIFEST).is_file():
            raise FormatError(f"{name} is sharded; open it with gemdb.cluster.open or open_series")
        raise FormatError(f"{name} is not a gemdb database: it has no {DATA}")


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn the errors of LMDB and of the file system into gemdb's."""
    try:
        yield
    except (lmdb.Error, OSError) as error:
        raise explain(error, name) from error


def explain(error: lmdb.Error | OSError, name: str) -> StorageError:
    """The error to raise in place of `error`, for the database called `name`."""
    if isinstance(error, lmdb.InvalidError | lmdb.VersionMismatchError):
        return FormatError(f"{name} is not a gemdb database, or the start of its {DATA} is lost")
    if isinstance(error, _SIGNS_OF_DAMAGE):
        return DamageError.at(name, str(error))
    code = error.errno if isinstance(error, OSError) else system.errno_of(getattr(error, "code", 0))
    # LMDB reports a write that stopped short as EIO.
    if code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO):
        return StorageError(
            f"{name}: the disk is full, or failed ({error}). Earlier changes are kept; "
            "free some space and try again"
        )
    return StorageError(f"{name}: {error}")
