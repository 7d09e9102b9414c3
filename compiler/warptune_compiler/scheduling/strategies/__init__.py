"""One file for each strategy. Every module here defines `STRATEGY`, and is found by being here."""

from __future__ import annotations

import importlib
import pkgutil
from typing import Any

from ...planning.stages import Stage
from ..facts import StageFacts
from ..strategy import Strategy

_MODULES = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]

STRATEGIES: dict[str, Strategy[Any]] = {module.STRATEGY.name: module.STRATEGY for module in _MODULES}


def strategies_for(stage: Stage) -> list[Strategy[Any]]:
    return [s for s in STRATEGIES.values() if s.applies(stage) and (s.follows_tree or not stage.follows_tree)]


def preference(facts: StageFacts) -> list[Strategy[Any]]:
    """The strategies worth searching for a stage, best first. The first whose start is legal is the default."""
    ranks = {strategy: rank for strategy in strategies_for(facts.stage) if (rank := strategy.rank(facts)) is not None}
    return sorted(ranks, key=ranks.__getitem__)
