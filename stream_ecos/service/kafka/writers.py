"""Whether something else sends its answers to our predictions topic."""

from contextlib import closing, nullcontext, suppress

from kafka import KafkaAdminClient, TopicPartition, errors

from stream_ecos.service.kafka.clients import Clients
from stream_ecos.service.kafka.errors import MissingTopic
from stream_ecos.service.kafka.topics import Topics


def other_writer(clients: Clients, mark: str, trust_own_group: bool) -> str | None:
    """The evidence, if there is any. A group that has stopped, and had our `mark`, was this model before a new start.

    With `trust_own_group`, a group that has read the input before is the writer.
    """
    settings = clients.settings
    with (
        clients.explained(),
        closing(clients.consumer()) as consumer,
        clients.admin() or nullcontext() as admin,
    ):
        if admin is None or (trust_own_group and _marks_of(admin, settings.group_id, settings.topic)):
            return None
        try:
            snapshot = Topics(settings, consumer, admin).snapshot([settings.predictions])
        except MissingTopic:
            return None
        started_again = False
        with suppress(errors.AuthorizationError):
            for about in admin.list_groups():
                group = about["group_id"]
                marks = set() if group == settings.group_id else _marks_of(admin, group, settings.topic)
                if marks == {mark} and about.get("group_state") == "Empty":
                    started_again = True
                elif any(one.partition(" ")[0] == settings.predictions for one in marks):
                    return f"group {group} sends its answers to topic {settings.predictions}"
    used = any(snapshot.ends.values()) and not started_again
    return f"topic {settings.predictions} already holds answers" if used else None


def _marks_of(admin: KafkaAdminClient, group: str, topic: str) -> set[str]:
    """A daemon commits its `Settings.writer_mark` with each offset."""
    with suppress(
        errors.BrokerResponseError
    ):  # not ours to see, or a new cluster that has no coordinator yet
        offsets = admin.list_group_offsets({group: [TopicPartition(topic, 0)]})[group]
        return {one.metadata or "" for one in offsets.values() if one.offset >= 0}
    return set()
