"""From a target's name, or none, to its profile."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping

from warptune_compiler.core.errors import ScheduleError
from warptune_compiler.core.targets import DEFAULT_TARGET, TARGETS, Target, get_target
from warptune_compiler.scheduling.schedule import brief
from warptune_runtime import driver

_LIMITS = {
    "arch": (80, 999),
    "sm_count": (1, 2**12),
    "threads_per_sm": (1024, 2**14),
    "blocks_per_sm": (1, 2**10),
    "shared_per_sm": (2**15, 2**24),
    "shared_per_block": (2**15, 2**24),
    "max_cluster": (1, 2**6),
    "registers_per_sm": (2**15, 2**20),
}


def local_target() -> Target | None:
    """The model of this thread's current GPU, else of the first."""
    devices = driver.devices()
    if not devices:
        return None
    current = driver.current_device()
    return next((device for device in devices if device.ordinal == current), devices[0]).target


def target_or_local(name: str | None) -> str | None:
    if name is None:
        local = local_target()
        return local.name if local else None
    if not isinstance(name, str):
        raise ScheduleError(f"a target is the name of a GPU model, such as {DEFAULT_TARGET!r}, not {brief(name)}")
    return name


def resolve_target(name: str | None) -> Target:
    if name is None:
        return local_target() or TARGETS[DEFAULT_TARGET]
    if target_or_local(name) not in TARGETS:
        for device in driver.devices():
            if device.target.name == name:
                return device.target
    return get_target(name)


def read_profile(name: str, profile: object) -> Target:
    """The target that a reply or a bundle describes, or our own of that name if it describes none."""
    if profile is None:
        return resolve_target(name)
    if not isinstance(profile, Mapping) or not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,99}", name):
        raise ScheduleError(f"the profile of target {brief(name)} cannot be read")
    values = {}
    for field in dataclasses.fields(Target)[1:]:
        value = profile.get(field.name, field.default)
        least, most = _LIMITS.get(field.name, (0, 2**50))
        if type(value) is not int or not least <= value <= most:
            raise ScheduleError(f"the profile of target {name} has no usable {field.name}")
        values[field.name] = value
    return Target(name, **values)
