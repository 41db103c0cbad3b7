"""Protobuf messages as plain data."""

from io import BytesIO
from operator import attrgetter
from typing import Any

from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor

from stream_ecos.service.records import logical
from stream_ecos.service.records.documents import MAX_CONTAINERS, too_many_containers
from stream_ecos.service.records.logical import Convert
from stream_ecos.service.records.registry import descriptors
from stream_ecos.service.records.registry.budget import Budget

_LENGTH_DELIMITED = 2
_WELL_KNOWN: dict[str, Convert] = {
    "google.protobuf.Timestamp": lambda time: logical.moment(time.seconds * 10**9 + time.nanos),
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.protobuf.BytesValue": lambda wrapper: logical.as_base64(wrapper.value),
    "google.type.Date": lambda day: (
        f"{day.year:04}-{day.month:02}-{day.day:02}" if day.day and day.year else None
    ),
    "confluent.type.Decimal": lambda number: logical.decimal(number.value, number.scale),
}


class ProtobufReader:
    def __init__(self, schema: str, references: dict[str, str]) -> None:
        self._file = descriptors.load(schema, references)
        self._budget = Budget()
        self._types: dict[tuple[int, ...], tuple[Any, Convert]] = {}
        self._converters: dict[str, Convert] = {}
        self._list_tags: set[int] = set()
        """The first byte of each entry in any list of messages."""

    def read(self, body: bytes) -> Any:
        """The body starts with the place of its message type in the schema. No place means the first."""
        stream = BytesIO(body)
        place = tuple(_read_index(stream) for _ in range(_read_index(stream))) or (0,)
        if place not in self._types:
            descriptor = self._find(place)
            self._types[place] = message_factory.GetMessageClass(descriptor), self._converter(descriptor)
        message_class, convert = self._types[place]
        if len(body) > MAX_CONTAINERS and sum(map(body.count, self._list_tags)) > MAX_CONTAINERS:
            raise too_many_containers()  # the library builds them all before the budget can count them
        self._budget.start(len(body))
        return convert(message_class.FromString(stream.read()))

    def _find(self, place: tuple[int, ...]) -> Descriptor:
        types = list(self._file.message_types_by_name.values())
        for index in place:
            if index >= len(types):
                raise ValueError(f"the schema has no message type at {list(place)}")
            descriptor, types = types[index], types[index].nested_types
        return descriptor

    def _converter(self, descriptor: Descriptor) -> Convert:
        name = descriptor.full_name
        if convert := _WELL_KNOWN.get(name) or self._converters.get(name):
            return convert
        if descriptor.file.name == "google/protobuf/wrappers.proto":
            return attrgetter("value")
        if descriptor.file.name == "google/protobuf/struct.proto":
            return json_format.MessageToDict
        fields: list[tuple[str, bool, Convert | None]] = []

        def convert_message(message: Any) -> dict[str, Any]:
            """A field that cannot tell zero from absence is zero, as Protobuf defines it."""
            self._budget.spend(1 + len(fields))
            found: dict[str, Any] = {}
            for name, optional, convert in fields:
                if optional and not message.HasField(name):
                    found[name] = None
                else:
                    found[name] = convert(getattr(message, name)) if convert else getattr(message, name)
            return found

        self._converters[name] = convert_message  # before its fields, which may be of this very type
        fields += [(field.name, field.has_presence, self._of_field(field)) for field in descriptor.fields]
        return convert_message

    def _of_field(self, field: FieldDescriptor) -> Convert | None:
        if not field.is_repeated:
            return self._of_value(field)
        if field.message_type is not None:
            tag = field.number << 3 | _LENGTH_DELIMITED
            self._list_tags.add(tag if tag < 0x80 else tag & 0x7F | 0x80)
        is_map = field.message_type is not None and field.message_type.GetOptions().map_entry
        convert = self._of_value(field.message_type.fields_by_name["value"] if is_map else field)

        def convert_all(values: Any) -> Any:
            self._budget.spend(len(values))
            if is_map:  # in the order of its keys, since the library's own differs from run to run
                return {str(key): convert(values[key]) if convert else values[key] for key in sorted(values)}
            return list(map(convert, values) if convert else values)

        return convert_all

    def _of_value(self, field: FieldDescriptor) -> Convert | None:
        if field.message_type is not None:
            return self._converter(field.message_type)
        if field.enum_type is not None:
            names = {value.number: value.name for value in reversed(field.enum_type.values)}
            return lambda number: names.get(number) or f"{field.enum_type.name}.{number}"
        return logical.as_base64 if field.type == FieldDescriptor.TYPE_BYTES else None


def _read_index(stream: BytesIO) -> int:
    """A zigzag varint that is not negative, of one byte or two."""
    first = stream.read(1)
    second = stream.read(1) if first >= b"\x80" else b"\0"
    if not first or not second or first[0] & 1 or second >= b"\x80":
        raise ValueError("it does not start with the place of a message type")
    return (first[0] & 0x7F | second[0] << 7) >> 1
