"""Those who are told of each call, on every thread: the open `record` blocks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol

from warptune_compiler.graph.op import Sizes

from .._spec import Spec


class Watcher(Protocol):
    def note_call(self, spec: Spec, sizes: Sizes) -> None: ...

    def note_skipped(self, notes: Iterable[tuple[str, str]]) -> None: ...


watchers: list[Watcher] = []


def note_call(kernel: Any, sizes: Sizes) -> None:
    for watcher in tuple(watchers):
        watcher.note_call(kernel.spec, sizes)


def note_skipped(notes: Iterable[tuple[str, str]]) -> None:
    """What the PyTorch backend left to Inductor, each with the reason."""
    notes = tuple(notes)
    for watcher in tuple(watchers):
        watcher.note_skipped(notes)
