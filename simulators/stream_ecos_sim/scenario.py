"""Scenario files, and the stream of events that one makes of a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from stream_ecos.errors import InputError
from stream_ecos.tables import Table

_BUNDLED = Path(__file__).parent / "data" / "scenarios"

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=0)]
Label = str | int | float | bool


class Phase(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A stretch of the stream. `docs/simulator.md` describes each key."""

    name: str = ""
    speakers: tuple[str | int, ...] = ()
    fade_from: tuple[str | int, ...] = ()
    only: tuple[Label, ...] = ()
    without: tuple[Label, ...] = ()
    rows: Annotated[int, msgspec.Meta(gt=0)] | None = None
    share: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0
    repeat: str = ""
    labelled: Share = 1.0
    label_noise: Share = 0.0
    label_delay: Count = 0
    corrupt: Share = 0.0
    speed: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    jump: Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)] = 0.0
    field: str = ""
    faulty: Share = 1.0


class Scenario(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    phases: Annotated[tuple[Phase, ...], msgspec.Meta(min_length=1)] = msgspec.field(name="phase")
    seed: Count = 0
    task: Literal["classify", "detect"] = "classify"

    @property
    def labelled(self) -> bool | None:
        """Whether the table must have labels; None if it need not."""
        return True if self.task == "classify" else None

    def without_labels(self) -> "Scenario":
        return replace(self, phases=tuple(replace(phase, labelled=0.0) for phase in self.phases))


class Event(NamedTuple):
    """One record of the stream."""

    kind: Literal["row", "label", "corrupt"]
    id: str | None
    row: int
    """Its place in the table."""
    label: Any
    """As sent: None if withheld, and perhaps wrong."""
    jump: tuple[str, float] | None = None
    """A field of the row, and what is added to it."""


@dataclass(frozen=True)
class Stage:
    """A phase, played out."""

    name: str
    speed: float
    events: list[Event]


def bundled_scenarios() -> list[str]:
    return sorted(path.stem for path in _BUNDLED.glob("*.toml"))


def load_scenario(name: str) -> Scenario:
    """A bundled scenario, or the one in the TOML file of that name."""
    path = _BUNDLED / f"{name}.toml" if name in bundled_scenarios() else Path(name)
    if not path.exists():
        raise InputError(f"{name} is neither a file nor a bundled scenario: {', '.join(bundled_scenarios())}")
    try:
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=Scenario)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        unknown = str(error).partition("unknown field `")[2].partition("`")[0]
        near = get_close_matches(unknown, [*Phase.__struct_fields__, "phase", "seed", "task"], 1)
        raise InputError(
            f"cannot use {path}: {error}" + "".join(f"; did you mean {n}?" for n in near)
        ) from error


def in_order(table: Table, ids: list[Any] | None = None) -> Stage:
    """The table as it is. Without `ids`, a row's id is its number from 0."""
    rows = range(len(table))
    return Stage(
        "all", 1.0, [Event("row", ids[row] if ids else str(row), row, table.labels[row]) for row in rows]
    )


def play(scenario: Scenario, table: Table, seed: int | None = None) -> list[Stage]:
    """The scenario's stream: the same for the same table and seed."""
    random = np.random.default_rng(scenario.seed if seed is None else seed)
    pool, detects = _Pool(table), scenario.task == "detect"
    drawn: dict[str, np.ndarray] = {}
    stages = []
    late: dict[int, list[Event]] = {}
    clock = 0
    for number, phase in enumerate(scenario.phases, 1):
        name = phase.name or str(number)
        if name in drawn:
            raise InputError(f"two phases are called {name!r}; record ids are made of their names")
        if phase.repeat and phase.repeat not in drawn:
            raise InputError(f"phase {name!r} repeats {phase.repeat!r}, which is not an earlier phase")
        rows = drawn[name] = (
            drawn[phase.repeat][: phase.rows] if phase.repeat else pool.draw(name, phase, random)
        )
        events = []
        chances = random.random((len(rows), 4)).tolist()
        jump = _jump(name, phase, table)
        faulty = (random.random(len(rows)) < phase.faulty).tolist() if jump else [False] * len(rows)
        for place, (row, (corrupt, labelled, noise, pick)) in enumerate(
            zip(rows.tolist(), chances, strict=True)
        ):
            truth = faulty[place] if detects else table.labels[row]
            label = truth if labelled < phase.labelled else None
            if label is not None and noise < phase.label_noise:
                others = [
                    other for other in ([False, True] if detects else pool.classes) if other != label
                ] or [label]
                label = others[int(pick * len(others))]
            event = Event(
                "corrupt" if corrupt < phase.corrupt else "row",
                f"{name}-{place}",
                row,
                label,
                jump if faulty[place] else None,
            )
            if phase.label_delay and label is not None and event.kind == "row":
                late.setdefault(clock + phase.label_delay, []).append(event._replace(kind="label"))
                event = event._replace(label=None)
            events += [event, *late.pop(clock, [])]
            clock += 1
        stages.append(Stage(name, phase.speed, events))
    stages[-1].events.extend(event for due in sorted(late) for event in late[due])
    return stages


