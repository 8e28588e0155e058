"""One data file as LMDB has it open: its snapshots, its commits and the size of its map."""

import os
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lmdb.verify

from gemdb.common import system
from gemdb.errors import DamageError, FormatError, StorageError
from gemdb.storage import folder as files
from gemdb.storage.migration import HEADER_TABLES, Header
from gemdb.storage.records import LmdbRecords, OverlaidRecords, Raw, RecordOverlay, Spill
from gemdb.storage.tables import MemoryMap, Transaction, is_intact, table_of
from gemdb.storage.tree import PageTree

MAX_READERS = 2048  # The most snapshots that may be open at one time, in all processes together.
LOCK_BYTES = 64 * (MAX_READERS + 4)  # The lock file has 64 bytes for each, and a header.
MAX_KEY_BYTES = 511  # LMDB's limit.
# Opening checks every page of a file up to this size. Of a larger one it checks the branches, and
# a table's leaves are checked when they are first relied on.
WALKED_BYTES = 64 << 20
# A new file is written in commits of this many bytes, since LMDB holds a commit in memory.
WRITTEN_AT_ONCE = 32 << 20
RECORD_BYTES = 200  # The most that a record takes beyond its value, in memory or on a page.
SPARE_PAGES = 64  # Any commit may need this many pages, for new roots and the list of free pages.
OPEN_RETRY_SECONDS = 0.1


class StoredRecords(LmdbRecords):
    """A snapshot of a data file, until it is closed or freed."""

    def __init__(self, file: "DataFile"):
        self._process = os.getpid()
        # A reader that cannot write the lock file is unknown to LMDB. It holds off commits
        # instead, or they would reuse the pages that it reads.
        self._lock = None if file.writable else system.FileLock(file.folder)
        if self._lock:
            self._lock.acquire(exclusive=False)
        try:
            super().__init__(file.lmdb.begin(buffers=True), file.require_sound)
        except BaseException:
            self._unlock()
            raise
        self.mapping = file.mapping

    def close(self) -> None:
        if self._process == os.getpid():  # A forked child would end its parent's snapshot.
            self.raw.abort()
            self._unlock()

    def _unlock(self) -> None:
        if self._lock:
            self._lock.close()


