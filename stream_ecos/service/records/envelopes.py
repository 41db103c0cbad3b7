"""The wrappers that other programs put around a row: recognising them, and opening them."""

from dataclasses import dataclass, field
from reprlib import repr as brief
from typing import Any

import msgspec

from stream_ecos.service.reasons import Reason, Rejection
from stream_ecos.service.records import logical, paths

_ABSENT = object()


@dataclass(frozen=True)
class Envelope:
    name: str
    root: str | None = None
    ignore: list[str] = field(default_factory=list)


def recognise(document: dict[Any, Any]) -> Envelope | None:
    if is_connect(document):
        inner = recognise(document["payload"]) if type(document["payload"]) is dict else None
        if inner and inner.root:
            return Envelope(inner.name, f"payload.{inner.root}")
        return Envelope("a Kafka Connect record", "payload")
    if "op" in document and not document.keys().isdisjoint(("before", "after")):
        return Envelope("a Debezium change event", "after")
    if "specversion" in document and "data" in document:
        return Envelope("a CloudEvent", "data")
    if type(document.get("fields")) is dict and "name" in document and "timestamp" in document:
        return Envelope("a Telegraf metric", ignore=["name", "timestamp"])
    if document.keys() == {"metrics"} and type(document["metrics"]) is list:
        return Envelope("a batch of Telegraf metrics", "metrics", ["name", "timestamp"])
    return None


def is_connect(document: dict[Any, Any]) -> bool:
    return len(document) == 2 and "schema" in document and "payload" in document


def advice(document: dict[Any, Any], label_field: str, root: str | None = None) -> str | None:
    """The settings that would read this document, which was found at `root`, if it is an envelope."""
    if not (envelope := recognise(document)):
        return None
    row = paths.find(document, envelope.root) if envelope.root else document
    row = row[0] if type(row) is list and row else row
    root = ".".join(filter(None, (root, envelope.root)))
    settings: dict[str, Any] = {"root": root} if root else {"layout": "flat"}
    if type(row) is dict and (path := locate(row, label_field)) not in (None, label_field):
        settings["label_field"] = path
    if envelope.ignore:
        settings["ignore"] = envelope.ignore
    listed = " and ".join(
        f"records.{name} = {msgspec.json.encode(to).decode()}" for name, to in settings.items()
    )
    return f"this is {envelope.name}: set {listed}, or run stream-ecos init"


def locate(row: dict[Any, Any], name: str) -> str | None:
    """The path to the field of this name, in the row or in one of its objects."""
    if paths.find(row, name, _ABSENT) is not _ABSENT:
        return name
    return next(
        (f"{key}.{name}" for key, inner in row.items() if type(inner) is dict and name in inner), None
    )


class Opener:
    """Finds what `records.root` names."""

    def __init__(self, root: str, label_field: str) -> None:
        self._root, self._label_field = root, label_field
        self._latest: tuple[Any, logical.Convert | None] = None, None

    def open(self, document: dict[Any, Any]) -> dict[Any, Any] | list[Any] | None:
        """An object or a list of them, or None if the record says that it has no row."""
        if is_connect(document) and type(document["schema"]) is dict:
            self._convert_payload(document)
        inner = paths.find(document, self._root, _ABSENT)
        if type(inner) is dict or inner is None or type(inner) is list:
            return inner
        if inner is not _ABSENT:
            raise not_an_object(inner, f" at records.root ({self._root})")
        known = recognise(document)
        if known and known.root == self._root:  # a delete, from a converter that leaves nulls out
            return None
        cure = advice(document, self._label_field) or f"its fields are {brief(list(document))}"
        raise Rejection(Reason.NO_FEATURES, f"the record has no {self._root!r} (records.root); {cure}")

    def _convert_payload(self, document: dict[Any, Any]) -> None:
        schema, convert = self._latest
        try:
            if document["schema"] != schema:
                convert = logical.connect_converter(document["schema"])
                self._latest = document["schema"], convert
            if convert:
                document["payload"] = convert(document["payload"])
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise Rejection(Reason.MALFORMED, f"the payload does not fit its schema: {error}") from None


def not_an_object(found: Any, where: str = "") -> Rejection:
    if type(found) is str and found.lstrip().startswith(("{", "[")):
        cause = "JSON that was encoded twice, which is text: have the producer serialise it once"
    else:
        cause = brief(found)
    return Rejection(Reason.NOT_AN_OBJECT, f"expected an object{where}, not {cause}")
