"""`evaluate` and `optimise`: a model on a file, without Kafka."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

import stream_ecos
from stream_ecos.cli import options
from stream_ecos.cli.options import open_table, writable
from stream_ecos.cli.output import assignments, percent, print_json, print_table, progress, say
from stream_ecos.cli.plot import check_plot, draw
from stream_ecos.errors import InputError

Regression = Annotated[bool, Option("--regression", help="Predict a number, not a class.")]
MaxNodes = Annotated[int | None, Option(metavar="N", min=1, help="The node budget. Default: 4096.")]

_MIN_ROWS = 20


def evaluate(
    file: options.File,
    label: options.Label = None,
    drop: options.Drop = None,
    category: options.Category = None,
    regression: Regression = False,
    max_nodes: MaxNodes = None,
    tuned: Annotated[bool, Option("--optimise", help="Re-optimise on the way, as the daemon does.")] = False,
    compare: Annotated[bool, Option("--compare", help="Also run river's tree, forest and kNN.")] = False,
    rows: Annotated[int | None, Option(metavar="N", min=1, help="Use only the first N rows.")] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", callback=writable, help="Draw the run as .png, .svg or .pdf.")
    ] = None,
    model: options.Model = None,
    save: options.Save = None,
    as_json: options.Json = False,
) -> None:
    """Predict each row of a file, then learn it, and report the score."""
    if plot:
        check_plot(plot)
    _spare(file, save)
    table = open_table(file, label, drop, category)
    if rows and rows < len(table):
        table = table.take(range(rows))

    from stream_ecos.cli import scoring

    learner = scoring.starting_model(model, table, regression, max_nodes)
    regression = scoring.is_regressor(learner)
    if tuned and hasattr(learner, "serve"):
        wrapper = stream_ecos.SelfOptimisingRegressor if regression else stream_ecos.SelfOptimisingClassifier
        learner = wrapper(learner)
    runs = [scoring.run_ours(learner, table, fine=bool(plot))]
    if save:
        stream_ecos.save(learner, save)
    runs += scoring.run_river(table, regression) if compare else []
    runs += scoring.run_baselines(table, regression)
    if plot:
        draw(plot, file.name, runs, regression)
    scores = [scoring.scores(run.losses, regression) for run in runs]
    if as_json:
        results = [
            {"model": run.name, **score, "seconds": run.seconds}
            for run, score in zip(runs, scores, strict=True)
        ]
        sizes = {"rows": len(table), "features": len(table.names), "nodes": learner.n_nodes}
        return print_json({**sizes, **results[0], "compared": results[1:]})
    say(
        f"{len(table):,} rows of {len(table.names):,} feature(s); the network has {learner.n_nodes:,} node(s)"
    )
    speeds = (f"{len(table) / run.seconds:,.0f}" if run.seconds else "" for run in runs)
    print_table(
        ["model", *scores[0], "rows a second"],
        *([run.name, *_cells(score), speed] for run, score, speed in zip(runs, scores, speeds, strict=True)),
    )


def optimise(
    file: options.File,
    label: options.Label = None,
    drop: options.Drop = None,
    category: options.Category = None,
    regression: Regression = False,
    max_nodes: MaxNodes = None,
    window: Annotated[
        int, Option(metavar="N", min=_MIN_ROWS, help="At most this many rows, from the end, go to the run.")
    ] = 4000,
    population: Annotated[int, Option(metavar="N", min=2, help="Individuals in a generation.")] = 20,
    generations: Annotated[int, Option(metavar="N", min=1, help="Generations in the run.")] = 20,
    size_weight: Annotated[
        float | None, Option(metavar="X", min=0, help="How much a smaller network counts for.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="The same seed gives the same result.")] = 0,
    threads: Annotated[int | None, Option(metavar="N", min=1, help="Default: all cores.")] = None,
    model: options.Model = None,
    save: options.Save = None,
    as_json: options.Json = False,
) -> None:
    """Run the genetic algorithm once on a file.

    The model first learns the rows before the window. Half of the window trains each individual, a quarter
    tests it, and the last quarter, which the algorithm never sees, compares the winner with no tuning.
    """
    _spare(file, save)
    table = open_table(file, label, drop, category)
    table = table.take([row for row, known in enumerate(table.labels) if known is not None])
    if len(table) < _MIN_ROWS:
        raise InputError(f"{file} has {len(table)} labelled row(s), and a run needs at least {_MIN_ROWS}")

    from stream_ecos.cli import scoring

    plain = scoring.starting_model(model, table, regression, max_nodes)
    if not type(plain).__name__.startswith("SECoS"):
        raise InputError(f"{model} holds a {type(plain).__name__}; only a plain SECoS can be optimised")
    regression = scoring.is_regressor(plain)
    end = len(table)
    quarter = min(window, end) // 4
    first, middle, last = end - 4 * quarter, end - 2 * quarter, end - quarter
    with progress("learning", first) as show:
        for start in range(0, first, scoring.CHUNK):
            scoring.predict_then_learn(plain, table, start, min(start + scoring.CHUNK, first))
            show(start)
    train, test = ((table.frame(a, b), table.labels[a:b]) for a, b in ((first, middle), (middle, last)))
    began = time.perf_counter()
    with progress("generations", generations) as show:
        result = stream_ecos.optimise(
            plain, train, test, population, generations, seed, threads, lambda g: show(g.number), size_weight
        )
    seconds = time.perf_counter() - began

    outcomes: dict[str, dict[str, Any]] = {}
    for name, rival in (("untuned", plain), ("optimised", result.model)):
        scoring.predict_then_learn(rival, table, first if rival is plain else middle, last)
        found = scoring.losses(
            scoring.predict_then_learn(rival, table, last, end), table.labels[last:], regression
        )
        outcomes[name] = scoring.scores(found, regression)
    if save:
        stream_ecos.save(result.model, save)
    nodes = {"untuned": plain.n_nodes, "optimised": result.model.n_nodes}
    if as_json:
        return print_json(
            {"rows": end, "held_out": quarter, "seconds": seconds, "params": result.params}
            | {name: score | {"nodes": nodes[name]} for name, score in outcomes.items()}
            | {"history": [asdict(generation) for generation in result.history]}
        )
    say(f"{generations} generations of {population} in {seconds:.1f} s; scores on the last {quarter:,} rows")
    print_table(
        ["model", *outcomes["untuned"], "nodes"],
        *([name, *_cells(score), f"{nodes[name]:,}"] for name, score in outcomes.items()),
    )
    say(f"parameters: {assignments(result.params)}")


def _spare(file: Path, save: Path | None) -> None:
    if save and save.resolve() == file.resolve():
        raise BadParameter("that would overwrite the data.", param_hint="'--save'")


def _cells(score: dict[str, float]) -> list[str]:
    return [percent(value) if name == "accuracy" else f"{value:.4g}" for name, value in score.items()]
