"""The root exception, and the one for unusable input that every layer raises."""


class StreamEcosError(Exception):
    """Root of every deliberate error. Its message names the cause and the way out."""


class InputError(StreamEcosError, ValueError):
    """A row, label or parameter cannot be used. The model that was given it is unchanged."""
