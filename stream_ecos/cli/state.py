"""`inspect`, `export`, `rollback` and `forget`: the commands that work on a daemon's checkpoints."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from stream_ecos.cli.options import Json, writable
from stream_ecos.cli.output import assignments, print_json, print_table, say

State = Annotated[str, Argument(metavar="STATE", help="The folder or URL that `run` had as --state.")]

_MODELS_SHOWN = 50
_MODELS_IN_DETAIL = 5
_FIELDS_SHOWN = 20
_NO_SCORES = ("labelled", "answered", "rows", "bad")


def inspect(state: State, as_json: Json = False) -> None:
    """Show a checkpoint's offsets, and each model's quality, fields and tuning decisions."""
    from stream_ecos.service.operations import inspect_state

    found = inspect_state(state)
    if as_json:
        return print_json(found)
    models = sorted(found["models"], key=lambda model: (not model["quality"]["bad"], -model["learned"]))
    say(f"topic {found['topic']}: {len(models):,} {found['learner']} model(s), one for each {found['per']}")
    for shard in found["shards"]:
        say(f"shard {shard['shard']}: generation {shard['generation']}, written {shard['written']}")
        say(f"  generations kept: {', '.join(map(str, shard['generations']))}")
        say(f"  next offsets: {assignments(shard['offsets']) or 'none'}")
        say(f"  waiting for a label: {shard['pending']:,}")
        for span in shard["skipped"]:
            say(f"  never learned: {span}")
    say()
    names = ["(all)" if model["key"] is None else model["key"] for model in models[:_MODELS_SHOWN]]
    counts = ("learned", "nodes", "version")
    scores = [name for name in (models[0]["quality"] if models else ()) if name not in _NO_SCORES]
    rows = (
        [name, *(f"{model[c]:,}" for c in counts), *_quality(model["quality"], scores)]
        for name, model in zip(names, models, strict=False)
    )
    print_table(["key", *counts, *(score.replace("_", " ") for score in scores), "doing badly"], *rows)
    if len(models) > _MODELS_SHOWN:
        say(f"... and {len(models) - _MODELS_SHOWN:,} more; --json lists them all")
    if len(models) <= _MODELS_IN_DETAIL:
        for name, model in zip(names, models, strict=True):
            say()
            say(f"{name}: {assignments(model['parameters'])}")
            for line in (*_kinds(model["kinds"]), *map(_decision, model["decisions"])):
                say(f"  {line}")
    else:
        say()
        say("fields, over all the models:")
        for line in _kinds(*(model["kinds"] for model in models)):
            say(f"  {line}")


def _quality(quality: dict[str, Any], scores: list[str]) -> list[str]:
    cells = ["-" if quality[score] is None else f"{quality[score]:.4g}" for score in scores]
    return [*cells, "yes" if quality["bad"] else "no"]


def _kinds(*kinds_of_models: dict[str, str]) -> Iterator[str]:
    fields: dict[str, dict[str, None]] = {}
    for kinds in kinds_of_models:
        for name, kind in kinds.items():
            fields.setdefault(kind, {})[name] = None
    for kind, names in sorted(fields.items()):
        more = f" and {len(names) - _FIELDS_SHOWN:,} more" if len(names) > _FIELDS_SHOWN else ""
        yield f"{kind}: {', '.join(islice(names, _FIELDS_SHOWN))}{more}"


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
    skip: Annotated[
        str | None,
        Option(
            metavar="FROM..TO",
            help="Go back to before these times or offsets, and never learn their records.",
        ),
    ] = None,
    before: Annotated[
        str | None,
        Option(metavar="WHEN", help="Go back to before this time or offset, and read on from there."),
    ] = None,
) -> None:
    """Go back to an earlier checkpoint, models and offsets alike. Stop the daemon first."""
    from stream_ecos.service.checkpoints.spans import Span
    from stream_ecos.service.operations import rollback as roll_back

    spans = None if skip is None else Span.parse(skip), None if before is None else Span.at(before)
    for line in roll_back(state, to, shard, *spans):
        say(line)


def forget(
    state: State,
    keys: Annotated[
        list[str] | None,
        Option(
            "--key", metavar="TEXT", help="Its whole model; or the model to change, with the other flags."
        ),
    ] = None,
    classes: Annotated[list[str] | None, Option("--class", metavar="LABEL", help="A class.")] = None,
    features: Annotated[list[str] | None, Option("--feature", metavar="NAME", help="A feature.")] = None,
) -> None:
    """Take keys, classes or features out of a checkpoint. Each flag can be repeated. Stop the daemon first."""
    if not (keys or classes or features):
        raise BadParameter("give --key, --class or --feature.")
    from stream_ecos.service.operations import forget as take_out

    for line in take_out(state, keys or (), classes or (), features or ()):
        say(line)
