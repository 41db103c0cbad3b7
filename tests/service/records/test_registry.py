"""Framed records, against a real registry."""

import base64
import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.type.money_pb2 import Money

from stream_ecos.service.records.decoder import Decoder
from stream_ecos.service.stages import Counted, Rejected, Rows
from tests.service.records.schemas import avro_record
from tests.service.samples import settings_for, source

NOON = datetime(2026, 3, 1, 12, 0, 0, 250000, tzinfo=UTC)
NOON_TEXT = "2026-03-01T12:00:00.250000Z"
ID = "123e4567-e89b-12d3-a456-426614174000"
MILLIS = int(NOON.timestamp() * 1000)
CENTS = (-1234).to_bytes(2, signed=True)
CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
ORDER_PROTO = """
    syntax = "proto3";
    import "google/protobuf/timestamp.proto";
    import "google/protobuf/wrappers.proto";
    import "confluent/type/decimal.proto";
    import "shop/place.proto";
    message Other { int32 unused = 1; }
    message Outer {
      message Order {
        enum Channel { WEB = 0; TILL = 1; }
        int64 count = 1;
        optional double tip = 2;
        Channel channel = 3;
        google.protobuf.Timestamp at = 4;
        google.protobuf.StringValue coupon = 5;
        confluent.type.Decimal amount = 6;
        shop.Place place = 7;
        repeated string tags = 8;
        map<int32, double> parts = 9;
        oneof payer { string card = 10; bytes token = 11; }
        optional bool label = 12;
      }
    }"""
PLACE_PROTO = {"shop/place.proto": 'syntax = "proto3"; package shop; message Place { float km = 1; }'}


def decode(registry, values, **settings):
    return Decoder(settings_for(registry__url=registry.url, **settings)).decode(list(map(source, values)))


@pytest.fixture(scope="module")
def avro_order(registry):
    place = avro_record("shop.Place", km="float")
    variable = avro_record("Variable", scale="int", value="bytes")
    schema = avro_record(
        "Order",
        id={"type": "string", "logicalType": "uuid"},
        at=["null", {"type": "long", "logicalType": "timestamp-micros"}],
        day={"type": "int", "logicalType": "date"},
        changed={"type": "long", "connect.name": "io.debezium.time.Timestamp"},
        until={"type": "long", "logicalType": "timestamp-millis"},
        amount={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        tax={"type": "bytes", "connect.name": CONNECT_DECIMAL, "connect.parameters": {"scale": "3"}},
        rate=variable | {"connect.name": "io.debezium.data.VariableScaleDecimal"},
        channel={"type": "enum", "name": "Channel", "symbols": ["WEB", "TILL"]},
        tip=["null", "double"],
        token="bytes",
        tags={"type": "array", "items": "string"},
        place="shop.Place",
        label="boolean",
    )
    order = {"id": ID, "at": NOON, "day": date(2026, 3, 1), "changed": MILLIS, "until": 2**63 - 1}
    order |= {
        "amount": Decimal("68.05"),
        "tax": CENTS,
        "rate": {"scale": 1, "value": CENTS},
        "channel": "TILL",
    }
    order |= {"tip": None, "token": b"hi", "tags": ["a"], "place": {"km": 1.5}, "label": True}
    return registry.avro(schema, {"shop.Place": place})(order)


@pytest.fixture(scope="module")
def protobuf_orders(registry):
    write = registry.protobuf(ORDER_PROTO, "Outer.Order", b"\x04\x02\x00", PLACE_PROTO)
    order = {"count": 2**40, "tip": 0, "channel": "TILL", "at": NOON, "coupon": {"value": "x"}}
    order |= {"amount": {"value": CENTS, "scale": 2}, "place": {"km": 1.5}, "tags": ["a", "b"]}
    return [write(order | {"parts": {2: 0.5}, "token": b"hi", "label": False}), write({})]


@pytest.fixture(scope="module")
def json_order(registry):
    amount = {"type": "string", "title": CONNECT_DECIMAL, "connect.parameters": {"scale": "2"}}
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {"after": {"oneOf": [{"type": "null"}, {"$ref": "#/definitions/Row"}]}},
        "definitions": {"Row": {"properties": {"amount": amount, "next": {"$ref": "#/definitions/Row"}}}},
    }
    document = {"op": "c", "after": {"amount": base64.b64encode(CENTS).decode(), "label": "a"}}
    return registry.register(schema, "JSON") + json.dumps(document).encode()


def test_avros_logical_types_and_references_are_read(registry, avro_order):
    (rows,) = decode(registry, [avro_order])
    assert (rows.ids, rows.labels) == ([ID], [True])
    assert rows.values == [
        {"at": NOON_TEXT, "day": "2026-03-01T00:00:00Z", "changed": NOON_TEXT, "until": None}
        | {"amount": 68.05, "tax": -1.234, "rate": -123.4, "channel": "TILL", "tip": None, "token": "aGk="}
        | {"tags": ["a"], "place": {"km": 1.5}}
    ]


