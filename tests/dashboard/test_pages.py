import collections
import csv
import io
import itertools
import re
from pathlib import Path

import pytest

import warptune
from tests.dashboard.data import make_stale, spec, tuned
from tests.dashboard.site import Page
from tests.service import samples
from warptune.wire import JobRequest
from warptune_compiler.backend import STAGES
from warptune_service.dashboard.importance import knob_importances
from warptune_service.dashboard.pages import assets, results, submit
from warptune_service.dashboard.pages import job as job_page
from warptune_service.errors import Unavailable
from warptune_tuner import deadline

NAMES = ["<img src=x onerror=alert(1)>", "=1+1", '</script>"\r\nSet-Cookie: größe']


def test_an_empty_dashboard_says_what_to_do_first(site):
    assert "Tune your first op" in Page(site.get("/")).words and "/submit" in Page(site.get("/")).values("href")
    assert "warptune worker" in Page(site.get("/workers")).words


def test_results_can_be_searched_filtered_sorted_and_paged(either_site, monkeypatch):
    site = either_site
    rows = [("Slow 100%", "measure", "l4", 9.0), ("fast", "measure", "h200", 3.0), ("guess", "estimate", "l4", 1.0)]
    for width, (name, mode, target, time) in enumerate([*rows, ("old", "measure", "l4", 2.0)], 10):
        figures = {"microseconds": time, "default_us": 9.0, "copy_us": 1.0, "least_bytes": 6000}
        job = samples.finish(site.service, samples.spec(name, width), mode, target, **figures)
    make_stale(site.service, job)

    def names(**query):
        return Page(site.get("/", params=query)).names

    assert names() == ["old", "guess", "fast", "Slow 100%"]
    assert names(sort="name") == ["fast", "guess", "old", "Slow 100%"]
    # The estimate and the stale result have the lowest times, and still come last.
    assert names(sort="time") == ["fast", "Slow 100%", "guess", "old"]
    for figure in ("bandwidth", "share", "gain"):
        assert names(sort=figure) == ["Slow 100%", "fast", "guess", "old"]
    assert names(q="slow") == names(q="%") == names(target="l4", evidence="measured") == ["Slow 100%"]
    assert names(q="F32 11]") == ["fast"] and "f32[T, 11] T=8" in Page(site.get("/")).words
    assert names(q=job.op[:8]) == names(evidence="stale") == ["old"] and names(q="\0'") == []
    assert "measured 3.00 µs 2.00 33% 3.00\N{MULTIPLICATION SIGN}" in Page(site.get("/?q=fast")).words
    assert "estimated ~1.00 µs ~6.00 ~100%" in Page(site.get("/?q=guess")).words
    monkeypatch.setattr(results, "PAGE_SIZE", 3)
    assert names(page=2) == names(page=99) == ["Slow 100%"] and len(names(page="x", sort="?", order="?")) == 3


def test_an_op_page_shows_the_measured_winner_and_what_came_before(full):
    page, best = Page(full.get(f"/ops/{full.job.op}")), full.job.results[-1]
    for expected in ("bf16[T, 1024]", "8192 \N{MULTIPLICATION SIGN} 1024", "__global__", "Test GPU", "eps=0.5"):
        assert expected in page.words
    assert best.schedule["kernels"][0]["strategy"] in page.words
    assert "estimated ~" in page.words.partition("Earlier bests")[2]
    series = {(s["target"], s["standing"]): s["points"] for s in page.data("sizes-data")["series"]}
    assert set(series) == {("h100-sxm", "measured"), ("l4", "estimated")}
    assert [(p["x"], p["time"]["tuned"]) for p in series["h100-sxm", "measured"]][-1] == (8192, best.time_us)
    assert "no GPU has timed it" in Page(full.get(f"/ops/{full.job.op}?target=l4&sizes=64")).words


