"""The live page, in headless Chromium."""

import json
import re
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest
from playwright.sync_api import expect

from stream_ecos.service.metrics.labels import LabelHealth
from stream_ecos.service.metrics.problems import ProblemKind
from tests.conftest import require
from tests.rig import wait_for
from tests.service.http.browser import chromium
from tests.service.metrics.test_metrics import event
from tests.service.samples import labelled
from tests.service.server import Server, blobs

LABEL = "<img src=x onerror=\"document.title='run'\">"
FEATURE = "</span><script>document.title='run'</script>"
KEY = "<b id=injected>&amp;"

PHONE = {"width": 360, "height": 740}

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    require("chromium")
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """A page that keeps the addresses it asked for, and fails the test on a script error."""
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.addresses = []
        # The page polls ten times as often, so that the tests wait less.
        page.add_init_script("const wait = setTimeout; setTimeout = (f, ms, ...a) => wait(f, ms / 10, ...a)")
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: page.addresses.append(request.url))
        yield page
        assert not errors


def colours_on_the_map(page):
    return page.evaluate("""() => {
        const map = document.getElementById("map");
        const pixels = map.getContext("2d").getImageData(0, 0, map.width, map.height).data;
        return new Set(new Uint32Array(pixels.buffer)).size;
    }""")


def test_markup_in_users_text_is_shown_as_text(serve, page):
    server = serve(per_key=True)
    rows, labels = blobs(300, (LABEL, "b", "c"))
    named = [{FEATURE: row[0], "colour": "red" if row[1] > 0 else None, "constant": 1} for row in rows]
    server.feed(named, labels, KEY.encode())
    server.monitor.dead_letter("bad_label", LABEL, 0, 17)
    server.monitor.health.report(ProblemKind.NO_LABELS, LABEL, f"`{LABEL}`")
    server.monitor.events(KEY.encode(), [event("rejected")])
    page.goto(server.url)
    for box, text in [
        ("kinds", FEATURE),
        ("keys", KEY),
        ("problems", LABEL),
        ("map-legend", LABEL),
        ("recalls", LABEL),
        ("dead-letters", LABEL),
        ("decisions", KEY),
    ]:
        expect(page.locator(f"#{box}")).to_contain_text(text)
    assert page.locator("body img, body script, #injected").count() == 0
    assert page.title() == "events · stream-ecos"
    assert colours_on_the_map(page) > 3
    assert all(address.startswith(server.url) for address in page.addresses)


def tile(page, name):
    return page.locator(f'.tile[data-id="{name}"]')


def is_whole_on_screen(page, selector):
    return page.locator(selector).evaluate_all("""(nodes) => nodes.length > 0 && nodes.every((node) =>
        node.scrollWidth <= node.clientWidth + 1 && node.getBoundingClientRect().right <= innerWidth)""")


def test_it_follows_the_daemon_from_starting_to_promoted_to_gone(page):
    with ExitStack() as stack:
        server = Server(stack)
        page.goto(server.url)
        for state, words in [
            ("starting", "compiles"),
            ("connecting", "not in touch with Kafka"),
            ("restoring", "restoring its models"),
            ("standby", "standing by"),
        ]:
            server.monitor.set_state(state)
            expect(page.locator("#problems")).to_contain_text(words)
            expect(page.locator("#state")).not_to_have_class(re.compile("good"))
            expect(tile(page, "Nodes")).to_contain_text("no model is loaded")
            expect(page.locator("#uptime")).not_to_contain_text("no checkpoint")
        server.monitor.set_state("running")
        scores = {"live": {"loss": 0.2, "nodes": 900}, "challenger": {"loss": 0.1, "nodes": 400}}
        history = [{"best_fitness": 0.5}, {"best_fitness": 0.7}]
        server.monitor.events(None, [event("drift"), event("promoted", history=history, **scores)])
        expect(page.locator("#decisions")).to_contain_text("900 → 400")
        expect(page.locator("#decisions .spark")).to_have_count(1)
        server.feed(*blobs(200))
        wait_for(lambda: server.monitor.beat() or server.monitor.status().recent[-1].accuracy)
        expect(page.locator("#quality .series.accent")).to_have_count(1)
        expect(page.locator("#quality .mark.good, #quality .mark.warn")).to_have_count(2)
        expect(page.locator("#problems")).to_be_empty()
        expect(page.locator("#state")).to_have_class("pill good")
    expect(page.locator("#state")).to_have_text("no answer")
    page.get_by_role("button", name="Since the start").click()
    page.set_viewport_size(PHONE)
    assert page.locator("#state").get_attribute("class") == "pill bad"
    assert "The figures below are from" in page.locator("#problems").inner_text()