class DataFile:
    """The data file in `folder`, open. The caller must hold the folder lock to make one."""

    def __init__(self, folder: Path, name: str):
        self.folder = folder
        self.name = name
        self.path = folder / files.DATA
        self.writable = files.can_write(folder)
        self.mapping = MemoryMap()
        #: None if the tree is broken: then the file can only be checked and repaired.
        self._lmdb: lmdb.Environment | None = None
        self._semaphores: system.Semaphores | None = None
        self._status = self.path.stat()
        self._is_walked = self._status.st_size <= WALKED_BYTES
        self._walked_tables: set[bytes] = set()
        if header := self._header_if_sound():
            self.header = header
            self._open_lmdb()
        else:
            with self.salvaged(HEADER_TABLES) as transaction:
                self.header = Header.read(transaction)
        # A shared lock on the data file tells other processes that this one has it open.
        self._presence = system.FileLock(self.path)
        self._presence.acquire(exclusive=False)

    @property
    def is_broken(self) -> bool:
        return self._lmdb is None

    @property
    def lmdb(self) -> lmdb.Environment:
        if self._lmdb is None:
            raise self._broken()
        return self._lmdb

    def close(self) -> None:
        self._close_lmdb()
        self._presence.close()

    def is_open_elsewhere(self) -> bool:
        """Whether another process has the file open. Hold the folder lock exclusively."""
        try:
            return not self._presence.acquire(exclusive=True, seconds=0)
        finally:
            self._presence.acquire(exclusive=False)

    def require_in_place(self) -> None:
        """A commit to a file that was deleted, as by restoring a backup over it, would be lost."""
        if not os.path.samestat(self.path.stat(), self._status):
            raise StorageError(
                f"{self.name} was replaced since it was opened; close it, and open it again"
            )

    def used_bytes(self) -> int:
        """The bytes up to the end of the last page, free pages included."""
        return _used_bytes(self.lmdb)

    def bytes_after(self, overlay: RecordOverlay) -> int:
        """How large the file is likely to be, at most, once `overlay` is committed."""
        return self.used_bytes() + overlay.size + RECORD_BYTES * len(overlay.values)

    def map_bytes(self) -> int:
        return self.lmdb.info()["map_size"]

    def remap(self, needed: int) -> None:
        """Map the whole file anew, with room for the `needed` bytes. No snapshot may be open.

        On Windows this can lengthen the file, so the caller must hold the folder lock.
        """
        self.mapping = MemoryMap(self.mapping.verified)
        try:
            self.lmdb.set_mapsize(system.map_bytes(self.path, needed))
        except lmdb.Error:  # LMDB has then let go of the old map too.
            self._close_lmdb()
            self._open_lmdb()
            raise

    def free_dead_locks(self) -> None:
        """Clear up after processes that were killed. Hold the writer lock."""
        if self._semaphores:
            self._semaphores.free_readers()
            self._semaphores.free_writer()
        if self._lmdb is not None:
            self._lmdb.reader_check()  # A dead reader would keep its pages from being reused.

    def commit(self, overlay: RecordOverlay) -> bool:
        """Write changes to disk, or return False if the map is too small. Hold the writer lock."""
        keys, values = overlay.sorted_keys(), overlay.values
        # Work out the most that the file can grow to. A commit copies each page once at most, and
        # listing the old page as free takes under 1% more. A new record takes under four pages
        # beyond its value.
        pages = 4 * len(keys) + SPARE_PAGES
        most = 2.01 * self.used_bytes() + overlay.size + pages * self.lmdb.stat()["psize"]
        must_fit = most <= self.map_bytes()
        # If the commit is sure to fit, each value is dropped once LMDB has copied it, which saves
        # memory. Otherwise the values are kept, for a second try with a larger map.
        take = values.pop if must_fit else values.__getitem__
        with nullcontext() if must_fit else suppress(lmdb.MapFullError):
            raw = self.lmdb.begin(write=True)
            try:
                for key in keys:
                    if values[key] is None:
                        raw.delete(key)
                # LMDB fills its pages to the full only with keys that are appended to the tree.
                # A search finds those. Comparing with the last key would not do: if that key were
                # damaged, records would be appended out of order, where no read finds them.
                cursor = raw.cursor()
                inside = bisect_left(keys, True, key=lambda key: not cursor.set_range(key))
                for some, append in (keys[:inside], False), (keys[inside:], True):
                    items = ((key, value) for key in some if (value := take(key)) is not None)
                    cursor.putmulti(items, append=append)
                with files.locked(self.folder, exclusive=True):
                    self.require_in_place()
                    raw.commit()
                system.finish_commit(self.path)
                return True
            finally:
                raw.abort()
        return False

    def copy_to(self, target: Path, snapshot: LmdbRecords) -> None:
        """Write a snapshot to an empty file, without the free pages."""
        with target.open("wb") as file:
            self.lmdb.copyfd(file.fileno(), compact=True, txn=snapshot.raw)

    def tree(self) -> PageTree:
        return PageTree(self.path, self.name)

    def require_sound(self, key: bytes) -> None:
        """Check the leaves of a key's table once, since LMDB would crash on a broken one.

        The caller must hold a snapshot.
        """
        if not self._is_walked and (table := table_of(key)) not in self._walked_tables:
            self._require_unbroken(table)
            self._walked_tables.add(table)

    def require_whole(self) -> None:
        """Check every page, as before the file is copied. The caller must hold a snapshot."""
        self._require_unbroken(None)
        self._is_walked = True

    def faults(self) -> list[str]:
        """Verify all of LMDB's structure: its pages, the order of its keys and its free list."""
        try:
            faults = lmdb.verify.verify(os.fspath(self.folder))
        except lmdb.verify.VerifyError as error:
            faults = [str(error)]
        tree = self.tree()
        if tree.is_misnumbered:
            faults.insert(0, "the number of a commit is wrong")
        if not faults and (self.is_broken or tree.broken_pages(leaves=True)):
            faults.append("a page is broken")
        return faults

    @contextmanager
    def salvaged(self, tables: tuple[str, ...] = ("",)) -> Iterator[Transaction]:
        """A transaction on the intact records of all or some `tables`. Hold the folder lock.

        The records are copied to a temporary file, since LMDB could crash on the data file. Changes
        to them are not stored.
        """
        prefixes = tuple(table.encode() for table in tables)
        intact = (
            (key, value)
            for key, value in self.tree().items()
            if key.startswith(prefixes) and 0 < len(key) <= MAX_KEY_BYTES and is_intact(key, value)
        )
        with TemporaryDirectory(prefix="gemdb-") as scratch:
            file = Path(scratch, files.DATA)
            file.touch()
            write_records(intact, file, in_order=False)
            with _reading(file) as records:
                overlay = RecordOverlay(Spill(None, self.name))
                yield Transaction(OverlaidRecords(overlay, records), self.name)

    def _header_if_sound(self) -> Header | None:
        """The header, or None if pages are broken.

        No lock file is made, so a folder that proves to be foreign or too new stays as it was.
        """
        if self.tree().broken_pages(leaves=self._is_walked):
            return None
        try:
            with _reading(self.path) as records:
                return Header.read(Transaction(records, self.name))
        except (FormatError, lmdb.Error):
            if self.tree().broken_pages(leaves=True):
                return None
            raise

    def _require_unbroken(self, table: bytes | None) -> None:
        # While a snapshot is held no page is reused, so writers can go on. But a commit just as
        # the walk starts can look like damage.
        with suppress(DamageError):
            if not self.tree().broken_pages(leaves=True, table=table):
                return
        with files.locked(self.folder, exclusive=False):
            if self.tree().broken_pages(leaves=True, table=table):
                raise self._broken()

    def _broken(self) -> DamageError:
        return DamageError.at(self.name, f"pages of its {files.DATA} are broken")

    def _open_lmdb(self) -> None:
        if not self.writable:
            self._lmdb = _open(self.path, readonly=True, lock=False)
            return
        system.reserve(self.folder / files.LOCK, LOCK_BYTES)
        try:
            self._lmdb = _open(self.path, subdir=True)
        except lmdb.Error:
            # On Windows and macOS, LMDB's last user deletes the locks that a new one is opening.
            time.sleep(OPEN_RETRY_SECONDS)
            self._lmdb = _open(self.path, subdir=True)
        self._semaphores = system.Semaphores(self.folder / files.LOCK)
        self._semaphores.free_readers()

    def _close_lmdb(self) -> None:
        for each in (self._lmdb, self._semaphores):
            if each is not None:
                each.close()
        self._lmdb = self._semaphores = None


