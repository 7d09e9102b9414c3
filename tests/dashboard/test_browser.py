"""The pages in headless Chromium. All the tests share one browser and one real server."""

import importlib.util
import re
import shutil
import time

import pytest

from harness.fleet import PATIENCE, STEADY, until
from harness.needs import require
from tests.dashboard.data import spec, tuned
from tests.service import samples
from tests.service.fleet import Fleet
from warptune.wire import DeleteRequest, JobRequest
from warptune_service.service import Service
from warptune_service.settings import load_settings
from warptune_service.store import tables, tokens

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


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    require(chromium and importlib.util.find_spec("playwright"), "Chromium and playwright are not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def fleet(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    db = f"sqlite:///{folder}/warptune.db"
    with Fleet(folder, db=db, max_requests_per_second=0, **STEADY) as fleet:
        fleet.origin = fleet.serve().url
        with Service(load_settings(db=db, db_timeout_seconds=60)) as fleet.service:
            yield fleet


@pytest.fixture
def service(fleet):
    """The server's database, emptied after each test."""
    yield (service := fleet.service)
    if keys := [op.op for op in service.ops().items]:
        service.delete(DeleteRequest(ops=keys))
    with service.db.write() as connection:
        had_tokens = connection.execute(tables.tokens.delete()).rowcount
    time.sleep(tokens.CACHE_SECONDS if had_tokens else 0)


@pytest.fixture(scope="module")
def context(browser, fleet):
    return browser.new_context(base_url=fleet.origin)


@pytest.fixture
def page(context, fleet, service):
    """Fails its test on a script error, a dialog or a request to another host. It has no charts, which are slow."""
    page, troubles = context.new_page(), []
    page.set_default_timeout(1000 * PATIENCE)
    page.route("**/assets/plotly.js", lambda route: route.fulfill(content_type="text/javascript", body=""))
    page.on("console", lambda m: m.type == "error" and "status of 4" not in m.text and troubles.append(m.text))
    page.on("pageerror", lambda error: troubles.append(str(error)))
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda r: r.url.startswith((f"{fleet.origin}/", "data:", "blob:")) or troubles.append(r.url))
    yield page
    page.close()
    context.clear_cookies()
    assert not troubles


def queued(service, document=None, **options):
    return service.submit(JobRequest(spec=document or spec(), mode="measure", **options))[0]


def names(page):
    return page.locator("td.name > a").all_inner_texts()


def shows(page, *expected):
    until(lambda: names(page) == list(expected))


def focused(page):
    return page.evaluate("document.activeElement.id || document.activeElement.textContent")


def two_results(service):
    samples.finish(service, samples.spec("alpha", 10), "measure", "l4")
    samples.finish(service, samples.spec("beta", 11), "measure", "h200")


def test_a_spec_is_submitted_watched_and_opened(page, fleet):
    page.unroute("**/assets/plotly.js")
    page.goto("/")
    page.get_by_role("link", name="Start from an example").click()
    page.select_option("#example", "softmax")
    assert "name: softmax" in page.input_value("#spec")
    page.fill("#spec", SPEC)
    page.fill("[name=trials]", "10")
    page.select_option("[name=mode]", "estimate")
    page.press("#spec", "Control+Enter")
    page.wait_for_selector("#state .queued")

    page.evaluate("window.neverReloaded = true")
    worker = fleet.command("worker", "--estimate")
    assert page.inner_text("#state :is(.done, .failed)") == "done", page.inner_text("#summary")
    trials = int(page.inner_text(".progress b >> nth=0"))
    assert page.locator(".chart .scatterlayer .point").count() == trials > 10
    page.wait_for_selector("#knobs :is(.bars, :text('Too few'))")
    assert page.evaluate("window.neverReloaded")

    name = page.inner_text("#worker a")
    page.click("#worker a")
    assert name in page.inner_text("tr:target")
    page.go_back()
    page.click("#open")
    for chart in ("bandwidth", "time"):
        page.wait_for_selector(f"[data-chart={chart}] .scatterlayer .point >> nth=1")
    assert page.inner_text("h1") == NAME and "__global__" in page.inner_text("#code")
    page.click("#code a:text-is('plan')")
    page.wait_for_selector("#code h2:has-text('plan')")
    assert page.locator("[data-chart=time] .point").count() > 1
    page.click("#theme")
    assert page.get_attribute("html", "data-theme") == "dark"

    one_size = {**samples.spec("=1+1"), "sizes": {"T": 8}}
    page.goto(f"/ops/{fleet.wait(fleet.submit(document=one_size, trials=1))['op']}")
    worker.kill_all()
    for chart in ("bandwidth", "time"):  # the default, the winner and a copy
        page.wait_for_selector(f"[data-chart={chart}] .barlayer .bartext >> nth=2")


