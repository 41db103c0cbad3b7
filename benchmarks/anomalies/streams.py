"""Generated streams: steady ones for counting false alarms, and some in which a field changes."""

from collections.abc import Callable

import numpy as np
import pandas as pd

Stream = Callable[[np.random.Generator, int], pd.DataFrame]


def _names(prefix: str, numbers: np.ndarray) -> np.ndarray:
    return np.char.add(prefix, numbers.astype(str)).astype(object)


def numbers(rng: np.random.Generator, rows: int, fields: int = 8) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(50, 5, (rows, fields))).add_prefix("x")


def heavy_tails(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "lognormal": rng.lognormal(3, 1.5, rows),
            "pareto": rng.pareto(1.5, rows),
            "t": rng.standard_t(2, rows),
        }
    )


def categories(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "colour": rng.choice(["red", "green", "blue"], rows, p=[0.7, 0.2, 0.1]),
            "shop": _names("s", rng.integers(20, size=rows)),
            "product": _names("p", rng.zipf(1.5, rows) % 500),
        }
    )


def counts(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    flag = (rng.random(rows) < 0.02).astype(float)
    return pd.DataFrame(
        {"items": rng.poisson(3, rows) * 1.0, "flag": flag, "refund": flag * rng.exponential(30, rows)}
    )


def events(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """With a timestamp, an id, a counter and gaps."""
    seconds = 1_790_000_000 + np.arange(rows) * 7
    return pd.DataFrame(
        {
            "at": np.datetime_as_string(seconds.astype("datetime64[s]"), timezone="UTC").astype(object),
            "id": _names("order-", rng.integers(2**62, size=rows)),
            "sequence": np.arange(rows),
            "shop": _names("s", rng.integers(20, size=rows)),
            "amount": rng.lognormal(3, 1, rows),
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(40, 10, rows)),
            "weight": rng.normal(5, 1, rows),
        }
    )


def devices(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """100 devices with three readings. Each has its own levels, and noise with a standard deviation of 1."""
    device, levels = rng.integers(100, size=rows), rng.uniform(0, 100, (100, 3))
    frame = pd.DataFrame(levels[device] + rng.normal(size=(rows, 3)), columns=["volts", "heat", "speed"])
    return frame.assign(device=_names("d", device))


STEADY: dict[str, Stream] = {
    "one number": lambda rng, rows: numbers(rng, rows, 1),
    "8 numbers": numbers,
    "50 numbers": lambda rng, rows: numbers(rng, rows, 50),
    "heavy tails": heavy_tails,
    "categories": categories,
    "counts and flags": counts,
    "events": events,
    "100 devices": devices,
}

CHANGES: dict[str, tuple[str, str, Callable[[pd.Series], object]]] = {
    "a shift of one standard deviation": ("weight", "values", lambda x: x + 1),
    "the same, in a field with gaps": ("age", "values", lambda x: x - 10),
    "new units": ("amount", "values", lambda x: x * 100),
    "a stuck value": ("weight", "values", lambda x: 5.0),
    "more gaps": ("age", "gaps", lambda x: x.where(x.index % 2 == 0)),
    "a new category": ("shop", "categories", lambda x: x.where(x.index % 2 == 0, "web")),
    "a number vanishes": ("weight", "vanished", lambda x: np.nan),
    "a category vanishes": ("shop", "vanished", lambda x: None),
}
"""For each change to `events`: the field, the kind of alarm that it should raise, and the field's new values."""


def changed(rng: np.random.Generator, rows: int, at: int, change: str) -> list[dict]:
    frame, (field, _, new) = events(rng, rows), CHANGES[change]
    frame.loc[at:, field] = new(frame.loc[at:, field])
    return [{name: x for name, x in row.items() if not pd.isna(x)} for row in frame.to_dict("records")]
