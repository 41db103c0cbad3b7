"""Why connections fail, and whether waiting can cure it."""

import logging
import ssl
import time
from dataclasses import dataclass
from enum import Enum, auto

from kafka import errors

from stream_ecos.service.kafka.errors import BrokerError
from stream_ecos.service.kafka.security import NoToken

log = logging.getLogger(__name__)
_FEWEST_FAILURES = 3
_LASTING_SECONDS = 20
LOGIN_ERRORS = (
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)


class HungUp(errors.KafkaConnectionError):
    """The other end accepted the connection and then closed it."""


class Outlook(Enum):
    CURABLE = auto()
    DOUBTFUL = auto()
    """A listener that wants another protocol hangs up, but so does a proxy whose broker is still starting."""
    INCURABLE = auto()


@dataclass(frozen=True)
class Fault:
    cause: str
    outlook: Outlook


def diagnose(address: str, error: BaseException) -> Fault:
    inner = error.__cause__ or error.__context__
    if isinstance(error, NoToken):
        return Fault(error.args[0], Outlook.CURABLE if error.curable else Outlook.INCURABLE)
    if isinstance(error, LOGIN_ERRORS):
        return Fault(
            f"the broker refused kafka.username, password or sasl_mechanism: {error}", Outlook.INCURABLE
        )
    if isinstance(inner, ssl.SSLCertVerificationError):
        cause = f"certificate verify failed for {address}: {inner.verify_message} (see kafka.ca_file)"
        return Fault(cause, Outlook.INCURABLE)
    if isinstance(error, HungUp) or isinstance(inner, ssl.SSLEOFError | ConnectionError):
        cause = (
            f"{address} hung up, as it does if kafka.security_protocol or certificate_file does not suit it"
        )
        return Fault(cause, Outlook.DOUBTFUL)
    if isinstance(inner, ssl.SSLError):
        cause = (
            f"TLS failed with {address}: {inner.reason} (see kafka.security_protocol and certificate_file)"
        )
        return Fault(cause, Outlook.INCURABLE)
    if isinstance(error, errors.InvalidReceiveError):
        return Fault(f"{address} wants TLS, or is not Kafka (see kafka.security_protocol)", Outlook.INCURABLE)
    return Fault(f"cannot connect to {address}: {error}", Outlook.CURABLE)


class Faults:
    """The failures of all of a program's clients, since one of them last reached a broker."""

    def __init__(self, patient: bool) -> None:
        self.latest: Fault | None = None
        self._patient = patient
        self._ever_connected = False
        self._runs: dict[Outlook, tuple[int, float]] = {}
        self._verdict: str | None = None

    def connected(self) -> None:
        self._ever_connected, self.latest, self._runs = True, None, {}

    def failed(self, address: str, error: BaseException) -> None:
        fault, now = diagnose(address, error), time.monotonic()
        if fault != self.latest:
            log.warning("Waiting for the broker: %s", fault.cause)
        self.latest = fault
        count, since = self._runs.get(fault.outlook, (0, now))
        self._runs[fault.outlook] = count + 1, since
        # Settings that have worked get longer: a broker that is restarting may refuse a good login.
        lasting = now - since >= _LASTING_SECONDS
        hopeless = {
            Outlook.INCURABLE: lasting or not self._ever_connected,
            Outlook.DOUBTFUL: lasting and not self._ever_connected and not self._patient,
        }
        if count + 1 >= _FEWEST_FAILURES and hopeless.get(fault.outlook):
            self._verdict = fault.cause

    def raise_if_hopeless(self) -> None:
        if self._verdict:
            raise BrokerError(self._verdict)
