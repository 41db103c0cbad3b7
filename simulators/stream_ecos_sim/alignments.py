"""Where each phone lies in a recording, from TIMIT, Praat, HTK, Festival, Audacity or CSV files."""

from collections import defaultdict
from pathlib import Path

from stream_ecos.errors import InputError
from stream_ecos.tables import read_columns
from stream_ecos_sim.frontend import Phone

SUFFIXES = (".phn", ".textgrid", ".csv", ".lab")
"""In order of preference: beside a TextGrid, a .lab file is usually the transcript."""

_COLUMNS = {
    "phone": ("phoneme", "label", "text"),
    "start": ("start_s", "begin", "onset", "tmin"),
    "end": ("end_s", "stop", "offset", "tmax"),
    "wav": ("file", "filename", "path", "audio"),
    "speaker": (),
    "type": ("tier",),
}
_HTK_TICKS_A_SECOND = 1e7


def read_alignment(path: Path, rate: int) -> list[Phone]:
    """The phones in the file that lies beside a recording of `rate` samples a second."""
    if not path.read_bytes().strip():
        raise InputError(f"{path} is empty; align its recording again, or remove it")
    match path.suffix.lower():
        case ".textgrid":
            return _textgrid(path)
        case ".csv":
            return [phone for _, phones in read_listing(path).values() for phone in phones]
        case suffix:
            return _lines(path, rate if suffix == ".phn" else None)


def read_listing(path: Path) -> dict[str, tuple[str | None, list[Phone]]]:
    """The speaker and phones of each recording that a CSV file names; under "" if it names none."""
    columns = read_columns(path, _COLUMNS, numeric=("start", "end"))
    if absent := [name for name in ("phone", "start", "end") if name not in columns]:
        raise InputError(f"{path} has no column {absent[0]!r}; an alignment needs phone, start and end")
    blank = [""] * len(columns["phone"])
    speakers, phones = {}, defaultdict(list)
    for label, start, end, wav, speaker, tier in zip(*(columns.get(n, blank) for n in _COLUMNS), strict=True):
        if "word" not in tier.lower():
            speakers[wav] = speaker or None
            phones[wav].append(Phone(start, end, label))
    return {wav: (speakers[wav], found) for wav, found in phones.items()}


def _textgrid(path: Path) -> list[Phone]:
    from praatio import textgrid

    try:
        grid = textgrid.openTextgrid(str(path), False, "silence", duplicateNamesMode="rename")
    except Exception as error:  # The parser lets through whatever a damaged file provokes.
        raise InputError(f"cannot read {path} as a TextGrid: {error}") from error
    tiers = [tier for tier in grid.tiers if tier.tierType == "IntervalTier"]
    chosen = [t for t in tiers if "phon" in t.name.lower() or t.name == "MAU"] if len(tiers) > 1 else tiers
    if not chosen:
        raise InputError(f"{path} has no interval tier called phones; it has {', '.join(grid.tierNames)}")
    return [Phone(*interval) for interval in chosen[0].entries]


def _lines(path: Path, rate: int | None) -> list[Phone]:
    """`start end phone` in samples, seconds or HTK's ticks; or, after a `#` line, `end colour phone`."""
    try:
        lines = [line.split() for line in path.read_text("utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    skipped = lines.index(["#"]) + 1 if ["#"] in lines else 0
    phones: list[Phone] = []
    for number, fields in enumerate(lines[skipped:], skipped + 1):
        if not fields:
            continue
        try:
            first, second = (float(field.replace(",", ".")) for field in fields[:2])
        except ValueError:
            raise InputError(
                f"line {number} of {path} is not 'start end phone': {' '.join(fields)[:60]!r}"
            ) from None
        times = (phones[-1].end if phones else 0.0, first) if skipped else (first, second)
        phones.append(Phone(*times, fields[2] if len(fields) > 2 else ""))
    # A phone of 1,000 ticks would last 0.1 ms, and one of 1,000 seconds is no phone.
    ticks = any(phone.end - phone.start > 1000 for phone in phones)
    unit = rate or (_HTK_TICKS_A_SECOND if ticks else 1)
    return [Phone(start / unit, end / unit, label) for start, end, label in phones]
