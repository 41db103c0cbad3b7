"""TLS and logins, as the client's keyword arguments."""

import base64
import ssl
import threading
import time
import urllib.error
import urllib.request
from abc import abstractmethod
from http.client import HTTPException
from typing import Any
from urllib.parse import quote_plus, urlencode

import msgspec
from kafka.errors import KafkaConnectionError
from kafka.net.sasl.oauth import AbstractTokenProvider

from stream_ecos.service.settings import KafkaSettings, SettingsError

_TOKEN_SECONDS = 5
_RETRY_SECONDS = 1


class NoToken(KafkaConnectionError):
    """No token could be had. The client takes it for a failed connection, and tries again."""

    def __init__(self, cause: str, curable: bool) -> None:
        super().__init__(cause)
        self.curable = curable


def security_config(settings: KafkaSettings) -> dict[str, Any]:
    config: dict[str, Any] = {"security_protocol": settings.security_protocol}
    if settings.security_protocol.endswith("SSL"):
        config["ssl_context"] = _tls(settings)
    if settings.sasl_mechanism in ("OAUTHBEARER", "AWS_MSK_IAM"):
        tokens = OAuthTokens if settings.sasl_mechanism == "OAUTHBEARER" else MskTokens
        config |= {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": tokens(settings)}
    elif settings.password:
        config["sasl_mechanism"] = settings.sasl_mechanism
        config["sasl_plain_username"] = settings.username
        config["sasl_plain_password"] = settings.password.get_secret_value()
    return config


def _tls(settings: KafkaSettings) -> ssl.SSLContext:
    options = settings.options
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        # Python 3.13 turned this on. It refuses the authorities that plain openssl and Strimzi make.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.check_hostname = options.get("ssl_check_hostname", True)
        if settings.certificate_file:
            password = settings.key_password.get_secret_value() if settings.key_password else ""
            context.load_cert_chain(settings.certificate_file, settings.key_file, password)
        if "ssl_ciphers" in options:
            context.set_ciphers(options["ssl_ciphers"])
        if "ssl_crlfile" in options:
            context.load_verify_locations(options["ssl_crlfile"])
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    except OSError as error:
        raise SettingsError(
            f"cannot use kafka.ca_file, certificate_file, key_file, key_password or an ssl option: {error}"
        ) from None
    return context


class _Tokens(AbstractTokenProvider):
    """One token for all connections. It is renewed at half its life, and used to the end if that fails."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._token = ""
        self._failure = NoToken("the token has expired", curable=True)
        self._renew_at = self._expires_at = 0.0

    def token(self) -> str:
        with self._lock:
            if (now := time.time()) >= self._renew_at:
                try:
                    self._token, seconds = self._fetch()
                    self._renew_at, self._expires_at = now + seconds / 2, now + seconds
                except NoToken as failure:
                    self._failure, self._renew_at = failure, time.time() + _RETRY_SECONDS
            if now >= self._expires_at:
                raise NoToken(self._failure.args[0], self._failure.curable)
            return self._token

    @abstractmethod
    def _fetch(self) -> tuple[str, float]:
        """A new token, and the seconds for which it holds."""


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60


class OAuthTokens(_Tokens):
    """OAuth's client credentials grant (RFC 6749, section 4.4)."""

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__(settings)
        self._tls = ssl.create_default_context()
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if settings.ca_file:
            self._tls.load_verify_locations(settings.ca_file)

    def extensions(self) -> dict[str, str]:
        return self._settings.oauth_extensions

    def _fetch(self) -> tuple[str, float]:
        settings = self._settings
        assert settings.oauth_token_url and settings.username and settings.password
        scope = {"scope": settings.oauth_scope} if settings.oauth_scope else {}
        form = urlencode({"grant_type": "client_credentials", **scope})
        request = urllib.request.Request(settings.oauth_token_url, form.encode())
        client = f"{quote_plus(settings.username)}:{quote_plus(settings.password.get_secret_value())}"
        request.add_unredirected_header(
            "Authorization", f"Basic {base64.b64encode(client.encode()).decode()}"
        )
        try:
            with urllib.request.urlopen(request, timeout=_TOKEN_SECONDS, context=self._tls) as response:
                grant = msgspec.json.decode(response.read(2**20), type=_Grant, strict=False)
        except urllib.error.HTTPError as error:
            if error.code >= 500 or error.code in (408, 429):
                raise NoToken(f"kafka.oauth_token_url answered {error.code}", curable=True) from None
            cause = f"kafka.oauth_token_url refused kafka.username, password or oauth_scope ({error.code})"
            raise NoToken(cause, curable=False) from None
        except (OSError, HTTPException) as error:
            untrusted = isinstance(getattr(error, "reason", None), ssl.SSLCertVerificationError)
            raise NoToken(f"cannot reach kafka.oauth_token_url: {error}", curable=not untrusted) from None
        except msgspec.DecodeError:
            raise NoToken("kafka.oauth_token_url did not answer with a token", curable=False) from None
        return grant.access_token, grant.expires_in


class MskTokens(_Tokens):
    """Amazon MSK's IAM tokens, signed with the credentials that AWS's libraries find."""

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__(settings)
        try:
            from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
        except ImportError:
            raise SettingsError("AWS_MSK_IAM needs the msk extra: pip install 'stream-ecos[msk]'") from None
        self._sign = generate_auth_token

    def _fetch(self) -> tuple[str, float]:
        try:
            token, expires_ms = self._sign(self._settings.aws_region)
        except Exception as error:  # each source of credentials has errors of its own
            raise NoToken(f"found no AWS credentials to sign with ({type(error).__name__})", False) from None
        # The role's credentials may lapse before the signature does, and signing again costs little.
        return token, min(expires_ms / 1000 - time.time(), 60)