def _jump(name: str, phase: Phase, table: Table) -> tuple[str, float] | None:
    """The phase's field, or else the first number that varies, and the jump in its own units."""
    if not phase.jump:
        return None
    for field in [phase.field] if phase.field else table.names:
        if field in table.names and table.kinds.get(field, "number") == "number":
            rows = table.features.select({field: field}).dicts([])
            numbers = [row[field] for row in rows if type(row.get(field)) in (int, float)]
            if 2 * len(numbers) > len(rows) and (deviation := float(np.nanstd(numbers))) > 0:
                return field, phase.jump * deviation
    raise InputError(
        f"phase {name!r} has a jump, which needs a column of numbers that vary"
        + f", and {phase.field!r} is none" * bool(phase.field)
    )


def rows_of(part: Table, events: Sequence[Event]) -> list[dict[str, Any]]:
    """The rows that the events have taken from the table, with their jumps."""
    rows = part.rows()
    for position, event in enumerate(events):
        if event.jump and type(value := rows[position].get(event.jump[0])) in (int, float):
            rows[position] = rows[position] | {event.jump[0]: value + event.jump[1]}  # type: ignore[operator]
    return rows


class _Pool:
    """The rows that no phase has drawn yet."""

    def __init__(self, table: Table) -> None:
        self._labels = table.labels
        self.classes = [label for label in dict.fromkeys(table.labels) if label is not None]
        self._speakers = table.column("speaker") or []
        utterances = table.column("utterance")
        self._utterances = np.array(utterances, object) if utterances else np.arange(len(table))
        self._left = np.ones(len(table), bool)

    def draw(self, name: str, phase: Phase, random: np.random.Generator) -> np.ndarray:
        if unknown := [label for label in (*phase.only, *phase.without) if label not in self.classes]:
            raise InputError(f"phase {name!r} names the label {unknown[0]!r}, which no row has")
        wanted = set(phase.only or [*self.classes, None]) - set(phase.without)
        allowed = self._left & np.array([label in wanted for label in self._labels])
        rows = self._rows_of(phase.speakers, allowed, phase.share)
        if phase.fade_from:
            allowed[rows] = False
            old = self._rows_of(phase.fade_from, allowed, phase.share)
            count = min(phase.rows or len(rows), 2 * len(rows), 2 * len(old))
            # Half the rows are the new speakers', and their chance rises in a straight line.
            order = np.argsort(np.linspace(0, 1, count) - random.random(count))
            new = np.zeros(count, bool)
            new[order[count - count // 2 :]] = True
            mixed = np.empty(count, int)
            mixed[new], mixed[~new] = rows[: count // 2], old[: count - count // 2]
            rows = mixed
        rows = rows[: phase.rows]
        if not len(rows):
            raise InputError(
                f"no rows are left for phase {name!r}; give the phases before it `rows` or `share`"
            )
        self._left[rows] = False
        return rows

    def _rows_of(self, speakers: tuple[str | int, ...], allowed: np.ndarray, share: float) -> np.ndarray:
        """Speaker after speaker, the first `share` of each one's rows, up to the end of an utterance."""
        masks = [allowed & self._spoken_by(speaker) for speaker in dict.fromkeys(speakers)] or [allowed]
        parts = []
        for rows in map(np.flatnonzero, masks):
            cut = int(np.ceil(share * len(rows)))
            while 0 < cut < len(rows) and self._utterances[rows[cut]] == self._utterances[rows[cut - 1]]:
                cut += 1
            parts.append(rows[:cut])
        return np.concatenate(parts)

    def _spoken_by(self, speaker: str | int) -> np.ndarray:
        known = list(dict.fromkeys(self._speakers))
        if not known:
            raise InputError("the scenario picks speakers, but the table has no column called speaker")
        if speaker not in (range(1, len(known) + 1) if isinstance(speaker, int) else known):
            raise InputError(
                f"there is no speaker {speaker!r}; the table has {len(known)}, such as {known[:10]}"
            )
        return np.array(self._speakers, object) == (
            known[speaker - 1] if isinstance(speaker, int) else speaker
        )