def test_every_stage_of_the_compiler_can_be_shown(full):
    pages = [Page(full.get(f"/ops/{full.job.op}", params={"stage": stage})) for stage in STAGES]
    assert [stage for stage, page in zip(STAGES, pages, strict=True) if "__global__" in page.words] == ["cuda"]
    assert len({page.html.partition('class="code long"')[2] for page in pages}) > 4


def test_the_downloads_work_with_the_sdk(full, tmp_path):
    for name in ("spec.yaml", "bundle.json", "source.cu"):
        (tmp_path / name).write_bytes(full.get(f"/ops/{full.job.op}/{name}").raise_for_status().content)
    kernel = warptune.load_bundle(tmp_path / "bundle.json").lookup(tmp_path / "spec.yaml", "h100-sxm", strict=True)
    assert kernel.evidence == "measured" and (tmp_path / "source.cu").read_text().endswith(kernel.source)


def test_the_source_states_its_sizes_and_launch_and_is_never_of_another_target(full):
    path, use = f"/ops/{full.job.op}/source.cu", full.job.results[0].kernels[0]
    head = full.get(f"{path}?target=h100-sxm&sizes=64").text.partition("\n\n")[0]
    assert "for h100-sxm at T=64" in head and re.search(rf"<<<{use.blocks}, {use.threads}, \d+>>>\(x, ", head)
    for query in ("target=h900", "target=h200", "target=l4&sizes=65"):
        assert "it has h100-sxm T=64" in Page(full.get(f"{path}?{query}"), 404).words
        assert "so this shows another" in Page(full.get(f"/ops/{full.job.op}?{query}")).words


def test_tune_and_spec_include_the_size_on_show(site):
    tuned(site.service, spec(), trials=1)
    later = tuned(site.service, {**spec(), "sizes": {"T": [512]}}, trials=1)
    tuned(site.service, spec(), trials=1)
    page = Page(site.get(Page(site.get(f"/jobs/{later.id}")).links["T=512"]))
    assert all("T: [64, 512, 8192]" in site.get(page.links[button]).text for button in ("Tune", "Spec"))
    Page(site.get(f"/submit?op={later.op}&sizes=1,2"), 422)


def test_an_op_page_gives_the_runners_up_and_says_when_the_default_won(site):
    times = iter([5.0, 9.0, 7.0])
    known = collections.defaultdict(lambda: next(times))
    job = tuned(site.service, {**spec(), "sizes": {"T": [64]}}, trials=3, time=known.__getitem__)
    page = Page(site.get(f"/ops/{job.op}"))
    assert "The default schedule won" in page.words
    assert re.findall(r"(\S+) µs", page.words.partition("Runners-up")[2].partition("CUDA")[0]) == ["7.00", "9.00"]
    times = iter([5.0, 2.0])
    known.clear()
    job = tuned(site.service, {**spec(width=512), "sizes": {"T": [64]}}, time=known.__getitem__)
    page = Page(site.get(f"/ops/{job.op}"))
    assert "won" not in page.words and re.search(r"5.00 µs\w+ \(the default\)", page.words)


def test_an_empty_size_has_no_bandwidth(site):
    figures = {"sizes": (0,), "microseconds": 1.0, "copy_us": 1.32, "least_bytes": 8192}
    job = samples.finish(site.service, samples.spec(values=[0]), **figures)
    for path in ("/", f"/ops/{job.op}", f"/jobs/{job.id}"):
        assert "~1.00 µs" in (words := Page(site.get(path)).words) and "132%" not in words and "8.19" not in words


def test_the_snippet_runs_in_an_empty_folder(site, tmp_path, monkeypatch):
    document = {**spec('a """\\n\\ größe"'), "program": spec()["program"] + '# \\t """\n'}
    job = tuned(site.service, document, trials=1)
    snippet = Page(site.get(f"/ops/{job.op}")).text.partition("Use itCopy")[2].partition("Winning")[0].strip()
    asked = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(warptune.Client, "lookup", lambda _, spec, target: asked.append((spec, target)))
    exec(snippet, {})
    assert asked == [(warptune.Spec(document), "h100-sxm")]


