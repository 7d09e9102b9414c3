"""`warptune.record`: the ops that a program runs, as specs that are ready to tune."""

from __future__ import annotations

import math
import os
import re
import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, Self

from warptune_compiler.core.errors import ArgumentError, SpecError
from warptune_compiler.graph.op import Sizes
from warptune_runtime.paths import write_atomically

from ._calls.dispatch import watch
from ._spec import Spec

MOST_COMBINATIONS = 16  # listed for one op, since each is tuned. A choice, not a measurement


class Skipped(NamedTuple):
    """Something that the PyTorch backend left to Inductor."""

    what: str
    why: str


class Recording:
    """What ran inside a `record` block. Printing it gives a table."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._calls: dict[str, tuple[Spec, Counter[Sizes]]] = {}
        self._skipped: dict[Skipped, None] = {}
        self.files: list[Path] = []  # one for each of `specs`, once the block has ended

    @property
    def specs(self) -> list[Spec]:
        """One for each distinct op, in the order of their first calls. Each lists the sizes at which it ran."""
        return [_at_sizes(spec, calls) for spec, calls in self._snapshot()]

    @property
    def calls(self) -> dict[str, int]:
        """The number of calls, by the op's key."""
        return {spec.key: calls.total() for spec, calls in self._snapshot()}

    @property
    def skipped(self) -> list[Skipped]:
        with self._lock:
            return list(self._skipped)

    def note_call(self, spec: Spec, sizes: Sizes) -> None:
        with self._lock:
            self._calls.setdefault(spec.key, (spec, Counter()))[1][sizes] += 1

    def note_skipped(self, notes: Iterable[tuple[str, str]]) -> None:
        with self._lock:
            self._skipped.update(dict.fromkeys(Skipped(*note) for note in notes))

    def _snapshot(self) -> list[tuple[Spec, Counter[Sizes]]]:
        with self._lock:
            return [(spec, calls.copy()) for spec, calls in self._calls.values()]

    def __enter__(self) -> Self:
        if self._folder is not None:
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
            except (OSError, ValueError) as error:
                reason = getattr(error, "strerror", error)
                raise ArgumentError(f"cannot make the folder {self._folder}: {reason}") from None
        watch(self, True)
        return self

    def __exit__(self, *exception: object) -> None:
        watch(self, False)
        if self._folder is not None:  # after an exception too: what ran until then is still worth tuning
            self.files = [_write(self._folder, spec, calls) for spec, calls in self._snapshot()]

    def __str__(self) -> str:
        rows = [
            (spec.name, spec.key[:8], f"{calls.total():,}", _spell(spec, calls)) for spec, calls in self._snapshot()
        ]
        parts = [_table([("op", "key", "calls", "sizes"), *rows]) if rows else "No op ran."]
        if skipped := self.skipped:
            parts.append(_table([("left to Inductor", "why"), *skipped]))
        return "\n\n".join(parts)

    def __repr__(self) -> str:
        return f"<Recording of {len(self._calls)} ops>"


def record(folder: str | os.PathLike[str] | None = None) -> Recording:
    """A context that notes every op that runs inside it, on any thread. With a folder, it writes a spec for each."""
    if not isinstance(folder, str | os.PathLike | None):
        raise ArgumentError(f"record takes the path of a folder, not {folder!r:.60}")
    return Recording(None if folder is None else Path(folder).expanduser().absolute())


def _at_sizes(spec: Spec, calls: Mapping[Sizes, int]) -> Spec:
    """Too many sizes, as of a growing sequence, are thinned to the most called of each power of 2, then of 4..."""
    calls = {sizes: count for sizes, count in calls.items() if all(sizes)} or calls
    counts: list[Counter[int]] = [Counter() for _ in spec.op.sizes]
    for sizes, count in calls.items():
        for axis, size in zip(counts, sizes, strict=True):
            axis[size] += count
    listed, bits = [sorted(axis) for axis in counts], 0
    while math.prod(map(len, listed)) > MOST_COMBINATIONS:
        bits += 1
        rarest_first = [sorted(axis, key=lambda size: (axis[size], size)) for axis in counts]
        listed = [sorted({size.bit_length() // bits: size for size in axis}.values()) for axis in rarest_first]
    # A spec is tuned at every combination of its lists, and the op may refuse one that never ran.
    for lists in (listed, [[size] for size in max(calls, key=calls.__getitem__)]):
        try:
            return Spec.load(spec, {size.name: values for size, values in zip(spec.op.sizes, lists, strict=True)})
        except SpecError:
            continue
    return spec


def _write(folder: Path, spec: Spec, calls: Counter[Sizes]) -> Path:
    """An earlier file of this op keeps its text and gains the new sizes. One that is now another op is left alone."""
    from warptune_compiler.language.spec_text import spec_text

    stem = "_".join(re.findall(r"[A-Za-z0-9]+", spec.name))[:60] or "op"
    path, comments = folder / f"{stem}-{spec.key[:8]}.yaml", ""
    for earlier in sorted(folder.glob(f"*-{spec.key[:8]}*.yaml")):
        try:
            old = Spec.load(earlier)
        except SpecError:
            continue
        if old.key == spec.key:
            spec, path, calls = old, earlier, calls + Counter(old.op.combinations)
            if _at_sizes(spec, calls).op.combinations == old.op.combinations:
                return path
            lines = path.read_text(errors="replace").splitlines(keepends=True)
            comments = "".join(line for line in lines if line.startswith("#"))
            break
    else:
        copies = (path.with_stem(f"{path.stem}-{number}") for number in range(2, 10**6))
        path = next(copy for copy in copies if not copy.exists()) if path.exists() else path
    if not write_atomically(path, (comments + spec_text(_at_sizes(spec, calls).document)).encode()):
        raise ArgumentError(f"cannot write {path}; the recording's `specs` still has every op")
    return path


def _spell(spec: Spec, calls: Mapping[Sizes, int]) -> str:
    parts = []
    for position, size in enumerate(spec.op.sizes):
        values = sorted({sizes[position] for sizes in calls})
        shown = ",".join(map(str, values)) if len(values) <= 6 else f"{values[0]}..{values[-1]} ({len(values)} sizes)"
        parts.append(f"{size.name}={shown}")
    return " ".join(parts) or "fixed"


def _table(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
