"""What changed between two sets of results: those of two bundles, or of two jobs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

Json = dict[str, Any]

_COMPARED = ("schedule", "evidence", "time_us", "estimate_us", "stale", "source_hash")


def diff_bundles(old: Iterable[Mapping[str, Any]], new: Iterable[Mapping[str, Any]]) -> list[Json]:
    """From two bundles' entries. Results are paired by op, target and sizes."""

    def slots(entries: Iterable[Mapping[str, Any]]) -> dict[Any, Json]:
        return {
            (entry["op"], entry["target"], tuple(result["size_values"])): _side(
                entry, entry["spec"].get("name", "op"), result
            )
            for entry in entries
            for result in entry["results"]
        }

    return _changes(slots(old), slots(new))


def diff_jobs(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Json]:
    """Results are paired by sizes alone, so that two targets or two versions of an op can be compared."""

    def slots(job: Mapping[str, Any]) -> dict[Any, Json]:
        return {tuple(result["size_values"]): _side(job, job["name"], result) for result in job["results"]}

    return _changes(slots(old), slots(new))


def _side(owner: Mapping[str, Any], name: str, result: Mapping[str, Any]) -> Json:
    own = {field: result.get(field) for field in ("sizes", *_COMPARED)}
    return {"op": owner["op"], "name": name, "target": owner["target"], **own}


def _changes(old: Mapping[Any, Json], new: Mapping[Any, Json]) -> list[Json]:
    changes = []
    for slot in sorted({*old, *new}):
        before, after = old.get(slot), new.get(slot)
        if before is None or after is None:
            changes.append({"change": "removed" if before else "added", "before": before, "after": after, "knobs": {}})
        elif any(before[field] != after[field] for field in ("op", "target", *_COMPARED)):
            was, now = dict(_leaves(before["schedule"])), dict(_leaves(after["schedule"]))
            knobs = {name: [was.get(name), now.get(name)] for name in was | now if was.get(name) != now.get(name)}
            changes.append({"change": "changed", "before": before, "after": after, "knobs": knobs})
    return changes


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in a schedule's JSON, under a name such as `kernels.0.lanes`."""
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, f"{path}.{name}" if path else str(name))
    else:
        yield path, value
