"""Tables as people and spreadsheets save them.

`read_records` reads text under named columns, and `CsvTable` reads numbers. Both accept commas,
semicolons, tabs or bars between cells, empty rows and columns, and a title above the header.
"""

from gemdb.common.tables.records import Record, id_finder, read_records, table_bytes
from gemdb.common.tables.table import CsvTable, InputTable

__all__ = ["CsvTable", "InputTable", "Record", "id_finder", "read_records", "table_bytes"]
