"""Daemons on Apache Kafka, with a real registry."""

import base64
import contextlib
import http.server
import random
import ssl
import subprocess
import threading
import urllib.error
import urllib.request

import pytest

from stream_ecos.service.records.documents import RegistryUnavailable, open_registry
from tests.conftest import require
from tests.service.records import agreement
from tests.service.records.schemas import avro_record, encoders
from tests.service.samples import settings_for

PASSWORD = "correct-horse-battery"


def trips(count):
    rng = random.Random(0)
    for i in range(count):
        hour, line, km = rng.randrange(24), rng.choice("ABC"), rng.choice([None, rng.uniform(1, 90)])
        row = {"leaves": f"2026-03-{1 + i // 20:02}T{hour:02}:15:00Z", "line": line, "km": km, "stops": i % 5}
        yield row | {
            "note": rng.choice(["held at a signal", "left on time"]),
            "label": hour > 15 or line == "C",
        }


def test_every_format_gives_the_answers_of_python_and_the_export_those_of_predict(
    kafka, registry, start_daemon
):
    rows, topic = list(trips(300)), kafka.create_topic()
    formats = encoders(registry, rows)
    writers = [formats["Avro"][1], formats["Protobuf"][1], dict]
    kafka.produce(topic, [writers[i % 3](row) for i, row in enumerate(rows)])
    daemon = start_daemon(topic, registry__url=registry.url, optimiser__enabled=False)
    daemon.wait_for(lambda: daemon.metric("records_total") == len(rows))
    served = agreement.answers_at_predict(daemon, rows[:50])
    daemon.stop()
    assert agreement.answers_on_topic(kafka, topic) == agreement.answers_in_python(rows)
    assert served == agreement.answers_of_export(daemon, rows[:50])


class Front(http.server.BaseHTTPRequestHandler):
    """Stands before the registry as a company's proxy does: it speaks TLS, wants a password, and can be down."""

    def do_GET(self):
        status, body = 503, b""
        if self.headers["Authorization"] != f"Basic {base64.b64encode(f'me:{PASSWORD}'.encode()).decode()}":
            status = 401
        elif self.server.up:
            try:
                response = urllib.request.urlopen(self.server.target + self.path, timeout=30)
            except urllib.error.HTTPError as error:
                response = error
            with response:
                status, body = response.status, response.read()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def front(registry, tmp_path):
    require("openssl")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    )
    command += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Front) as server, contextlib.ExitStack() as stack:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.up, server.target = True, registry.url
        server.settings = {
            "registry__url": f"https://127.0.0.1:{server.server_port}",
            "registry__ca_file": str(tmp_path / "cert.pem"),
            "registry__username": "me",
            "registry__password": PASSWORD,
        }
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stack.callback(server.shutdown)
        yield server


def test_a_registry_that_is_down_pauses_reading_and_loses_nothing(kafka, registry, front, start_daemon):
    topic, rows = kafka.create_topic(2), [{"a": i, "b": 0, "label": "x"} for i in range(20)]
    old = registry.avro(avro_record("Row", a="int", label="string"))
    new = registry.avro(avro_record("Row", a="int", b="int", label="string"))
    kafka.produce(topic, map(old, rows))
    daemon = start_daemon(topic, log__level="debug", **front.settings).wait_until_ready()
    daemon.wait_for(lambda: daemon.metric("records_total") == 20)

    front.up = False
    for partition in (0, 1):
        kafka.produce(topic, map(new, rows), partition=partition)
    daemon.wait_for(lambda: "Schema Registry" in daemon.get("/readyz")[1])
    assert (daemon.get("/readyz")[0], daemon.get("/healthz")[0], daemon.metric("records_total")) == (
        503,
        200,
        20,
    )

    front.up = True
    daemon.wait_for(lambda: daemon.metric("records_total", outcome="learned") == 60)
    daemon.wait_until_ready().stop()
    assert (len(kafka.read(f"{topic}.predictions")), kafka.records(f"{topic}.dead-letters")) == (60, [])
    assert PASSWORD not in daemon.log


@pytest.mark.parametrize(
    ("change", "cure"),
    [
        ({"registry__password": "wrong"}, "registry.password"),
        ({"registry__ca_file": None}, "registry.ca_file"),
        ({"registry__url": "{}/elsewhere"}, "the path in registry.url"),
    ],
)
def test_a_wrong_setting_is_named_and_condemns_no_record(front, change, cure):
    change = {name: to and to.format(front.settings["registry__url"]) for name, to in change.items()}
    with pytest.raises(RegistryUnavailable, match=cure) as caught:
        open_registry(settings_for(**front.settings | change)).read(b"\0\0\0\0\1")
    assert caught.value.lasting
