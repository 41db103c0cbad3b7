"""Whether something else sends its answers to our predictions topic."""

from contextlib import closing, nullcontext, suppress

from kafka import KafkaAdminClient, TopicPartition, errors

from stream_ecos.service.kafka.clients import Clients
from stream_ecos.service.kafka.errors import MissingTopic
from stream_ecos.service.kafka.topics import Topics


def other_writer(clients: Clients, trust_own_group: bool) -> str | None:
    """The evidence, if there is any. With `trust_own_group`, a group that has read the input before is the writer."""
    settings = clients.settings
    with (
        clients.explained(),
        closing(clients.consumer()) as consumer,
        clients.admin() or nullcontext() as admin,
    ):
        if admin is None or (trust_own_group and _outputs_of(admin, settings.group_id, settings.topic)):
            return None
        try:
            snapshot = Topics(settings, consumer, admin).snapshot([settings.predictions])
        except MissingTopic:
            return None
        if any(snapshot.ends.values()):
            return f"topic {settings.predictions} already holds answers"
        with suppress(errors.AuthorizationError):
            for group in {about["group_id"] for about in admin.list_groups()} - {settings.group_id}:
                if settings.predictions in _outputs_of(admin, group, settings.topic):
                    return f"group {group} sends its answers to topic {settings.predictions}"
    return None


def _outputs_of(admin: KafkaAdminClient, group: str, topic: str) -> set[str]:
    """A daemon commits the name of its predictions topic with each offset."""
    with suppress(
        errors.BrokerResponseError
    ):  # not ours to see, or a new cluster that has no coordinator yet
        offsets = admin.list_group_offsets({group: [TopicPartition(topic, 0)]})[group]
        return {one.metadata for one in offsets.values() if one.offset >= 0}
    return set()
