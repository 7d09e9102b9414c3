"""The whole product in headless Chromium: a real server, its estimating worker, and the real compiler."""

import importlib.util
import shutil

import pytest

from harness.fleet import PATIENCE, STEADY
from harness.needs import require
from tests.service import samples
from tests.service.fleet import Fleet

NAME = "<img src=x onerror=alert(1)>"
SPEC = f"""\
name: "{NAME}"
inputs:
  x: f32[T, 96]
sizes: {{T: [8, 64]}}
program: |
  y = sum(x * x, -1)
outputs: [y]
"""


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    require(chromium and importlib.util.find_spec("playwright"), "Chromium and playwright are not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page()
        page.set_default_timeout(1000 * PATIENCE)
        yield page
        browser.close()


def test_a_spec_is_submitted_watched_and_opened(page, tmp_path):
    troubles, requests, loads = [], [], []
    page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
    page.on("pageerror", lambda error: troubles.append(str(error)))
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url))
    page.on("framenavigated", lambda frame: loads.append(frame.url))
    with Fleet(tmp_path, **STEADY) as fleet:
        origin = fleet.serve().url
        page.goto(origin)
        page.get_by_role("link", name="Start from an example").click()
        page.select_option("#example", "softmax")
        assert "name: softmax" in page.input_value("#spec")
        page.fill("#spec", SPEC)
        page.fill("[name=trials]", "10")
        page.select_option("[name=mode]", "estimate")
        page.press("#spec", "Control+Enter")
        page.wait_for_selector("#state .queued")

        loads.clear()
        fleet.command("worker", "--estimate")
        assert page.inner_text("#state :is(.done, .failed)") == "done", page.inner_text("#summary")
        trials = int(page.inner_text(".progress b >> nth=0"))
        assert page.locator(".chart .scatterlayer .point").count() == trials > 10
        page.wait_for_selector("#knobs :is(.bars, :text('Too few'))")
        assert not loads

        page.click("#open")
        for chart in ("bandwidth", "time"):
            page.wait_for_selector(f"[data-chart={chart}] .scatterlayer .point >> nth=1")
        assert page.inner_text("h1") == NAME and "__global__" in page.inner_text("#code")
        page.click("#code a:text-is('plan')")
        page.wait_for_selector("#code h2:has-text('plan')")
        page.click("#theme")
        assert page.get_attribute("html", "data-theme") == "dark"

        one_size = {**samples.spec("=1+1"), "sizes": {"T": 8}}
        page.goto(f"{origin}/ops/{fleet.wait(fleet.submit(document=one_size, trials=1))['op']}")
        for chart in ("bandwidth", "time"):  # the default, the winner and a copy
            page.wait_for_selector(f"[data-chart={chart}] .barlayer .bartext >> nth=2")

        page.set_viewport_size({"width": 400, "height": 800})
        for path in (page.url.removeprefix(origin), "/", "/jobs", "/workers", "/submit"):
            page.goto(origin + path)
            assert page.evaluate("document.documentElement.scrollWidth") <= 400, path
    assert not troubles
    assert all(url.startswith((f"{origin}/", "data:", "blob:")) for url in requests)
