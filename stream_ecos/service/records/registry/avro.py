"""Avro, by fastavro."""

import json
from io import BytesIO
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from stream_ecos.service.records import logical
from stream_ecos.service.records.logical import Convert
from stream_ecos.service.records.registry.budget import Budget

_OURS = "stream-ecos"
"""A logical type that we put in place of the schema's own. It calls the function that stands beside it."""


def _call_hook(value: Any, schema: Any, _: Any) -> Any:
    return schema[_OURS](value)


for _type in ("null", "int", "long", "bytes", "fixed", "array", "map", "record"):
    LOGICAL_READERS[f"{_type}-{_OURS}"] = _call_hook


class AvroReader:
    def __init__(self, schema: str, references: dict[str, str]) -> None:
        self._budget = Budget()
        named: dict[str, Any] = {}
        for text in references.values():
            fastavro.parse_schema(self._with_hooks(json.loads(text)), named)
        # Only a record stays parsed and keeps the named types with it, but a schema may be a union or an array.
        field = {"name": "value", "type": self._with_hooks(json.loads(schema))}
        self._schema = fastavro.parse_schema({"type": "record", "name": "__Frame", "fields": [field]}, named)

    def read(self, body: bytes) -> Any:
        self._budget.start(len(body))
        stream = BytesIO(body)
        document: Any = fastavro.schemaless_reader(stream, self._schema, None)
        if stream.tell() < len(body):
            raise ValueError(f"{len(body) - stream.tell()} bytes are left over")
        return document["value"]

    def _with_hooks(self, schema: Any) -> Any:
        if isinstance(schema, list):
            return [self._with_hooks(branch) for branch in schema]
        if schema == "bytes":
            schema = {"type": schema}
        if not isinstance(schema, dict):
            return schema
        kind, schema = schema["type"], dict(schema)
        name = schema.pop("logicalType", None)
        convert = logical.converter(name, schema.get("scale")) or logical.converter(
            schema.get("connect.name"), schema.get("connect.parameters", {}).get("scale")
        )
        if kind == "record":
            schema["fields"] = [
                {"name": field["name"], "type": self._with_hooks(field["type"])} for field in schema["fields"]
            ]
        for part in schema.keys() & {"items", "values"}:
            schema[part] = self._with_hooks({"type": "null"} if schema[part] == "null" else schema[part])
        if kind in ("bytes", "fixed"):
            convert = convert or logical.as_base64
        if kind in ("null", "array", "map", "record"):
            convert = self._counting(convert)
        return schema | {"logicalType": _OURS, _OURS: convert} if convert else schema

    def _counting(self, convert: Convert | None) -> Convert:
        spend = self._budget.spend

        def count(value: Any) -> Any:
            spend(1 + len(value or ()))
            return convert(value) if convert else value

        return count
