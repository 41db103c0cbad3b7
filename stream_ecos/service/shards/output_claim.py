"""Keeping a second configuration out of the live one's predictions topic."""

from collections.abc import Collection

from stream_ecos.service.checkpoints.history import shards_in
from stream_ecos.service.checkpoints.store import Folder
from stream_ecos.service.kafka.clients import Clients
from stream_ecos.service.kafka.writers import other_writer
from stream_ecos.service.settings import Accept, Settings

_NOTE = "answers-to"


def check_output(settings: Settings, clients: Clients, accepted: Collection[Accept]) -> None:
    """Refuse a predictions topic that is in use, unless this group has written to it with this state."""
    state, topic = Folder(settings.checkpoint.state), settings.kafka.predictions
    claims = _claims(state)
    if _claim(settings) in claims or (not claims and any(one.lineage() for one in shards_in(state).values())):
        return  # release 0.1 made no claims
    evidence = other_writer(clients, settings.writer_mark, trust_own_group=not claims)
    if evidence and _claim(settings) not in _claims(
        state
    ):  # another instance of ours may have begun meanwhile
        Accept.SHARED_OUTPUT.demand(
            accepted,
            f"{evidence}, and this --group and --state have never written there. A second model needs its own "
            "kafka.predictions_topic and kafka.dead_letters_topic",
            f"send this model's answers to {topic} all the same",
        )


def claim_output(settings: Settings, clients: Clients, accepted: Collection[Accept]) -> None:
    """Check the predictions topic, and note it in the state before the first answer is sent."""
    check_output(settings, clients, accepted)
    state = Folder(settings.checkpoint.state)
    if _claim(settings) not in (claims := _claims(state)):
        state.write(_NOTE, [b"\n".join([*claims, _claim(settings)])])


def _claim(settings: Settings) -> bytes:
    return f"{settings.kafka.predictions} {settings.kafka.group_id!r}".encode()


def _claims(state: Folder) -> list[bytes]:
    return state.read(_NOTE).splitlines() if _NOTE in state.sizes() else []