def test_protobuf_keeps_zeros_and_tells_them_from_unset_fields(registry, protobuf_orders):
    (rows,) = decode(registry, protobuf_orders)
    full, empty = rows.values
    assert rows.labels == [False, None]
    assert full == (
        {"count": 2**40, "tip": 0, "channel": "TILL", "at": NOON_TEXT, "coupon": "x", "amount": -12.34}
        | {"place": {"km": 1.5}, "tags": ["a", "b"], "parts": {"2": 0.5}, "card": None, "token": "aGk="}
    )
    assert empty == dict.fromkeys(full) | {"count": 0, "channel": "WEB", "tags": [], "parts": {}}


def test_what_confluents_own_serialiser_writes_is_read(registry):
    serialise = ProtobufSerializer(Money, SchemaRegistryClient({"url": registry.url}))
    value = serialise(Money(currency_code="NZD", units=3), SerializationContext("t", MessageField.VALUE))
    assert decode(registry, [value])[0].values == [{"currency_code": "NZD", "units": 3, "nanos": 0}]


def test_json_schema_gives_connects_decimals(registry, json_order):
    (rows,) = decode(registry, [json_order], records__root="after")
    assert (rows.values, rows.labels) == ([{"amount": -12.34}], ["a"])


def test_the_schema_may_change_in_mid_stream_and_plain_records_may_come_between(registry):
    old = registry.avro(avro_record("Row", a="int", label="string"))
    new = registry.avro(avro_record("Row", b="string", a="double", label="string"))
    values = [old({"a": 1, "label": "x"}), new({"a": 2, "b": "c", "label": "y"}), {"a": 3}]
    (rows,) = decode(registry, [*values, values[0]])
    assert rows.values == [{"a": 1}, {"a": 2, "b": "c"}, {"a": 3}, {"a": 1}]


def test_a_change_event_needs_its_root_and_a_delete_is_passed_over(registry):
    row = avro_record("Value", a="int", label="string")
    write = registry.avro(avro_record("Envelope", before=["null", row], after=["null", "Value"], op="string"))
    one = {"a": 1, "label": "x"}
    values = [
        write({"before": one, "after": None, "op": "d"}),
        write({"before": None, "after": one, "op": "c"}),
    ]
    assert all('records.root = "after"' in each.detail for each in decode(registry, values))
    deleted, rows = decode(registry, values, records__root="after")
    assert (deleted, rows.values) == (Counted("no_row"), [{"a": 1}])


@pytest.mark.parametrize("id_", [0, 999_999, 2**32 - 1])
def test_an_unknown_schema_is_a_dead_letter(registry, id_):
    (rejected,) = decode(registry, [b"\0" + id_.to_bytes(4) + b"body"])
    assert rejected.reason == "schema_registry"
    assert f"schema {id_}" in rejected.detail


def test_bytes_that_do_not_fit_their_schema_are_a_dead_letter(registry, avro_order, protobuf_orders):
    values = [
        avro_order[:-3],
        avro_order + b"\0",
        protobuf_orders[0][:-1],
        protobuf_orders[0][:5] + b"\x02\x08",
    ]
    assert [each.reason for each in decode(registry, values)] == ["malformed"] * 4


@pytest.mark.parametrize("items", ["null", avro_record("Empty")])
def test_a_few_bytes_cannot_unfold_without_end(registry, items):
    frame = registry.register(avro_record("Row", all={"type": "array", "items": items}))
    (rejected,) = decode(registry, [frame + b"\x80\x80\x80\x04\x00"])  # four million items
    assert rejected.reason == "too_large"


def test_protobuf_is_bounded_in_count_and_in_depth(registry):
    frame = registry.register('syntax = "proto3"; message Tree { repeated Tree children = 1; }', "PROTOBUF")
    deep = b""
    for _ in range(5000):
        deep = b"\x0a" + bytes([len(deep) & 0x7F | 0x80, len(deep) >> 7]) + deep
    decoded = decode(registry, [frame + b"\0" + body for body in (b"\x0a\0" * 5_000_000, deep)])
    assert [each.reason for each in decoded] == ["too_large", "malformed"]
    assert "lists and objects" in decoded[0].detail


def test_a_type_that_holds_itself_is_read_but_not_to_any_depth(registry):
    frame = registry.register(avro_record("Link", next=["null", "Link"]))
    rows, rejected = decode(registry, [frame + b"\x02\x00", frame + b"\x02" * 500_000 + b"\x00"])
    assert (rows.values, rejected.reason) == ([{"next": {"next": None}}], "malformed")


def test_damaged_records_are_read_or_rejected(registry, avro_order, protobuf_orders, json_order):
    rng, values = random.Random(0), []
    for _ in range(3000):
        data = bytearray(rng.choice([avro_order, protobuf_orders[0], json_order]))
        for _ in range(rng.randint(1, 3)):
            at = rng.randint(5, len(data))
            data[at : at + rng.randint(0, 3)] = rng.choice([rng.randbytes(rng.randint(0, 3)), b"\xff" * 9])
        values.append(bytes(data))
    decoded = decode(registry, values)
    read = sum(len(each.messages) for each in decoded if isinstance(each, Rows))
    assert 0 < read == len(values) - sum(isinstance(each, Rejected) for each in decoded)