def write_records(records: Iterable[tuple[Raw, Raw]], file: Path, *, in_order: bool = True) -> None:
    """Fill an empty file that nobody else knows of, in little memory. It is not synced.

    Records that are `in_order` of their keys fill their pages to the full.
    """
    with _open(file, lock=False, sync=False, map_size=system.MAP_STEP_BYTES) as new:
        for batch in _batches(records):
            while True:
                with suppress(lmdb.MapFullError):
                    with new.begin(write=True) as raw:
                        _, added = raw.cursor().putmulti(batch, append=in_order)
                    break
                new.set_mapsize(system.map_bytes(file, 2 * new.info()["map_size"]))
            if added < len(batch):
                raise DamageError.at(str(file.parent), "its keys are out of order")
        size = _used_bytes(new)
    os.truncate(file, size)  # On Windows it was as long as the map.


def _used_bytes(opened: lmdb.Environment) -> int:
    return (opened.info()["last_pgno"] + 1) * opened.stat()["psize"]


def _batches(records: Iterable[tuple[Raw, Raw]]) -> Iterator[list[tuple[Raw, Raw]]]:
    batch: list[tuple[Raw, Raw]] = []
    size = 0
    for record in records:
        batch.append(record)
        size += RECORD_BYTES + len(record[1])
        if size >= WRITTEN_AT_ONCE:
            yield batch
            batch, size = [], 0
    yield batch


@contextmanager
def _reading(file: Path) -> Iterator[LmdbRecords]:
    """The records of a file that nobody is writing."""
    with _open(file, readonly=True, lock=False) as opened, opened.begin(buffers=True) as raw:
        yield LmdbRecords(raw)


def _open(file: Path, *, subdir: bool = False, **options: Any) -> lmdb.Environment:
    """Open a data file with LMDB. With `subdir`, it uses the lock file of the file's folder."""
    options.setdefault("map_size", system.map_bytes(file, 0))
    return lmdb.open(
        os.fsencode(file.parent if subdir else file),
        subdir=subdir,
        max_readers=MAX_READERS,
        mode=0o666,
        create=False,
        lib_version=0,  # The format that the usual LMDB tools read.
        **options,
    )
