"""Keeping a second configuration out of the live one's predictions topic."""

from collections.abc import Callable, Collection

from stream_ecos.service.checkpoints.history import shards_in
from stream_ecos.service.checkpoints.store import Folder
from stream_ecos.service.settings import Accept, Settings

_MARK = "answers-to"


def claim_output(
    settings: Settings,
    accepted: Collection[Accept],
    other_writer: Callable[[], str | None],
    *,
    write: bool = True,
) -> None:
    """A state notes its predictions topic before its first answer. It may not start on one that is in use.

    `other_writer` says what shows that the topic is in use, if anything does.
    """
    state, topic = Folder(settings.checkpoint.state), settings.kafka.predictions
    if _noted(state) == topic:
        return
    evidence, noted = (
        other_writer(),
        _noted(state),
    )  # in this order, as another instance of ours may be starting
    from_format_1 = noted is None and any(shard.lineage() for shard in shards_in(state).values())
    if evidence and noted != topic and not from_format_1 and Accept.MISSING_STATE not in accepted:
        Accept.SHARED_OUTPUT.demand(
            accepted,
            f"{evidence}, and the state in {state.location} has never written there. If this is the wrong state, give "
            "the right --state. For a second model, set model.name, kafka.predictions_topic and "
            "kafka.dead_letters_topic",
            f"send this model's answers to {topic} all the same",
        )
    if write:
        state.write(_MARK, [topic.encode()])


def _noted(state: Folder) -> str | None:
    return state.read(_MARK).decode(errors="replace") if _MARK in state.sizes() else None
