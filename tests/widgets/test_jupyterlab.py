import json
import os
import threading

import pytest
from playwright.sync_api import expect

import toolexp as tx
from tests.widgets.conftest import HOSTILE, reply
from tests.widgets.lab import BROWSER, PATIENCE, notebook, until

pytestmark = pytest.mark.skipif(not (BROWSER or os.environ.get("CI")), reason="needs Chromium")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def test_build_stop_resume_and_explore(suite, server, tmp_path):
    assert BROWSER, "CI must install Chromium"
    stopped = threading.Event()

    def script(body):
        if len(server.requests) == 8:  # hang here until the run has been stopped
            stopped.wait(PATIENCE)
        return reply(body)

    server.script = script
    cell = f"""import toolexp as tx
suite = tx.Suite.load("tools.json", "cases.json")
display(suite)
tx.builder(suite, models={ {HOSTILE: server.model(concurrency=1)}!r})"""
    with notebook(tmp_path, [cell]) as page:
        builder = page.locator(".tx-panel").first
        expect(builder).to_contain_text("10 trials, 0 cached")
        button(builder, "none").nth(1).click()  # the description
        expect(builder).to_contain_text("20 trials, 0 cached")
        button(builder, "Run").click()
        expect(builder).to_contain_text("7 of 20 trials")
        until(lambda: len(server.requests) == 8)
        button(builder, "Stop").click()
        expect(builder).to_contain_text("20 trials, 7 cached")
        stopped.set()
        button(builder, "Resume").click()
        expect(builder).to_contain_text("Done: 13 new replies")
        # Only the request that Stop cut off went out twice.
        assert (len(server.requests), len(set(map(json.dumps, server.requests)))) == (21, 20)
        button(builder, "Save grid").click()
        expect(builder).to_contain_text("Saved")
        assert tx.Grid.load("data/grids/my-grid.toml").plan().cached == 20

        explorer = builder.locator(".tx-panel")
        drawn = explorer.locator("img").get_attribute("src")
        explorer.locator("select").nth(1).select_option("called")
        button(explorer, "k0").click()
        code = "tx.plot.curve(trials[trials['kind'].isin(['k1'])], 'called', x='description')"
        expect(explorer.locator(".tx-code")).to_have_text(code)
        expect(explorer.locator("img")).not_to_have_attribute("src", drawn)
        cells, trials = explorer.locator(".tx-rows").all()
        button(cells, "Open row 2").click()
        expect(trials).to_contain_text("description=none")
        button(trials, "Open row 1").click()
        cards = explorer.locator(".tx-cards > div")
        expect(cards).to_contain_text(f"1: send_email {HOSTILE}")
        expect(cards).to_contain_text("no_call")
        button(explorer, "Disagreements").click()
        expect(cells).to_contain_text("1–4 of 4")
        button(cells, "Open row 1").click()
        expect(cards).to_contain_text(["send_email({})", "no_call"])

        expect(button(builder, HOSTILE)).to_be_visible()
        expect(page.locator(".jp-RenderedHTML").first).to_contain_text(HOSTILE)
        expect(page.locator(".jp-OutputArea :is(mjx-container, img[onerror])")).to_have_count(0)
        assert page.evaluate("window.hacked") is None
