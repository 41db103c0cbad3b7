"""A real Schema Registry as a child process, and records framed as its serialisers frame them."""

import io
import json
import subprocess
import tempfile
import uuid
from pathlib import Path

import fastavro
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from google.protobuf import message_factory

from stream_ecos.service.records.registry import descriptors
from tests.rig import free_port, listening, wait_for
from tests.service.records.wrappers import debezium

LOCAL_REGISTRY = Path(__file__).parents[3] / "deploy" / "local-registry" / "run"


class LocalRegistry:
    """A `with` block starts and kills it."""

    def __init__(self, *properties):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/apis/ccompat/v6"
        self._properties = properties
        self._client = SchemaRegistryClient({"url": self.url})

    def __enter__(self):
        with tempfile.TemporaryFile() as log:
            command = [LOCAL_REGISTRY, str(self.port), *self._properties]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
            wait_for(lambda: listening(self.port) or self.process.poll() is not None, "the registry", 600)
            if self.process.poll() is not None:
                log.seek(0)
                raise RuntimeError(f"the registry did not start:\n{log.read().decode()}")
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def register(self, schema, kind="AVRO", references=None):
        """The frame of a record with this schema. `references` maps names to schemas."""
        referred = [
            SchemaReference(name, self._add(text, kind, [])[0], 1)
            for name, text in (references or {}).items()
        ]
        return b"\0" + self._add(schema, kind, referred)[1].to_bytes(4)

    def _add(self, schema, kind, references):
        subject, text = uuid.uuid4().hex, schema if isinstance(schema, str) else json.dumps(schema)
        return subject, self._client.register_schema(subject, Schema(text, kind, references))

    def avro(self, schema, references=None):
        """A function from a document to a framed record."""
        frame, named = self.register(schema, "AVRO", references), {}
        for each in (*(references or {}).values(), schema):
            parsed = fastavro.parse_schema(each, named)

        def write(document):
            body = io.BytesIO()
            fastavro.schemaless_writer(body, parsed, document)
            return frame + body.getvalue()

        return write

    def protobuf(self, schema, name, place=b"\0", references=None):
        """Likewise, for the message type `name`, whose place in the schema is given as it goes on the wire."""
        frame = self.register(schema, "PROTOBUF", references)
        descriptor = descriptors.load(schema, references or {}).pool.FindMessageTypeByName(name)
        message = message_factory.GetMessageClass(descriptor)
        return lambda document: frame + place + message(**document).SerializeToString()


def encoders(registry, rows):
    """By the name of each format, the settings that read it and a function from one of these rows to a record."""
    kinds = {name: type(value) for row in rows for name, value in row.items() if value is not None}
    avro = {str: "string", int: "long", float: "double", bool: "boolean"}
    protobuf = {str: "string", int: "int64", float: "double", bool: "bool"}
    fields = (f"optional {protobuf[kind]} {name} = {n};" for n, (name, kind) in enumerate(kinds.items(), 1))
    framed = {"registry__url": registry.url}
    return {
        "Debezium JSON": ({"records__root": "after"}, lambda row: json.dumps(debezium(row)).encode()),
        "Avro": (
            framed,
            registry.avro(avro_record("Row", **{n: ["null", avro[k]] for n, k in kinds.items()})),
        ),
        "Protobuf": (
            framed,
            registry.protobuf(f'syntax = "proto3"; message Row {{{" ".join(fields)}}}', "Row"),
        ),
    }


def avro_record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}
