"""Answering POST /predict."""

import json
from collections.abc import Callable
from typing import Any

from stream_ecos.errors import InputError
from stream_ecos.learners.contract import Answers, Rows
from stream_ecos.service.http.lookup import model_of
from stream_ecos.service.http.messages import HttpError
from stream_ecos.service.metrics.monitor import Monitor
from stream_ecos.service.records.documents import parse_json

ReadRows = Callable[[dict[str, Any]], Rows]

MAX_EXPLAINED_ROWS = 100
_BRIEF_ROWS = 64
"""Up to this many rows take less time to predict than the model takes to copy."""


class Predictor:
    def __init__(self, monitor: Monitor, read_rows: ReadRows) -> None:
        self._monitor = monitor
        self._read_rows = read_rows
        self._max_rows = monitor.settings.http.max_rows

    def answer(self, body: bytes, key: bytes | None, explain: bool) -> dict[str, Any]:
        """Answer a record as the predictions topic would, but learn nothing from it."""
        document = parse_json(body)
        if not isinstance(document, dict):
            raise InputError('expected a JSON object such as {"features": [0.1, 0.2]}')
        features = document.get("features")
        if features is not None:  # In a flat record, these two names would be features.
            explain = document.pop("explain", explain)
            named = document.pop("key", None)
            if not isinstance(explain, bool) or not isinstance(named, str | None):
                raise InputError("expected true or false for 'explain', and text for 'key'")
            key = key if named is None else named.encode()
        batch = isinstance(features, list) and bool(features) and isinstance(features[0], list | dict)
        if batch:
            self._check_size(len(document["features"]), explain)
        rows = self._read_rows(document)

        briefly = len(rows) <= (1 if explain else _BRIEF_ROWS)
        with model_of(self._monitor, key, briefly=briefly) as found:
            model = found.model
            if explain and not hasattr(model, "explain_one"):
                raise InputError(f"a {type(model).__name__} gives no explanations")
            answers = model.serve(rows, [None] * len(rows))
            explanations = [model.explain_one(_as_mapping(row)) for row in rows] if explain else []
            reply = _many(answers, document) if batch else _one(answers, document)
        reply["model_version"] = found.version
        if explain:
            reply |= {"explanations": explanations} if batch else {"explanation": explanations[0]}
        return reply

    def _check_size(self, rows: int, explain: bool) -> None:
        if rows > self._max_rows:
            raise HttpError(413, f"{rows} rows are more than http.max_rows, which is {self._max_rows}")
        if explain and rows > MAX_EXPLAINED_ROWS:
            raise HttpError(413, f"{rows} rows are more than the {MAX_EXPLAINED_ROWS} that can be explained")


def _as_mapping(row: Any) -> Any:
    return row if isinstance(row, dict) else dict(enumerate(row.tolist()))


def _confidences(answers: Answers) -> list[float | None]:
    return [best or None for best in answers.probabilities.max(axis=1, initial=0).tolist()]


def _one(answers: Answers, document: dict[str, Any]) -> dict[str, Any]:
    shares = zip(answers.classes, answers.probabilities[0].tolist(), strict=False)
    return {
        "id": document.get("id"),
        "prediction": answers.predictions[0],
        "confidence": _confidences(answers)[0],
        "probabilities": {
            label if isinstance(label, str) else json.dumps(label): share for label, share in shares if share
        },
    }


def _many(answers: Answers, document: dict[str, Any]) -> dict[str, Any]:
    return {
        "ids": document.get("ids"),
        "predictions": answers.predictions,
        "confidences": _confidences(answers),
    }
