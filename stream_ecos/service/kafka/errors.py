"""What the rest of the program sees of the client's errors."""

from stream_ecos.errors import StreamEcosError


class BrokerError(StreamEcosError):
    """The broker refused something that cannot be done without."""


class MissingTopic(BrokerError):
    """A topic does not exist, or not yet."""


class MissingRight(BrokerError):
    """The user lacks an ACL."""

    def __init__(self, right: str, resource: str) -> None:
        super().__init__(f"this user may not use {resource}: grant it {right} there")
