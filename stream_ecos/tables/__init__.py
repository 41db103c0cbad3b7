"""Tables read from CSV, Parquet, ARFF and JSON Lines files."""

from stream_ecos.tables.errors import TableError
from stream_ecos.tables.reader import read_columns, read_table
from stream_ecos.tables.table import Table

__all__ = ["Table", "TableError", "read_columns", "read_table"]
