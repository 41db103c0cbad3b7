"""Protobuf schemas to descriptors. Confluent's registry gives them compiled, and others give the text."""

import base64
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from google.protobuf import descriptor_pool
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_tools import protoc

_MAIN = "stream-ecos-schema.proto"


def load(schema: str, references: dict[str, str]) -> FileDescriptor:
    """`references` are by file name, each after those that it imports."""
    files = _standard_files()
    for name, text in (*references.items(), (_MAIN, schema)):
        if name not in files:
            try:
                files[name] = FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
            except ValueError:  # not base64
                files[name] = _compile(text, FileDescriptorSet(file=files.values()))
            files[name].name = name
    pool = descriptor_pool.DescriptorPool()
    _add(pool, files, _MAIN, set())
    return pool.FindFileByName(_MAIN)


def _add(
    pool: descriptor_pool.DescriptorPool, files: dict[str, FileDescriptorProto], name: str, added: set[str]
) -> None:
    if name not in added:
        added.add(name)
        for imported in files[name].dependency:
            if imported not in files:
                raise ValueError(f"it imports {imported}, which is not among its references")
            _add(pool, files, imported, added)
        pool.Add(files[name])


def _standard_files() -> dict[str, FileDescriptorProto]:
    """Those of Google and Confluent, which a schema may import without a reference."""
    module = import_module("confluent_kafka.schema_registry.common.protobuf")
    descriptors = [part.DESCRIPTOR for name, part in vars(module).items() if name.endswith("_pb2")]
    return {file.name: FileDescriptorProto.FromString(file.serialized_pb) for file in descriptors}


def _compile(text: str, known: FileDescriptorSet) -> FileDescriptorProto:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / _MAIN).write_text(text, "utf-8")
        (folder / "known").write_bytes(known.SerializeToString())
        arguments = ["-I.", "--descriptor_set_in=known", "--descriptor_set_out=compiled", _MAIN]
        command = [sys.executable, "-m", protoc.__name__, *arguments]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode < 0:
            raise OSError(f"protoc was ended by signal {-done.returncode}")
        if done.returncode:
            raise ValueError(done.stderr.replace(f"{_MAIN}:", "").strip())
        return FileDescriptorSet.FromString((folder / "compiled").read_bytes()).file[0]
