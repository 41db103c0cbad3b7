"""Results go to standard output; errors, notes and progress to standard error."""

import json
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

_MOST_NOTES = 30


def say(text: str = "", file: TextIO | None = None) -> None:
    """Print one line. Users' text in it can neither break the line nor command the terminal."""
    file = file or sys.stdout
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    print(line.encode(file.encoding, "backslashreplace").decode(file.encoding), file=file, flush=True)


def complain(text: str) -> None:
    say(f"error: {' '.join(text.splitlines())}", sys.stderr)


def note(text: str) -> None:
    say(f"note: {text}", sys.stderr)


@contextmanager
def reading_notes() -> Iterator[None]:
    """Pass on, once each, what a model's reading logs about the values that it is given."""
    log, handler, said = logging.getLogger("stream_ecos.rows"), logging.Handler(), set[str]()

    def emit(record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in said and len(said) < _MOST_NOTES:
            said.add(text)
            note(text)

    handler.emit, level = emit, log.level  # type: ignore[method-assign]
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def by_kind(kinds: dict[Any, str]) -> list[str]:
    """A line for each kind, with the first of its fields."""
    names: dict[str, list[str]] = {}
    for name, kind in kinds.items():
        names.setdefault(kind, []).append(repr(name))
    return [
        f"{kind}: {', '.join(some[:10])}" + (f" and {len(some) - 10:,} more" if len(some) > 10 else "")
        for kind, some in sorted(names.items())
    ]


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def print_table(*rows: Sequence[str]) -> None:
    """The first column to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *others in rows:
        say("  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]).rstrip())


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def assignments(values: dict[str, Any]) -> str:
    return ", ".join(f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in values.items())


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A bar, if standard error is a terminal. Call what it gives with the amount done so far."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.update(task, completed=done)
