"""The helpers that generated kernels call, cut down to those in use.

A stored result goes stale when its source changes, so a new dtype must not change the source of kernels that do not
use it. A line of a header that ends in `// only with: i16 u16` is left out unless the kernels load, store or shuffle
one of those dtypes. `any` stands for all but `FIRST_DTYPES`, whose branches every kernel has. The list may also
name the helpers of a bitcast, and the line then goes to the kernels that call one.
"""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from ..core.dtypes import DType

_DEFINED = re.compile(
    r"(?:(?:WT_FN|__device__) [\w<>*: ]*?|struct |using |^template <.*> constexpr bool )(\w+)(?=\(| \{| =)", re.M
)
_WORD = re.compile(r"[A-Za-z_]\w*")
_COMMENT = re.compile(r"//.*")
_CONDITION = re.compile(r"// only with: (.*)")
_MOVED = re.compile(r"\b\w+(?=\*)|(?<=<)\w+")  # the type of a pointer, or of a template
_HEADERS = ("primitives.cuh", "math.cuh", "fast_f64.cuh", "storage.cuh")

FIRST_DTYPES = frozenset({"bool", "i8", "u8", "i32", "i64", "fp8", "f16", "bf16", "f32", "f64"})  # never add to these
_LATER_DTYPES = {dtype.value: dtype for dtype in DType if dtype.value not in FIRST_DTYPES}
_BITCASTS = frozenset(f"{dtype}_{way}_bits" for dtype in DType for way in ("to", "from"))


@cache
def header(name: str) -> str:
    return (Path(__file__).parent / name).read_text(encoding="utf-8")


@cache
def _paragraphs(moved: frozenset[str]) -> list[tuple[str, str, frozenset[str], frozenset[str]]]:
    """File, text, the names that it defines and the names that it mentions."""
    found = []
    for name in _HEADERS:
        lines = [line for line in header(name).strip().split("\n") if _is_needed(line, moved)]
        for text in "\n".join(lines).split("\n\n"):
            code = _COMMENT.sub("", text)
            found.append((name, text, frozenset(_DEFINED.findall(code)), frozenset(_WORD.findall(code))))
    return found


def _is_needed(line: str, moved: frozenset[str]) -> bool:
    condition = _CONDITION.search(line)
    if condition is None:
        return True
    return not moved.isdisjoint(_LATER_DTYPES) if condition[1] == "any" else not moved.isdisjoint(condition[1].split())


def _choose(needed: set[str], moved: frozenset[str]) -> dict[str, list[str]]:
    """By header, the paragraphs that define those names and what they use in turn."""
    chosen: dict[str, list[str]] = {name: [] for name in _HEADERS}
    for name, text, defines, mentions in reversed(_paragraphs(moved)):  # a definition comes before its uses
        if not needed.isdisjoint(defines):
            needed = needed | mentions
            chosen[name].insert(0, text)
    return chosen


def host_helpers(code: str) -> str:
    """Those of math.cuh, as functions of the host."""
    needed = set(_WORD.findall(code))
    later = [dtype.declaration for name, dtype in _LATER_DTYPES.items() if name in needed]
    declarations = [declaration for declaration in later if declaration not in header("types.cuh")]
    return "\n\n".join(declarations + _choose(needed, frozenset())["math.cuh"]).replace("WT_FN", "static inline")


def prelude_for(kernels: str) -> str:
    needed = set(_WORD.findall(kernels))
    later = [dtype for name, dtype in _LATER_DTYPES.items() if needed & {name, f"{name}_to_bits", f"{name}_from_bits"}]
    moved = frozenset(_LATER_DTYPES.keys() & _MOVED.findall(kernels) if later else ()) | (_BITCASTS & needed)
    declarations = [dtype.declaration for dtype in later if dtype.declaration not in header("types.cuh")]
    chosen = _choose(needed, moved)
    primitives = "\n\n".join([header("types.cuh").strip(), *chosen["primitives.cuh"]])
    helpers = "\n\n".join(declarations + chosen["math.cuh"] + chosen["fast_f64.cuh"] + chosen["storage.cuh"])
    return (
        "#ifndef WARPTUNE_EMULATOR\n#define WT_FN __device__ __forceinline__\n"
        f"namespace wt {{\n{primitives}\n}}\n#endif\n\nnamespace wt {{\n{helpers}\n}}\nusing namespace wt;\n\n"
    )
