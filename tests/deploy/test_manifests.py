"""Compose, Kubernetes and systemd files, checked by their own tools without a container engine."""

import json
import re
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from stream_ecos.service.settings import load_settings
from tests.conftest import require

DEPLOY = Path(__file__).parents[2] / "deploy"
COMMAND = str(Path(sys.executable).with_name("stream-ecos"))


def output(*command):
    require(command[0])
    result = subprocess.run(command, cwd=DEPLOY, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_is_our_command(arguments):
    """Options are parsed before `--help` acts, so an unknown one fails."""
    output(COMMAND, *arguments, "--help")


@pytest.fixture(scope="module")
def services():
    return json.loads(output("docker-compose", "config", "--format", "json"))["services"]


@pytest.fixture(scope="module")
def resources():
    rendered = output("kubectl", "kustomize", "kubernetes")
    return {resource["kind"]: resource for resource in yaml.safe_load_all(rendered)}


def test_compose_publishes_ports_on_loopback_only(services):
    assert services.keys() == {"kafka", "daemon", "simulator", "prometheus", "grafana"}
    assert {port["host_ip"] for s in services.values() for port in s.get("ports", [])} == {"127.0.0.1"}


def test_compose_mounts_files_that_exist_and_runs_commands_that_do(services):
    mounts = [mount for service in services.values() for mount in service.get("volumes", [])]
    assert all(Path(mount["source"]).exists() for mount in mounts if mount["type"] == "bind")
    for name in ("daemon", "simulator"):
        assert_is_our_command(services[name]["command"])


def test_the_kubernetes_resources_fit_the_apis_schemas(resources):
    assert resources.keys() == {"ConfigMap", "Deployment", "PersistentVolumeClaim", "Service"}
    for resource in resources.values():
        kubernetes_validate.validate(resource, "1.34", strict=True)


def test_the_pod_runs_our_command_on_valid_settings_with_time_to_stop(resources):
    pod = resources["Deployment"]["spec"]["template"]["spec"]
    (daemon,) = pod["containers"]
    assert_is_our_command(daemon["args"])
    assert load_settings(DEPLOY / "kubernetes" / Path(daemon["args"][-1]).name).kafka.topic
    assert daemon["livenessProbe"]["httpGet"]["path"] == "/healthz"
    assert daemon["readinessProbe"]["httpGet"]["path"] == "/readyz"
    assert pod["terminationGracePeriodSeconds"] > 10
    assert f"USER {pod['securityContext']['runAsUser']}:" in (DEPLOY / "Dockerfile").read_text()


def test_systemd_has_nothing_to_say_of_the_unit(tmp_path):
    require("systemd-analyze")
    text = (DEPLOY / "systemd" / "stream-ecos@.service").read_text()
    unit = tmp_path / "stream-ecos@events.service"
    unit.write_text(text.replace("/opt/stream-ecos/bin/stream-ecos", COMMAND))
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0 and unit.name not in result.stderr, result.stderr
    assert_is_our_command(re.search(r"^ExecStart=(.*)", text, re.MULTILINE)[1].split()[1:])
