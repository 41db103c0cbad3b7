"""A folder of recordings and their alignments, as a table of labelled frames."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import soundfile

from stream_ecos.errors import InputError
from stream_ecos_sim.alignments import SUFFIXES, read_alignment, read_listing
from stream_ecos_sim.frontend import NAMES, Phone, log_mel, phone_rows

_AUDIO = {".wav", ".flac", ".sph"}
_SILENCE = {"", "sil", "sp", "spn", "pau", "ssil", "h#", "epi", "<p:>", "<eps>", "<sil>", "_"}
_OVERRUN_SECONDS = 0.5


@dataclass(frozen=True)
class Recording:
    audio: Path
    speaker: str
    utterance: str
    alignment: Path
    phones: list[Phone] | None = None
    """Given if `alignment` lists many recordings."""


def find_recordings(folder: Path) -> tuple[list[Recording], list[str]]:
    """The aligned recordings below `folder`, speaker after speaker, and notes on what was left out."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    files = sorted(path for path in folder.rglob("*") if not path.name.startswith("."))
    audio = [path for path in files if path.suffix.lower() in _AUDIO]
    if not audio:
        raise InputError(f"{folder} holds no WAV, FLAC or SPHERE files")
    namesakes = defaultdict(list)
    for path in audio:
        namesakes[path.stem].append(path)

    def nearest(stem: str, place: Path) -> Path | None:
        """The recording called `stem` in the same folder as `place`, or in a sister folder such as wav/."""
        paths = namesakes.get(stem, [])
        found = [p for p in paths if p.parent == place.parent] or [
            p for p in paths if p.parent.parent == place.parent.parent and p.parent.name.lower() == "wav"
        ]
        return found[0] if found else paths[0] if len(paths) == 1 else None

    def recording(path: Path, source: Path, speaker: str | None, phones: list[Phone] | None) -> Recording:
        home = path.absolute().parent
        speaker = speaker or (home.parent if home.name.lower() == "wav" else home).name
        return Recording(path, speaker, path.relative_to(folder).with_suffix("").as_posix(), source, phones)

    recordings: dict[Path, Recording] = {}
    notes = []
    for source in (path for suffix in SUFFIXES for path in files if path.suffix.lower() == suffix):
        if owner := nearest(source.stem, source):
            recordings.setdefault(owner, recording(owner, source, None, None))
        elif source.suffix.lower() == ".csv":
            try:
                listing = read_listing(source)
            except InputError as error:
                notes.append(str(error))
                continue
            for name, (speaker, phones) in listing.items():
                named = source.parent / name.replace("\\", "/")
                if owner := nearest(named.stem if named.suffix.lower() in _AUDIO else named.name, named):
                    recordings.setdefault(owner, recording(owner, source, speaker, phones))
                else:
                    notes.append(f"{source} names {name!r}, which is not one of the recordings")
    if not recordings:
        cause = notes[0] if notes else "put a .phn, .TextGrid, .lab or .csv file of the same name beside each"
        raise InputError(f"no recording in {folder} has an alignment: {cause}")
    if unaligned := [path for path in audio if path not in recordings]:
        notes.append(f"left out {len(unaligned)} recording(s) without an alignment, such as {unaligned[0]}")
    return sorted(recordings.values(), key=lambda found: (found.speaker, found.utterance)), notes


def recording_frames(recording: Recording) -> pa.Table:
    try:
        samples, rate = soundfile.read(recording.audio, always_2d=True)
    except soundfile.LibsndfileError as error:
        raise InputError(f"cannot read {recording.audio} as audio: {error.error_string}") from error
    phones = recording.phones or read_alignment(recording.alignment, rate)
    seconds = len(samples) / rate
    for phone in phones:
        if not 0 <= phone.start <= phone.end <= seconds + _OVERRUN_SECONDS:
            raise InputError(
                f"{recording.alignment} puts {phone.label!r} at {phone.start:g} to {phone.end:g} s, but "
                f"{recording.audio} lasts {seconds:.2f} s; check the unit of its times"
            )
    return frames_table(samples.mean(axis=1) * 32768, rate, phones, recording.speaker, recording.utterance)


def frames_table(
    samples: np.ndarray, rate: int, phones: Iterable[Phone], speaker: str, utterance: str, decimals: int = 2
) -> pa.Table:
    """The rows of one utterance, without its silences."""
    spoken = [p._replace(label=normalize("NFC", p.label)) for p in phones if p.label.lower() not in _SILENCE]
    rows, labels = phone_rows(log_mel(samples, rate), spoken)
    texts = [
        pa.array(cells, pa.string()) for cells in (labels, *([t] * len(rows) for t in (speaker, utterance)))
    ]
    return pa.table([*rows.round(decimals).T.copy(), *texts], [*NAMES, "label", "speaker", "utterance"])


def check_output(path: Path) -> None:
    if not path.name.endswith((".csv", ".csv.gz", ".parquet")):
        raise InputError(f"cannot write {path}: the name must end in .csv, .csv.gz or .parquet")


def write_frames(parts: Iterable[pa.Table], path: Path) -> int:
    """Write the table in the format that the name gives, and return its number of rows."""
    table = pa.concat_tables(parts).combine_chunks()
    if not len(table):
        raise InputError("no named phone lasts the 30 ms that a row needs; check the alignments' units")
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(table, path, compression="zstd")
    else:
        with pa.output_stream(path) as file:
            pyarrow.csv.write_csv(table, file)
    return len(table)