def test_each_problem_stands_in_full_at_the_top_of_a_phone(serve, page):
    server = serve()
    monitor, health = server.monitor, server.monitor.health
    page.set_viewport_size(PHONE)
    page.goto(server.url)

    def dead_letters():
        for offset in range(30):
            monitor.dead_letter("no_features", f"{'x' * 150}: set records.root", 0, offset)
        server.feed(*blobs(70))

    def report(kind):
        return partial(health.report, kind, f"The cause of {kind}.", "The cure.")

    for cause, words in [
        (partial(monitor.set, records_in_topic=0), "holds no records"),
        (report(ProblemKind.MISSING_TOPIC), "The cause of missing_topic"),
        (report(ProblemKind.LABELS_STOPPED), "The cause of labels_stopped"),
        (dead_letters, "30 of the last 100 records could not be used"),
    ]:
        cause()
        expect(page.locator("#problems")).to_contain_text(words)
        assert "good" not in page.locator("#state").get_attribute("class")
        assert is_whole_on_screen(page, ".problem, .problem *, .tile, .card:visible")
        assert "not in touch" not in page.locator("#problems").inner_text()
        health.clear(*ProblemKind)
    expect(page.locator(".problem")).to_have_count(1)
    expect(page.locator(".problem")).to_contain_text("set records.root")
    expect(page.locator(".problem")).to_be_in_viewport(ratio=1)


def test_labels_that_find_no_row_are_reported_with_their_likely_cause(serve_bench, page):
    bench, server = serve_bench(model__per="key")
    health = LabelHealth(bench.account, bench.monitor)
    records = labelled(60)
    bench.feed([{"id": record["id"], "features": record["features"]} for record in records], [b"k"] * 60)
    bench.feed([{"id": record["id"], "label": record["label"]} for record in records])
    health.review([bench.shard.join], now=True)
    page.goto(server.url)
    expect(page.locator("#problems")).to_contain_text("They have no key")
    assert 'stream_ecos_problem{kind="labels_unjoined",reason="no_key"} 1.0' in server.ask("/metrics").text


def test_a_refusal_says_what_to_do_whether_the_page_is_open_or_not(serve, page):
    page.goto(serve(listen="0.0.0.0:0").url)
    expect(page.locator("p")).to_contain_text("set http.token")
    server, guarded = serve(), serve(token="s3cret")
    page.goto(server.url)
    expect(page.locator("#state")).to_have_text("running")
    page.route("**/status", lambda route: route.fulfill(status=401, body=guarded.ask("/status").text))
    expect(page.locator("#state")).to_have_text("refused")
    expect(page.locator("#problems")).to_contain_text("give the daemon's http.token as the password")


def test_after_a_restart_it_shows_what_the_checkpoint_holds(serve_bench, page):
    bench, _ = serve_bench(model__per="key")
    bench.feed(labelled(300), [b"a", b"b", b"c"] * 100).checkpoint()
    nodes = sum(bench.model(key).n_nodes for key in (b"a", b"b", b"c"))
    page.goto(serve_bench(model__per="key")[1].url)
    expect(tile(page, "Nodes")).to_contain_text(f"{nodes}in 3 models")
    expect(page.locator("#uptime")).to_contain_text(re.compile(r"checkpoint \d+ s ago"))
    expect(tile(page, "Accuracy")).to_contain_text("no label since the start")
    expect(page.locator("#model-note")).to_contain_text("over its last 100 rows")


