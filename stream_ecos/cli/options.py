"""Flags that several commands share, and the files that they name."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from stream_ecos.cli.output import note

if TYPE_CHECKING:
    from stream_ecos.learners.answers import AnswerOptions
    from stream_ecos.tables import Table


def positive(value: float | None) -> float | None:
    if value is not None and not value > 0:
        raise BadParameter("it must be above 0.")
    return value


def share(value: float | None) -> float | None:
    if value is not None and not 0 < value < 1:
        raise BadParameter("it must be between 0 and 1.")
    return value


def writable(path: Path | None) -> Path | None:
    """Fail before the work is done, not after."""
    if path and not path.absolute().parent.is_dir():
        raise BadParameter(f"the folder {path.parent} does not exist.")
    if path and path.is_dir():
        raise BadParameter(f"{path} is a folder.")
    return path


File = Annotated[Path, Argument(metavar="FILE", help="CSV, Parquet, ARFF or JSON Lines, perhaps compressed.")]
FileOrCorpus = Annotated[
    Path | None, Argument(metavar="FILE", help="A table. Default: the bundled phonemes.")
]
Label = Annotated[str | None, Option(metavar="COL", help="The column to predict. Default: label.")]
Drop = Annotated[list[str] | None, Option(metavar="COL", help="Columns that are no features. Repeatable.")]
Category = Annotated[list[str] | None, Option(metavar="COL", help="Columns of categories. Repeatable.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Model = Annotated[Path | None, Option(metavar="FILE", help="Start from this saved model.")]
Save = Annotated[Path | None, Option(metavar="FILE", callback=writable, help="Write the final model here.")]
Positive = Annotated[str | None, Option(metavar="CLASS", help="The class of interest.")]
Threshold = Annotated[
    float | None,
    Option(metavar="P", callback=share, help="Predict the positive class from this probability."),
]
Coverage = Annotated[
    float | None,
    Option(metavar="P", callback=share, help="A regressor's intervals hold this share of targets."),
]
ScenarioSeed = Annotated[int | None, Option(metavar="N", min=0, help="Use this seed, not the scenario's.")]

Brokers = Annotated[str | None, Option(metavar="HOST:PORT", help="Kafka brokers, separated by commas.")]
Topic = Annotated[str | None, Option(metavar="NAME", help="The topic of features and labels.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="A TOML file of settings.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="SECTION.KEY=VALUE", help="Any setting. Repeatable.")
]


def read_parts(
    file: Path | None, label: str | None, drop: list[str] | None, category: list[str] | None, **more: Any
) -> Iterator["Table"]:
    """Read `file`, or else the bundled corpus, and pass on what the reader has to say."""
    from stream_ecos import tables
    from stream_ecos_sim.corpus import BESIDE_FEATURES, CORPUS

    dropped, said = [*(drop or ()), *(() if file else BESIDE_FEATURES)], set()
    for part in tables.read_parts(file or CORPUS, label, dropped, categories=category or (), **more):
        for text in part.notes:
            if text not in said:
                said.add(text)
                note(text)
        yield part


def open_table(*arguments: Any, **more: Any) -> "Table":
    """All of `read_parts` at once."""
    from stream_ecos.tables import Table

    return Table.joining(list(read_parts(*arguments, **more)))


def spare(file: Path, written: Path | None, flag: str) -> None:
    if written and written.resolve() == file.resolve():
        raise BadParameter("that would overwrite the data.", param_hint=f"'{flag}'")


def answer_options(model: Any, classes: list[Any], **flags: Any) -> "AnswerOptions":
    """The flags that stand for the daemon's `answers` settings, checked as those are."""
    from stream_ecos.service.settings.answers import AnswerSettings

    if flags.get("threshold") is not None and flags["positive"] is None:
        raise BadParameter("it needs --positive, the class that it applies to.", param_hint="'--threshold'")
    settings = AnswerSettings(**flags)
    if unfit := settings.unfit_for(model.task):
        flag = unfit[0].replace("answers.", "--")
        raise BadParameter(f"it means nothing to a {type(model).__name__}.", param_hint=f"'{flag}'")
    return settings.options(classes)
