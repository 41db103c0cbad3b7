"""Builds dashboard.json with Grafana's Foundation SDK: `python -m deploy.grafana.dashboard`."""

from itertools import count
from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import BigValueColorMode, TooltipDisplayMode
from grafana_foundation_sdk.models.dashboard import DashboardCursorSync, DataSourceRef, VariableRefresh

OUTPUT = Path(__file__).with_name("dashboard.json")
SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
CHOSEN = 'job="$job", instance=~"$instance"'


def series(name: str, *matchers: str) -> str:
    return f"stream_ecos_{name}{{{', '.join((CHOSEN, *matchers))}}}"


def whichever(*names: str) -> str:
    """Those of the gauges that the daemon has: a classifier and a regressor export different ones."""
    return f'{{__name__=~"stream_ecos_({"|".join(names)})", {CHOSEN}}}'


def named_mean(selector: str) -> str:
    return f'avg by (name) (label_replace({selector}, "name", "$1", "__name__", "stream_ecos_(.*)"))'


def rate(name: str, by: str = "job") -> str:
    return f"sum by ({by}) (rate({series(name)}[$__rate_interval]))"


def increase(name: str, *matchers: str, by: str = "job") -> str:
    return f"sum by ({by}) (increase({series(name, *matchers)}[$__rate_interval]))"


def quantile(share: float, name: str, window: str = "$__rate_interval") -> str:
    return f"histogram_quantile({share}, sum by (le) (rate({series(name + '_bucket')}[{window}])))"


def tile(title: str, unit: str, query: str) -> stat.Panel:
    panel = stat.Panel().title(title).unit(unit).datasource(SOURCE).span(4).height(4)
    panel.color_mode(BigValueColorMode.NONE).reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    return panel.with_target(prometheus.Dataquery().expr(query).ref_id("A"))


def chart(title: str, unit: str, queries: dict[str, str], span: int = 8) -> timeseries.Panel:
    """`queries` maps legends to expressions."""
    panel = timeseries.Panel().title(title).unit(unit).datasource(SOURCE).span(span).height(8).fill_opacity(8)
    panel.legend(common.VizLegendOptions().show_legend(True))
    panel.tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI))
    for letter, (legend, query) in zip("ABCDEF", queries.items(), strict=False):
        panel.with_target(prometheus.Dataquery().expr(query).legend_format(legend).ref_id(letter))
    return panel


def overview() -> list[stat.Panel]:
    promoted = series("optimisations_total", 'result="promoted"')
    return [
        tile("Accuracy", "percentunit", f"avg({series('accuracy')})"),
        tile("Nodes", "short", f"sum({series('nodes')})"),
        tile("Rows a second", "short", rate("predictions_total")),
        tile("Lag", "short", f"sum({series('consumer_lag')})"),
        tile("Promotions in this range", "short", f"round(sum(increase({promoted}[$__range])))"),
        tile("Instances ready", "short", f"sum({series('ready')})"),
    ]


def problems() -> list[timeseries.Panel]:
    keys = {"doing badly": f"sum({series('bad_keys')})", "judged": f"sum({series('judged_keys')})"}
    wrong = {"{{kind}} {{reason}}": f"max by (kind, reason) ({series('problem')} == 1)"}
    return [
        chart("What is wrong", "short", wrong),
        chart("Changes in the fields", "short", {"{{event}}": increase("field_events_total", by="event")}),
        chart("Keys", "short", keys),
    ]


def quality() -> list[timeseries.Panel]:
    accuracy = {
        "rolling": f"avg({series('accuracy')})",
        "every row": f"{rate('correct_total')} / {rate('scored_total')}",
        "{{baseline}}": f"avg by (baseline) ({series('baseline_accuracy')})",
    }
    losses = whichever("log_loss", "mean_absolute_error", "root_mean_squared_error")
    skill = whichever("kappa", "r_squared", "interval_coverage")
    ranking = whichever("roc_auc", "average_precision", "precision", "recall")
    return [
        chart("Accuracy, beside the baselines", "percentunit", accuracy, span=16),
        chart("Recall by class", "percentunit", {"{{class}}": f"avg by (class) ({series('class_recall')})"}),
        chart("Kappa, or R² and coverage", "short", {"{{name}}": named_mean(skill)}),
        chart("Loss", "short", {"{{name}}": named_mean(losses)}),
        chart("The positive class, over 20,000 labels", "percentunit", {"{{name}}": named_mean(ranking)}),
    ]


def alarms() -> list[timeseries.Panel]:
    rate_set = series("parameter", 'name="false_alarm_rate"')
    anomalies = {
        "anomalies": f"{rate('anomalies_total')} / {rate('rows_judged_total')}",
        "set rate": f"avg({rate_set})",
    }
    return [
        chart("A detector's share of anomalies", "percentunit", anomalies, span=12),
        chart("Drift alarms", "short", {"{{kind}}": increase("drift_alarms_total", by="kind")}, span=12),
    ]