def test_the_tiles_of_a_rare_class_show_the_scores_and_explain_themselves(serve, page):
    server = serve(answers__positive="fraud", answers__threshold=0.2, optimiser__enabled=False)
    rows, _ = blobs(2500)
    server.feed(rows, np.where(rows[:, 1] + blobs(2500, seed=1)[0][:, 1] > 0.35, "fraud", "fine").tolist())
    quality = server.monitor.status().quality
    page.goto(server.url)
    for name, text in [
        ("Accuracy", f"{quality.accuracy:.1%}last 2,000 labels"),
        ("Kappa", f"{quality.kappa:.3f}"),
        ("Log loss", f"{quality.log_loss:.3f}last 2,500 labels"),
        ("ROC AUC", f"{quality.auc:.3f}fraud is {quality.positives} of 2,500"),
        ("Average precision", f"{quality.average_precision:.3f}"),
        ("Precision", f"{quality.precision:.1%}at a probability of 0.2"),
        ("Recall", f"{quality.recall:.1%}"),
    ]:
        expect(tile(page, name)).to_contain_text(text)
    tile(page, "Recall").click()
    expect(tile(page, "Recall").locator(".about")).to_be_visible()
    expect(page.locator("#ga-note")).to_have_text("switched off")


def test_a_regressors_page_opens_with_the_token_and_keeps_its_numbers_apart(serve, page):
    server = serve(regression=True, token="s3cret").feed(*blobs(200, (1013.1, 1013.2, 1013.3)))
    quality = server.monitor.status().quality
    page.goto(server.url.replace("//", "//anyone:s3cret@"))
    expect(tile(page, "Mean absolute error")).to_contain_text(f"{quality.mae:.3g}")
    expect(tile(page, "R²")).to_contain_text(f"{quality.r2:.3f}")
    expect(page.locator("#map-legend span")).to_have_text(["1,013.1", "1,013.2", "1,013.3"])
    expect(page.locator("#recall-card")).to_be_hidden()


def test_importance_is_shown_once_a_search_has_measured_it(serve_bench, page):
    search = {"optimiser__population": 4, "optimiser__generations": 1, "optimiser__window_rows": 600}
    bench, server = serve_bench(optimiser__enabled=True, **search)
    rows = np.random.default_rng(0).random((1300, 2)).tolist()
    records = [
        {"features": {FEATURE: telling, "noise": noise}, "label": telling > 0.5} for telling, noise in rows
    ]
    bench.feed(records[:700])
    page.goto(server.url)
    expect(page.locator("#importances")).to_contain_text("has had none yet")
    live = bench.shard.models.get(None)
    live.give_tuner(bench.settings.optimiser)
    live.tuner.open_window(0)
    bench.feed(records[700:])
    live.tuner.finish_job(live.tuner.take_job(1e9).run(1))
    expect(page.locator("#importances > div").first).to_contain_text(
        f"{FEATURE}+{live.importances[FEATURE]:.1%}"
    )


def test_drift_is_named_by_its_field_on_the_page_and_nowhere_in_the_metrics(serve, page):
    server = serve().feed(*blobs(20))
    server.monitor.drifted(FEATURE, "vanished", "It has gone.")
    server.monitor.drifted(None, "answers", "The answers have shifted.")
    page.goto(server.url)
    expect(page.locator("#problems")).to_contain_text(f"drift in the answers, {FEATURE}.")
    expect(page.locator("#drifts li").last).to_contain_text(f"vanished{FEATURE}It has gone.")
    expect(page.locator("#anomaly-card")).to_be_hidden()
    assert (
        server.samples("drift_alarms_total")["vanished"] == 1 and "<script" not in server.ask("/metrics").text
    )


def test_a_detectors_page_names_the_key_and_the_field_of_an_anomaly(serve_bench, page):
    bench, server = serve_bench(model__learner="secos-anomaly", model__per="key")
    rows = np.random.default_rng(0).normal([20, 1013], 1, (3000, 2)).tolist()
    records = [{"features": {"heat": heat, "pressure": pressure}} for heat, pressure in rows]
    bench.feed(records, [b"fine", b"faulty"] * 1500)
    bench.feed([{"features": {"heat": 20, "pressure": 1113.5}}] * 30, [b"faulty"] * 30)
    flags = [answer["anomaly"] for answer in map(json.loads, bench.answers) if answer["anomaly"] is not None]
    assert server.samples("anomalies_total") == {None: sum(flags)}
    page.goto(server.url)
    expect(tile(page, "Anomalies")).to_contain_text(f"{sum(flags)}of {len(flags):,} rows")
    expect(page.locator("#anomalies li").first).to_contain_text("faultypressure is 1,11")
    expect(page.locator("#keys tr").nth(1)).to_contain_text("faulty doing badly")
    expect(page.locator("#map-legend")).to_have_text("a usual pattern")
    expect(page.locator("#decisions")).to_be_hidden()


