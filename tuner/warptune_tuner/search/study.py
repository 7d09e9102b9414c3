"""An Optuna study over the options of one kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import TrialState, create_trial

from warptune_compiler.scheduling.schedule import KernelSchedule

from ..records import SamplerName
from .features import ABSENT, CandidateTable
from .sampler import SpaceSampler

optuna.logging.set_verbosity(optuna.logging.WARNING)  # or it prints a line for every study


class _GuidedSampler(SpaceSampler):
    """Sees the cost model's ranking as one more feature, and so learns how far to trust it."""

    def __init__(self, candidates: Sequence[dict[str, Any]], seed: int, estimates: Sequence[float]) -> None:
        super().__init__(candidates, seed)
        self._blocks.append((1 - min(estimates) / np.array(estimates, np.float32))[:, None])


class KernelStudy:
    """Proposes each of the distinct `options` at most once. It lives in memory: `tell` it what is known already."""

    def __init__(
        self, options: Sequence[KernelSchedule], estimates: Sequence[float], sampler: SamplerName, seed: int
    ) -> None:
        self._options = options
        self._row_of = {option: row for row, option in enumerate(options)}
        candidates = [{"strategy": option.strategy, **option.knobs} for option in options]
        self._table = CandidateTable(candidates)
        self._distributions: dict[str, BaseDistribution] = {
            name: CategoricalDistribution([None if value is ABSENT else value for value in levels])
            for name, levels in self._table.levels.items()
        }
        self._free = np.ones(len(options), bool)
        self._asked: dict[KernelSchedule, optuna.Trial] = {}
        self._rng = np.random.default_rng(seed)
        chosen: BaseSampler
        if sampler == "gp":
            chosen = _GuidedSampler(candidates, seed, estimates)
        else:
            chosen = TPESampler(seed=seed) if sampler == "tpe" else RandomSampler(seed)
        self._study = optuna.create_study(sampler=chosen)

    def ask(self) -> KernelSchedule | None:
        """The next option to try, or None when there is none left."""
        if not self._free.any():
            return None
        trial = self._study.ask(self._distributions)
        # Optuna's own samplers know nothing of legality or repeats, so take the nearest option that is still free.
        matches = sum(self._table.having(name, [ABSENT if v is None else v]) for name, v in trial.params.items())
        matches = matches + len(trial.params) * self._table.having("strategy", [trial.params["strategy"]])
        matches = np.where(self._free, matches, -1)
        row = self._rng.choice(np.flatnonzero(matches == matches.max()))
        option = self._options[row]
        self._free[row] = False
        if self._params(option) == trial.params:
            self._asked[option] = trial
        else:
            self._study.tell(trial, state=TrialState.FAIL)
        return option

    def reserve(self, option: KernelSchedule) -> None:
        """Note an option that is being tried though the study did not propose it."""
        row = self._row_of.get(option)
        if row is not None and self._free[row]:
            self._free[row] = False
            self._study.enqueue_trial(self._params(option))
            self._asked[option] = self._study.ask(self._distributions)

    def tell(self, option: KernelSchedule, cost: float) -> None:
        """`cost` is infinite for a failure."""
        if option in self._asked:
            self._study.tell(self._asked.pop(option), cost)
        elif option in self._row_of:
            self._free[self._row_of[option]] = False
            params = self._params(option)
            self._study.add_trial(create_trial(params=params, distributions=self._distributions, value=cost))

    def _params(self, option: KernelSchedule) -> dict[str, Any]:
        return {**dict.fromkeys(self._distributions), "strategy": option.strategy, **option.knobs}
