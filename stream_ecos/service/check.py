"""Trying the settings against the broker and the state store, without changing either."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from kafka.errors import KafkaError

from stream_ecos.errors import StreamEcosError
from stream_ecos.service.kafka.clients import (
    BrokerError,
    ClientOverrides,
    Clients,
    check_login,
    connection_failures,
)
from stream_ecos.service.kafka.survey import Survey
from stream_ecos.service.kafka.topics import MissingTopic, Topics
from stream_ecos.service.models.learners import first_model
from stream_ecos.service.settings import Settings
from stream_ecos.service.shards.resuming import (
    apply_settings,
    apply_survey,
    check_state,
    demand_fresh_start,
    lost_state,
)

_TIMEOUT_MS = 4000


@dataclass(frozen=True)
class Finding:
    ok: bool
    text: str


@dataclass
class _Seen:
    """What the broker said, for the state to be held against."""

    survey: Survey | None = None
    committed: bool = False


def check(settings: Settings) -> list[Finding]:
    seen = _Seen()
    return [
        *_check_broker(settings, seen),
        _attempt(partial(_state, settings, seen)),
        _attempt(partial(_model, settings)),
    ]


def _attempt(look: Callable[[], str]) -> Finding:
    try:
        return Finding(True, look())
    except (StreamEcosError, KafkaError) as error:
        return Finding(False, str(error))


def _check_broker(settings: Settings, seen: _Seen) -> list[Finding]:
    kafka = settings.kafka
    clients = Clients(kafka, ClientOverrides(), _TIMEOUT_MS)
    with connection_failures() as failures:
        try:
            consumer, admin = clients.consumer(), clients.admin()
        except KafkaError as error:
            return [_attempt(partial(_unreachable, kafka.brokers, failures, error))]
    assert admin is not None
    with closing(consumer), admin:
        topics = Topics(settings, consumer, admin)
        with suppress(KafkaError):  # as on a new cluster, which has no coordinator yet
            offsets = admin.list_group_offsets(kafka.group_id)[kafka.group_id]
            seen.committed = any(partition.topic in kafka.inputs for partition in offsets)
        return [
            Finding(True, f"connected to {kafka.brokers} ({kafka.security_protocol})"),
            _attempt(partial(_inputs, topics, seen)),
            *(_attempt(partial(_output, topics, name)) for name in (kafka.predictions, kafka.dead_letters)),
        ]


def _unreachable(brokers: str, failures: list[Exception], error: KafkaError) -> NoReturn:
    check_login(failures)
    raise BrokerError(f"cannot reach {brokers}: {failures[0] if failures else error}")


def _inputs(topics: Topics, seen: _Seen) -> str:
    survey = seen.survey = topics.survey()
    lines = []
    for name, topic in survey.topics.items():
        held = sum(survey.ends[name, n] - survey.earliest[name, n] for n in range(topic.partitions))
        lines.append(f"topic {name} has {topic.partitions} partition(s) and about {held} record(s)")
    return "; ".join(lines)


def _output(topics: Topics, name: str) -> str:
    try:
        topics.describe([name])
    except MissingTopic:
        return f"topic {name} will be created"
    return f"topic {name} exists"


def _state(settings: Settings, seen: _Seen) -> str:
    if (manifest := check_state(settings)) is None:
        if seen.committed:
            demand_fresh_start((), lost_state(settings, settings.checkpoint.state))
        return f"{settings.checkpoint.state} holds no checkpoint yet"
    apply_settings(manifest, settings, accepted=())
    if survey := seen.survey:
        apply_survey(manifest, 0 if settings.model.per == "key" else None, survey, accepted=())
    return f"{settings.checkpoint.state} holds a checkpoint that fits"


def _model(settings: Settings) -> str:
    return f"new models are a {type(first_model(settings.model)).__name__}"