def test_the_weakest_class_is_shown_however_many_there_are(serve, page):
    server = serve()
    for _ in range(4):
        server.feed([{"x": 10.0 * i} for i in range(70)], [f"class {i}" for i in range(70)])
    page.goto(server.feed([{"x": 0.0}], ["the last"]).url)
    expect(page.locator("#recall-note")).to_have_text("weakest 10 of 71 classes")
    expect(page.locator("#recalls > div").first).to_contain_text("the last0% of 1")


def test_every_verdict_can_be_reached_and_explains_itself(serve, page):
    server = serve()
    close = {"live": {"loss": 0.11141, "nodes": 5}, "challenger": {"loss": 0.11138, "nodes": 5}, "rows": 1500}
    server.monitor.events(None, [event("rejected", "no_better", **close)])
    mixed = {
        "live": {"loss": 0.3, "error": 0.1, "nodes": 5},
        "challenger": {"loss": 0.2, "error": 0.12, "nodes": 5},
    }
    server.monitor.events(None, [event("rejected", "no_better", **mixed)])
    server.monitor.events(None, [event("failed", "timeout") for _ in range(29)])
    page.goto(server.url)
    expect(page.locator("#decisions li").nth(29)).to_contain_text(
        "more errors.loss 0.3 → 0.2, error 0.1 → 0.12"
    )
    oldest = page.locator("#decisions li").nth(30)
    oldest.scroll_into_view_if_needed()
    expect(oldest).to_be_in_viewport()
    expect(oldest).to_contain_text("too little to tell from chance.loss 0.11141 → 0.11138 over 1,500 rows")


def test_redrawing_keeps_a_selection_a_hover_and_an_open_note(serve, page):
    server = serve().feed(*blobs(50))
    server.monitor.dead_letter("malformed", "the first detail", 0, 1)
    page.set_viewport_size({"width": 1280, "height": 2000})
    page.goto(server.url)
    tile(page, "Kappa").click()
    page.get_by_text("the first detail").select_text()
    page.locator("#quality").hover()
    selected = page.evaluate("getSelection().toString()")
    server.monitor.dead_letter("malformed", "the second detail", 0, 2)
    server.feed(*blobs(50))
    expect(tile(page, "Kappa")).to_contain_text("last 100 labels")
    expect(page.locator("#dead-letters li")).to_have_count(2)
    assert page.evaluate("getSelection().toString()") == selected and "first detail" in selected
    assert page.locator("#quality .readout").count() == 4
    assert tile(page, "Kappa").locator(".about").is_visible()


def test_keys_are_listed_worst_first_and_the_chosen_one_stays_in_the_address(serve, page):
    server = serve(per_key=True)
    for key in range(12):
        server.feed(*blobs(60), b"good %d" % key)
    server.feed(blobs(150)[0], blobs(150, ("up", "down"), seed=1)[1], b"a&b \xff")
    page.goto(server.url)
    expect(page.locator("#pooled")).to_have_text("All 13 keys together")
    worst, scores = page.locator("#keys tr").nth(1), server.ask("/keys").json["keys"][0]
    expect(worst).to_contain_text(f"a&b \\xff doing badly{scores['accuracy']:.1%}")
    expect(page.locator("#problems")).to_contain_text("1 of the 13 keys")
    worst.get_by_role("link").click()
    assert page.url.endswith("?key=a%26b%20%FF")
    page.reload()
    expect(page.locator("#map-legend")).to_contain_text("down")
    expect(page.locator("#model-note")).to_contain_text(f"Accuracy {scores['accuracy']:.1%}")
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#keys-place")).to_have_text("11 to 13 of 13")
    page.locator("#key").fill("nobody")
    page.keyboard.press("Enter")
    expect(page.locator("#model-note")).to_contain_text("no model for the key 'nobody'")
    page.go_back()
    expect(page.locator("#model-title")).to_contain_text("a&b")
