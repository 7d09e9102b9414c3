"""Reading and changing the knobs of legal schedules, above all the measured-only ones."""

from __future__ import annotations

from ..knobs import Knobs
from .schedule import KernelSchedule, Schedule
from .strategies import STRATEGIES


def all_values(kernel: KernelSchedule) -> Knobs:
    """The value of every knob of its strategy, whether it was left out or not."""
    return {name: knob.neutral for name, knob in STRATEGIES[kernel.strategy].knobs.items()} | kernel.knobs


def measured_only(kernel: KernelSchedule) -> Knobs:
    """Its settings that only a measurement can justify."""
    knobs = STRATEGIES[kernel.strategy].knobs
    return {name: value for name, value in all_values(kernel).items() if value in knobs[name].measured_only}


def needs_measuring(schedule: Schedule) -> bool:
    """Whether only a measuring job may choose it."""
    return any(map(measured_only, schedule.kernels))


def changed(kernel: KernelSchedule, changes: Knobs) -> KernelSchedule:
    """With those changes, and with the partner of every knob that is on."""
    knobs, values = STRATEGIES[kernel.strategy].knobs, all_values(kernel) | changes
    partners = [knobs[name].partner for name, value in values.items() if value]
    return KernelSchedule.of(kernel.strategy, values | dict.fromkeys(filter(None, partners), True))


def inheriting(option: KernelSchedule, settings: Knobs) -> KernelSchedule:
    """The option with the measured-only ones among these settings, where it has the knob and leaves it plain."""
    knobs = STRATEGIES[option.strategy].knobs
    plain = [knobs[name] for name, value in option.settings if value == knobs[name].plain]
    taken = {knob.name: settings[knob.name] for knob in plain if settings.get(knob.name) in knob.measured_only}
    return changed(option, taken) if taken else option
