"""The `registry` section of the daemon's settings."""

from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, FilePath, SecretStr, field_validator, model_validator

from stream_ecos.service.settings.section import Section


class RegistrySettings(Section):
    url: str | None = Field(
        default=None,
        description="A [Schema Registry](registry.md), by which framed records are decoded. Several URLs of the "
        "same one have commas between.",
    )
    username: str | None = Field(default=None, description="The user, for basic authentication.")
    password: SecretStr | None = Field(default=None, description="That user's password.")
    ca_file: FilePath | None = Field(
        default=None, description="Authorities to trust (PEM); else the public ones."
    )
    certificate_file: FilePath | None = Field(default=None, description="The client's certificate (PEM).")
    key_file: FilePath | None = Field(
        default=None, description="The client's private key (PEM), unless the certificate's file holds it."
    )
    key_password: SecretStr | None = Field(default=None, description="Unlocks the private key.")
    timeout_seconds: float = Field(default=3, gt=0, description="The longest wait for one answer.")

    @field_validator("url")
    @classmethod
    def _are_urls(cls, urls: str | None) -> str | None:
        for url in urls.split(",") if urls is not None else ():
            if "@" in url:
                raise ValueError("a password in the URL would reach the logs: give registry.password")
            parts = urlsplit(url.strip())
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError("expected a URL, such as http://localhost:8081")
        return urls

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if bool(self.username) != bool(self.password):
            raise ValueError("username and password go together")
        if (self.ca_file or self.certificate_file) and not (self.url or "").startswith("https:"):
            raise ValueError("certificates need a url that starts with https")
        return self
