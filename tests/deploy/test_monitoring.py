"""The dashboard and the alert rules, against a real Prometheus."""

import json
import math
import re
import subprocess
import urllib.parse
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from deploy.grafana import dashboard
from stream_ecos.service.metrics.problems import ProblemKind
from stream_ecos_sim.corpus import read_corpus
from tests.conftest import require
from tests.rig import free_port, wait_for
from tests.service.server import Server, blobs

PROMETHEUS = Path(__file__).parents[2] / "deploy" / "prometheus"
RULES = yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"][0]["rules"]
VARIABLES = {"$job": "speech", "$instance": ".*", "$model": ".*", "$__rate_interval": "5m", "$__range": "30m"}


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
def prometheus(jobs, folder):
    """Yields a function that tells whether a query has a number for an answer."""
    config = yaml.safe_load((PROMETHEUS / "prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "1s"
    config["rule_files"] = [str(PROMETHEUS / "alerts.yml")]
    config["scrape_configs"] = [{"job_name": job, "static_configs": [{"targets": jobs[job]}]} for job in jobs]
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


def test_every_dashboard_query_has_data_from_running_daemons(kafka, start_daemon, tmp_path):
    require("prometheus")
    topic, corpus = kafka.create_topic(), read_corpus()
    daemon = start_daemon(topic, checkpoint__every_seconds=1)
    starts = iter(range(0, len(corpus) * 100, 1000))
    missing = dashboard_queries()
    compared = next(query for query in missing if "group_left" in query)
    missing += [f"count(count by (model) ({compared})) == 2", "absent(ALERTS{severity='critical'})"]

    def all_have_data():
        start = next(starts) % (len(corpus) - 1000)
        rows, labels = corpus.matrix[start : start + 1000].tolist(), corpus.labels[start : start + 1000]
        late = [{"id": start, "features": rows[0]}, {"id": start, "label": labels[0]}]
        kafka.produce(topic, [{"features": rows, "labels": labels}, *late, b"{"])
        detector.feed(blobs(300, seed=start)[0], [None] * 300)
        missing[:] = [query for query in missing if not has_data(query)]
        return not missing

    with ExitStack() as stack:
        # Some panels need two classes, a model per key, a problem or a detector, which the speech does not have.
        other = Server(stack, per_key=True, model__name="other").feed(*blobs(100), b"k")
        other.monitor.health.report(ProblemKind.LABELS_STOPPED, "cause", "cure")
        detector = Server(stack, model__learner="secos-anomaly", model__name="detector")
        targets = [daemon.address, *(server.url.removeprefix("http://") for server in (other, detector))]
        has_data = stack.enter_context(prometheus({"speech": targets}, tmp_path))
        wait_for(lambda: has_data("sum(stream_ecos_ready) == 3"), "a scrape of the ready daemons")
        try:
            daemon.wait_for(all_have_data)
        except TimeoutError:
            assert not missing
    exported = daemon.get("/metrics")[1]
    promtool("check", "metrics", text=exported)
    for name in re.findall(r"stream_ecos_\w+", " ".join(rule["expr"] for rule in RULES)):
        assert f"# TYPE {name} " in exported
