"""The dashboard and the alert rules, against a real Prometheus."""

import json
import math
import re
import subprocess
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import yaml

from deploy.grafana import dashboard
from stream_ecos_sim.corpus import read_corpus
from tests.conftest import require
from tests.rig import free_port, wait_for

PROMETHEUS = Path(__file__).parents[2] / "deploy" / "prometheus"
RULES = yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"][0]["rules"]
VARIABLES = {"$job": "stream-ecos", "$instance": ".*", "$__rate_interval": "5m", "$__range": "30m"}


def promtool(*arguments, text=None):
    require("promtool")
    result = subprocess.run(
        ["promtool", *arguments], input=text, cwd=PROMETHEUS, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_committed_dashboard_is_what_the_script_builds():
    assert dashboard.OUTPUT.read_text() == dashboard.build(), "run python -m deploy.grafana.dashboard"


def test_the_rules_pass_their_tests():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "alerts.test.yml")


def test_each_alert_is_tested_and_says_what_to_do():
    cases = yaml.safe_load((PROMETHEUS / "alerts.test.yml").read_text())["tests"]
    checks = [check for case in cases for check in case["promql_expr_test"] if check["exp_samples"]]
    for rule in RULES:
        assert any(f'alertname="{rule["alert"]}"' in check["expr"] for check in checks)
        assert rule["annotations"]["action"]


def dashboard_queries():
    board = json.loads(dashboard.OUTPUT.read_text())
    queries = [target["expr"] for panel in board["panels"] for target in panel.get("targets", [])]
    # An annotation has data only at the moment that it marks, so try what it compares with zero.
    queries += [mark["expr"].removesuffix(" > 0") for mark in board["annotations"]["list"]]
    choices = [choice["query"] for choice in board["templating"]["list"] if choice["type"] == "query"]
    queries += [re.fullmatch(r"label_values\((.*), \w+\)", choice)[1] for choice in choices]
    return [re.sub(r"\$[a-z_]+", lambda name: VARIABLES[name[0]], query) for query in queries]


@contextmanager
def prometheus(target, folder):
    """Yields a function that tells whether a query has a number for an answer."""
    config = yaml.safe_load((PROMETHEUS / "prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "1s"
    config["rule_files"] = [str(PROMETHEUS / "alerts.yml")]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [target]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"

    def has_data(query):
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        try:
            with urllib.request.urlopen(url) as response:
                return any(
                    math.isfinite(float(row["value"][1])) for row in json.load(response)["data"]["result"]
                )
        except OSError:
            return False

    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    with subprocess.Popen(["prometheus", *flags], cwd=folder) as process:
        try:
            yield has_data
        finally:
            process.kill()


def test_every_dashboard_query_has_data_from_a_running_daemon(kafka, start_daemon, tmp_path):
    require("prometheus")
    topic, corpus = kafka.create_topic(), read_corpus()
    daemon = start_daemon(topic, checkpoint__every_seconds=1)
    starts = iter(range(0, len(corpus) * 100, 1000))
    missing = dashboard_queries()

    def all_have_data():
        start = next(starts) % (len(corpus) - 1000)
        rows, labels = corpus.matrix[start : start + 1000].tolist(), corpus.labels[start : start + 1000]
        late = [{"id": start, "features": rows[0]}, {"id": start, "label": labels[0]}]
        kafka.produce(topic, [{"features": rows, "labels": labels}, *late, b"{"])
        missing[:] = [query for query in missing if not has_data(query)]
        return not missing

    with prometheus(daemon.address, tmp_path) as has_data:
        wait_for(lambda: has_data("stream_ecos_ready == 1"), "a scrape of the ready daemon")
        try:
            daemon.wait_for(all_have_data)
        except TimeoutError:
            assert not missing
    exported = daemon.get("/metrics")[1]
    promtool("check", "metrics", text=exported)
    for name in re.findall(r"stream_ecos_\w+", " ".join(rule["expr"] for rule in RULES)):
        assert f"# TYPE {name} " in exported
