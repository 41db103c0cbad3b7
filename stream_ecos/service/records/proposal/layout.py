"""Where the sampled records keep their row, their label and their id."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from stream_ecos.errors import InputError
from stream_ecos.service.records import envelopes, paths
from stream_ecos.service.settings import Settings

ID_NAME = re.compile(r"(?i:(^|[._ -])(id|uuid|guid|key|no|number))$|[a-z](Id|ID)$")
_OUR_FIELDS = {"features", "label", "labels", "id", "ids", "weight", "weights", "width"}
_MAX_DEPTH = 4


def propose_layout(documents: list[Any], settings: Settings) -> tuple[dict[str, Any], str]:
    """Settings for the `records` section, where none were given, and in words what the records are."""
    given, tops = settings.records, _objects(documents)
    recognised = [envelope for envelope in map(envelopes.recognise, tops) if envelope]
    found: dict[str, Any] = {}
    envelope = recognised[-1] if 2 * len(recognised) > len(tops) else None
    if root := given.root or (envelope.root if envelope else None):
        found["root"] = root
    rows = _opened(tops, root)
    label = given.label_field.removeprefix(f"{root}.")
    found["label_field"] = _label_path(rows, label, settings)
    nested = [row for row in rows if "features" in row]
    hides_fields = any(type(row["features"]) is dict and row.keys() - _OUR_FIELDS - {label} for row in nested)
    found["layout"] = given.layout or ("nested" if nested and not hides_fields else "flat")
    if envelope and envelope.ignore:
        found["ignore"] = tuple(dict.fromkeys([*given.ignore, *envelope.ignore]))
    if root and root.endswith("after") and not given.late_label_when:
        operation = root.removesuffix("after") + "op"
        if _updates_bring_labels(tops, operation, f"{root}.{found['label_field']}"):
            found["late_label_when"] = {operation: "u"}
    if "id_field" not in given.model_fields_set and (id_ := _id_path(rows, found["label_field"])):
        found["id_field"] = id_
    return found, envelope.name if envelope else f"a {found['layout']} record"


def _objects(documents: list[Any]) -> list[dict[Any, Any]]:
    return [
        each for part in documents for each in (part if type(part) is list else [part]) if type(each) is dict
    ]


def _opened(documents: list[dict[Any, Any]], root: str | None) -> list[dict[Any, Any]]:
    return _objects([paths.find(document, root) for document in documents]) if root else documents


def _leaves(row: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if type(value) is not dict:
            yield f"{prefix}{name}", value
        elif prefix.count(".") < _MAX_DEPTH:
            yield from _leaves(value, f"{prefix}{name}.")


def _label_path(rows: list[dict[Any, Any]], label: str, settings: Settings) -> str:
    """The field of that name, at whatever depth."""
    names = Counter(path for row in rows for path, _ in _leaves(row))
    if label in names or "labels" in names or not names:
        return label
    if deeper := [path for path, _ in names.most_common() if path.endswith(f".{label}")]:
        return deeper[0]
    late = settings.kafka.labels_topic or settings.labels.default is not None
    if "label_field" in settings.records.model_fields_set and not late:
        (nearest,) = difflib.get_close_matches(label, names, n=1, cutoff=0)
        raise InputError(f"no sampled record has the field {label!r}: did you mean {nearest!r}?")
    return label


def _id_path(rows: list[dict[Any, Any]], label: str) -> str | None:
    """`id`, or else the first field that is named like an id and differs in every row, labelled or not."""
    columns: dict[str, list[tuple[Any, bool]]] = {}
    for row in rows:
        labelled = paths.find(row, label) is not None
        for path, value in _leaves(row):
            if type(value) in (int, str) and ID_NAME.search(path):
                columns.setdefault(path, []).append((value, labelled))
    if "id" in columns:
        return None
    return next((path for path, ids in columns.items() if path != label and len(set(ids)) == len(rows)), None)


def _updates_bring_labels(events: list[dict[Any, Any]], operation: str, label: str) -> bool:
    """Whether rows are inserted without their labels, which come in updates."""
    labelled = [paths.find(event, operation) for event in events if paths.find(event, label) is not None]
    return (
        "u" in labelled
        and "c" not in labelled
        and any(paths.find(event, operation) == "c" for event in events)
    )
