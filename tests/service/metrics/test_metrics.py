import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

from stream_ecos import SECoSClassifier
from stream_ecos.learners.breeding import Generation
from stream_ecos.service.metrics.problems import ProblemKind
from stream_ecos.service.metrics.status import Status
from tests.conftest import require
from tests.service.server import blobs


def event(kind, reason="better", **details):
    return SimpleNamespace(kind=kind, reason=reason, learned=100, details=details)


@pytest.mark.parametrize("regression", [False, True])
def test_promtool_finds_nothing_to_say(serve, regression):
    require("promtool")
    server = serve(regression=regression).feed(*blobs(200, labels=(0, 1)))
    server.monitor.dead_letter("malformed", "", 0, 0)
    server.monitor.events(None, [event("skipped", "idle")])
    server.monitor.job_progress(Generation(1, 0.9, 0.8, 10))
    text = server.ask("/metrics").text
    result = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_the_manual_lists_every_metric(serve):
    exported = set(re.findall(r"# TYPE stream_ecos_(\w+)", serve().ask("/metrics").text))
    manual = (Path(__file__).parents[3] / "docs" / "metrics.md").read_text()
    assert set(re.findall(r"^\| `([a-z_]+)[`{]", manual, re.MULTILINE)) == exported


def test_the_manual_lists_every_kind_of_problem():
    manual = (Path(__file__).parents[3] / "docs" / "http.md").read_text()
    assert [kind for kind in ProblemKind if f"| `{kind}` |" not in manual] == []


def test_the_fixed_names_hold_what_was_fed(serve):
    server = serve()
    assert server.samples("accuracy") == {}
    assert server.samples("optimisations_total") == {"promoted": 0, "rejected": 0, "failed": 0}
    rows, labels = blobs(300)
    server.feed(rows, labels)
    server.monitor.dead_letter("malformed", "", 0, 0)
    server.monitor.set(lag=7)
    server.monitor.events(None, [event("rejected"), event("drift"), event("promoted"), event("rejected")])
    twin = SECoSClassifier()
    right = sum(map(lambda a, b: a == b, twin.serve(rows, labels).predictions, labels))
    assert server.samples("accuracy") == {None: right / 300}
    assert server.samples("nodes") == {None: twin.n_nodes}
    assert server.samples("consumer_lag") == {None: 7}
    assert server.samples("optimisations_total") == {"promoted": 1, "rejected": 2, "failed": 0}
    assert {k: n for k, n in server.samples("records_total").items() if n} == {
        "learned": 300,
        "dead_letter": 1,
    }


def test_a_regressor_exports_errors_and_no_accuracy(serve):
    server = serve(regression=True).feed(*blobs(500, labels=(0.0, 1.0, 2.0)))
    assert server.samples("accuracy") == server.samples("correct_total") == {}
    assert server.samples("mean_absolute_error")[None] < 0.3
    assert server.samples("baseline_mean_absolute_error")["last_label"] > 0.7


def test_metrics_and_probes_hold_nothing_of_the_records(serve):
    server = serve(per_key=True)
    server.feed([{"secret-feature": "secret-value"}] * 2, ["secret-label", "secret-too"], b"secret-key")
    server.monitor.events(b"secret-key", [event("promoted", note="secret")])
    for offset in range(50):
        server.monitor.dead_letter("malformed", "secret-detail", 0, offset)
    server.monitor.beat()
    assert all("secret" not in server.ask(path).text for path in ("/metrics", "/healthz", "/readyz"))
    assert server.samples("class_recall").keys() == {"0", "1"}


def test_class_names_on_request_stay_text(serve):
    labels = ('a"} 1\nup{x="', "é\\")
    assert serve(class_names=True).feed(*blobs(50, labels)).samples("class_recall").keys() == set(labels)


def test_the_series_do_not_grow_with_keys_or_classes(serve):
    server, lines = serve(per_key=True), []
    for key in range(200):
        server.feed([{f"feature {key}": 1}], [f"class {key}"], b"%d" % key)
        if key in (99, 199):
            lines.append(server.ask("/metrics").text.count("\n"))
    assert lines[0] == lines[1]


def test_a_polls_latency_counts_for_each_of_its_records(serve):
    server = serve()
    server.monitor.latency(0.02, 9)
    server.monitor.latency(-3)
    buckets = server.samples("latency_seconds_bucket")
    assert (buckets["0.01"], buckets["0.025"], buckets["+Inf"]) == (1, 10, 10)


def test_the_status_over_http_is_the_snapshot(serve):
    server = serve().feed(*blobs(50))
    status = msgspec.json.decode(server.ask("/status").text, type=Status)
    assert (status.rows, status.ready, status.quality) == (50, True, server.monitor.status().quality)
