"""What the demo shows: a live picture on a terminal, plain lines elsewhere, and a closing summary."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from rich.console import Console, Group
from rich.live import Live
from rich.panel import Panel
from rich.text import Text

from stream_ecos.cli.output import percent, say
from stream_ecos.service.metrics.status import Status

_HEIGHT = 10
_FLOOR = 0.5
_BLOCKS = " ▁▂▃▄▅▆▇█"
_PLAIN_EVERY_SECONDS = 2


@dataclass
class Show:
    url: str
    speakers: list[str | None]
    """Of each row of the corpus."""
    seconds: float
    began: float = field(default_factory=time.time)

    def speaker(self, rows: int) -> str | None:
        return self.speakers[max(0, rows - 1) % len(self.speakers)]


@contextmanager
def live_view(show: Show) -> Iterator[Callable[[Status], None]]:
    """Gives a function to call with each new status."""
    say(f"Live page: {show.url}/")
    say(f"Metrics:   {show.url}/metrics")
    console = Console()
    if sys.stdout.isatty() and not console.is_dumb_terminal and not console.options.ascii_only:
        with Live(console=console, auto_refresh=False) as live:
            yield lambda status: live.update(_picture(show, status, console.width), refresh=True)
        return
    due = show.began + _PLAIN_EVERY_SECONDS

    def print_line(status: Status) -> None:
        nonlocal due
        if status.time >= due:
            due += _PLAIN_EVERY_SECONDS
            figures = ", ".join(f"{name} {value}" for name, value in _figures(show, status).items())
            say(f"{status.time - show.began:3.0f} s: {figures}; GA: {_tuning(status)}")

    yield print_line


def print_summary(show: Show, status: Status, sent: int) -> None:
    say()
    say(f"Answered {status.rows:,} of {sent:,} records in {status.time - show.began:.0f} s.")
    say(f"Accuracy: {percent(status.overall_accuracy)} over all, {percent(status.accuracy)} at the end.")
    say(f"Network: {status.nodes:,} nodes. GA: {_runs(status)}.")
    say("Next, try your own data: stream-ecos evaluate FILE.csv --label COLUMN")


def _figures(show: Show, status: Status) -> dict[str, str]:
    return {
        "accuracy": percent(status.accuracy),
        "nodes": f"{status.nodes:,}",
        "records": f"{status.rows:,} ({status.rate:,.0f}/s)",
        "speaker": str(show.speaker(status.rows)),
    }


def _runs(status: Status) -> str:
    counts = [f"{count} {result}" for result, count in status.optimisations.items() if count]
    return ", ".join(counts) or "no verdict yet"


def _tuning(status: Status) -> str:
    running = f", now in generation {status.generation.number}" if status.generation else ""
    return _runs(status) + running


def _picture(show: Show, status: Status, width: int) -> Panel:
    figures = Text("   ").join(
        Text.assemble((f"{k} ", "dim"), (v, "bold")) for k, v in _figures(show, status).items()
    )
    tuning = Text.assemble(("GA ", "dim"), _tuning(status))
    legend = Text.assemble(
        ("     ▲", "yellow"), (" new speaker   ", "dim"), ("★", "green"), (" promotion", "dim")
    )
    width = min(width, 110)
    left = show.seconds - (status.time - show.began)
    return Panel(
        Group(figures, tuning, Text(), *_chart(show, status, max(10, width - 9)), legend),
        title="Accuracy on synthetic speech, second by second",
        subtitle="Ctrl-C stops" if math.isinf(left) else f"{max(left, 0):.0f} s left; Ctrl-C stops",
        border_style="dim",
        width=width,
    )


def _chart(show: Show, status: Status, columns: int) -> list[Text]:
    """Bars of accuracy, as wide as lets the whole show fit, over a line of marks."""
    wide = max(1, int(columns / (show.seconds + 1)))
    points = [point for point in status.recent if point.accuracy is not None][-(columns // wide) :]
    eighths = [round(8 * _HEIGHT * ((point.accuracy or 0) - _FLOOR) / (1 - _FLOOR)) for point in points]
    lines = []
    for level in reversed(range(_HEIGHT)):
        axis = f"{_FLOOR + (1 - _FLOOR) * (level + 1) / _HEIGHT:4.0%} " if level % 2 else "     "
        bars = "".join(_BLOCKS[min(8, max(0, height - 8 * level))] * wide for height in eighths)
        lines.append(Text.assemble((axis, "dim"), (bars, "cyan")))
    promotions = [event.time for event in status.events if event.kind == "promoted"]
    changes, stars = Text("     ", "yellow"), Text("     ", "green")
    for before, point in zip(points[:1] + points, points, strict=False):
        changes.append(("▲" if show.speaker(before.rows) != show.speaker(point.rows) else "").ljust(wide))
        stars.append(
            ("★" if any(before.time < moment <= point.time for moment in promotions) else "").ljust(wide)
        )
    return [*lines, changes, stars]
