"""Laying flags over the environment over a TOML file."""

import difflib
import json
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import SecretStr, ValidationError

from stream_ecos.errors import StreamEcosError
from stream_ecos.service.settings.sections import Settings

_PREFIX = "STREAM_ECOS_"
_FIELDS = {
    f"{section}.{key}": field
    for section, about in Settings.model_fields.items()
    for key, field in about.annotation.model_fields.items()  # type: ignore[union-attr]
}
_TABLES = {name for name, field in _FIELDS.items() if isinstance(field.default, dict)}
"""Settings whose keys the user names. A key may have dots in it."""
_SECRET_FILES = {f"{name}_file" for name, field in _FIELDS.items() if SecretStr in get_args(field.annotation)}


class SettingsError(StreamEcosError):
    """A setting is unknown, missing or unusable."""


def load_settings(
    config: Path | None = None, flags: Mapping[str, Any] | None = None, assignments: Iterable[str] = ()
) -> Settings:
    """`flags` is nested by section, with None for "not given". Assignments read `section.key=value`."""
    tree: dict[str, Any] = {"kafka": {}}
    layers = (_from_file(config), _from_environment(), _from_assignments(assignments), _leaves(flags or {}))
    for layer in layers:
        for name, value in layer:
            _place(tree, name, value)
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise SettingsError("; ".join(map(_describe, error.errors()))) from None


def written_form(settings: Settings) -> tuple[dict[str, Any], list[str]]:
    """The settings that were given, as a tree for a TOML file, and the names of the secrets that it leaves out."""
    tree: dict[str, Any] = {}
    secrets = []
    for name, value in _leaves(settings.model_dump(exclude_unset=True)):
        if isinstance(value, SecretStr):
            secrets.append(name)
        else:
            _place(tree, name, value)
    return tree, secrets


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, os.fspath(value) if isinstance(value, Path) else value


def _from_file(config: Path | None) -> Iterator[tuple[str, Any]]:
    try:
        return _leaves(tomllib.loads(Path(config).read_text("utf-8-sig")) if config else {})
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read the settings in {config}: {error}") from None


def _from_environment() -> Iterator[tuple[str, Any]]:
    # Names without "__" are not ours: Kubernetes sets STREAM_ECOS_PORT for a service called stream-ecos.
    for variable, text in os.environ.items():
        if variable.startswith(_PREFIX) and "__" in variable:
            yield from _from_text(variable.removeprefix(_PREFIX).lower().replace("__", "."), text)


def _from_assignments(assignments: Iterable[str]) -> Iterator[tuple[str, Any]]:
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise SettingsError(f"expected section.key=value, not {assignment!r}")
        yield from _from_text(name.strip(), text)


def _from_text(name: str, text: str) -> Iterator[tuple[str, Any]]:
    """Lists and tables are written as JSON; pydantic reads all else from its text."""
    if name not in _FIELDS or not isinstance(_FIELDS[name].default, tuple | dict):
        return _leaves({name: text})
    try:
        return _leaves({name: json.loads(text)})
    except ValueError:
        raise SettingsError(f'{name}: expected JSON, such as ["a", "b"] or {{"a": 1}}') from None


def _place(tree: dict[str, Any], name: str, value: Any) -> None:
    if name in _SECRET_FILES:
        try:
            name, value = name.removesuffix("_file"), Path(str(value)).read_text("utf-8-sig").rstrip("\r\n")
        except (OSError, ValueError) as error:
            raise SettingsError(f"{name}: {error}") from None
    section, _, key = name.partition(".")
    table, _, entry = key.partition(".")
    if name in _TABLES:
        raise SettingsError(f"{name}: expected a table of names and values")
    if f"{section}.{table}" in _TABLES:
        tree.setdefault(section, {}).setdefault(table, {})[entry] = value
    elif name in _FIELDS:
        tree.setdefault(section, {})[key] = value
    else:
        known = [*_FIELDS, *_SECRET_FILES, "model.parameters.max_nodes"]
        same_key = [other for other in known if other.rpartition(".")[2] == name.rpartition(".")[2]]
        nearest = difflib.get_close_matches(name, same_key or known, n=1, cutoff=0)[0]
        raise SettingsError(f"unknown setting {name!r}: did you mean {nearest!r}?")


def _describe(problem: Mapping[str, Any]) -> str:
    """One of pydantic's findings, without the value, which may be a secret."""
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return (
            f"{name} is required: give --{problem['loc'][-1]} or {_PREFIX}{name.replace('.', '__').upper()}"
        )
    message = problem["msg"].removeprefix("Value error, ")
    return f"{name}: {message}" if name else message
