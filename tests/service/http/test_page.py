"""The live page, in headless Chromium."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.conftest import require
from tests.service.http.browser import chromium
from tests.service.metrics.test_metrics import event
from tests.service.server import Server, blobs

LABEL = "<img src=x onerror=\"document.title='run'\">"
FEATURE = "</span><script>document.title='run'</script>"
KEY = "<b id=injected>&amp;"

expect.set_options(timeout=60_000)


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
    server.monitor.events(KEY.encode(), [event("rejected")])
    page.goto(server.url)
    for box, text in [
        ("relevances", FEATURE),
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


def test_it_follows_the_daemon_from_empty_to_promoted_to_gone(page):
    with ExitStack() as stack:
        server = Server(stack)
        server.monitor.set_state("connecting")
        page.goto(server.url)
        expect(page.locator("#problem")).to_contain_text("not in touch with the broker")
        server.monitor.set_state("running")
        scores = {"live": {"loss": 0.2, "nodes": 900}, "challenger": {"loss": 0.1, "nodes": 400}}
        history = [{"best_fitness": 0.5}, {"best_fitness": 0.7}]
        server.monitor.events(None, [event("drift"), event("promoted", history=history, **scores)])
        expect(page.locator("#decisions")).to_contain_text("900 → 400")
        expect(page.locator("#decisions .spark")).to_have_count(1)
        server.feed(*blobs(200))
        expect(page.locator("#tiles")).to_contain_text(f"{server.monitor.status().accuracy:.1%}")
        expect(page.locator("#quality .series.accent")).to_have_count(1)
        expect(page.locator("#quality .mark.good, #quality .mark.warn")).to_have_count(2)
        expect(page.locator("#problem")).to_be_hidden()
    expect(page.locator("#state")).to_have_text("no answer")


def test_a_regressors_page_opens_with_the_token_as_the_password(serve, page):
    server = serve(regression=True, token="s3cret").feed(*blobs(200, (0.0, 5.0, 10.0)))
    page.goto(server.url.replace("//", "//anyone:s3cret@"))
    expect(page.locator("#quality-title")).to_have_text("Mean absolute error")
    expect(page.locator("#map-legend span")).to_have_count(3)
    expect(page.locator("#recall-card")).to_be_hidden()


def test_a_typed_key_chooses_the_model(serve, page):
    server = serve(per_key=True).feed(*blobs(50), b"first").feed(*blobs(50, ("up", "down")), b"a&b c")
    page.goto(server.url)
    expect(page.locator("#map-legend")).to_contain_text("left")
    page.locator("#key").fill("a&b c")
    page.keyboard.press("Enter")
    expect(page.locator("#map-legend")).to_contain_text("down")
