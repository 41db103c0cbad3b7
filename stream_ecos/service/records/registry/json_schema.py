"""JSON Schema. The record is plain JSON, and its schema matters only for Kafka Connect's logical types."""

import json
from typing import Any

from stream_ecos.service.records import logical
from stream_ecos.service.records.documents import parse_json
from stream_ecos.service.records.logical import Convert


class JsonReader:
    def __init__(self, schema: str, references: dict[str, str]) -> None:
        self._files = {"": json.loads(schema)} | {name: json.loads(text) for name, text in references.items()}
        self._followed: dict[tuple[str, str], Convert | None] = {}
        self._convert = self._converter(self._files[""], "")

    def read(self, body: bytes) -> Any:
        document = parse_json(body)
        return self._convert(document) if self._convert else document

    def _converter(self, schema: Any, file: str) -> Convert | None:
        if not isinstance(schema, dict):
            return None
        if "$ref" in schema:
            name, _, pointer = schema["$ref"].partition("#")
            return self._follow(name or file, pointer)
        if convert := logical.converter(
            schema.get("title"), schema.get("connect.parameters", {}).get("scale")
        ):
            return convert
        if "items" in schema:
            return logical.of_items(self._converter(schema["items"], file))
        branches = schema.get("oneOf") or schema.get("anyOf") or ()
        if len(kinds := [branch for branch in branches if branch != {"type": "null"}]) == 1:
            return self._converter(kinds[0], file)
        fields = schema.get("properties", {})
        return logical.of_fields({name: self._converter(field, file) for name, field in fields.items()})

    def _follow(self, file: str, pointer: str) -> Convert | None:
        """Only the schema itself and its references in the registry are looked at: nothing is fetched."""
        if (file, pointer) not in self._followed:
            self._followed[file, pointer] = None  # for a type that holds itself
            target = self._files.get(file)
            for step in pointer.split("/")[1:]:
                target = target.get(step) if isinstance(target, dict) else None
            self._followed[file, pointer] = self._converter(target, file)
        return self._followed[file, pointer]