def test_the_first_pages_command_fetches_its_own_spec(site):
    url, name = re.search(r"curl -fsSO (\S+) warptune tune (\S+)", Page(site.get("/")).words).groups()
    site.service.create_token("read")
    assert url.endswith(f"/{name}") and warptune.Spec.parse(site.get(url).content).name == "rmsnorm"


def test_the_editor_links_to_the_language(site):
    page = Page(site.get(Page(site.get("/submit")).links["The spec language"]))
    anchors = {href[1:] for href in page.values("href") if href.startswith("#")}
    assert "keepdims" in page.words and anchors <= set(page.values("id"))
    assert not [href for href in page.values("href") if ".md" in href]


def test_a_schedule_that_this_release_refuses_still_has_a_page(site):
    job = samples.finish(site.service)
    assert "cannot use the schedule" in Page(site.get(f"/ops/{job.op}")).words


def test_code_that_takes_too_long_to_generate_leaves_the_rest_of_the_page(site, monkeypatch):
    job = tuned(site.service, spec(width=640), trials=1)
    monkeypatch.setattr("warptune_compiler.backend.describe", lambda *_: sum(1 for _ in itertools.count()))
    monkeypatch.setattr(deadline, "COMPILER_SECONDS", 0.001)  # for the second try, in a child process
    page = Page(site.get(f"/ops/{job.op}"))
    assert "The code cannot be shown" in page.words and "Best results" in page.words and "__global__" not in page.words


def test_a_job_page_plots_every_trial_and_gives_the_reason_for_failures(full):
    path = f"/jobs/{full.job.id}"
    points = Page(full.get(path)).data("trials-data")["points"]
    assert [point[0] for point in points] == list(range(24)) and [point[2] for point in points].count("fault") == 2
    assert len(Page(full.get(path, params={"sizes": "64"})).data("trials-data")["points"]) == 12
    assert Page(full.get(path, params={"show": "failed"})).words.count("scripted fault") == 2
    rows = list(csv.DictReader(io.StringIO(full.get(f"{path}/trials.csv").text)))
    assert [row["number"] for row in rows] == [str(n) for n in range(24)]
    assert (rows[5]["sizes"], rows[5]["time_us"], rows[5]["error"]) == ("T=64", "", "scripted fault")
    assert "%" in Page(full.get(f"{path}/knobs?sizes=8192")).words


def test_a_long_job_loses_only_the_labels_of_its_points(full, monkeypatch):
    def views():
        page = Page(full.get(f"/jobs/{full.job.id}?show=fastest"))
        points = [point[:4] for point in page.data("trials-data")["points"]]
        return points, page.words.partition("Proposed by")[2], full.get(f"/jobs/{full.job.id}/trials.csv").text

    monkeypatch.setattr(job_page, "PAGE_SIZE", 5)
    whole = views()
    monkeypatch.setattr(job_page, "MOST_LABELS", 3)
    monkeypatch.setattr(job_page, "CSV_BATCH", 7)
    assert views() == whole


def test_the_knob_that_decides_the_time_comes_first():
    kernels = [{"strategy": "s", "idle": n % 3, "decisive": n % 4, "same": 1} for n in range(48)]
    shares = knob_importances([({"plan": {}, "kernels": [kernel]}, 1.0 + kernel["decisive"]) for kernel in kernels])
    assert list(shares) == ["decisive", "idle"] and shares["decisive"] > 0.9
    for kernel in kernels[::2]:  # as if stored before the knob existed
        del kernel["idle"]
    shares = knob_importances([({"plan": {}, "kernels": [kernel]}, 1.0 + kernel["decisive"]) for kernel in kernels])
    assert next(iter(shares)) == "decisive"


