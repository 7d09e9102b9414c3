"""Profiles as the command, the route and the op's page give them, with what limits each."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from warptune_compiler import backend
from warptune_compiler.core.targets import Target
from warptune_compiler.graph.op import Op, Sizes
from warptune_compiler.scheduling.schedule import Schedule

from .profile import Profile, profile_program

NOTE = "These are counts from machine code and emulated blocks, not times. Nothing was timed."

_EMULATOR_SECONDS = 300

# Rules of thumb. None was fitted to measurements.
_LATENCY_BYTES = 10_000_000
_ISSUED_BY_AN_SM = 4 * 32 * 0.8  # thread instructions a cycle: four schedulers, which real code keeps 0.8 busy
_POOR_COALESCING = 0.5
_REPEATED_TRAFFIC = 1.1


def report(op: Op, target: Target) -> dict[str, Any]:
    """For the default schedules."""
    return summary(op.key, op.name, target, [figures_at(op, target, {}, sizes) for sizes in op.combinations])


def summary(key: str, name: str, target: Target, entries: list[dict[str, Any]]) -> dict[str, Any]:
    """`entries` has the figures at each listed size combination. The top level repeats those of the largest."""
    largest = max(reversed(entries), key=lambda entry: entry["least_bytes"])
    return {"op": key, "name": name, "target": target.name, "note": NOTE, **largest, "combinations": entries}


def figures_at(op: Op, target: Target, tuned: Mapping[Sizes, Schedule], sizes: Sizes) -> dict[str, Any]:
    if schedule := tuned.get(sizes):
        backend.check_schedule(op, schedule, target)
    else:
        schedule = backend.Space(op, sizes, target).default
    profile = profile_program(backend.tuned_program(op, sizes, schedule, target), op, sizes, target, _EMULATOR_SECONDS)
    return {
        "sizes": op.named(sizes),
        "tuned": sizes in tuned,
        "schedule": schedule.to_json(),
        **_figures(profile, target),
    }


def _figures(profile: Profile, target: Target) -> dict[str, Any]:
    elements = max(profile.elements, 1)
    seconds = profile.moved_bytes / (target.bandwidth_gbps * 1e9 or 1)
    budget = seconds * target.clock_mhz * 1e6 * target.sm_count * _ISSUED_BY_AN_SM / elements
    limit, reason = _limit(profile, target, budget)
    return {
        "launches": profile.launches,
        "least_bytes": round(profile.least_bytes),
        "traffic": round(profile.traffic, 4),
        "coalesced": round(profile.coalesced, 4),
        "local_bytes": profile.local_bytes,
        "instructions": round(profile.instructions, 2),
        "f64_instructions": round(profile.f64_instructions, 2),
        "instruction_budget": round(budget, 2),
        "elements": round(profile.elements),
        "bank_conflicts": profile.bank_conflicts,
        "limit": limit,
        "reason": reason,
        "kernels": [
            {
                **{field: getattr(kernel, field) for field in _KERNEL_FIELDS},
                "moved_bytes": round(kernel.moved_bytes),
                "instructions": round(sum(kernel.issued.values()) / elements, 2),
            }
            for kernel in profile.kernels
        ],
    }


_KERNEL_FIELDS = ("name", "blocks", "threads", "registers", "shared_bytes", "local_bytes")


def _limit(profile: Profile, target: Target, budget: float) -> tuple[str, str]:
    """The likeliest limit, and the counts that point to it."""
    if not profile.launches:
        return "latency", "Nothing is launched at these sizes."
    # Work for as many instructions as moving the threshold's bytes would leave time for is not small either.
    work = profile.moved_bytes * max(1, profile.instructions / budget if budget else 1)
    if work < _LATENCY_BYTES:
        launches = "its launch" if profile.launches == 1 else f"its {profile.launches} launches"
        return "latency", f"It moves only {profile.moved_bytes / 1e6:.3g} MB, so starting {launches} counts most."
    if profile.blocks < target.sm_count / 2:
        return "parallelism", f"A main kernel has {profile.blocks} blocks for {target.sm_count} SMs."
    if profile.local_bytes:
        return "local memory", "Its threads keep values in local memory, which is slower than registers."
    if profile.instructions > budget:
        return "instructions", (
            f"It issues {profile.instructions:.0f} instructions for each element, "
            f"and moving its bytes leaves time for about {budget:.0f}."
        )
    if profile.coalesced < _POOR_COALESCING:
        return "coalescing", f"On one large tensor, warps use {profile.coalesced:.0%} of the sectors that they request."
    if profile.traffic > _REPEATED_TRAFFIC:
        return "traffic", f"It moves {profile.traffic:.2f} times the least bytes."
    return "bandwidth", "It moves close to the least bytes, with instructions to spare, like a copy."
