"""Sending dead letters back to the topics that they came from."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack

import msgspec

from stream_ecos.service.checkpoints.store import Damaged, Folder
from stream_ecos.service.kafka.clients import Clients
from stream_ecos.service.kafka.dead_letters import DeadLetter, read_dead_letters
from stream_ecos.service.kafka.feeder import Feeder
from stream_ecos.service.operations.saved import saved_shards
from stream_ecos.service.reasons import Reason
from stream_ecos.service.settings import Settings
from stream_ecos.service.shards.resuming import check_state

_NOTE = "resent"
_CONNECT_MS = 5000
_Progress = dict[str, dict[str, int]]
"""By reason and by `DeadLetter.place`, the offset after the last dead letter that was dealt with."""


def resend(settings: Settings, reasons: Collection[str]) -> list[str]:
    """Send those with these reasons that have not been sent before. Returns a line for each reason there is."""
    saved_shards(settings.checkpoint.state)
    check_state(settings)
    state, kafka = Folder(settings.checkpoint.state), settings.kafka
    progress = _progress(state)
    counts: Counter[tuple[str, str]] = Counter()
    with ExitStack() as stack:
        feeders = {
            topic: stack.enter_context(Feeder(kafka.model_copy(update={"topic": topic})))
            for topic in (kafka.inputs if reasons else ())
        }
        for letter in _unsent(settings, progress, reasons):
            record = letter.original
            if not letter.whole:
                counts[letter.reason, "cut short, so cannot be sent"] += 1
            elif letter.reason in reasons:
                partition = None if letter.reason == Reason.WRONG_PARTITION else record.partition
                feeders[record.topic].send(record.key, record.value or b"", partition)
                counts[letter.reason, "sent again"] += 1
            else:
                counts[letter.reason, f"can be sent with --reason {letter.reason}"] += 1
    if reasons:
        state.write(_NOTE, [msgspec.json.encode(progress)])
    lines = [f"{reason}: {count:,} {fate}" for (reason, fate), count in sorted(counts.items())]
    return lines or [f"{kafka.dead_letters} holds nothing that has not been sent again"]


def _unsent(settings: Settings, progress: _Progress, reasons: Collection[str]) -> Iterator[DeadLetter]:
    """A crash can dead-letter a record twice, but it is given once. `progress` moves on for `reasons`."""
    seen = set()
    for letter in read_dead_letters(Clients(settings.kafka, timeout_ms=_CONNECT_MS)):
        record, places = letter.original, progress.setdefault(letter.reason, {})
        identity = hash((letter.reason, record.topic, record.partition, record.offset, record.value))
        if letter.offset >= places.get(letter.place, 0):
            if letter.reason in reasons:
                places[letter.place] = letter.offset + 1
            if identity not in seen and record.topic in settings.kafka.inputs:
                yield letter
        seen.add(identity)


def _progress(state: Folder) -> _Progress:
    try:
        return msgspec.json.decode(state.read(_NOTE), type=_Progress) if _NOTE in state.sizes() else {}
    except msgspec.DecodeError as error:
        raise Damaged(f"the file {_NOTE!r} in {state.location} is unusable: {error}") from error