def test_a_job_can_be_cancelled_and_tuned_again(site):
    job, _ = site.service.submit(JobRequest(spec=spec(), mode="measure", trials=7))
    assert "no live worker has a h100-sxm GPU" in Page(site.get("/workers")).words
    assert "no result yet" in Page(site.get(f"/ops/{job.op}")).words
    assert "cancelled" in Page(site.post(f"/jobs/{job.id}/cancel")).words
    again = site.service.job(site.post(f"/jobs/{job.id}/again").url.path.rpartition("/")[2])
    assert again.id != job.id and (again.op, again.state, again.trials, again.mode) == (job.op, "queued", 7, "measure")
    assert Page(site.get("/jobs?state=queued")).names == ["norm"]


def test_tuning_again_from_one_job_gives_new_candidates_each_time(site):
    job, seen = tuned(site.service, document := {**spec(), "sizes": {"T": [64]}}, trials=6), []
    for _ in range(2):
        site.post(f"/jobs/{job.id}/again")
        assert "no new one was made" in Page(site.post(f"/jobs/{job.id}/again")).words
        [again] = site.service.jobs(state="queued").items
        trials = site.service.trials(tuned(site.service, document, trials=6, seed=again.seed).id).items
        seen.append((again.seed, sum(not trial.reused for trial in trials) >= 4))
    assert seen == [(1, True), (2, True)]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("\n# a\ninputs: {x: 'f32[4]'}\nprogram: |\n  a = x\n\n  y = nope(a)\noutputs: y", 7),
        ("inputs: {x: 'f32[4]'}\nprogram: |\n\n  y = nope(x)\noutputs: y", 4),
        ("inputs: {x: 'f32[4]'}\nprogram:\n  - a = x\n  - y = nope(a)\noutputs: y", 4),
        ("inputs: {x: 'f32[4]'}\nprogram: y = nope(x)\noutputs: y", 2),
        ("inputs:\n  w: f32[4]\n  x: f33[4]\nprogram: y = x\noutputs: y", 3),
        ("inputs: {x: 'f32[4]'}\nprogram: |\n  a = x\ny = a\noutputs: y", 4),
        ("inputs: {x: 'f32[4]'}\nprogram: y = x\noutput: y", 3),
        ("inputs:\n  x: f32[4]\n  2w: f32[4]\nprogram: y = x\noutputs: y", 3),
        ("inputs: {x: 'f32[4]'}\nlayouts:\n  x:\n    stride: [1]\nprogram: y = x\noutputs: y", 4),
        ("inputs: {x: 'f32[4]'}\nname: 'open\nprogram: y = x\noutputs: y", 2),
        ("name: </textarea>\ninputs: a: b\nprogram: y = x", 2),
    ],
)
def test_a_refused_spec_comes_back_as_typed_with_its_line(full, text, line):
    page = Page(full.post("/submit", data={"spec": text.replace("\n", "\r\n"), "trials": "17"}), 422)
    assert page.values("data-line") == [str(line)] and f"\n{text}" in page.text and "17" in page.values("value")
    assert re.findall(r"[Ll]ine (\d+)", page.words) == [str(line)]


@pytest.mark.parametrize(
    "field",
    [{"trials": "many"}, {"trials": "0"}, {"seconds": "nan"}, {"target": "h900"}, {"tags": "t" * 101}, {"spec": ""}],
)
def test_a_bad_field_is_named_and_nothing_is_queued(full, field):
    page = Page(full.post("/submit", data={"spec": submit.examples()["softmax"], **field}), 422)
    assert next(iter(field)) in page.html.partition('id="fault"')[2].partition("</div>")[0]
    assert [given["name"] for _, given in page.tags if "aria-invalid" in given] == list(field)
    assert not full.service.jobs(state="queued").items


