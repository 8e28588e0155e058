"""Copying what is whole out of a data file that LMDB cannot be trusted to read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from gemdb.storage import folder as files
from gemdb.storage.migration import HEADER_TABLES, Header
from gemdb.storage.tables import Transaction, is_intact
from gemdb.storage.tree import Tree

MAX_KEY_BYTES = 511  # LMDB's limit.


@contextmanager
def salvaged(
    tree: Tree, name: str, target: Path, only: tuple[str, ...] = ("",)
) -> Iterator[Transaction]:
    """Copy the intact records, of all tables or `only` some, to a new file for writing."""
    prefixes = tuple(table.encode() for table in only)
    with files.new_file(target, name) as transaction:
        for key, value in tree.items():
            if key.startswith(prefixes) and 0 < len(key) <= MAX_KEY_BYTES and is_intact(key, value):
                transaction.records.put(key, value)
        yield transaction


@contextmanager
def scratch_file() -> Iterator[Path]:
    with TemporaryDirectory(prefix="gemdb-") as folder:
        yield Path(folder, files.DATA)


def salvaged_header(tree: Tree, name: str) -> Header:
    with scratch_file() as file, salvaged(tree, name, file, HEADER_TABLES) as transaction:
        return Header.read(transaction)
