"""The manual's page on specs, for the editor to link to. `language.md` is a symbolic link to it."""

from __future__ import annotations

import functools
import itertools
import re
from pathlib import Path

from fastapi import Request, Response
from markdown_it import MarkdownIt
from markupsafe import Markup

from ..rendering import page_router, render

router = page_router()


@router.get("/language")
def language(request: Request) -> Response:
    return render(request, "language.html", manual=_manual())


@functools.cache
def _manual() -> Markup:
    parser = MarkdownIt("commonmark").enable("table")
    tokens = parser.parse(Path(__file__).parent.with_name("language.md").read_text(encoding="utf-8"))
    for before, token in itertools.pairwise(tokens):
        if before.type == "heading_open":
            before.attrSet("id", re.sub(r"[^\w-]", "", token.content.lower().replace(" ", "-")))
        for child in token.children or ():
            if child.type == "link_open" and not str(child.attrs["href"]).startswith("#"):
                child.attrs = {"title": f"docs/{child.attrs['href']} in the repository"}  # not served here
    return Markup(parser.renderer.render(tokens, parser.options, {}))