def test_the_editors_examples_are_the_projects():
    folder = Path(__file__).parents[2] / "examples"
    assert len(submit.examples()) > 5
    assert all(text == (folder / f"{name}.yaml").read_text() for name, text in submit.examples().items())


@pytest.mark.parametrize("name", NAMES)
def test_a_hostile_name_is_plain_text_everywhere(site, name):
    job = tuned(site.service, spec(name), trials=1)
    site.service.submit(JobRequest(spec=spec(name), mode="measure"))
    for path in ("/", "/jobs", "/workers", f"/jobs/{job.id}", f"/ops/{job.op}"):
        page = Page(site.get(path))
        assert name in page.text and not page.values("onerror") and "x" not in page.values("src")
    assert not Page(site.get(f"/submit?op={job.op}")).values("onerror")
    downloads = [f"/ops/{job.op}/{file}" for file in ("source.cu", "bundle.json", "spec.yaml")]
    for path in (*downloads, f"/jobs/{job.id}/trials.csv"):
        reply = site.get(path)
        assert re.fullmatch(r'attachment; filename="\w[\w.-]*"', reply.headers["content-disposition"], re.ASCII)
    cell = next(csv.DictReader(io.StringIO(reply.text, newline="")))["op"]
    assert cell == ("'=1+1" if name == "=1+1" else name)


@pytest.mark.parametrize("path", ["/ops/none", "/ops/%00/source.cu", "/jobs/<b>", "/jobs/none/trials.csv", "/<b>"])
def test_an_unknown_address_gets_a_page(full, path):
    page = Page(full.get(path), 404)
    assert "Not found" in page.words and "<b>" not in page.html


def test_an_outage_gets_a_styled_page_that_keeps_the_cause_private(site, monkeypatch):
    def down(*_):
        raise Unavailable("private-host refused")

    monkeypatch.setattr(site.service, "submit", down)
    page = Page(site.post("/submit", data={"spec": "# typed"}), 503)
    assert "# typed" in page.text and "unavailable" in page.words and "private-host" not in page.html
    monkeypatch.setattr(site.app.state.access, "identify", down)
    reply = site.get("/")
    assert "unavailable" in Page(reply, 503).words and "private-host" not in reply.text and reply.headers["retry-after"]
    assert site.get("/static/base.css").status_code == 200


def test_with_tokens_on_pages_need_a_sign_in_and_a_read_token_changes_nothing(site):
    job, _ = site.service.submit(JobRequest(spec=spec(), mode="measure"))
    (_, reader), (_, writer) = site.service.create_token("read"), site.service.create_token("write")
    assert site.get("/workers").url.path == "/signin"
    assert "unknown" in Page(site.post("/signin", data={"token": "wrong"}), 401).words
    reply = site.post("/signin", data={"token": reader, "next": "//elsewhere.example"}, follow_redirects=False)
    assert reply.headers["location"] == "/" and re.search("HttpOnly.*SameSite", reply.headers["set-cookie"])
    assert "cancel" not in Page(site.get(f"/jobs/{job.id}")).values("id")
    changes = ("/submit", f"/jobs/{job.id}/cancel", f"/jobs/{job.id}/again")
    assert [site.post(path).status_code for path in changes] == [403] * 3
    site.post("/signin", data={"token": writer})
    assert [site.post(p, headers={"Origin": "http://elsewhere.example"}).status_code for p in changes] == [403] * 3
    assert [(j.id, j.state) for j in site.service.jobs().items] == [(job.id, "queued")]
    assert "cancelled" in Page(site.post(changes[1])).words
    site.post("/signout")
    assert site.get("/").url.path == "/signin"


def test_pages_are_served_without_the_plotting_package(full, monkeypatch):
    monkeypatch.setattr(assets.importlib.util, "find_spec", lambda name: None)
    monkeypatch.setattr(assets, "_plotly", assets._plotly.__wrapped__)
    assert "not installed" in full.get("/assets/plotly.js").raise_for_status().text
