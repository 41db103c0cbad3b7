"""`predict`: a saved model's answers for a file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from stream_ecos.cli import options
from stream_ecos.cli.output import progress, reading_notes, say
from stream_ecos.errors import InputError


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A saved or exported model.")],
    file: options.File,
    out: Annotated[
        Path,
        Option(metavar="FILE", callback=options.writable, help="A .csv, .parquet or .jsonl file to write."),
    ],
    label: Annotated[
        str | None, Option(metavar="COL", help="A column of labels, which is no feature.")
    ] = None,
    drop: options.Drop = None,
    category: options.Category = None,
    ids: Annotated[
        str | None,
        Option("--id", metavar="COL", help="The column of ids. Default: id, or the row's number from 0."),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="Columns to copy beside the answers.")
    ] = None,
    positive: options.Positive = None,
    threshold: options.Threshold = None,
    probabilities: Annotated[int, Option(metavar="N", min=0, help="Give the likeliest N classes.")] = 0,
    coverage: options.Coverage = None,
    novelty: Annotated[bool, Option("--novelty", help="Give how unlike each row is to all learned.")] = False,
) -> None:
    """Answer each row of a file, and learn nothing."""
    options.spare(file, out, "--out")
    options.spare(model, out, "--out")

    from stream_ecos.cli.scoring import check_kinds, classes_of, saved_model
    from stream_ecos.tables.writer import write_parts

    learner = saved_model(model)
    flags = {"positive": positive, "threshold": threshold, "probabilities": probabilities}
    asked = options.answer_options(learner, classes_of(learner), **flags, coverage=coverage, novelty=novelty)
    if positive is not None and asked.positive not in classes_of(learner):
        raise BadParameter(f"the model has no class {positive!r}.", param_hint="'--positive'")
    dropped = [*(drop or ()), *([ids] if ids else ())]
    kinds = learner.reading.kinds
    parts = options.read_parts(file, label, dropped, category, labelled=False, kinds=kinds)

    def answered() -> Iterator[dict[str, list[Any]]]:
        done = 0
        with progress("rows", None) as show, reading_notes():
            for part in parts:
                if not done:
                    check_kinds(learner, part)
                    learner.reading.check_known(dict.fromkeys(part.names))
                columns = {"id": part.values(ids or "id") or list(range(done, done + len(part)))}
                columns |= learner.task.columns(learner.answer(part.batch(), asked), asked)
                for name in keep or ():
                    if name in columns or not ((kept := part.values(name)) or done):
                        raise InputError(
                            f"--keep {name}: that must be a column of {file}, and none of the answer's"
                        )
                    columns[name] = kept or [None] * len(part)
                yield columns
                show(done := done + len(part))

    say(f"wrote {write_parts(out, answered()):,} answers to {out}")
