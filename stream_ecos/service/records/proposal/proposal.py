"""The settings that a sample suggests, with the evidence for them."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_ecos.errors import InputError
from stream_ecos.learners.catalogue import LEARNERS
from stream_ecos.learners.tasks import REGRESS, usual_positive
from stream_ecos.rows import flatten
from stream_ecos.service.reasons import Rejection
from stream_ecos.service.records.decoder import Decoder
from stream_ecos.service.records.proposal import fields
from stream_ecos.service.records.proposal.fields import FieldSample
from stream_ecos.service.records.proposal.layout import propose_layout
from stream_ecos.service.settings import Settings
from stream_ecos.service.stages import Decoded, LateLabels, Message, Rejected, Rows

_MAX_ROWS = 5000
_MAX_CELLS = 2_000_000
_MOST_CLASSES = 50
_MOST_FIELDS_TESTED = 200

Changes = dict[str, dict[str, Any]]
"""Settings by section."""


@dataclass(frozen=True)
class Proposal:
    changes: Changes
    settings: Settings
    """Those that were given, with the changes."""
    record_kind: str
    labels: list[Any]
    """All that the sample holds."""
    fields: list[FieldSample]
    warnings: list[str]


def propose(messages: list[Message], given: Settings) -> Proposal:
    """Raises `InputError` if no record could be learned from."""
    parse, documents = Decoder(given).parse, []
    for message in messages:
        with suppress(Rejection):
            documents.append(parse(message.value or b""))
    layout, record_kind = propose_layout(documents, given)
    changes: Changes = {"records": layout}
    decoded = Decoder(_changed(given, changes)).decode(messages)
    rejected = Counter(each.reason for each in decoded if isinstance(each, Rejected))
    warnings = [_dead_letters(decoded, reason, count) for reason, count in rejected.most_common()]
    rows, labels, all_labels = _rows_and_labels(decoded)
    if not rows:
        raise InputError(f"none of the {len(messages)} sampled records holds a row. {' '.join(warnings[:1])}")

    changes |= _for_labels(all_labels, given)
    columns = fields.columns_of(rows)
    if kinds := fields.kinds_to_declare(columns):
        layout["kinds"] = kinds | given.records.kinds
    settings = _changed(given, changes)
    samples, notes = fields.read_fields(rows, columns, settings.records.kinds)
    warnings += _about_labels(all_labels, samples, settings) + _about_fields(samples, labels, notes, settings)
    return Proposal(changes, settings, record_kind, all_labels, samples, warnings)


def _changed(settings: Settings, changes: Changes) -> Settings:
    sections = {name: getattr(settings, name).model_copy(update=update) for name, update in changes.items()}
    return settings.model_copy(update=sections)


def _dead_letters(decoded: list[Decoded], reason: str, count: int) -> str:
    first = next(each for each in decoded if isinstance(each, Rejected) and each.reason == reason)
    return f"{count} of the records would be dead letters ({reason}): {first.detail}."


def _rows_and_labels(decoded: list[Decoded]) -> tuple[list[dict[Any, Any]], list[Any], list[Any]]:
    """Flat rows, the label of each (which may have come late), and all the labels."""
    late: dict[str, Any] = {}
    rows: list[dict[Any, Any]] = []
    own: list[tuple[Any, Any]] = []
    for each in decoded:
        if isinstance(each, LateLabels):
            late |= zip(map(str, each.ids), each.labels, strict=True)
        elif isinstance(each, Rows):
            for row, id_, label in zip(
                each.values[: _MAX_ROWS - len(rows)], each.ids, each.labels, strict=False
            ):
                with suppress(InputError):
                    rows.append(
                        flatten(dict(enumerate(row.tolist())) if isinstance(row, np.ndarray) else row)
                    )
                    own.append((id_, label))
    names: set[Any] = set()
    for count, row in enumerate(rows, 1):
        names.update(row)
        if count * len(names) > _MAX_CELLS:
            del rows[count:], own[count:]
    labels = [late.get(str(id_)) if label is None else label for id_, label in own]
    return rows, labels, [*(label for _, label in own if label is not None), *late.values()]


def _for_labels(labels: list[Any], given: Settings) -> Changes:
    """A regressor for labels that are amounts, and of two classes the one of interest."""
    if "learner" not in given.model.model_fields_set and _are_amounts(labels):
        return {"model": {"learner": next(name for name, kind in LEARNERS.items() if kind.task is REGRESS)}}
    if given.model.task.has_classes and given.answers.positive is None:
        positive = True if labels and type(labels[0]) is bool else usual_positive(labels)
        return {} if positive is None else {"answers": {"positive": positive}}
    return {}


def _are_amounts(labels: list[Any]) -> bool:
    try:
        amounts = {float(label) for label in labels}
    except ValueError:
        return False
    return len(amounts) > _MOST_CLASSES or (len(amounts) > 10 and not all(map(float.is_integer, amounts)))


def _about_labels(labels: list[Any], samples: list[FieldSample], settings: Settings) -> list[str]:
    if not settings.model.task.supervised:
        return []
    if not labels and not settings.kafka.labels_topic:
        likely = [field.name for field in samples if 2 <= len(set(field.present)) <= 10][:5]
        hint = f" Fields with few values: {', '.join(likely)}." if likely else ""
        return [
            f"No record has a label in {settings.records.label_field!r}. Name the field with --label.{hint}"
        ]
    if len(set(labels)) == 1 and settings.labels.default is None:
        return [f"Every label is {labels[0]!r}. If only such rows are ever labelled, set labels.default."]
    return []


def _about_fields(
    samples: list[FieldSample], labels: list[Any], notes: list[str], settings: Settings
) -> list[str]:
    task = settings.model.task
    if len(set(map(type, labels)) - {type(None)}) > 1 or not task.has_classes:
        labels = [
            None if label is None else str(label) if task.has_classes else task.read_label(label)
            for label in labels
        ]
    warnings = []
    for number, field in enumerate(samples):
        if field.looks_like_an_id():
            warnings.append(
                f"{field.name!r} looks like an id, since it never repeats. If it is one, make it records.id_field "
                "or add it to records.ignore."
            )
            notes = [note for note in notes if repr(field.name) not in note]
        elif (
            task.supervised and number < _MOST_FIELDS_TESTED and fields.gives_label_away(field, labels, task)
        ):
            warnings.append(
                f"{field.name!r} gives the label away: it predicts nearly every label by itself. If it is not "
                "known when the answer is needed, add it to records.ignore."
            )
    return warnings + notes
