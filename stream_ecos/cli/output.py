"""Results go to standard output; errors, notes and progress to standard error."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO


def say(text: str = "", file: TextIO | None = None) -> None:
    """Print one line. Users' text in it can neither break the line nor command the terminal."""
    file = file or sys.stdout
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    print(line.encode(file.encoding, "backslashreplace").decode(file.encoding), file=file, flush=True)


def complain(text: str) -> None:
    say(f"error: {' '.join(text.splitlines())}", sys.stderr)


def note(text: str) -> None:
    say(f"note: {text}", sys.stderr)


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
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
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
