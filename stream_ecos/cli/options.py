"""Flags that several commands share, and the files that they name."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from stream_ecos.cli.output import note

if TYPE_CHECKING:
    from stream_ecos.tables import Table


def positive(value: float | None) -> float | None:
    if value is not None and not value > 0:
        raise BadParameter("it must be above 0.")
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
Category = Annotated[list[str] | None, Option(metavar="COL", help="Columns to read as text. Repeatable.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Model = Annotated[Path | None, Option(metavar="FILE", help="Start from this saved model.")]
Save = Annotated[Path | None, Option(metavar="FILE", callback=writable, help="Write the final model here.")]
ScenarioSeed = Annotated[int | None, Option(metavar="N", min=0, help="Use this seed, not the scenario's.")]

Brokers = Annotated[str | None, Option(metavar="HOST:PORT", help="Kafka brokers, separated by commas.")]
Topic = Annotated[str | None, Option(metavar="NAME", help="The topic of features and labels.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="A TOML file of settings.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="SECTION.KEY=VALUE", help="Any setting. Repeatable.")
]


def open_table(
    file: Path | None, label: str | None, drop: list[str] | None, category: list[str] | None, **more: Any
) -> "Table":
    """Read `file`, or else the bundled corpus, and pass on what the reader has to say."""
    from stream_ecos.tables import read_table
    from stream_ecos_sim.corpus import BESIDE_FEATURES, CORPUS

    dropped = [*(drop or ()), *(() if file else BESIDE_FEATURES)]
    table = read_table(file or CORPUS, label, dropped, categories=category or (), **more)
    for text in table.notes:
        note(text)
    return table
