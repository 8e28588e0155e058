"""LMDB and msgpack: transactions, checksummed tables, metadata, and migration."""

from gemdb.storage.handle import CheckReport, Compaction, Embedded, OpenDatabase, Problem
from gemdb.storage.store import Store, kind_of
from gemdb.storage.tables import Table, Transaction

__all__ = [
    "CheckReport",
    "Compaction",
    "Embedded",
    "OpenDatabase",
    "Problem",
    "Store",
    "Table",
    "Transaction",
    "kind_of",
]
