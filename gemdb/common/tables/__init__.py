"""Tables as people and spreadsheets save them.

The readers accept commas, semicolons, tabs or bars between cells, decimal commas, any letter case
in the header, empty rows and columns, and a title above the header.
"""

from gemdb.common.tables.numbers import Numbers, read_numbers
from gemdb.common.tables.records import Record, format_table, id_finder, read_records, write_table

__all__ = [
    "Numbers",
    "Record",
    "format_table",
    "id_finder",
    "read_numbers",
    "read_records",
    "write_table",
]
