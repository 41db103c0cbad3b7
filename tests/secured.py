"""A broker that demands TLS, a login and rights, and a token server for it. For tests and benchmarks."""

import base64
import json
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from kafka.admin import ACL, ACLFilter, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from tests.rig import Broker, free_port, wait_for

PASSWORD = "correct-horse-battery"
_SECURITY = "org.apache.kafka.common.security"


@contextmanager
def secured_broker(folder):
    """The broker, and the settings that reach it as `me`, who may do all. `narrow` may do only what is granted."""
    port = free_port()
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    (folder / "both.pem").write_text((folder / "key.pem").read_text() + (folder / "cert.pem").read_text())
    plain = f'{_SECURITY}.plain.PlainLoginModule required user_me="{PASSWORD}" user_narrow="{PASSWORD}";'
    oauth = f'{_SECURITY}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
    properties = [
        f"listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{port + 1},SASL_SSL://127.0.0.1:{port + 2}",
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
        "sasl.enabled.mechanisms=PLAIN,OAUTHBEARER",
        f"listener.name.sasl_ssl.plain.sasl.jaas.config={plain}",
        f"listener.name.sasl_ssl.oauthbearer.sasl.jaas.config={oauth}",
        "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms=60000",
        "listener.name.sasl_ssl.ssl.client.auth=required",
        *("ssl.keystore.type=PEM", f"ssl.keystore.location={folder}/both.pem"),
        *("ssl.truststore.type=PEM", f"ssl.truststore.location={folder}/cert.pem"),
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users=User:ANONYMOUS;User:me",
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


def least_acls(topic):
    """The manual's list, as `(right, kind of resource, name)`."""
    outputs = f"{topic}.predictions", f"{topic}.dead-letters"
    return [
        ("READ", "topic", topic),
        ("READ", "topic", f"{topic}.labels"),
        ("READ", "group", f"stream-ecos.{topic}"),
        *((right, "topic", name) for right in ("WRITE", "CREATE", "DESCRIBE_CONFIGS") for name in outputs),
    ]


def grant(broker, rights):
    """Give them to `narrow`, and wait until they hold."""
    allow = ACLPermissionType.ALLOW
    acls = [
        ACL("User:narrow", "*", ACLOperation[right], allow, ResourcePattern(ResourceType[kind.upper()], name))
        for right, kind, name in rights
    ]
    with broker.admin() as admin:
        admin.create_acls(acls)
        last = ACLFilter("User:narrow", "*", acls[-1].operation, allow, acls[-1].resource_pattern)
        wait_for(lambda: admin.describe_acls(last)[0], "the ACLs")


class TokenServer(ThreadingHTTPServer):
    """It gives the client `me` unsigned tokens that last `seconds`, which Kafka's default validator takes."""

    def __init__(self, seconds):
        super().__init__(("127.0.0.1", 0), _TokenHandler)
        self.seconds = seconds
        self.issued = []
        self.down = False
        self.settings = {
            "kafka__sasl_mechanism": "OAUTHBEARER",
            "kafka__oauth_token_url": f"http://127.0.0.1:{self.server_port}/token",
            "kafka__oauth_scope": "kafka",
        }
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _TokenHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"]))
        client = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        if self.server.down:
            return self.send_error(503)
        if (form, client) != (b"grant_type=client_credentials&scope=kafka", f"me:{PASSWORD}"):
            return self.send_error(401)
        parts = (
            {"alg": "none"},
            {"sub": "me", "iat": time.time() - 1, "exp": time.time() + self.server.seconds},
        )
        token = "".join(
            base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") + "." for p in parts
        )
        self.server.issued.append(token)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": token, "expires_in": self.server.seconds}).encode())

    def log_message(self, *_):
        pass
