"""Opening a model's saved reading."""

from typing import Any

from stream_ecos.learners.labels import from_json
from stream_ecos.rows import Reading


def reading_from(state: dict[str, Any], terms: bool) -> Reading:
    """Format 1 had no reading, so its migration leaves only the features that one is made from."""
    if (old := state.get("format_1")) is None:
        return Reading.from_state(state)
    texts = {int(code): str(text) for code, text in old["texts"]}
    return Reading.from_format_1(list(map(from_json, old["names"])), old["categorical"], texts, terms)
