"""The helpers that generated kernels call, cut down to those in use."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

_DEFINED = re.compile(r"(?:WT_FN [\w<>*: ]*?|struct |using |^template <.*> constexpr bool )(\w+)(?=\(| \{| =)", re.M)
_WORD = re.compile(r"[A-Za-z_]\w*")
_COMMENT = re.compile(r"//.*")
_HEADERS = ("primitives.cuh", "math.cuh", "storage.cuh")


@cache
def header(name: str) -> str:
    return (Path(__file__).parent / name).read_text(encoding="utf-8")


@cache
def _paragraphs() -> list[tuple[str, str, frozenset[str], frozenset[str]]]:
    """File, text, the names that it defines and the names that it mentions."""
    found = []
    for name in _HEADERS:
        for text in header(name).strip().split("\n\n"):
            code = _COMMENT.sub("", text)
            found.append((name, text, frozenset(_DEFINED.findall(code)), frozenset(_WORD.findall(code))))
    return found


def prelude_for(kernels: str) -> str:
    needed = set(_WORD.findall(kernels))
    chosen: dict[str, list[str]] = {name: [] for name in _HEADERS}
    for name, text, defines, mentions in reversed(_paragraphs()):  # a definition comes before its uses
        if not needed.isdisjoint(defines):
            needed |= mentions
            chosen[name].insert(0, text)
    primitives = "\n\n".join([header("types.cuh").strip(), *chosen["primitives.cuh"]])
    helpers = "\n\n".join(chosen["math.cuh"] + chosen["storage.cuh"])
    return (
        "#ifndef WARPTUNE_EMULATOR\n#define WT_FN __device__ __forceinline__\n"
        f"namespace wt {{\n{primitives}\n}}\n#endif\n\nnamespace wt {{\n{helpers}\n}}\nusing namespace wt;\n\n"
    )