def comparison() -> list[timeseries.Panel]:
    """A line for each `model.name` that is chosen, whichever job it runs in."""

    def by_model(metrics: str, merge: str = "avg") -> dict[str, str]:
        named = f'label_replace({{__name__=~"stream_ecos_({metrics})"}}, "name", "$1", "__name__", "stream_ecos_(.*)")'
        chosen = 'on (job, instance) group_left (model) stream_ecos_model_info{model=~"$model"}'
        return {"{{model}}: {{name}}": f"{merge} by (model, name) ({named} * {chosen})"}

    return [
        chart("Accuracy, or R², by model", "short", by_model("accuracy|r_squared")),
        chart("Loss by model", "short", by_model("log_loss|mean_absolute_error")),
        chart("Ranking by model", "percentunit", by_model("roc_auc|average_precision")),
        chart("Precision and recall by model", "percentunit", by_model("precision|recall")),
        chart("Nodes by model", "short", by_model("nodes", "sum")),
        chart("Lag by model", "short", by_model("consumer_lag", "sum")),
    ]


def models() -> list[timeseries.Panel]:
    counts = {"in memory": f"sum({series('models')})", "owned": f"sum({series('keys')})"}
    return [
        chart("Nodes", "short", {"{{instance}}": series("nodes")}),
        chart("Node changes a second", "short", {"{{change}}": rate("node_changes_total", "change")}),
        chart("Models", "short", counts),
    ]


def tuning() -> list[timeseries.Panel]:
    events = {
        "{{result}}": increase("optimisations_total", by="result"),
        "rolled back": increase("rollbacks_total"),
        "loss rose": increase("drifts_total"),
        "skipped windows": increase("windows_skipped_total"),
    }
    progress = {
        "generation": f"max({series('optimisation_generation')})",
        "running": f"sum({series('optimisation_running')})",
    }
    fitness = {"{{statistic}}": f"avg by (statistic) ({series('optimisation_fitness')})"}
    return [
        chart("Verdicts", "short", events, span=12),
        chart("Live parameters", "short", {"{{name}}": f"avg by (name) ({series('parameter')})"}, span=12),
        chart("GA progress", "short", progress),
        chart("GA fitness", "short", fitness),
        chart("GA run time", "s", {"median": quantile(0.5, "optimisation_duration_seconds", "1h")}),
    ]


def stream() -> list[timeseries.Panel]:
    latency = {"median": quantile(0.5, "latency_seconds"), "p99": quantile(0.99, "latency_seconds")}
    joins = {
        "joined": increase("records_total", 'outcome="joined"'),
        "{{reason}}": increase("unjoined_total", by="reason"),
    }
    dead = rate("dead_letters_total", "reason")
    return [
        chart("Records a second", "short", {"{{outcome}}": rate("records_total", "outcome")}),
        chart("Lag", "short", {"{{instance}}": series("consumer_lag")}),
        chart("From record to prediction", "s", latency),
        chart("Label joins", "short", joins, span=6),
        chart("Waiting to be joined", "short", {"{{instance}}": series("pending_labels")}, span=6),
        chart("Room used by waiting rows", "percentunit", {"{{instance}}": series("waiting_fill")}, span=6),
        chart("Dead letters a second", "short", {"{{reason}}": dead}, span=6),
    ]


def service() -> list[timeseries.Panel]:
    checkpoints = {
        "age": f"max({series('checkpoint_age_seconds')})",
        "p90 duration": quantile(0.9, "checkpoint_duration_seconds", "10m"),
    }
    cpu = f"rate(process_cpu_seconds_total{{{CHOSEN}}}[$__rate_interval])"
    return [
        chart("Checkpoints", "s", checkpoints, span=6),
        chart("Errors", "short", {"{{kind}}": increase("errors_total", by="kind")}, span=6),
        chart("Memory", "bytes", {"{{instance}}": f"process_resident_memory_bytes{{{CHOSEN}}}"}, span=6),
        chart("CPU, without the GA's worker", "percentunit", {"{{instance}}": cpu}, span=6),
    ]


def variable(name: str, selector: str) -> dashboard.QueryVariable:
    choice = dashboard.QueryVariable(name).datasource(SOURCE).query(f"label_values({selector}, {name})")
    return choice.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)


def build() -> str:
    board = dashboard.Dashboard("stream-ecos").uid("stream-ecos").refresh("10s").time("now-30m", "now")
    board.tooltip(DashboardCursorSync.CROSSHAIR)
    board.with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
    board.with_variable(variable("job", "stream_ecos_build_info"))
    instances = variable("instance", 'stream_ecos_build_info{job="$job"}')
    board.with_variable(instances.multi(True).include_all(True).all_value(".*"))
    board.with_variable(
        variable("model", "stream_ecos_model_info").multi(True).include_all(True).all_value(".*")
    )
    for name, colour, query in (
        ("Promotions", "green", increase("optimisations_total", 'result="promoted"')),
        ("Loss rose", "orange", increase("drifts_total")),
        ("Drift", "blue", increase("drift_alarms_total")),
    ):
        marks = dashboard.AnnotationQuery().name(name).datasource(SOURCE).enable(True).icon_color(colour)
        board.annotation(marks.expr(f"{query} > 0"))
    ids = count(1)
    for section in (overview, problems, quality, alarms, comparison, models, tuning, stream, service):
        board.with_row(dashboard.Row(section.__name__.capitalize()).id(next(ids)))
        for panel in section():
            board.with_panel(panel.id(next(ids)))
    return JSONEncoder(sort_keys=True, indent=1).encode(board.build()) + "\n"


if __name__ == "__main__":
    OUTPUT.write_text(build())
