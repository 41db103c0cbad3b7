"""Flattening Arrow's nested columns, under the names that `flatten` gives to the values of a row."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from stream_ecos.rows.limits import MAX_COLUMNS
from stream_ecos.rows.nesting import SPARK_VECTOR


def flattened(columns: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """A column for each field of an object and each place of a vector. Other lists stay, to be read row by row."""
    flat = []
    for name, array in columns:
        kind = array.type if isinstance(array, pa.Array) else pa.null()
        if pa.types.is_struct(kind) and kind.num_fields and set(kind.names) != SPARK_VECTOR:
            flat += flattened(zip((f"{name}.{part}" for part in kind.names), array.flatten(), strict=True))
        elif length := _vector_length(array, kind):
            flat += [(f"{name}.{i}", pc.list_element(array, i)) for i in range(length)]
        else:
            flat.append((name, array))
    return flat


def _vector_length(array: Any, kind: pa.DataType) -> int:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    if not (is_list and (pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type))):
        return 0
    lengths = pc.unique(pc.list_value_length(array).drop_null()).to_pylist()
    return lengths[0] if len(lengths) == 1 and lengths[0] <= MAX_COLUMNS else 0
