"""A `Kernel`, which is a spec with its schedules for one target, and its export to C."""

from .kernel import Kernel, compile, sample_schedules

__all__ = ["Kernel", "compile", "sample_schedules"]
