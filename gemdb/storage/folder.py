"""The folder that is a database: its files, their locks, and changes to them that are atomic."""

import errno
import fcntl
import os
import resource
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import lmdb

from gemdb.errors import DamageError, FormatError, StorageError
from gemdb.storage.records import LmdbRecords
from gemdb.storage.tables import Transaction

DATA = "data.mdb"
MANIFEST = "manifest.json"  # What a sharded database has in its place.
LOCK = "lock.mdb"
UNFINISHED = "unfinished.mdb"  # The next data file, until it is whole and takes the name DATA.
DAMAGED = "damaged.mdb"  # A data file that a repair has replaced.

MAP_BYTES = 1 << 40  # The largest database. It costs address space, not memory or disk.
MAX_READERS = 2048  # Transactions at one time, over all processes.
LOCK_BYTES = 64 * (MAX_READERS + 4)  # A slot for each, and LMDB's header.


def open_lmdb(path: Path, **options: Any) -> lmdb.Environment:
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    limited = address_space != resource.RLIM_INFINITY
    return lmdb.open(
        os.fsencode(path),
        map_size=min(MAP_BYTES, address_space >> 22 << 20) if limited else MAP_BYTES,  # A quarter.
        max_readers=MAX_READERS,
        mode=0o666,
        create=False,
        lib_version=0,  # The format that the usual LMDB tools read.
        **options,
    )


@contextmanager
def new_file(file: Path, name: str) -> Iterator[Transaction]:
    """Write a data file that nobody else knows of."""
    with open_lmdb(file, subdir=False, lock=False) as new, new.begin(write=True) as raw:
        yield Transaction(LmdbRecords(raw), name)


@contextmanager
def locked(folder: Path, *, exclusive: bool) -> Iterator[None]:
    """Lock the folder itself, which works even where nothing can be written.

    Whoever changes the data file holds this lock exclusively. Whoever opens that file shares it.
    """
    with explained(str(folder)):
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked child may hold a copy of the descriptor.
        os.close(descriptor)


def is_vacant(folder: Path) -> bool:
    """Whether a database can be made here without touching anything else."""
    return not folder.exists() or (folder.is_dir() and set(os.listdir(folder)) <= {UNFINISHED})


def can_write(folder: Path) -> bool:
    paths = (folder, folder / DATA, folder / LOCK)
    return all(os.access(path, os.W_OK, effective_ids=True) for path in paths if path.exists())


def reserve_lock_file(folder: Path) -> None:
    """LMDB maps a sparse lock file, and touching that on a full disk would kill the process."""
    if hasattr(os, "posix_fallocate"):
        with (folder / LOCK).open("ab") as file:
            os.posix_fallocate(file.fileno(), 0, LOCK_BYTES)


def install(folder: Path, write: Callable[[Path], None], *, name: str = DATA) -> None:
    """Have `write` make a file, then put it in place in one step. The caller must hold
    the folder lock exclusively.
    """
    unfinished, target = folder / UNFINISHED, folder / name
    unfinished.unlink(missing_ok=True)
    try:
        write(unfinished)
        if target.exists():
            old = target.stat()
            unfinished.chmod(old.st_mode)
            with suppress(PermissionError):  # Only root can leave a file to its owner.
                os.chown(unfinished, old.st_uid, old.st_gid)
        _sync(unfinished)
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)
    _sync(folder)


def write_whole(file: Path, data: bytes) -> None:
    """Replace a file in one step that outlasts a power cut. Its folder must be locked."""

    def write(unfinished: Path) -> None:
        unfinished.write_bytes(data)

    with explained(str(file)):
        install(file.parent, write, name=file.name)


def create(folder: Path, write: Callable[[Path], None]) -> bool:
    """Make a database if the place is vacant, and say whether it was."""
    if not is_vacant(folder):
        return False
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder, exclusive=True):
        if not is_vacant(folder):
            return False
        install(folder, write)
    _sync(folder.parent)
    return True


def require_data(folder: Path, name: str) -> None:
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
    if isinstance(error, lmdb.InvalidError | lmdb.VersionMismatchError):
        return FormatError(f"{name} is not a gemdb database, or the start of its {DATA} is lost")
    if isinstance(error, lmdb.CorruptedError | lmdb.PageNotFoundError | lmdb.BadTxnError):
        return DamageError.at(name, str(error))
    code = error.errno if isinstance(error, OSError) else getattr(error, "code", 0)
    # LMDB reports a write that stopped short as EIO.
    if code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO):
        return StorageError(
            f"{name}: the disk is full, or failed ({error}). Earlier changes are kept; "
            "free some space and try again"
        )
    return StorageError(f"{name}: {error}")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
