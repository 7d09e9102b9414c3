"""Smaller versions of a task, for the emulator. Fixed sizes are compiled in, so each is a spec of its own."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from warptune_compiler.errors import SpecError
from warptune_compiler.frontend import parse_spec
from warptune_compiler.graph import Input, Map, Reduce, topological

from ..evaluation import Task

LEAST_EXTENT = 9  # the compiler plans shorter axes differently
_INTEGER = re.compile(r"(?<![\w.])\d+(?![\w.])")

Values = dict[str | int, int]
"""For each named size, and each integer that is written as a dimension: its value now."""


@dataclass(frozen=True)
class _Facts:
    work: int  # elements of the largest tensor, or of the largest value that is reduced
    reduced: tuple[int, ...]
    structure: tuple[object, ...]


def work(task: Task) -> int:
    return _facts(task).work


def _facts(task: Task) -> _Facts:
    symbols, nodes = task.op.symbols(task.sizes), topological(task.op.results)
    spans = [
        1 + sum((n.evaluate(symbols) - 1) * abs(s.evaluate(symbols)) for n, s in zip(t.shape, t.strides, strict=True))
        for t in task.op.tensors
    ]
    steps = [node for node in nodes if isinstance(node, Reduce) or (isinstance(node, Map) and node.op != "cast")]
    walked = [node.source if isinstance(node, Reduce) else node for node in nodes if isinstance(node, Reduce | Input)]
    walked += task.op.results
    structure = [
        (getattr(node, "op", ""), [min(extent.evaluate(symbols), LEAST_EXTENT) for extent in node.shape])
        for node in (*steps, *task.op.results)
    ]
    return _Facts(
        max([node.numel.evaluate(symbols) for node in walked] + [span // 4 for span in spans]),
        tuple(node.extent.evaluate(symbols) for node in nodes if isinstance(node, Reduce)),
        tuple(structure),
    )


def _halved(value: int) -> int:
    """Drops the top bit and sets the next, so tile remainders and alignment stay as they are."""
    half = 1 << max(value.bit_length() - 2, 0)
    return half + value % half


def _divided(value: int) -> list[int]:
    """Exact quotients, for a size that must stay a multiple of something other than a power of two."""
    return [value // factor for factor in (2, 3, 5, 7) if value % factor == 0 and value // factor >= LEAST_EXTENT]


class Shrinker:
    def __init__(self, task: Task) -> None:
        self._task, self._original = task, _facts(task)
        declared = " ".join(task.document.get("inputs", {}).values()) + " ".join(
            re.findall(r"arange\([^)]*\)", task.document["program"])
        )
        self._start: Values = dict(task.document.get("sizes", {}))
        self._start.update(task.op.named(task.sizes).items())
        self._start.update({int(text): int(text) for text in _INTEGER.findall(declared)})
        self._tried: dict[tuple[int, ...], tuple[Task, _Facts] | None] = {}

    def shrink(self, budget: int, *, kept_first: bool, reduced_budget: int = 0) -> Task:
        """Halve sizes, largest first, until the work fits or none can shrink without changing the op's structure.

        With `kept_first`, reduced axes shrink last, and only while the work is above `reduced_budget`.
        """
        values, task, facts = self._start, self._task, self._original
        while facts.work > budget:
            names = [name for name in values if _halved(values[name]) >= LEAST_EXTENT]
            names.sort(key=lambda name: -values[name])
            fallback = None
            # Sizes that a reshape ties together can only shrink in pairs, or by one of their factors.
            groups = itertools.chain(zip(names), itertools.combinations(names, 2))
            changes = [{name: _halved(values[name]) for name in group} for group in groups]
            changes += [{name: part} for name in names for part in _divided(values[name])]
            for position, change in enumerate(changes):
                if position >= len(names) and fallback:
                    break
                smaller = {**values, **change}
                found = self._attempt(smaller)
                if found is None or found[1].work > facts.work:
                    continue
                if not kept_first or found[1].reduced == facts.reduced:
                    fallback = smaller, *found
                    break
                if facts.work > reduced_budget:
                    fallback = fallback or (smaller, *found)
            if fallback is None:
                break
            values, task, facts = fallback
        return task

    def _attempt(self, values: Values) -> tuple[Task, _Facts] | None:
        key = tuple(values.values())
        if key not in self._tried:
            try:
                task = self._resized(values)
                facts = _facts(task)
                self._tried[key] = (task, facts) if facts.structure == self._original.structure else None
            except SpecError:
                self._tried[key] = None
        return self._tried[key]

    def _resized(self, values: Values) -> Task:
        def replaced(text: str) -> str:
            return _INTEGER.sub(lambda match: str(values.get(int(match[0]), match[0])), text)

        document: Mapping[str, Any] = self._task.document
        inputs = {name: replaced(text) for name, text in document.get("inputs", {}).items()}
        listed = document.get("sizes", {})
        sizes = {name: [values[name]] if isinstance(listed[name], list) else values[name] for name in listed}
        parsed = parse_spec({**document, "inputs": inputs, "program": replaced(document["program"])}, sizes)
        return Task(parsed.document, parsed.op, parsed.op.combinations[0])
