"""Write the tables of settings.md from the settings' own descriptions: `python docs/update_settings.py`."""

import json
import re
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import SecretStr
from pydantic.fields import FieldInfo

from stream_ecos.service.settings import Settings

PAGE = Path(__file__).with_name("settings.md")
_HEAD = "| Setting | Default | Meaning |\n|---|---|---|\n"
_AFTER_THE_SECTIONS = "## Settings against a checkpoint\n"


def updated(page: str) -> str:
    """Replace the table under each section's heading. A new section gets a heading too."""
    for name, section in Settings.model_fields.items():
        if f"\n## {name}\n" not in page:
            page = page.replace(_AFTER_THE_SECTIONS, f"## {name}\n\n{_HEAD}\n{_AFTER_THE_SECTIONS}")
        start = page.index(_HEAD, page.index(f"\n## {name}\n")) + len(_HEAD)
        rows = [_row(f"{name}.{key}", field) for key, field in section.annotation.model_fields.items()]
        page = page[:start] + "".join(rows) + re.sub(r"\A(\|.*\n)*", "", page[start:])
    return page


def _row(name: str, field: FieldInfo) -> str:
    if not field.description:
        raise SystemExit(f"{name} needs a description")
    sentences = [field.description.removesuffix(".")]
    choices = [f"`{choice}`" for choice in _choices(field.annotation)]
    if not all(choice in field.description for choice in choices):
        sentences.append(f"One of {', '.join(choices)}")
    if SecretStr in get_args(field.annotation):
        sentences.append("A secret")
    return f"| `{name}` | {_default(field)} | {'. '.join(sentences)} |\n"


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if default is None:
        return "none"
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text("utf-8")), "utf-8")
