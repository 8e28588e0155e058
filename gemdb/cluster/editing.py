"""Changing a sharded catalogue.

The caller applies the same rules as for one database, and so settles ids and song numbers. The
workers read the files, and store and index the songs. Which files have been added is known only to
the caller's machine, so that is kept in a small database beside the manifest, the file registry.
"""

import os
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from gemdb.cluster import entries
from gemdb.cluster.entries import Sender
from gemdb.cluster.manifest import Manifest
from gemdb.cluster.peers import Peers
from gemdb.cluster.shards import Shards
from gemdb.cluster.workers import SENT_BYTES, at_once
from gemdb.common.text import read_bytes
from gemdb.errors import InputError
from gemdb.music.read import Reading
from gemdb.songs.catalogue import Changes, Editor
from gemdb.songs.files import UNREAD, KnownFiles
from gemdb.songs.records import Entry
from gemdb.songs.sources import LoadedFile
from gemdb.storage import Store, Transaction

FILE_REGISTRY = "files.gem"
# This table of the registry lists the files whose songs may not have reached their shards yet.
UNSETTLED_TABLE = "unsettled"
# Each worker reads this many files in one round, so that the cost of a task hardly counts.
FILES_A_WORKER = 200
# A round has several tasks for each worker, so that one with quick files takes on more.
TASKS_A_WORKER = 2
# The first batch is only this share of a usual one, since the workers are idle until it comes.
FIRST_BATCH = 0.25


class ShardedEditor(Editor):
    """An editor that prepares the next batch of changes while the last is being written."""

    def __init__(self, shards: Shards, registry: Store, sender: Sender):
        self.batch_scale = sender.scale * FIRST_BATCH
        self.files_at_once = FILES_A_WORKER * max(len(shards.workers.living()), 1)
        self._shards = shards
        self._registry = registry
        self._sender = sender
        self._manifest = Manifest.read(shards.folder)
        self._next_number = max(self._manifest.next_number, entries.next_number(shards))
        unfinished = self._manifest.unfinished
        first_interrupted = self._next_number if unfinished is None else unfinished
        self._interrupted = range(first_interrupted, self._next_number)
        # The last batch, which may still be on its way. None marks an id that it removes.
        self._in_flight: dict[str, Entry | None] = {}

    @classmethod
    @contextmanager
    def open(cls, shards: Shards) -> Iterator["ShardedEditor"]:
        """The caller must hold the folder lock. The block ends when all changes have arrived."""
        with open_registry(shards.folder) as registry, Sender(shards) as sender:
            editor = cls(shards, registry, sender)
            editor._settle(arrived=False)  # An earlier call may have been interrupted.
            yield editor
            sender.finish()
            editor._settle(arrived=True)
            editor._write_manifest(unfinished=None)

    def read_files(self, files: list[LoadedFile]) -> Generator[Reading | InputError, None, None]:
        def read(part: list[LoadedFile]) -> list[Reading | InputError]:
            if all(each.content is not None for each in part):
                return self._shards.run(_read_all, part, on=())
            return [self._read_one(each) for each in part]

        size = len(files) // (TASKS_A_WORKER * len(self._shards.workers.living()) or 1) + 1
        parts = [files[first : first + size] for first in range(0, len(files), size)]
        for part in at_once(read, parts):
            yield from part

    @contextmanager
    def viewing(self) -> Iterator[Changes]:
        with self._registry.read() as transaction:
            yield self._changes(transaction)

    @contextmanager
    def changing(self) -> Iterator[Changes]:
        """The registry is written first, so that no song is ever in a shard without its file."""
        with self._registry.write() as transaction:
            changes = self._changes(transaction)
            yield changes
            changes.files.save()
            for path in changes.files.changed:
                transaction.table(UNSETTLED_TABLE).put(path, [path])
            self._next_number = changes.next_number
            self._write_manifest(unfinished=self._interrupted.start)
        self._sender.send(changes.written.values(), changes.unwanted)
        self._in_flight = {**dict.fromkeys(changes.unwanted), **changes.written}
        self.batch_scale = self._sender.scale

    def _read_one(self, loaded: LoadedFile) -> Reading | InputError:
        """A recording is sent to a worker too, unless it is so large that it must be read here."""
        path = loaded.file.path
        if loaded.content is None:
            if not os.path.isfile(path) or os.path.getsize(path) > SENT_BYTES:
                return loaded.songs_or_error()
            loaded = loaded._replace(content=read_bytes(path, limit=SENT_BYTES))
        return self._shards.run(_read_all, [loaded], on=())[0]

    def _changes(self, transaction: Transaction) -> Changes:
        return Changes(KnownFiles(transaction), self._find, self._next_number, self._interrupted)

    def _find(self, ids: list[str]) -> dict[str, Entry]:
        found = entries.find(self._shards, [id for id in ids if id not in self._in_flight])
        return found | {id: entry for id in ids if (entry := self._in_flight.get(id))}

    def _settle(self, *, arrived: bool) -> None:
        """Unless their songs have `arrived`, mark the unsettled files to be read again."""
        with self._registry.write() as transaction:
            unsettled, files = transaction.table(UNSETTLED_TABLE), KnownFiles(transaction)
            if not arrived:
                for [path] in list(unsettled.values()):
                    if known := files.at(path):
                        files.remember(known._replace(reader=UNREAD))
                files.save()
            unsettled.clear()

    def _write_manifest(self, *, unfinished: int | None) -> None:
        manifest = self._manifest._replace(next_number=self._next_number, unfinished=unfinished)
        manifest.write(self._shards.folder)


def open_registry(folder: Path) -> "closing[Store]":
    return closing(Store(folder / FILE_REGISTRY, "songs", create=dict))


def copy_known_files(source: Store, folder: Path) -> None:
    """Give the sharded database in `folder` the files that an embedded one knows."""
    with open_registry(folder) as registry, source.read() as old, registry.write() as new:
        KnownFiles(new).replace_all(list(KnownFiles(old)))


def _read_all(_: Peers, files: list[LoadedFile]) -> list[Reading | InputError]:
    return [file.songs_or_error() for file in files]
