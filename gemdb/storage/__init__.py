"""LMDB and msgpack: records, transactions and the format version."""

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
