"""Finds the best schedule for an op. Only `SpaceSampler` is public."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .search.sampler import SpaceSampler

__all__ = ["SpaceSampler"]


def __getattr__(name: str) -> Any:
    # The evaluators' child processes import this package, and must not wait for Optuna and SciPy.
    if name == "SpaceSampler":
        from .search.sampler import SpaceSampler

        return SpaceSampler
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
