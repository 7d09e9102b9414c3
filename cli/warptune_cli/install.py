"""Tells the full install from warptune-client, which has no tuner, service or database."""

from __future__ import annotations

import importlib.util

FULL_ONLY = ("warptune_service", "warptune_tuner", "warptune_migrations")

NEEDS_FULL = (
    "this needs the full install, and this environment has only warptune-client. "
    "To use a running service instead, give --server URL or set WARPTUNE_URL, where the command takes one. "
    "To run one or open a database, run `pip install .` in a warptune checkout, in an environment of its own."
)


def is_full_install() -> bool:
    return all(importlib.util.find_spec(name) for name in FULL_ONLY)
