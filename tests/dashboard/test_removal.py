from tests.dashboard.data import spec, tuned
from tests.dashboard.site import Page


def form_of(page):
    return {field["name"]: field["value"] for _, field in page.tags if field.get("type") == "hidden"}


def test_delete_says_what_will_go_and_then_removes_just_that(either_site):
    site = either_site
    doomed, _ = tuned(site.service, spec()), tuned(site.service, spec("kept", 512))
    tuned(site.service, spec("alias"), "estimate", "l4")
    asked = Page(site.get(Page(site.get(f"/ops/{doomed.op}")).links["Delete…"]))
    assert "4 results, of which 4 best (2 measured) 2 jobs 8 trials all of its names: norm, alias" in asked.words
    assert len(Page(site.get("/")).names) == 6
    assert "2 jobs 8 trials" in Page(site.post(asked.values("action")[0])).words
    assert Page(site.get("/")).names == ["kept"] * 2
    Page(site.get(f"/ops/{doomed.op}"), 404)


def test_prune_removes_no_more_than_it_said_and_leaves_the_ops_page_whole(either_site):
    site = either_site
    job = tuned(site.service, spec())
    assert "No job ended more than 30d ago" in Page(site.get("/prune")).words
    assert "such as 30d" in Page(site.get("/prune?older_than=30"), 422).words
    asked = Page(site.get("/prune?older_than=0s"))
    assert "1 ended job 4 trials" in asked.words
    later = tuned(site.service, spec("later", 512))
    Page(site.post("/prune", data={"older_than": "0s"}), 422)
    assert "1 ended job 4 trials" in Page(site.post("/prune", data=form_of(asked))).words
    assert [kept.id for kept in site.service.jobs().items] == [later.id]
    page = Page(site.get(f"/ops/{job.op}"))
    assert "__global__" in page.words and "have been pruned" in page.words and job.id not in page.html


def test_removing_needs_a_write_token(site):
    job, delete = tuned(site.service, spec(), trials=1), "/ops/{}/delete"
    form = form_of(Page(site.get("/prune?older_than=0s")))
    site.post("/signin", data={"token": site.service.create_token("read")[1]})
    assert "Delete…" not in Page(site.get(f"/ops/{job.op}")).links and "prune" not in site.get("/jobs").text
    assert "can only read" in Page(site.get(delete.format(job.op))).words
    assert [site.post(path, data=form).status_code for path in ("/prune", delete.format(job.op))] == [403, 403]
    assert site.service.job(job.id).state == "done"
