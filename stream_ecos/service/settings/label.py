"""Settings that hold a label. Flags and the environment give only text, so the topic decides the type."""

import json
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator, StrictBool, StrictFloat, StrictInt, StrictStr

LABEL_TYPES: dict[type, str] = {str: "text", int: "number", float: "number", bool: "boolean"}


def _from_text(value: Any) -> Any:
    """`false` and `0` become a boolean and a number. `1.50` stays text for now, since that may be a class's name."""
    with suppress(TypeError, ValueError):
        read = json.loads(value)
        if type(read) in LABEL_TYPES and json.dumps(read, allow_nan=False, ensure_ascii=False) == value:
            return read
    return value


Label = Annotated[StrictBool | StrictInt | StrictFloat | StrictStr, BeforeValidator(_from_text)]


def with_type(label: Any, label_type: str | None) -> Any:
    """A setting's label as `text`, a `number` or a `boolean`. If it cannot be one, it stays as it is."""
    if label is None or label_type in (None, LABEL_TYPES[type(label)]):
        return label
    text = label if isinstance(label, str) else json.dumps(label)
    if label_type == "text":
        return text
    truth = {"true": True, "1": True, "false": False, "0": False}.get(text.lower())
    if truth is not None:
        return truth if label_type == "boolean" else int(truth)
    with suppress(ValueError):
        if label_type == "number" and abs(number := float(text)) < 2**63:
            return int(number) if number.is_integer() else number
    return label
