"""CSV, Parquet, ARFF and JSON Lines files as raw rows, a part at a time. What a value means is for `rows` to say."""

from stream_ecos.tables.errors import TableError
from stream_ecos.tables.reader import read_columns, read_parts, read_table
from stream_ecos.tables.table import Table

__all__ = ["Table", "TableError", "read_columns", "read_parts", "read_table"]
