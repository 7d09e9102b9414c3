"""Search, names and tags."""

import csv
import io
import json
import random
import re

import pytest
import sqlalchemy as sa

import warptune
from tests.dashboard.data import make_stale, spec, tuned
from tests.dashboard.site import Page
from tests.service import samples
from warptune.wire import DeleteRequest, JobRequest
from warptune_service.dashboard.pages import results
from warptune_service.store import browse, listing, tables

LLAMA = {
    **spec("Llama_Größe"),
    "inputs": {"x": "bf16[N, 1024]"},
    "scalars": {"eps": 1e-5},
    "sizes": {"N": [512]},
}


def label(site, document, *tags, **options):
    job, _ = site.service.submit(JobRequest(spec=document, mode="measure", tags=list(tags), **options))
    return site.service.cancel(job.id)


def test_every_cell_of_a_row_finds_it(either_site):
    site, figures = either_site, {"default_us": 61.0, "copy_us": 40.0, "least_bytes": 10**8}
    samples.finish(site.service, samples.spec("other", 7, values=[81920]), "measure", "h200", sizes=(81920,))
    samples.finish(site.service, samples.spec(values=[8192]), target="l4", sizes=(8192,), microseconds=46.34, **figures)
    label(site, samples.spec(), "Model-7")
    row = Page(site.get("/")).html.partition("<tbody>")[2].partition("</tr>")[0]
    cells = [re.sub("<[^>]*>", "", cell) for cell in re.findall("<td.*?</td>", row, re.DOTALL)]
    del cells[-2:]  # both have that strategy, and were tuned just now
    assert len(cells) == 8 and "~46.3" in cells[4]
    for text in (*cells, "\t".join(cells), "T=8192", "L4", "model-7", "f32[T, 64] T=8192", "f32[T, 6..."):
        assert Page(site.get("/", params={"q": text})).names == ["sum"], text
    assert Page(site.get("/?q=made_up")).names == ["sum", "other"] and not Page(site.get("/?q=m_de")).names


def test_the_tiles_count_what_the_search_finds(full):
    assert Page(full.get("/")).tiles == {"measured": 2, "estimated": 2, "stale": 0}
    assert Page(full.get("/?q=T%3D64&evidence=stale")).tiles == {"measured": 1, "estimated": 1, "stale": 0}
    assert Page(full.get("/?target=l4")).tiles == {"measured": 0, "estimated": 2, "stale": 0}
    assert re.search(r'value="h900" selected', Page(full.get("/?target=h900")).html)


