"""Bundles: stored results in one JSON file, for programs that run without the service."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from warptune_compiler.core.errors import ArgumentError, NotTunedError, ScheduleError
from warptune_compiler.core.targets import DEFAULT_TARGET
from warptune_compiler.scheduling.schedule import brief

from .._kernel import Kernel
from .._kernel.targets import target_or_local
from .._results import Evidence
from .._spec import Spec, SpecLike
from .diff import diff_bundles
from .lookup import check_require, make_kernel, read_answer

KIND = "warptune-bundle"
FORMAT = 1
MAX_BYTES = 2**28

# These differ between two jobs that found the same thing, and would clutter a diff.
_INCIDENTAL = ("job", "created_at", "seconds", "trials", "stop", "target")


class Bundle:
    """The results in a file written by `warptune bundle`."""

    def __init__(self, entries: Iterable[Mapping[str, Any]], origin: str) -> None:
        self._entries = {(entry["op"], entry["target"]): entry for entry in entries}
        self._origin = origin

    def lookup(
        self,
        spec: SpecLike,
        target: str | None = None,
        strict: bool = False,
        require: Evidence | None = None,
        *,
        sizes: Mapping[str, Any] | None = None,
    ) -> Kernel:
        """As `Client.lookup`. The target defaults to the local GPU, else the bundle's only one, else h100-sxm."""
        check_require(require)
        spec, targets = Spec.load(spec, sizes), {name for _, name in self._entries}
        name = target_or_local(target) or (targets.pop() if len(targets) == 1 else DEFAULT_TARGET)
        profile = next((entry.get("profile") for entry in self._entries.values() if entry["target"] == name), None)
        miss: dict[str, Any] = {"target": name, "profile": profile, "results": []}
        answer = read_answer(spec, self._entries.get((spec.key, name), miss))
        trouble = answer.miss and f"in {self._origin}, {spec.name} {answer.miss}"
        if trouble and (others := sorted(t for key, t in self._entries if key == spec.key and t != name)):
            trouble += f" (it has results for {', '.join(map(brief, others[:8]))})"
        if trouble and strict:
            raise NotTunedError(trouble)
        kernel = make_kernel(spec, answer, require, trouble, "its other results")
        kernel._lookup = partial(self.lookup, target=name, strict=strict, require=require)
        return kernel

    @property
    def entries(self) -> list[Mapping[str, Any]]:
        """The JSON of each op on each target."""
        return list(self._entries.values())

    def dumps(self) -> str:
        """The text of its file."""
        return dump_bundle(self._whole_entries())

    def diff(self, newer: Bundle) -> list[dict[str, Any]]:
        """Each result that `newer` adds, removes or changes, in the form of `Client.diff`."""
        return diff_bundles(self._whole_entries(), newer._whole_entries())

    def warm(self, target: str | None = None) -> Iterator[tuple[Kernel, int]]:
        """Compile its kernels into the cache as they are iterated. Yields each with its number of variants."""
        from .warm import warm

        return warm(self.lookup(spec, name) for spec, name in self._specs() if target in (None, name))

    def _whole_entries(self) -> list[Mapping[str, Any]]:
        """A lookup skips a damaged result with a warning. Leaving one out of a copy or a comparison would mislead."""
        for entry in self.entries:
            if not isinstance(entry.get("spec"), dict) or not all(map(_is_whole, entry["results"])):
                raise ScheduleError(f"{self._origin}: the entry of op {brief(entry['op'])} is damaged")
        return self.entries

    def _specs(self) -> Iterator[tuple[Spec, str]]:
        for (key, target), entry in self._entries.items():
            spec = Spec(entry.get("spec"), origin=self._origin)  # type: ignore[arg-type]
            if spec.key != key:
                raise ScheduleError(f"{self._origin}: the spec stored under {brief(key)} has another key")
            yield spec, target

    def __repr__(self) -> str:
        return f"<Bundle {self._origin!r}, {len(self._entries)} entries>"


def load_bundle(path: str | os.PathLike[str]) -> Bundle:
    """Raises ScheduleError if the file is not a bundle that this release can read."""
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise ArgumentError(f"load_bundle takes the path of a file, not {path!r:.60}")
    origin = os.fsdecode(path)
    try:
        with open(os.path.expanduser(origin), "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ScheduleError(f"{origin}: a bundle has at most {MAX_BYTES:,} bytes")
        document = json.loads(data)
    except OSError as error:
        raise ScheduleError(f"{origin}: cannot read the bundle: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ScheduleError(f"{origin}: a bundle is JSON, and this is not: {error}") from None
    if not isinstance(document, dict) or document.get("kind") != KIND:
        raise ScheduleError(f"{origin} is not a bundle; `warptune bundle -o FILE` writes one")
    if type(document.get("format")) is not int or document["format"] != FORMAT:
        found = brief(document.get("format"))
        raise ScheduleError(f"{origin}: bundle format {found} is unknown; this release reads {FORMAT}")
    entries = document.get("ops")
    if not isinstance(entries, list) or not all(map(is_answer, entries)):
        raise ScheduleError(f"{origin}: a bundle's `ops` is a list of objects with `op`, `target` and `results`")
    return Bundle(entries, origin)


def is_answer(data: Any) -> bool:
    """Whether this has the outer form of a lookup's reply, as a bundle's entries do."""
    kinds = {"op": str, "target": str, "results": list}
    return isinstance(data, dict) and all(isinstance(data.get(name), kind) for name, kind in kinds.items())


def _is_whole(result: Any) -> bool:
    kinds: dict[str, Any] = {"sizes": dict, "size_values": list, "schedule": dict}
    kinds |= dict.fromkeys(("time_us", "estimate_us"), float | int | None)
    return (
        isinstance(result, dict)
        and result.get("evidence") in ("measured", "estimated")
        and all(isinstance(result.get(name), kind) for name, kind in kinds.items())
        and all(isinstance(value, int) for value in result["size_values"])
    )


def dump_bundle(entries: Iterable[Mapping[str, Any]]) -> str:
    """The same results always give the same text. Only a spec keeps its keys' order, which matters for its inputs."""
    ops = [
        {
            "op": entry["op"],
            "target": entry["target"],
            "spec": entry["spec"],
            "profile": _sorted(entry.get("profile")),
            "results": [
                _sorted({name: value for name, value in result.items() if name not in _INCIDENTAL})
                for result in sorted(entry["results"], key=lambda result: result["size_values"])
            ],
        }
        for entry in sorted(entries, key=lambda entry: (entry["op"], entry["target"]))
    ]
    return json.dumps({"kind": KIND, "format": FORMAT, "ops": ops}, indent=2) + "\n"


def _sorted(data: Any) -> Any:
    return json.loads(json.dumps(data, sort_keys=True))
