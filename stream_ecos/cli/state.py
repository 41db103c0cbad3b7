"""`inspect`, `export` and `rollback`: the commands that work on a daemon's checkpoints."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stream_ecos.cli.options import Json, writable
from stream_ecos.cli.output import assignments, print_json, print_table, say

State = Annotated[str, Argument(metavar="STATE", help="The folder or URL that `run` had as --state.")]

_MODELS_SHOWN = 50
_MODELS_IN_DETAIL = 5


def inspect(state: State, as_json: Json = False) -> None:
    """Show the models, offsets and tuning decisions in a checkpoint."""
    from stream_ecos.service.operations import inspect_state

    found = inspect_state(state)
    if as_json:
        return print_json(found)
    models = sorted(found["models"], key=lambda model: -model["learned"])
    say(f"topic {found['topic']}: {len(models):,} {found['learner']} model(s), one for each {found['per']}")
    for shard in found["shards"]:
        say(f"shard {shard['shard']}: generation {shard['generation']}, written {shard['written']}")
        say(f"  generations kept: {', '.join(map(str, shard['generations']))}")
        say(f"  next offsets: {assignments(shard['offsets']) or 'none'}")
        say(f"  waiting for a label: {shard['pending']:,}")
    say()
    names = ["(all)" if model["key"] is None else model["key"] for model in models[:_MODELS_SHOWN]]
    counts = ("learned", "nodes", "version")
    rows = ([name, *(f"{model[c]:,}" for c in counts)] for name, model in zip(names, models, strict=False))
    print_table(["key", *counts], *rows)
    if len(models) > _MODELS_SHOWN:
        say(f"... and {len(models) - _MODELS_SHOWN:,} more; --json lists them all")
    if len(models) <= _MODELS_IN_DETAIL:
        for name, model in zip(names, models, strict=True):
            say()
            say(f"{name}: {assignments(model['parameters'])}")
            for decision in model["decisions"]:
                say(f"  {_decision(decision)}")


def _decision(decision: dict) -> str:
    details = decision.get("details", decision)
    scores = [f"{side} {assignments(details[side])}" for side in ("live", "challenger") if side in details]
    return "; ".join(
        [f"after {decision['learned']:,} rows: {decision['kind']} ({decision['reason']})", *scores]
    )


def export(
    state: State,
    out: Annotated[Path, Argument(metavar="OUT", callback=writable, help="The file to write.")],
    key: Annotated[
        str | None, Option(metavar="TEXT", help="Which model, if there is one for each key.")
    ] = None,
    generation: Annotated[int | None, Option(metavar="N", help="Default: the newest.")] = None,
) -> None:
    """Write a checkpoint's model to a file for stream_ecos.load."""
    from stream_ecos import save
    from stream_ecos.service.operations import export_model

    model = export_model(state, key, generation)
    save(model, out)
    say(f"wrote a {type(model).__name__} of {model.n_nodes:,} nodes to {out}")


def rollback(
    state: State,
    to: Annotated[
        int | None,
        Option(metavar="GENERATION", help="Default: the one before the newest. `inspect` lists them."),
    ] = None,
    shard: Annotated[str | None, Option(metavar="NAME", help="Only this shard.")] = None,
) -> None:
    """Go back to an earlier checkpoint, models and offsets alike. Stop the daemon first."""
    from stream_ecos.service.operations import rollback as roll_back

    for line in roll_back(state, to, shard):
        say(line)
