"""The `http` section of the daemon's settings."""

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator


def split_address(listen: str) -> tuple[str, int]:
    host, _, port = listen.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65536):
        raise ValueError(f"expected HOST:PORT, such as 127.0.0.1:9464 or 0.0.0.0:9464, not {listen!r}")
    return host.strip("[]"), int(port)


class HttpSettings(BaseModel):
    """Where the daemon listens, who may look, and how much /predict may ask of it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    listen: str = Field(
        default="127.0.0.1:9464",
        description="`HOST:PORT` to listen on. Port 0 takes any free one. Flag: `--listen`.",
    )
    token: SecretStr | None = Field(
        default=None, description="Guards the page and /predict. Off loopback, they are shut without one."
    )
    max_body_bytes: int = Field(
        default=8 * 2**20, gt=0, description="The largest request that /predict reads."
    )
    max_rows: int = Field(default=10_000, gt=0, description="The most rows in one /predict request.")
    predict_share: float = Field(
        default=0.2,
        gt=0,
        le=1,
        description="The share of the time that requests get while learning is behind.",
    )
    stall_seconds: float = Field(
        default=60, gt=0, description="/healthz fails once the loop is silent this long."
    )
    class_names: bool = Field(
        default=False, description="Name classes in metrics by their labels, not by numbers."
    )

    @field_validator("listen")
    @classmethod
    def _is_an_address(cls, listen: str) -> str:
        split_address(listen)
        return listen

    @field_validator("token")
    @classmethod
    def _is_not_blank(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not token.get_secret_value().strip():
            raise ValueError("the token is empty: give one, or leave the setting out")
        return token
