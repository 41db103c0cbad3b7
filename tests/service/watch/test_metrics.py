import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

from stream_ecos import SECoSClassifier
from stream_ecos.evolution.engine import Generation
from stream_ecos.service.metrics.status import Status
from tests.conftest import require
from tests.service.watch.conftest import blobs


def event(kind, reason="better", **details):
    return SimpleNamespace(kind=kind, reason=reason, learned=100, details=details)


@pytest.mark.parametrize("regression", [False, True])
def test_promtool_finds_nothing_to_say(watch, regression):
    require("promtool")
    watched = watch(regression=regression).feed(*blobs(200, labels=(0, 1)))
    watched.monitor.dead_letter("malformed", "", 0, 0)
    watched.monitor.events(None, [event("skipped", "idle")])
    watched.monitor.job_progress(Generation(1, 0.9, 0.8, 10))
    text = watched.ask("/metrics").text
    result = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_the_manual_lists_every_metric(watch):
    exported = set(re.findall(r"# TYPE stream_ecos_(\w+)", watch().ask("/metrics").text))
    manual = (Path(__file__).parents[3] / "docs" / "metrics.md").read_text()
    assert set(re.findall(r"^\| `([a-z_]+)[`{]", manual, re.MULTILINE)) == exported


def test_the_fixed_names_hold_what_was_fed(watch):
    watched = watch()
    assert watched.samples("accuracy") == {}
    assert watched.samples("optimisations_total") == {"promoted": 0, "rejected": 0, "failed": 0}
    rows, labels = blobs(300)
    watched.feed(rows, labels)
    watched.monitor.dead_letter("malformed", "", 0, 0)
    watched.monitor.set(lag=7)
    watched.monitor.events(None, [event("rejected"), event("drift"), event("promoted"), event("rejected")])
    twin = SECoSClassifier()
    right = sum(map(lambda a, b: a == b, twin.serve(rows, labels).predictions, labels))
    assert watched.samples("accuracy") == {None: right / 300}
    assert watched.samples("nodes") == {None: twin.n_nodes}
    assert watched.samples("consumer_lag") == {None: 7}
    assert watched.samples("optimisations_total") == {"promoted": 1, "rejected": 2, "failed": 0}
    assert {k: n for k, n in watched.samples("records_total").items() if n} == {
        "learned": 300,
        "dead_letter": 1,
    }


def test_a_regressor_exports_errors_and_no_accuracy(watch):
    watched = watch(regression=True).feed(*blobs(500, labels=(0.0, 1.0, 2.0)))
    assert watched.samples("accuracy") == watched.samples("correct_total") == {}
    assert watched.samples("mean_absolute_error")[None] < 0.3
    assert watched.samples("baseline_mean_absolute_error")["last_label"] > 0.7


def test_metrics_and_probes_hold_nothing_of_the_records(watch):
    watched = watch(per_key=True)
    watched.feed([{"secret-feature": "secret-value"}] * 2, ["secret-label", "secret-too"], b"secret-key")
    watched.monitor.events(b"secret-key", [event("promoted", note="secret")])
    for offset in range(50):
        watched.monitor.dead_letter("malformed", "secret-detail", 0, offset)
    watched.monitor.beat()
    assert all("secret" not in watched.ask(path).text for path in ("/metrics", "/healthz", "/readyz"))
    assert watched.samples("class_recall").keys() == {"0", "1"}


def test_class_names_on_request_stay_text(watch):
    labels = ('a"} 1\nup{x="', "é\\")
    assert watch(class_names=True).feed(*blobs(50, labels)).samples("class_recall").keys() == set(labels)


def test_the_series_do_not_grow_with_keys_or_classes(watch):
    watched, lines = watch(per_key=True), []
    for key in range(200):
        watched.feed([{f"feature {key}": 1}], [f"class {key}"], b"%d" % key)
        if key in (99, 199):
            lines.append(watched.ask("/metrics").text.count("\n"))
    assert lines[0] == lines[1]


def test_node_counters_only_rise_as_models_leave_return_and_are_replaced(watch):
    watched = watch(per_key=True).feed(*blobs(100), b"k")
    monitor, tuner = watched.monitor, watched.tuners[b"k"]
    added = tuner.model.counters["added"]
    monitor.detach(b"k")
    assert (watched.samples("node_changes_total")["added"], watched.samples("nodes")) == (added, {None: 0})
    monitor.attach(b"k", tuner)
    assert watched.samples("node_changes_total")["added"] == added
    tuner.model = SECoSClassifier()
    monitor.events(b"k", [event("promoted")])
    watched.feed(*blobs(1), b"k")
    assert watched.samples("node_changes_total")["added"] == added + 1


def test_a_polls_latency_counts_for_each_of_its_records(watch):
    watched = watch()
    watched.monitor.latency(0.02, 9)
    watched.monitor.latency(-3)
    buckets = watched.samples("latency_seconds_bucket")
    assert (buckets["0.01"], buckets["0.025"], buckets["+Inf"]) == (1, 10, 10)


def test_only_consumed_records_wait_for_a_checkpoint(watch):
    watched = watch()
    watched.monitor.beat()
    assert watched.samples("unsaved_seconds") == {None: 0}
    assert watched.feed(*blobs(5)).samples("unsaved_seconds")[None] > 0
    watched.monitor.checkpointed(0.1, 1000)
    watched.monitor.beat()
    assert watched.samples("unsaved_seconds") == {None: 0}


def test_the_status_over_http_is_the_snapshot(watch):
    watched = watch().feed(*blobs(50))
    status = msgspec.json.decode(watched.ask("/status").text, type=Status)
    assert (status.rows, status.ready, status.quality) == (50, True, watched.monitor.status().quality)
