from contextlib import ExitStack, closing

import pytest

from stream_ecos.service.kafka.clients import Clients
from tests.service.samples import settings_for


@pytest.fixture
def clients_for(kafka):
    """`clients_for(topic, section__key=value)` makes clients of the shared broker."""
    return lambda topic, **given: Clients(
        settings_for(**{"kafka__brokers": kafka.address, "kafka__topic": topic} | given).kafka
    )


@pytest.fixture
def closed_after():
    with ExitStack() as stack:
        yield lambda client: stack.enter_context(closing(client))
