"""Answering POST /predict."""

import json
from collections.abc import Callable, Collection
from typing import Any

from stream_ecos.errors import InputError
from stream_ecos.learners.answers import Answers
from stream_ecos.learners.contract import Learner
from stream_ecos.service.http.lookup import model_of
from stream_ecos.service.http.messages import HttpError, Request
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.records.answers import answer_columns, for_batch
from stream_ecos.service.records.decoder import Decoder
from stream_ecos.service.records.documents import parser
from stream_ecos.service.stages import Key, Rows

MAX_EXPLAINED_ROWS = 100
_BRIEF_ROWS = 64
"""Up to this many rows take less time to predict than the model takes to copy."""


class Predictor:
    def __init__(self, monitor: Monitor, decoder: Decoder, widths: Callable[[], Collection[int]]) -> None:
        """`widths` gives the lengths that the topic's vectors have settled on."""
        self._monitor = monitor
        self._settings = monitor.settings
        self._decoder = decoder
        self._widths = widths

    def answer(self, request: Request) -> dict[str, Any]:
        """Answer a record as the predictions topic would, but learn nothing from it."""
        parse = parser("msgpack" if "msgpack" in request.content_type else "json", self._decoder.registry)
        document = parse(request.body)
        key, explain = _take_parameters(document, request)
        rows = self._decoder.rows(document)
        self._check(rows, explain)
        briefly = len(rows.ids) <= (1 if explain else _BRIEF_ROWS)
        with model_of(self._monitor, key, briefly=briefly) as found:
            model = found.model
            _check_names(model, rows)
            answers = model.answer(rows.values, self._settings.answers.options(model.classes))
            explanations = [model.explain_one(_as_mapping(row)) for row in rows.values] if explain else None
        columns = answer_columns(self._settings, rows.ids, answers)
        if rows.batch:
            reply: dict[str, Any] = for_batch(columns) | ({"explanations": explanations} if explain else {})
        else:
            reply = {name: column[0] for name, column in columns.items()}
            reply.setdefault("probabilities", _probabilities(answers))
            reply |= {"explanation": explanations[0]} if explanations else {}
        return reply | {"model": self._settings.model_name, "model_version": found.version}

    def _check(self, rows: Rows, explain: bool) -> None:
        count, most = len(rows.ids), self._settings.http.max_rows
        if count > most:
            raise HttpError(413, f"{count} rows are more than http.max_rows, which is {most}")
        if explain and count > MAX_EXPLAINED_ROWS:
            raise HttpError(413, f"{count} rows are more than the {MAX_EXPLAINED_ROWS} that can be explained")
        if (widths := self._widths()) and rows.width not in (None, *widths):
            raise InputError(f"the vector has {rows.width} values, but the topic's have {min(widths)}")


def _take_parameters(document: Any, request: Request) -> tuple[Key, bool]:
    """The key, and whether to explain. They may stand beside `features`, but in a flat record they are fields."""
    key, explain = request.raw("key"), request.flag("explain")
    if not isinstance(document, dict) or document.get("features") is None:
        return key, explain
    named, explain = document.pop("key", None), document.pop("explain", explain)
    if not isinstance(explain, bool) or not isinstance(named, str | None):
        raise InputError("expected true or false for 'explain', and text for 'key'")
    return key if named is None else named.encode(errors="replace"), explain


def _check_names(model: Learner, rows: Rows) -> None:
    """On the topic such a row is answered and counted. Here there is somebody to tell."""
    for number, row in enumerate(rows.values if rows.width is None else rows.values[:1]):
        try:
            model.reading.check_known(_as_mapping(row))
        except InputError as error:
            raise InputError(f"row {number}: {error}" if rows.batch else str(error)) from None


def _as_mapping(row: Any) -> Any:
    return row if isinstance(row, dict) else dict(enumerate(row.tolist()))


def _probabilities(answers: Answers) -> dict[str, float]:
    shares = zip(answers.classes, answers.probabilities[0].tolist(), strict=True)
    return {label if isinstance(label, str) else json.dumps(label): share for label, share in shares if share}