@pytest.mark.long
def test_no_page_is_wider_than_a_phone(page, service):
    job, _ = service.submit(JobRequest(spec=spec("w" * 200), mode="measure", tags=["t" * 100]))
    tuned(service, spec("short"))
    page.set_viewport_size({"width": 360, "height": 800})
    op = f"/ops/{job.op}"
    for path in ("/", "/jobs", f"/jobs/{job.id}", op, f"{op}/delete", f"/tag?name={'t' * 100}", "/submit", "/language"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_a_click_on_cancel_outlasts_live_updates(page, service):
    job = queued(service)
    page.goto(f"/jobs/{job.id}")
    page.hover("#cancel")
    page.mouse.down()
    samples.claim(service, job.id).record(samples.trial(0, (64,), measured=True))
    page.wait_for_event("requestfinished", lambda request: request.resource_type == "fetch")
    page.wait_for_timeout(1200)
    page.mouse.up()
    page.wait_for_selector("#state .cancelled")


@pytest.mark.parametrize("wait", [False, True], ids=["double click", "once the page is back"])
def test_a_second_click_on_cancel_requeues_nothing(page, service, wait):
    page.goto(f"/jobs/{queued(service).id}")
    box = page.locator("#cancel").bounding_box()
    place = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.click(*place, click_count=1 if wait else 2)
    page.wait_for_selector("#again")
    if wait:
        assert not page.evaluate("([x, y]) => document.elementFromPoint(x, y).closest('a, button')", place)
    assert [job.state for job in service.jobs().items] == ["cancelled"]


def test_a_job_that_ends_leaves_the_focus_on_cancel_and_a_selection_as_it_was(page, service):
    job = queued(service)
    page.goto(f"/jobs/{job.id}")
    page.focus("#cancel")
    page.evaluate("getSelection().selectAllChildren(document.getElementById('waiting'))")
    text = page.evaluate("String(getSelection())")
    service.cancel(job.id)
    page.wait_for_selector("#again")
    assert focused(page) == "cancel" and page.evaluate("String(getSelection())") == text and "no live worker" in text
    page.click("h1")
    page.wait_for_selector("#cancel, #waiting", state="detached")


def test_new_rows_leave_typed_text_and_a_focused_link_alone(page, service):
    two_results(service)
    queued(service)  # which makes the page update often
    page.goto("/")
    page.fill("#search", "half a wo")
    page.focus("a:text-is('alpha')")
    samples.finish(service, samples.spec("gamma", 12))
    samples.finish(service, samples.spec("alpha", 10), "measure", "l4", number=1, microseconds=1.0)  # it moves up
    shows(page, "alpha", "gamma", "beta")
    assert focused(page) == "alpha" and page.input_value("#search") == "half a wo"


def test_a_refused_token_stops_updates_and_keeps_typed_text(page, service):
    two_results(service)
    queued(service)
    page.goto("/")
    page.fill("#search", "half a wo")
    service.create_token("read")
    assert page.inner_text("#offline:visible") == "signed out" and page.input_value("#search") == "half a wo"


def test_back_leaves_the_controls_and_the_table_in_agreement(page, service):
    def controls():
        return page.input_value("#search"), page.input_value("#target")

    two_results(service)
    page.goto("/")
    page.fill("#search", "a")
    page.press("#search", "Enter")
    page.select_option("#target", "l4")
    shows(page, "alpha")
    page.click("#sort-name")
    page.wait_for_selector("[aria-sort] #sort-name")
    page.fill("#search", "never sent")
    page.click("nav a:text-is('Workers')")
    page.wait_for_selector("#queue")
    page.go_back()
    until(lambda: controls() == ("a", "l4"))
    page.go_back()
    page.go_back()
    shows(page, "beta", "alpha")
    assert controls() == ("a", "")
    page.go_back()
    until(lambda: controls() == ("", ""))


def test_an_arrow_key_applies_a_filter_and_keeps_the_focus(page, service):
    two_results(service)
    page.goto("/")
    page.focus("#target")
    for expected in ("beta", "alpha"):
        page.keyboard.press("ArrowDown")
        shows(page, expected)
        assert focused(page) == "target" and page.inner_text("#tile-measured strong") == "1"


def test_a_jobs_size_picker_follows_back_and_chooses_the_csv(page, service):
    page.goto(f"/jobs/{tuned(service, spec()).id}")
    page.select_option("#sizes", "64")
    until(lambda: page.locator("#trials tbody tr").count() == 2)
    with page.expect_download() as download:
        page.click("#csv")
    assert re.findall(r"T=\d+", download.value.path().read_text()) == ["T=64"] * 2
    page.go_back()
    until(lambda: page.locator("#trials tbody tr").count() == 4)
    assert page.input_value("#sizes") == ""


def test_a_typed_spec_outlives_a_sign_in_and_no_more(page, service):
    page.goto("/submit?example=softmax")
    page.fill("#spec", SPEC)
    page.fill("[name=trials]", "7")
    page.select_option("[name=mode]", "measure")
    (_, reader), (_, writer) = service.create_token("read"), service.create_token("write")
    page.click("#tune")
    for token in (reader, writer):
        page.fill("[name=token]", token)
        page.press("[name=token]", "Enter")
        page.wait_for_selector("#restored:visible")
        assert page.input_value("#spec") == SPEC
        page.click("#tune" if token == writer else ".notice a:text-is('Sign in')")
    page.wait_for_selector("#state")
    page.wait_for_load_state()  # the job page's script drops the draft
    assert [(job.name, job.trials) for job in service.jobs().items] == [(NAME, 7)]
    page.goto("/submit?example=softmax")
    assert "name: softmax" in page.input_value("#spec")


def test_the_field_or_line_at_fault_gets_the_focus(page):
    page.goto("/submit")
    page.fill("[name=trials]", "0")
    page.click("#tune")
    page.wait_for_selector("[name=trials][aria-invalid]:focus")
    assert not page.locator("#spec[aria-invalid]").count()
    page.fill("[name=trials]", "")
    page.fill("#spec", text := SPEC.replace("  y = ", "  v = x\ny = "))
    page.click("#tune")
    page.wait_for_selector(".faulty #spec:focus")
    assert page.evaluate("spec.selectionStart") == text.index("y = ")


@pytest.mark.long
def test_a_tag_leads_from_the_editor_to_its_page_and_its_op_can_be_deleted(page, service):
    tag = "../a/'größe' & <b>#1?"
    two_results(service)
    queued(service, samples.spec("alpha", 10), target="l4", trials=60)
    page.goto("/")
    page.click("a:text-is('alpha')")
    page.click(".actions a:text-is('Tune')")
    page.fill("[name=tags]", tag)
    page.select_option("[name=mode]", "measure")
    page.click("#tune")
    assert "already queued" in page.inner_text("#joined")
    page.click("a.tag")
    assert page.inner_text("#ops td.name > a") == "alpha" and page.inner_text("h1") == tag
    page.goto("/")
    page.select_option("#tag", tag)
    shows(page, "alpha")

    page.click("a:text-is('alpha')")
    page.click("#delete")
    assert "2 jobs, of which 1 queued" in page.inner_text("#removal") and len(service.ops().items) == 2
    page.dblclick("#confirm")
    page.wait_for_selector("h1:text('Deleted')")
    page.goto("/jobs")
    page.click("#prune")
    page.fill("#age", "0s")
    page.wait_for_selector("#counted", state="hidden")
    page.press("#age", "Enter")
    page.click("#confirm:text-is('Prune 1 job')")
    page.wait_for_selector("h1:text('Pruned')")
    page.goto("/")
    assert names(page) == ["beta"] and not service.jobs().items