def test_paging_visits_every_result_once_and_the_listing_keeps_in_step(either_site, monkeypatch):
    site, rng = either_site, random.Random(0)
    for number in range(14):
        width = number % 11
        figures = {"microseconds": rng.choice([1.0, 2.0, 3.0]), "default_us": rng.choice([None, 4.0]), "number": number}
        document = samples.spec(f"op{width}{rng.choice('ab')}", width + 1)
        job = samples.finish(site.service, document, rng.choice(["measure", "estimate"]), **figures)
        if number % 5 == 0:
            make_stale(site.service, job)
    site.service.delete(DeleteRequest(ops=[job.op]))
    for query in ({"sort": sort, "order": order} for sort in browse.SORTS for order in ("asc", "desc")):
        monkeypatch.setattr(results, "PAGE_SIZE", 50)
        whole = Page(site.get("/", params=query)).names
        monkeypatch.setattr(results, "PAGE_SIZE", 3)
        pages = [Page(site.get("/", params={**query, "page": n + 1})).names for n in range(-(-len(whole) // 3))]
        assert len(whole) > 6 and [name for page in pages for name in page] == whole
        # With a search, the rows are sorted without the index.
        assert Page(site.get("/", params={**query, "q": "op", "page": 2})).names == pages[1]
    with site.service.db.write() as connection:
        kept = set(connection.execute(sa.select(tables.listing)))
        listing.rebuild(connection)
        assert kept == set(connection.execute(sa.select(tables.listing)))


def test_each_name_of_an_op_can_be_found_and_shows_its_own_spec(either_site):
    site = either_site
    first, second = tuned(site.service, spec()), tuned(site.service, LLAMA)
    assert first.op == second.op and Page(site.get("/?q=norm")).names == ["norm"] * 3
    found = Page(site.get("/", params={"q": "llama_GRÖSSE n=64"}))
    assert found.names == [LLAMA["name"]] and "bf16[N, 1024] N=64" in found.words
    for link in (found.links[LLAMA["name"]], Page(site.get(f"/jobs/{second.id}")).links["Open the op"]):
        page = Page(site.get(link))
        assert "eps=1e-05" in page.words and "0.5" not in page.words.partition("Use it")[2].partition("Winning")[0]
        assert "eps: 1.0e-05" in site.get(page.links["Spec"]).text and "1.0e-05" in site.get(page.links["Tune"]).text
        assert json.loads(site.get(page.links["Bundle"]).text)["ops"][0]["spec"]["name"] == LLAMA["name"]
    assert "eps=0.5" in Page(site.get(page.links["norm"])).words


def test_versions_of_one_name_can_be_told_apart_and_a_shown_key_is_an_address(site):
    old = samples.finish(site.service)
    new = samples.finish(site.service, {**samples.spec(), "program": "y = max(x, -1)"})
    assert f"sum {new.op[:8]}" in Page(site.get("/")).words and f"sum {old.op[:8]}" in Page(site.get("/jobs")).words
    page = Page(site.get(f"/ops/{new.op[:16]}"))
    assert "max(x" in page.words and old.op[:8] in page.words.partition("Other ops of this name")[2]


def test_a_tags_page_shows_what_is_missing_or_stale_and_links_to_its_bundle(either_site, tmp_path):
    site = either_site
    tuned(site.service, spec())
    tuned(site.service, spec(), "estimate", "l4")
    make_stale(site.service, tuned(site.service, spec("old", 512)))
    samples.finish(site.service, samples.spec("untagged"))
    for document in ({**LLAMA, "sizes": {"N": [64, 512]}}, spec("old", 512), samples.spec("never", 5)):
        label(site, document, "llama")
    page = Page(site.get(Page(site.get("/tags")).links["llama"]))
    assert page.tiles == {"measured": 1, "estimated": 0, "stale": 2, "missing": 2} and "N=512missing" in page.words
    assert sorted(page.names) == [LLAMA["name"], "never", "old"]
    assert Page(site.get("/tag?name=llama&show=stale")).names == ["old"]
    assert Page(site.get("/tag?name=llama&target=l4")).tiles == {
        "measured": 0,
        "estimated": 1,
        "stale": 0,
        "missing": 4,
    }
    (tmp_path / "bundle.json").write_bytes(site.get(page.links["Bundle"]).content)
    assert warptune.load_bundle(tmp_path / "bundle.json").lookup(spec(), "h100-sxm", True).evidence == "measured"
    assert "untagged" not in (tmp_path / "bundle.json").read_text()
    assert set(Page(site.get("/?tag=llama")).names) == {LLAMA["name"], "old"}
    assert set(Page(site.get("/jobs?tag=llama")).names) == {LLAMA["name"], "old", "never", "norm"}
    Page(site.get("/tag?name=llam"), 404)


def test_a_tag_is_plain_text_everywhere(site):
    tags = ["=1+1", "..", "a/b?c#d%2F+", '<img src=x onerror=alert(1)> "größe", 模型', "a  b"]
    typed = ", ".join('"{}"'.format(tag.replace('"', '""')) for tag in tags)
    tuned(site.service, spec(), trials=1)
    Page(site.post("/submit", data={"spec": json.dumps(spec()), "mode": "measure", "tags": typed + ","}))
    for tag in tags:
        page = Page(site.get(Page(site.get("/tags")).links[tag]))
        assert tag in page.text and page.names == ["norm"] and not page.values("onerror")
        filtered = Page(site.get("/", params={"tag": tag}))
        assert len(filtered.names) == 2 and tag in filtered.values("value") and not filtered.values("onerror")
        header = site.get(page.links["Bundle"]).raise_for_status().headers["content-disposition"]
        assert re.fullmatch(r'attachment; filename="\w+\.bundle\.json"', header, re.ASCII)


@pytest.mark.parametrize("tag", ["=1+1", "@größe"])
def test_a_spreadsheet_runs_no_tag(site, tag):
    job = tuned(site.service, spec(), trials=1)
    label(site, spec(), tag)
    assert next(csv.DictReader(io.StringIO(site.get(f"/jobs/{job.id}/trials.csv").text)))["tags"] == f"'{tag}"
