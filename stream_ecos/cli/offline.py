"""`evaluate` and `optimise`: a model on a file, without Kafka."""

import time
from collections.abc import Iterable
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import stream_ecos
from stream_ecos.cli import options
from stream_ecos.cli.options import writable
from stream_ecos.cli.output import (
    assignments,
    by_kind,
    note,
    percent,
    print_json,
    print_table,
    progress,
    reading_notes,
    say,
)
from stream_ecos.cli.plot import check_plot, draw
from stream_ecos.errors import InputError

Regression = Annotated[bool, Option("--regression", help="Predict a number, not a class.")]
MaxNodes = Annotated[
    int | None, Option(metavar="N", min=1, help="The node budget. Default: 4096, or 448 for a detector.")
]

_MIN_ROWS, _CHUNK = 20, 8192
_SHARES = ("accuracy", "precision", "recall", "coverage")


def evaluate(
    file: options.File,
    label: options.Label = None,
    drop: options.Drop = None,
    category: options.Category = None,
    regression: Regression = False,
    anomalies: Annotated[
        bool, Option("--anomalies", help="Find anomalies. Labels, if any, say which rows are.")
    ] = False,
    max_nodes: MaxNodes = None,
    delay: Annotated[int, Option(metavar="N", min=0, help="Learn each label N rows late.")] = 0,
    positive: options.Positive = None,
    threshold: options.Threshold = None,
    coverage: options.Coverage = None,
    tuned: Annotated[bool, Option("--optimise", help="Re-optimise on the way, as the daemon does.")] = False,
    compare: Annotated[bool, Option("--compare", help="Also run four of river's models.")] = False,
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
    options.spare(file, save, "--save")

    from stream_ecos.cli import peers, scoring

    saved = scoring.saved_model(model, regression, max_nodes, anomalies)
    anomalies |= bool(saved and not saved.task.supervised)
    labelled = None if anomalies and not (compare or plot) else True
    parts = options.read_parts(
        file, label, drop, category, kinds=saved and saved.reading.kinds, rows=rows, labelled=labelled
    )
    first = next(parts)
    learner = scoring.starting_model(saved, first, regression, max_nodes, delay, tuned, anomalies)
    known = scoring.classes_of(learner) or [label for label in first.labels if label is not None]
    asked = options.answer_options(learner, known, positive=positive, threshold=threshold, coverage=coverage)
    runs = [scoring.own_run(learner, first, asked), *(peers.river_runs(first, learner) if compare else ())]
    trial = scoring.Trial([*runs, *peers.baselines(learner.task)], learner, asked)
    with progress("rows", rows) as show, reading_notes():
        for step in scoring.steps(chain([first], parts), delay, fine=bool(plot)):
            trial.take(step)
            show(trial.rows)
    scores = trial.finish()
    kinds = learner.reading.kinds
    for line in by_kind({name: kind for name, kind in kinds.items() if kind not in ("number", "ignore")}):
        note(f"read as {line}")
    if save:
        stream_ecos.save(learner, save)
    if plot:
        draw(plot, file.name, trial)
    features = sum(kind != "ignore" for kind in kinds.values())
    verdicts = runs[0].verdicts
    if as_json:
        results = [
            {"model": run.name, **score, "seconds": run.seconds}
            for run, score in zip(trial.runs, scores, strict=True)
        ]
        about = {
            "rows": trial.rows,
            "features": features,
            "nodes": learner.n_nodes,
            "positive": trial.positive,
            **({"anomalies": verdicts[True], "judged": trial.rows - verdicts[None]} if anomalies else {}),
        }
        return print_json(about | results[0] | {"kinds": kinds, "compared": results[1:]})
    say(f"{trial.rows:,} rows of {features:,} feature(s); the network has {learner.n_nodes:,} node(s)")
    if anomalies:
        say(f"{verdicts[True]:,} of the {trial.rows - verdicts[None]:,} rows after the warm-up are anomalies")
    if trial.positive is not None:
        say(f"the positive class is {trial.positive!r}")
    print_table(
        ["model", *scores[0], "rows a second"],
        *(
            [run.name, *_cells(score, scores[0]), f"{trial.rows / run.seconds:,.0f}" if run.seconds else ""]
            for run, score in zip(trial.runs, scores, strict=True)
        ),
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
    options.spare(file, save, "--save")

    from stream_ecos.cli import scoring

    saved = scoring.saved_model(model, regression, max_nodes)
    if saved and not isinstance(saved, stream_ecos.SECoSClassifier | stream_ecos.SECoSRegressor):
        raise InputError(f"{model} holds a {type(saved).__name__}; only a plain SECoS can be optimised")
    table = options.open_table(file, label, drop, category, kinds=saved and saved.reading.kinds)
    table = table.take([row for row, known in enumerate(table.labels) if known is not None])
    if len(table) < _MIN_ROWS:
        raise InputError(f"{file} has {len(table)} labelled row(s), and a run needs at least {_MIN_ROWS}")

    def between(start: int, stop: int) -> tuple[Any, list[Any]]:
        part = table.take(range(start, stop))
        return part.batch(), part.labels

    plain, end = scoring.starting_model(saved, table, regression, max_nodes), len(table)
    quarter = min(window, end) // 4
    first, middle, last = end - 4 * quarter, end - 2 * quarter, end - quarter
    with progress("learning", first) as show, reading_notes():
        for start in range(0, first, _CHUNK):
            plain.learn(*between(start, min(start + _CHUNK, first)))
            show(start)
    train, test = between(first, middle), between(middle, last)
    began = time.perf_counter()
    with progress("generations", generations) as show:
        result = stream_ecos.optimise(
            plain, train, test, population, generations, seed, threads, lambda g: show(g.number), size_weight
        )
    seconds = time.perf_counter() - began

    outcomes: dict[str, dict[str, Any]] = {}
    for name, rival in (("untuned", plain), ("optimised", result.model)):
        rival.learn(*between(first if rival is plain else middle, last))
        found = rival.task.outcomes(rival.serve(*between(last, end)), table.labels[last:])
        outcomes[name] = scoring.defined(rival.task.scores(found))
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
        *(
            [name, *_cells(score, outcomes["untuned"]), f"{nodes[name]:,}"]
            for name, score in outcomes.items()
        ),
    )
    say(f"parameters: {assignments(result.params)}")


def _cells(score: dict[str, float], names: Iterable[str]) -> list[str]:
    return [
        "-" if name not in score else percent(score[name]) if name in _SHARES else f"{score[name]:.4g}"
        for name in names
    ]
