"""Loss beside the best on-line peer and the better LightGBM."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from platformdirs import user_cache_path
from scipy.stats import gmean

from benchmarks.events import peers
from benchmarks.events.protocol import Table, secos, shared, unseen_tables
from benchmarks.tables import show

HEADER = [
    "Table",
    "SECoS",
    "Best on-line peer",
    "Which",
    "LightGBM",
    "Over on-line",
    "Over LightGBM",
    "Not told the delay",
]


def peer_losses(table: Table) -> dict[str, float]:
    """The peers take minutes, so their losses are kept until the table or their code changes."""
    stamp = hashlib.sha256(Path(peers.__file__).read_bytes() + table.y.tobytes()).hexdigest()[:12]
    path = user_cache_path("stream-ecos", ensure_exists=True) / f"losses-{table.name}-{stamp}.json"
    if not path.exists():
        answers = {peer.__name__: peer(table) for peer in (*peers.ON_LINE, *peers.REFITTED)}
        path.write_text(
            json.dumps({name: table.loss(found) for name, found in answers.items() if found is not None})
        )
    return json.loads(path.read_text())


def _lines(tables: Iterable[Table], recorded: pd.DataFrame) -> Iterator[list[Any]]:
    ratios = []
    for table in tables:
        losses = pd.DataFrame(
            [peer_losses(table), *recorded[recorded.index == table.name].to_dict("records")]
        ).min()
        on_line, refitted = (
            losses.reindex([peer.__name__ for peer in kind]) for kind in (peers.ON_LINE, peers.REFITTED)
        )
        told, untold = (table.loss(secos(table, told)) for told in (True, False))
        ratios.append([told / on_line.min(), told / refitted.min(), untold / on_line.min()])
        cells = [f"{told:.4g}", f"{on_line.min():.4g}", on_line.idxmin(), f"{refitted.min():.4g}"]
        yield [
            table.name,
            *(cell.replace("nan", "") for cell in [*cells, *(f"{ratio:.3f}" for ratio in ratios[-1])]),
        ]
    yield [
        "**mean**",
        "",
        "",
        "",
        "",
        *(f"{mean:.3f}" for mean in gmean(np.array(ratios), nan_policy="omit")),
    ]


def ten(data: Path) -> None:
    """Each peer gets the lower of its loss here and the one in `peers.csv`."""
    recorded = pd.read_csv(data / "events" / "peers.csv", index_col="table")
    show("Ten tables of events", HEADER, _lines(shared(data), recorded))


def unseen(_: Path) -> None:
    show("Tables that no default was chosen on", HEADER, _lines(unseen_tables(), pd.DataFrame()))
