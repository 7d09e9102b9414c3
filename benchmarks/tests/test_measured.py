from pathlib import Path

from benchmarks.measured import tables

ROOT = Path(__file__).parents[2]


def test_the_performance_page_gives_every_measured_case():
    page = (ROOT / "docs/performance.md").read_text()
    summary, cases = tables(ROOT / "benchmarks/results/h200.trials.jsonl.gz")
    assert summary in page and cases in page
