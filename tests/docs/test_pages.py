"""The manual names files that exist, and shows what the commands print."""

import re
import shlex
from pathlib import Path

import pytest

from tests.cli.running import warptune_command
from tests.docs.blocks import DOCS, blocks, write_file

ROOT = DOCS.parent
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.S | re.M)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists() and (not anchor or anchor in anchors(path)), f"{target}#{anchor}"


def test_the_contributors_page_names_real_files():
    named = re.findall(r"`(?:python )?(\w[\w/]*\.(?:py|cuh|md)|\w[\w/]*/)[` ]", (DOCS / "contributing.md").read_text())
    missing = [name for name in named if not any(ROOT.glob(name)) and not any(ROOT.glob(f"*/warptune*/**/{name}"))]
    assert len(named) > 20 and not missing


def test_the_contributors_page_shows_what_the_compiler_prints(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (_, spec), *transcripts = blocks(DOCS / "contributing.md")
    write_file(Path(), spec)
    assert transcripts
    for _, text in transcripts:
        command, *shown = text.splitlines()
        printed = warptune_command(*shlex.split(command)[2:]).out
        assert [line for line in shown if line not in printed] == [], printed
