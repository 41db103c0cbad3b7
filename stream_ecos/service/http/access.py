"""Who may reach the routes that show users' data."""

import base64
import hmac
import ipaddress

from pydantic import SecretStr

from stream_ecos.service.http.messages import HttpError


class Access:
    """The rule follows the address that is bound, not the peer's: a proxy's requests come from loopback."""

    def __init__(self, token: SecretStr | None, loopback: bool) -> None:
        self._token = token.get_secret_value().strip().encode() if token else None
        self._loopback = loopback

    def check(self, authorization: str, host: str) -> None:
        if self._token is not None:
            if not hmac.compare_digest(_offered(authorization), self._token):
                raise HttpError(
                    401,
                    "the token is missing or wrong: send http.token as the password, or as a bearer token",
                )
        elif not self._loopback:
            raise HttpError(403, "off loopback this needs a token: set http.token (STREAM_ECOS_HTTP__TOKEN)")
        elif not _is_local(host):
            # Any web site can point a name of its own at 127.0.0.1, and have its visitors' browsers read us.
            raise HttpError(403, "without http.token, ask for this by localhost or 127.0.0.1")


def _offered(authorization: str) -> bytes:
    """A bearer token, or the password that a browser's prompt sends."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() != "basic":
        return credentials.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""


def _is_local(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False
