"""`replay`, `simulate` and `prepare`."""

import shlex
import time
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from stream_ecos.cli import options
from stream_ecos.cli.options import open_table, positive, writable
from stream_ecos.cli.output import note, percent, print_json, print_table, progress, reading_notes, say
from stream_ecos.errors import StreamEcosError

_SCENARIO = (
    "A TOML file, or abc, anomalies, bursts, corrupt, gradual, label-noise, "
    "late-labels, new-phonemes or speakers."
)


def replay(
    file: options.FileOrCorpus = None,
    brokers: options.Brokers = None,
    topic: options.Topic = None,
    rate: Annotated[
        float | None, Option(metavar="N", callback=positive, help="Records a second. Default: no limit.")
    ] = None,
    label: options.Label = None,
    key: Annotated[str | None, Option(metavar="COL", help="The column of record keys.")] = None,
    ids: Annotated[
        str | None, Option("--id", metavar="COL", help="The column of ids. Default: the row's number from 0.")
    ] = None,
    drop: options.Drop = None,
    category: options.Category = None,
    unlabelled: Annotated[
        bool, Option("--unlabelled", help="Send no labels: only ask for predictions.")
    ] = False,
    scenario: Annotated[str | None, Option(metavar="NAME_OR_FILE", help=_SCENARIO)] = None,
    seed: options.ScenarioSeed = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
) -> None:
    """Send a table or a scenario to a topic. Broker settings are those of `run`."""
    from stream_ecos.service.kafka.feeder import Feeder
    from stream_ecos.service.settings import load_settings
    from stream_ecos_sim.replay import replay as send
    from stream_ecos_sim.scenario import in_order, load_scenario, play

    if scenario and ids:
        raise BadParameter("a scenario makes its own ids.", param_hint="'--id'")
    settings = load_settings(config, {"kafka": {"brokers": brokers, "topic": topic}}, assignments or [])
    kafka, kinds = settings.kafka, settings.records.kinds
    script = load_scenario(scenario) if scenario else None
    if script and unlabelled:
        script = script.without_labels()
    dropped = [*(drop or ()), *([ids] if ids else ())]
    labelled = not unlabelled and (script.labelled if script else True)
    table = open_table(file, label, dropped, category, key=key, labelled=labelled, kinds=kinds)
    if flags := [f"--category {shlex.quote(name)}" for name in table.kinds if name not in kinds]:
        note(f"a record does not carry its kinds, so give the daemon {' '.join(flags)}, or records.kinds")
    stages = play(script, table, seed) if script else [in_order(table, table.column(ids) if ids else None)]
    total = sum(len(stage.events) for stage in stages)
    began = time.perf_counter()
    with progress("sending", total) as show:
        for sent in send(table, stages, Feeder(kafka), rate):
            show(sent)
    say(f"sent {total:,} records to {kafka.topic} in {time.perf_counter() - began:.1f} s")


def simulate(
    scenario: Annotated[str, Argument(metavar="SCENARIO", help=_SCENARIO)],
    file: options.FileOrCorpus = None,
    label: options.Label = None,
    drop: options.Drop = None,
    category: options.Category = None,
    seed: options.ScenarioSeed = None,
    model: options.Model = None,
    as_json: options.Json = False,
) -> None:
    """Play a scenario straight into a model, and score each phase."""
    from stream_ecos.cli.scoring import saved_model, starting_model
    from stream_ecos_sim.rehearse import rehearse
    from stream_ecos_sim.scenario import load_scenario, play

    script = load_scenario(scenario)
    detects = script.task == "detect"
    saved = saved_model(model, anomalies=detects)
    table = open_table(
        file, label, drop, category, kinds=saved and saved.reading.kinds, labelled=script.labelled
    )
    with reading_notes():
        scores = list(
            rehearse(starting_model(saved, table, anomalies=detects), table, play(script, table, seed))
        )
    if as_json:
        return print_json({"phases": [asdict(score) for score in scores]})
    print_table(
        ["phase", "rows", "accuracy", "first tenth", "last tenth", "nodes"],
        *(
            [s.phase, f"{s.rows:,}", *map(percent, (s.accuracy, s.first, s.last)), f"{s.nodes:,}"]
            for s in scores
        ),
    )


def prepare(
    folder: Annotated[Path, Argument(metavar="CORPUS_DIR", help="Recordings and their phone alignments.")],
    out: Annotated[
        Path, Argument(metavar="OUT", callback=writable, help="A .csv, .csv.gz or .parquet file.")
    ],
) -> None:
    """Turn recordings and phone alignments into rows of 78 values.

    Alignments may be TIMIT .phn, Praat TextGrid, .lab or CSV files.
    """
    if not (find_spec("soundfile") and find_spec("praatio")):
        raise StreamEcosError("reading recordings needs the speech extra: pip install 'stream-ecos[speech]'")
    from stream_ecos_sim.prepare import check_output, find_recordings, recording_frames, write_frames

    check_output(out)
    recordings, notes = find_recordings(folder)
    if any(out.resolve() == recording.alignment.resolve() for recording in recordings):
        raise BadParameter(f"{out} holds the alignments.", param_hint="'OUT'")
    for text in notes:
        note(text)
    parts = []
    with progress("recordings", len(recordings)) as show:
        for recording in recordings:
            parts.append(recording_frames(recording))
            show(len(parts))
    rows = write_frames(parts, out)
    speakers = len({recording.speaker for recording in recordings})
    say(f"wrote {rows:,} rows from {len(recordings):,} recording(s) of {speakers:,} speaker(s) to {out}")
