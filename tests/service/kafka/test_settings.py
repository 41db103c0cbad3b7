"""The `kafka` settings, and what the client is given for them."""

import base64
import os
import ssl

import pytest
from kafka import KafkaConsumer, KafkaProducer

from stream_ecos.service.kafka.clients import Clients
from stream_ecos.service.kafka.security import NoToken, security_config
from stream_ecos.service.settings import SettingsError, load_settings
from stream_ecos.service.settings.kafka_options import ALLOWED
from tests.service.samples import settings_for

MSK = {"kafka__security_protocol": "SASL_SSL", "kafka__sasl_mechanism": "AWS_MSK_IAM"}
OAUTH = MSK | {"kafka__sasl_mechanism": "OAUTHBEARER", "kafka__username": "u", "kafka__password": "p"}


def test_every_allowed_option_is_one_of_the_clients():
    assert ALLOWED.keys() <= KafkaConsumer.DEFAULT_CONFIG.keys() | KafkaProducer.DEFAULT_CONFIG.keys()


def test_options_reach_the_clients_that_know_them_in_their_own_types(kafka, closed_after):
    options = ["client.rack=1", "linger_ms=20", "compression_type=lz4", "api_version=2.8"]
    where = {"kafka": {"brokers": kafka.address, "topic": "t"}}
    clients = Clients(load_settings(None, where, [f"kafka.options.{option}" for option in options]).kafka)
    assert closed_after(clients.consumer()).config["client_rack"] == "1"
    config = closed_after(clients.producer(linger_ms=5)).config
    assert (config["linger_ms"], config["compression_type"], config["api_version"]) == (20, "lz4", (2, 8))


def test_options_that_contradict_each_other_are_a_settings_error():
    with pytest.raises(SettingsError, match="request_timeout_ms"):
        Clients(settings_for(kafka__options={"request_timeout_ms": 1}).kafka).consumer()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"kafka__options": {"acks": 1}}, "acks cannot be set: it could lose"),
        ({"kafka__options": {"enable.auto.commit": True}}, "exactly once"),
        ({"kafka__options": {"sasl_plain_password": "hunter2"}}, "use kafka.username"),
        ({"kafka__options": {"client_rak": "hunter2"}}, "did you mean client_rack"),
        ({"kafka__options": {"linger_ms": "hunter2"}}, "linger_ms: .*integer"),
        ({"kafka__start": "yesterday"}, "earliest, latest or a time"),
        (OAUTH, "oauth_token_url"),
        (OAUTH | {"kafka__oauth_token_url": "http://127.0.0.1.invalid/token"}, "https"),
        ({"kafka__sasl_mechanism": "AWS_MSK_IAM"}, "SASL_SSL"),
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not(given, words):
    with pytest.raises(SettingsError, match=words) as caught:
        settings_for(**given)
    assert "hunter2" not in str(caught.value)


def test_a_proxys_password_is_not_shown():
    settings = settings_for(kafka__options={"proxy_url": "socks5://me:hunter2@127.0.0.1:1"})
    assert (
        "hunter2" not in str(settings.shown()) and "hunter2" in settings.kafka.client_options()["proxy_url"]
    )


def test_certificates_are_verified_but_not_strictly():
    context = security_config(settings_for(kafka__security_protocol="SSL").kafka)["ssl_context"]
    assert context.check_hostname and context.verify_mode == ssl.CERT_REQUIRED
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT


def test_msk_tokens_are_signed_with_the_credentials_of_the_environment(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_REGION", "eu-west-2")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-key")

    def token():
        return security_config(settings_for(**MSK).kafka)["sasl_oauth_token_provider"].token()

    with pytest.raises(NoToken, match="no AWS credentials"):  # half a pair ends the search at once
        token()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    signed = base64.urlsafe_b64decode(token() + "==").decode()
    assert "dummy-key" in signed and "eu-west-2%2Fkafka-cluster" in signed and "dummy-secret" not in signed
