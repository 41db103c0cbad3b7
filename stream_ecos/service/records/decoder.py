"""The codec: the records of a poll, as columns of rows and of late labels."""

from contextlib import suppress
from typing import Any

from stream_ecos.service.reasons import Reason, Rejection
from stream_ecos.service.records import entries, paths
from stream_ecos.service.records.documents import RegistryUnavailable, encoder, open_registry, parser
from stream_ecos.service.records.entries import Entry
from stream_ecos.service.records.layouts import LayoutReader
from stream_ecos.service.settings import Settings
from stream_ecos.service.settings.label import LABEL_TYPES
from stream_ecos.service.stages import MAX_KEY_BYTES, Counted, Decoded, Id, Label, Message, Rejected, Rows

_REQUEST = Message("", -1, -1, -1, None, None)
"""Stands for the record of rows that came in none."""


class Decoder:
    """Reads each record by itself. What must agree between records is for the next stage to judge."""

    def __init__(self, settings: Settings) -> None:
        self.registry = open_registry(settings)
        self.parse = parser(settings.records.format, self.registry)
        self._read = LayoutReader(settings).read
        self._read_request = LayoutReader(settings, to_predict=True).read
        self._labels_topic = settings.kafka.labels_topic
        self._settings = settings.records

    def decode(self, messages: list[Message]) -> list[Decoded]:
        """All the records, in order. It raises only `RegistryUnavailable`, and can then be called again."""
        runs = _Runs()
        parse, read, labels_topic, max_bytes = (
            self.parse,
            self._read,
            self._labels_topic,
            self._settings.max_bytes,
        )
        for message in messages:
            if (value := message.value) is None:
                runs.add_other(Counted("tombstone"))
                continue
            try:
                if len(value) > max_bytes:
                    raise Rejection(
                        Reason.TOO_LARGE, f"{len(value)} bytes, but records.max_bytes is {max_bytes}"
                    )
                if message.key is not None and len(message.key) > MAX_KEY_BYTES:
                    raise Rejection(Reason.TOO_LARGE, f"the key has more than {MAX_KEY_BYTES} bytes")
                content = read(message, parse(value), message.topic == labels_topic)
            except Rejection as rejection:
                runs.add_other(Rejected(message, rejection.reason, str(rejection)))
                continue
            if isinstance(content, tuple):
                runs.add_entry(message, content)
            else:
                runs.add_other(Counted("no_row") if content is None else content)
        return runs.finish()

    def rows(self, document: Any) -> Rows:
        """The rows of a request to predict, found as on the topic. It changes `document`, and raises `Rejection`."""
        content = self._read_request(_REQUEST, document)
        rows = (
            entries.as_columns([_REQUEST], [content], batch=False) if isinstance(content, tuple) else content
        )
        if not isinstance(rows, Rows):
            raise Rejection(Reason.NO_FEATURES, "the record has no row")
        return rows

    def late_label(self, id_: Id, label: Label) -> bytes:
        """The value of a record that would be read as this one late label. That needs no envelope or schema."""
        return encoder(self._settings.format)(
            {self._settings.id_field: id_, self._settings.label_field: label}
        )

    def fields(self, message: Message) -> dict[Any, Any]:
        """The fields at a record's root, but for the ignored ones. Empty if they cannot be read."""
        with suppress(Rejection, RegistryUnavailable):
            found = self.parse(message.value or b"")
            if self._settings.root and type(found) is dict:
                found = paths.find(found, self._settings.root, found)
            if type(found) is dict:
                for path in self._settings.ignore:
                    paths.take(found, path)
                return found
        return {}


class _Runs:
    """Gathers consecutive records of one row each for as long as they have one width and one type of label."""

    def __init__(self) -> None:
        self._done: list[Decoded] = []
        self._messages: list[Message] = []
        self._entries: list[Entry] = []
        self._width: int | None = None
        self._label_type: str | None = None

    def add_entry(self, message: Message, entry: Entry) -> None:
        features, label_type = entry[0], LABEL_TYPES.get(type(entry[1]))
        width = None if type(features) is dict else -1 if features is None else entries.width_of(features)
        if width != self._width or (label_type and label_type != self._label_type):
            if width != self._width or self._label_type:
                self._close()
            self._width, self._label_type = width, label_type
        self._messages.append(message)
        self._entries.append(entry)

    def add_other(self, other: Decoded) -> None:
        if not isinstance(other, Counted):  # which has no order to keep, and so need not cut a run short
            self._close()
        self._done.append(other)

    def finish(self) -> list[Decoded]:
        self._close()
        return self._done

    def _close(self) -> None:
        if self._entries:
            self._done.append(entries.as_columns(self._messages, self._entries, batch=False))
        self._messages, self._entries, self._label_type = [], [], None
