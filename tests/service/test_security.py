"""TLS, logins and access rights, against a broker that demands them."""

import time

import pytest

from stream_ecos.service.check import check
from stream_ecos.service.kafka import faults, internals
from stream_ecos.service.kafka.errors import BrokerError
from stream_ecos.service.kafka.security import NoToken, OAuthTokens
from tests.conftest import require
from tests.rig import Daemon
from tests.secured import PASSWORD, TokenServer, grant, least_acls, secured_broker
from tests.service.audit import learned
from tests.service.samples import labelled, settings_for

PLAIN = dict.fromkeys(f"kafka__{name}" for name in ("ca_file", "certificate_file", "key_file"))


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    require("java", "mvn", "openssl")
    with secured_broker(tmp_path_factory.mktemp("secured")) as both:
        yield both


def narrow(secured):
    """A topic with records and a labels topic, and the settings of a user with no rights yet."""
    broker, settings = secured
    topic = broker.create_topic()
    broker.produce(topic, labelled(20))
    labels = broker.create_topic(name=f"{topic}.labels")
    return topic, settings | {"kafka__username": "narrow", "kafka__labels_topic": labels}


def test_it_learns_across_tokens_over_tls_and_no_secret_appears_anywhere(secured, tmp_path):
    broker, settings = secured
    topic = broker.create_topic()
    broker.produce(topic, labelled(50))
    with TokenServer(seconds=2) as tokens:
        given = settings | tokens.settings
        daemon = Daemon(settings["kafka__brokers"], topic, tmp_path, log__level="debug", **given)
        try:
            daemon.wait_for(lambda: daemon.metric("records_total") == 50)
            time.sleep(tokens.seconds)  # every token so far has expired
            broker.produce(topic, labelled(50, seed=1))
            daemon.wait_for(lambda: daemon.metric("records_total") == 100)
            seen = [daemon.get(path)[1] for path in ("/", "/status", "/metrics", "/readyz")]
            daemon.stop()
        finally:
            daemon.kill()
    assert learned(daemon.state) == 100 and len(tokens.issued) > 1
    seen += [daemon.log, *(file.read_text("latin-1") for file in daemon.state.glob("*/*") if file.is_file())]
    seen.append(str(settings_for(**given).shown()))
    assert not any(secret in text for text in seen for secret in (PASSWORD, *tokens.issued))


def test_a_token_outlasts_an_outage_of_its_server_until_it_expires(monkeypatch):
    with TokenServer(seconds=100) as server:
        given = {"kafka__security_protocol": "SASL_SSL", "kafka__username": "me", "kafka__password": PASSWORD}
        tokens, began = OAuthTokens(settings_for(**given, **server.settings).kafka), time.time()
        first = tokens.token()
        server.down = True
        monkeypatch.setattr(time, "time", lambda: began + 90)
        assert tokens.token() == first
        monkeypatch.setattr(time, "time", lambda: began + 110)
        with pytest.raises(NoToken, match="503") as caught:
            tokens.token()
        assert caught.value.curable
        server.down = False
        monkeypatch.setattr(time, "time", lambda: began + 112)
        assert tokens.token() == server.issued[-1] != first


def test_a_refused_client_secret_stops_the_daemon(secured, run_to_end):
    with TokenServer(seconds=60) as tokens, pytest.raises(BrokerError, match=r"oauth_token_url refused"):
        run_to_end("any", **secured[1] | tokens.settings | {"kafka__password": "wrong"})


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"kafka__ca_file": None}, "certificate verify failed"),
        ({"kafka__certificate_file": None, "kafka__key_file": None}, "certificate_file"),
        ({"kafka__sasl_mechanism": "SCRAM-SHA-512"}, "sasl_mechanism"),
        ({"kafka__security_protocol": "SASL_PLAINTEXT"} | PLAIN, "security_protocol"),
        (
            {"kafka__security_protocol": "SSL", "kafka__username": None, "kafka__password": None},
            "security_protocol",
        ),
    ],
)
def test_a_fault_that_waiting_cannot_cure_stops_the_run(secured, run_to_end, monkeypatch, wrong, cause):
    monkeypatch.setattr(faults, "_LASTING_SECONDS", 0.2)
    with pytest.raises(BrokerError, match=cause):
        run_to_end("any", **secured[1] | wrong)


@pytest.mark.parametrize("slow", [False, True])
def test_a_wrong_password_stops_the_daemon(secured, run_to_end, monkeypatch, slow):
    """A slow client finds the refusal and the hang-up waiting together."""
    receive = internals._receive
    monkeypatch.setattr(internals, "_receive", lambda socket: time.sleep(0.05 * slow) or receive(socket))
    with pytest.raises(BrokerError, match=r"refused kafka\.username, password"):
        run_to_end("any", **secured[1] | {"kafka__password": "wrong"})


def test_check_names_each_missing_right_and_the_least_acls_suffice(secured, run_to_end, tmp_path):
    """The user may describe all from the start, which is what once let `check` pass."""
    topic, given = narrow(secured)
    settings = settings_for(**given, kafka__topic=topic, checkpoint__state=str(tmp_path / "state"))
    rights = least_acls(topic)
    grant(secured[0], [("DESCRIBE", kind, name) for _, kind, name in rights])
    for right, kind, name in rights[:-2]:
        assert any(f"{kind} {name}" in f.text and right in f.text for f in check(settings) if not f.ok)
        grant(secured[0], [(right, kind, name)])
    assert all(finding.ok for finding in check(settings))
    assert learned(run_to_end(topic, **given)) == 20
    assert sum("DESCRIBE_CONFIGS" in finding.text for finding in check(settings)) == 2


def test_it_says_so_if_it_may_not_create_its_topics(secured, run_to_end):
    topic, given = narrow(secured)
    grant(secured[0], [acl for acl in least_acls(topic) if acl[0] != "CREATE"])
    with pytest.raises(BrokerError, match=f"may not create topic {topic}.predictions"):
        run_to_end(topic, **given)
