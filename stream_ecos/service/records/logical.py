"""Logical types: what a schema says that a whole number or some bytes stand for."""

import base64
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

Convert = Callable[[Any], Any]

_EPOCH = datetime(1970, 1, 1)
_MAX_DECIMAL_BYTES = 256
_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."

_NANOSECONDS_SINCE_THE_EPOCH = {
    86_400 * 10**9: ("date", f"{_CONNECT}Date", f"{_DEBEZIUM}Date"),
    10**6: ("timestamp-millis", "local-timestamp-millis", f"{_CONNECT}Timestamp", f"{_DEBEZIUM}Timestamp"),
    10**3: ("timestamp-micros", "local-timestamp-micros", f"{_DEBEZIUM}MicroTimestamp"),
    1: ("timestamp-nanos", "local-timestamp-nanos", f"{_DEBEZIUM}NanoTimestamp"),
}
_TICKS = {name: tick for tick, names in _NANOSECONDS_SINCE_THE_EPOCH.items() for name in names}


def converter(name: Any, scale: Any = None) -> Convert | None:
    """How to read the logical type of this name, as Avro, Kafka Connect or Debezium call it."""
    if name in ("decimal", f"{_CONNECT}Decimal"):
        return lambda unscaled: decimal(unscaled, scale or 0)
    if name == "io.debezium.data.VariableScaleDecimal":
        return lambda value: decimal(value["value"], value["scale"]) if type(value) is dict else value
    if isinstance(name, str) and (tick := _TICKS.get(name)):
        return lambda count: moment(count * tick) if type(count) is int else count
    return None


def moment(nanoseconds: int) -> str | None:
    """The time so long after 1970, in ISO 8601. Past the calendar, as databases write infinity, it is None."""
    try:
        return (_EPOCH + timedelta(microseconds=nanoseconds // 1000)).isoformat() + "Z"
    except OverflowError:
        return None


def decimal(unscaled: Any, scale: Any) -> Any:
    """The float that the same digits would give as text. In JSON the bytes come in base64, or as a number already."""
    if type(unscaled) is str:
        unscaled = base64.b64decode(unscaled, validate=True)
    if type(unscaled) is not bytes:
        return unscaled
    if len(unscaled) > _MAX_DECIMAL_BYTES:
        raise ValueError(f"a decimal has more than {_MAX_DECIMAL_BYTES} bytes")
    return float(Decimal(f"{int.from_bytes(unscaled, signed=True)}e{-int(scale)}"))


def as_base64(data: bytes) -> str:
    """Bytes with no logical type, as JSON would have them."""
    return base64.b64encode(data).decode()


def of_fields(converters: dict[str, Convert | None]) -> Convert | None:
    """Converts these fields of an object, in place. None if there is nothing to convert."""
    needed = [(name, convert) for name, convert in converters.items() if convert]

    def convert_fields(value: Any) -> Any:
        if type(value) is dict:
            for name, convert in needed:
                if (field := value.get(name)) is not None:
                    value[name] = convert(field)
        return value

    return convert_fields if needed else None


def of_items(convert: Convert | None) -> Convert | None:
    """Converts each item of an array, or each value of a map."""
    if convert is None:
        return None

    def convert_items(value: Any) -> Any:
        if type(value) is dict:
            return {name: convert(item) for name, item in value.items()}
        return list(map(convert, value)) if type(value) is list else value

    return convert_items


def connect_converter(schema: Any) -> Convert | None:
    """For the `payload` that Kafka Connect's JSON converter writes beside this `schema`."""
    if convert := converter(schema.get("name"), (schema.get("parameters") or {}).get("scale")):
        return convert
    if inner := schema.get("items") or schema.get("values"):
        return of_items(connect_converter(inner))
    return of_fields({field.get("field"): connect_converter(field) for field in schema.get("fields") or ()})
