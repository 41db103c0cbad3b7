"""The Prometheus metrics, read from a `Monitor` at scrape time."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from stream_ecos.service.metrics.diagnosis import diagnose
from stream_ecos.service.metrics.health import State
from stream_ecos.service.metrics.monitor import RESULTS, Monitor
from stream_ecos.service.metrics.problems import ProblemKind
from stream_ecos.service.metrics.scorecards import MAX_CLASSES
from stream_ecos.service.models.view import NODE_CHANGES

PREFIX = "stream_ecos_"

_Value = float | Mapping[str, float | None] | None


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily], name: str, text: str, value: _Value, label: str
) -> Metric:
    """A value of None has no sample: nothing is known yet, or the metric does not apply."""
    family = kind(PREFIX + name, text, labels=[label] if label else [])
    samples = dict(value) if isinstance(value, Mapping) else {"": value}
    for label_value, sample in samples.items():
        if sample is not None:
            family.add_metric([label_value] if label else [], float(sample))
    return family


def _counter(name: str, text: str, value: _Value, label: str = "") -> Metric:
    return _family(CounterMetricFamily, name, text, value, label)


def _gauge(name: str, text: str, value: _Value, label: str = "") -> Metric:
    return _family(GaugeMetricFamily, name, text, value, label)


class Metrics(Collector):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._class_names = monitor.settings.http.class_names
        self._version = version("stream-ecos")
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def collect(self) -> Iterator[Metric]:
        yield from self._stream()
        yield from self._quality()
        yield from self._alarms()
        yield from self._models()
        yield from self._tuning()
        yield from self._service()
        yield from self._problems()

    def _stream(self) -> Iterator[Metric]:
        m = self._monitor
        yield _counter("records", "Records consumed, each under exactly one outcome.", m.records, "outcome")
        yield _counter("dead_letters", "Records that could not be used.", m.dead_letter_reasons, "reason")
        yield _counter("predictions", "Rows answered on the predictions topic.", m.rows)
        yield _counter("unjoined", "Rows and labels that never met.", m.unjoined_reasons, "reason")
        yield _gauge(
            "pending_labels", "Rows and labels that wait for each other.", m.levels["pending_labels"]
        )
        yield _gauge("waiting_bytes", "Disk taken by what waits to be joined.", m.levels["waiting_bytes"])
        yield _gauge(
            "waiting_fill", "Share of its limit that the fullest shard's takes.", m.levels["waiting_fill"]
        )
        yield _gauge("consumer_lag", "Records not yet consumed in the assigned partitions.", m.levels["lag"])
        yield _gauge("assigned_partitions", "Partitions that this instance consumes.", m.levels["partitions"])
        yield m.latencies.family(PREFIX + "latency_seconds", "From a record's timestamp to its prediction.")

    def _quality(self) -> Iterator[Metric]:
        (scored, correct), q = self._monitor.scorer.totals(), self._monitor.scorer.quality()
        yield _counter("correct", "Served predictions that matched their label.", correct)
        yield _counter("scored", "Served predictions whose label has come.", scored)
        yield _gauge("accuracy", "Rolling test-then-train accuracy, from 0 to 1.", q.accuracy)
        yield _gauge("kappa", "Rolling Cohen's kappa.", q.kappa)
        yield _gauge("log_loss", "Rolling log loss, over the long window.", q.log_loss)
        yield _gauge(
            "roc_auc", "Area under the ROC curve of the positive class, over the long window.", q.auc
        )
        yield _gauge("average_precision", "Its average precision.", q.average_precision)
        yield _gauge("precision", "Share of its predictions that were right.", q.precision)
        yield _gauge("recall", "Share of its rows that were predicted.", q.recall)
        yield _gauge("positives", "Its rows in the long window.", q.positives)
        windows = {"short": q.rows, "long": q.long_rows}
        yield _gauge("window_rows", "Labelled rows that the rolling scores cover.", windows, "window")
        baselines = {"majority": q.majority, "last_label": q.last_label}
        yield _gauge("baseline_accuracy", "Rolling accuracy of a trivial rule.", baselines, "baseline")
        rows: Counter[str] = Counter()
        hits: dict[str, float] = {}
        for score in q.classes:  # Labels that differ may read alike, and then share a series.
            name = score.label if self._class_names or score.number == MAX_CLASSES else str(score.number)
            rows[name] += score.rows
            hits[name] = hits.get(name, 0) + score.recall * score.rows
        recalls = {name: hits[name] / rows[name] for name in rows}
        yield _gauge("class_recall", "Rolling recall of each class in the window.", recalls, "class")
        yield _gauge("mean_absolute_error", "A regressor's rolling mean absolute error.", q.mae)
        yield _gauge("root_mean_squared_error", "A regressor's rolling root mean squared error.", q.rmse)
        yield _gauge("r_squared", "A regressor's rolling coefficient of determination.", q.r2)
        yield _gauge("interval_coverage", "Rolling share of targets between low and high.", q.coverage)
        errors = {"last_label": q.last_label_mae}
        yield _gauge("baseline_mean_absolute_error", "Rolling error of a trivial rule.", errors, "baseline")

    def _alarms(self) -> Iterator[Metric]:
        flagged, drifts = self._monitor.scorer.flagged(), self._monitor.alarms.drift_kinds
        yield _counter("rows_judged", "Rows that a detector has scored.", flagged.judged if flagged else None)
        yield _counter("anomalies", "Those that it called anomalies.", flagged.anomalies if flagged else None)
        yield _counter("drift_alarms", "Shifts in a field or in the answers.", drifts, "kind")

    def _models(self) -> Iterator[Metric]:
        models = self._monitor.models
        totals, counters, featured = models.totals(), Counter(models.counts()), models.featured()
        yield _gauge("nodes", "Nodes of all the models that this instance owns.", totals.nodes)
        changes = {change: counters[change] for change in NODE_CHANGES}
        yield _counter("node_changes", "Nodes added, merged and evicted.", changes, "change")
        events = self._monitor.field_events()
        yield _counter("field_events", "Changes and surprises in the rows' fields.", events, "event")
        yield _gauge("models", "Models in memory.", totals.resident)
        yield _gauge("keys", "Models that this instance owns, in memory or not.", totals.keys)
        parameters = featured.model.parameters if featured else {}
        numbers = {name: value for name, value in parameters.items() if isinstance(value, int | float)}
        yield _gauge("parameter", "Live parameters of the model that was tuned last.", numbers, "name")
        yield _gauge("model_version", "Version of that model.", featured.version if featured else None)

    def _tuning(self) -> Iterator[Metric]:
        m = self._monitor
        results = {result: m.event_kinds[result] for result in RESULTS}
        yield _counter("optimisations", "Finished GA runs, by verdict.", results, "result")
        yield _counter("rollbacks", "Promotions undone on probation.", m.event_kinds["rolled_back"])
        yield _counter(
            "drifts", "Times that a model's loss rose enough to call for a GA run.", m.event_kinds["drift"]
        )
        yield _counter("windows_skipped", "Windows that were not worth a GA run.", m.skip_reasons, "reason")
        yield _gauge("optimisation_running", "1 while the GA runs.", m.optimising)
        latest = m.generation
        number = latest.number if latest else None
        fitness = {"best": latest.best_fitness, "mean": latest.mean_fitness} if latest else {}
        yield _gauge("optimisation_generation", "Generation reached by the latest GA run.", number)
        yield _gauge("optimisation_fitness", "Fitness in that generation.", fitness, "statistic")
        yield m.job_durations.family(PREFIX + "optimisation_duration_seconds", "Length of GA runs.")

    def _service(self) -> Iterator[Metric]:
        m = self._monitor
        yield _gauge("build_info", "The release that is running.", {self._version: 1}, "version")
        yield _gauge("model_info", "The setting model.name.", {m.settings.model_name: 1}, "model")
        yield _gauge("ready", "1 while the readiness probe passes.", m.health.problem() is None)
        states = {state: state == m.health.state for state in get_args(State)}
        yield _gauge("state", "1 for the state that the daemon is in.", states, "state")
        yield _gauge("heartbeat_age_seconds", "Time since the loop last turned.", m.health.silent_seconds)
        yield _counter("errors", "Faults that the daemon lived through.", m.errors, "kind")
        age = time.time() - (m.checkpoint_time or m.started)
        yield _gauge("checkpoint_age_seconds", "Time since the last checkpoint, or the start.", age)
        unsaved = m.levels["unsaved_seconds"]
        yield _gauge("unsaved_seconds", "How long consumed records have waited for a checkpoint.", unsaved)
        yield _counter("checkpoint_written_bytes", "Bytes written to the state store.", m.checkpoint_bytes)
        yield m.checkpoint_durations.family(PREFIX + "checkpoint_duration_seconds", "Length of checkpoints.")

    def _problems(self) -> Iterator[Metric]:
        keys, per_key = self._monitor.key_scores.counts(), self._monitor.per_key
        yield _gauge("judged_keys", "Keys with enough rows to judge.", keys.judged if per_key else None)
        yield _gauge("bad_keys", "Those of them that are doing badly.", keys.bad if per_key else None)
        reasons = {problem.kind: problem.reason for problem in diagnose(self._monitor, keys)}
        family = GaugeMetricFamily(PREFIX + "problem", "1 while this is wrong.", labels=["kind", "reason"])
        for kind in ProblemKind:
            family.add_metric([kind.value, reasons.get(kind, "")], float(kind in reasons))
        yield family
