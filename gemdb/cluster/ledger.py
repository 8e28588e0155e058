"""The files that a sharded catalogue knows. They are the caller's, so it lies by the manifest."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from gemdb.cluster.disks import require_lockable
from gemdb.songs.files import Files, Known
from gemdb.songs.records import SongTables
from gemdb.storage import Store, Transaction

LEDGER = "files.gem"
# For each path whose songs may not have reached their shards, the ids that it had before.
UNSETTLED_TABLE = "unsettled"


def open_ledger(folder: Path) -> "closing[Store]":
    require_lockable(folder)
    return closing(Store(folder / LEDGER, "songs", create=dict))


def unsettle(transaction: Transaction, ids_before: Iterable[tuple[str, dict[str, str]]]) -> None:
    table = transaction.table(UNSETTLED_TABLE)
    for path, ids in ids_before:
        table.put(path, (path, ids))


def settle(ledger: Store, *, landed: bool) -> None:
    """If their songs may not have `landed`, have the unsettled files read again when next added."""
    with ledger.write() as transaction:
        table, files = transaction.table(UNSETTLED_TABLE), Files(SongTables(transaction))
        for path, ids in () if landed else list(table.values()):
            if known := files.at(path):
                files.by_path.put(path, known._replace(digest=b"", ids={**ids, **known.ids}))
        table.clear()


def copy_ledger(source: Store, folder: Path) -> None:
    """Give `folder` the files that an embedded database knows."""
    with open_ledger(folder) as ledger, source.read() as old, ledger.write() as new:
        files = Files(SongTables(new))
        files.by_path.clear()
        files.paths.clear()
        for known in Files(SongTables(old)).by_path.values():
            files.remember(Known(*known), instead_of=None)
