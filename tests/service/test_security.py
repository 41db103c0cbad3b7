"""TLS, SASL and access rights, against a broker that demands them."""

import subprocess
import time

import pytest
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType
from kafka.net.transport import KafkaSSLTransport

from stream_ecos.service.check import check
from stream_ecos.service.kafka.clients import BrokerError
from tests.conftest import require
from tests.rig import Broker, Daemon, free_port
from tests.service.audit import learned
from tests.service.samples import labelled, settings_for

PASSWORD = "correct-horse-battery"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A broker with a SASL_SSL listener that also wants a client certificate, and the settings to reach it."""
    require("java", "mvn", "openssl")
    folder, port = tmp_path_factory.mktemp("secured"), free_port()
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    (folder / "both.pem").write_text((folder / "key.pem").read_text() + (folder / "cert.pem").read_text())
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_me="{PASSWORD}";'
    properties = [
        f"listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{port + 1},SASL_SSL://127.0.0.1:{port + 2}",
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
        "sasl.enabled.mechanisms=PLAIN",
        f"listener.name.sasl_ssl.plain.sasl.jaas.config={login}",
        "listener.name.sasl_ssl.ssl.client.auth=required",
        *("ssl.keystore.type=PEM", f"ssl.keystore.location={folder}/both.pem"),
        *("ssl.truststore.type=PEM", f"ssl.truststore.location={folder}/cert.pem"),
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        *("allow.everyone.if.no.acl.found=true", "super.users=User:ANONYMOUS"),
    ]
    settings = {
        "kafka__brokers": f"127.0.0.1:{port + 2}",
        "kafka__security_protocol": "SASL_SSL",
        "kafka__ca_file": f"{folder}/cert.pem",
        "kafka__certificate_file": f"{folder}/cert.pem",
        "kafka__key_file": f"{folder}/key.pem",
        "kafka__username": "me",
        "kafka__password": PASSWORD,
    }
    with Broker(folder, *properties, port=port) as broker:
        yield broker, settings


def test_it_learns_over_tls_and_the_password_appears_nowhere(secured, tmp_path):
    broker, settings = secured
    topic = broker.create_topic()
    broker.produce(topic, labelled(50))
    daemon = Daemon(settings["kafka__brokers"], topic, tmp_path, log__level="debug", **settings)
    try:
        daemon.wait_for(lambda: daemon.metric("records_total") == 50)
        seen = [daemon.get(path)[1] for path in ("/", "/status", "/metrics", "/readyz")]
        daemon.stop()
    finally:
        daemon.kill()
    assert learned(daemon.state) == 50
    seen += [daemon.log, *(file.read_text("latin-1") for file in daemon.state.glob("*/*"))]
    assert not any(PASSWORD in text for text in seen)


def test_a_broker_that_no_trusted_authority_signed_is_refused(secured, tmp_path):
    settings = secured[1] | {"kafka__ca_file": None, "checkpoint__state": str(tmp_path)}
    assert "certificate verify failed" in check(settings_for(**settings))[0].text


def test_it_says_so_if_it_may_not_create_its_topics(secured, run_to_end):
    broker, settings = secured
    topic = broker.create_topic()
    grants = {
        ACLOperation.WRITE: ResourcePattern(ResourceType.TOPIC, f"{topic}.predictions"),
        ACLOperation.DESCRIBE: ResourcePattern(ResourceType.CLUSTER, "kafka-cluster"),
    }
    with broker.admin() as admin:
        admin.create_acls(
            [ACL("User:me", "*", right, ACLPermissionType.ALLOW, on) for right, on in grants.items()]
        )
    with pytest.raises(BrokerError, match=f"may not create topic {topic}.predictions"):
        run_to_end(topic, **settings)


@pytest.mark.parametrize("slow", [False, True])
def test_a_wrong_password_stops_the_daemon(secured, run_to_end, monkeypatch, slow):
    """A slow client reads the refusal together with the hang-up, and kafka-python then drops it."""
    receive = KafkaSSLTransport._sock_recv
    monkeypatch.setattr(
        KafkaSSLTransport, "_sock_recv", lambda self: time.sleep(0.05 * slow) or receive(self)
    )
    with pytest.raises(BrokerError, match=r"refused kafka\.username, password"):
        run_to_end("any", **secured[1] | {"kafka__password": "wrong"})
