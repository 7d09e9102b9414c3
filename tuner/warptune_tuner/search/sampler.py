"""An Optuna sampler for a finite list of candidates."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState
from scipy import special
from threadpoolctl import ThreadpoolController

from .features import ABSENT, CandidateTable
from .process import Process

STARTS = 8  # trials before the model is used
NEARBY = 20  # after a warm start, trials up to this many change one knob of the best
FITTED = 128  # the most trials that it is fitted to: the best half, and a sample of the rest
ADDED = 48  # the most that it takes in between two fits

_LOCK = threading.Lock()  # not the sampler's own, which could not be pickled
_thread_pools = functools.cache(ThreadpoolController)


class SpaceSampler(BaseSampler):
    """Proposes the untried candidate with the highest expected improvement under a Gaussian process.

    `candidates` are dicts of knob values: numbers, booleans or words. A proposal is always one of them, and never one
    that the study already holds, running, enqueued or failed. Failed and pruned trials count as the slowest.

        study = optuna.create_study(sampler=SpaceSampler(candidates))
        trial = study.ask(distributions)
        study.tell(trial, time_of(trial.params))

    Candidates may have different knobs. Asked for one that the chosen candidate lacks, the sampler gives None if the
    distribution offers that, else its first value. When all have been tried, `Study.optimize` stops and `Study.ask`
    raises `ValueError`. To start warm, enqueue the best candidates of a similar problem.
    """

    def __init__(self, candidates: Iterable[Mapping[str, Any]], seed: int | None = 0) -> None:
        try:
            distinct = {frozenset(candidate.items()): dict(candidate) for candidate in candidates}
        except (AttributeError, TypeError) as error:
            raise TypeError(f"each candidate is a dict of numbers, booleans or words ({error})") from None
        if not distinct:
            raise ValueError("the list of candidates is empty")
        self._candidates = list(distinct.values())
        self._table = CandidateTable(self._candidates)
        self._blocks = self._table.features()
        self._rng = np.random.default_rng(None if seed is None else seed % 2**64)
        self._start_study(None)

    def reseed_rng(self) -> None:
        self._rng = np.random.default_rng()

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        # Optuna does not say here which distributions the trial will use, so the choice waits for its first knob.
        return {}

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        with _LOCK:
            if study.study_name != self._study or trial.number in self._rows:
                self._start_study(study.study_name)
            # With one candidate every distribution may be a single value, and then Optuna asks for nothing more.
            if len(self._candidates) == 1 and not _fixed(trial):
                self._rows[trial.number] = self._choose(study, trial)

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        if param_name not in self._table.levels:
            raise ValueError(f"no candidate has the knob {param_name!r}; they have {self._table.names}")
        with _LOCK:
            if self._offered.get(param_name) != param_distribution:
                self._offered[param_name] = param_distribution
                levels = self._table.levels[param_name]
                inside = [value for value in levels if value is ABSENT or _contains(param_distribution, value)]
                self._inside[param_name] = self._table.having(param_name, inside)
            row = self._rows.get(trial.number)
            if row is None or not self._inside[param_name][row] or not _agrees(self._candidates[row], trial.params):
                row = self._rows[trial.number] = self._choose(study, trial, param_name)
        return self._candidates[row].get(param_name, _filler(param_distribution))

    def after_trial(self, study: Study, trial: FrozenTrial, state: TrialState, values: Any) -> None:
        if len(study.get_trials(deepcopy=False)) < len(self._candidates):
            return
        with _LOCK:
            spent = len(self._history(study, None)) == len(self._candidates)
        if spent and study._thread_local.in_optimize_loop:  # `stop` raises anywhere else
            study.stop()

    def _start_study(self, name: str | None) -> None:
        self._study = name
        self._rows: dict[int, int] = {}  # by trial number
        self._offered: dict[str, BaseDistribution] = {}
        self._inside: dict[str, NDArray[np.bool_]] = {}  # the candidates that each offered distribution admits
        self._process: Process | None = None
        self._modelled: set[int] = set()
        self._next_fit = 0
        self._warm = False  # whether the study holds trials that someone else chose

    def _choose(self, study: Study, trial: FrozenTrial, asked: str | None = None) -> int:
        if len(study.directions) > 1:
            raise ValueError("SpaceSampler takes a study with one objective")
        history = self._history(study, trial.number)
        free = self._agreeing({**_fixed(trial), **trial.params})
        free[list(history)] = False
        if asked is not None:
            free &= self._inside[asked]
        if not free.any():
            raise ValueError(f"no untried candidate fits this trial ({len(history)} of {len(free)} have been tried)")
        # Prefer those that the knobs still to come admitted last time.
        likely = np.logical_and.reduce([free, *self._inside.values()])
        free = likely if likely.any() else free
        costs = {row: cost for row, cost in history.items() if not math.isnan(cost)}
        if self._warm and len(history) < NEARBY and min(costs.values(), default=math.inf) < math.inf:
            around = (free & (self._table.differences(row) == 1) for row in sorted(costs, key=costs.__getitem__))
            free = next((neighbours for neighbours in around if neighbours.any()), free)
        rows = np.flatnonzero(free)
        if len(history) < (STARTS // 2 if self._warm else STARTS) or len(set(costs.values())) < 2:
            return int(self._rng.choice(rows))
        # The matrices are thin: BLAS threads would only wait for each other, and for the compiles beside them.
        with _thread_pools().limit(limits=1, user_api="blas"):
            gains = self._improvement(history)[rows]
        return int(self._rng.choice(rows[gains == gains.max()]))

    def _improvement(self, history: dict[int, float]) -> NDArray[Any]:
        known = [row for row, cost in history.items() if not math.isnan(cost)]
        scores = dict(zip(known, _normal_scores(np.array([history[row] for row in known])), strict=True))
        process = self._process = self._process or Process(self._blocks, FITTED + ADDED)
        new = [row for row in history if row not in self._modelled]
        if len(known) >= self._next_fit or len(process.rows) + len(new) > FITTED + ADDED:
            if len(known) > FITTED:
                known.sort(key=scores.__getitem__)
                known[FITTED // 2 :] = self._rng.choice(known[FITTED // 2 :], FITTED // 2, replace=False).tolist()
            process.fit(known, np.array([scores[row] for row in known]))
            self._next_fit = len(scores) + max(2, len(known) // 6)
            self._modelled = set(history)
            new = [row for row in history if row not in scores][-ADDED:]
        for row in new:
            process.add(row)
        self._modelled.update(new)
        return process.improvement(np.array([scores.get(row, math.nan) for row in process.rows]))

    def _history(self, study: Study, but: int | None) -> dict[int, float]:
        """The cost of each candidate that the study holds: infinite if it failed, NaN while it is awaited."""
        sign = -1 if study.direction == StudyDirection.MAXIMIZE else 1
        history: dict[int, float] = {}
        for trial in study.get_trials(deepcopy=False):
            row = None if trial.number == but else self._row_of(trial)
            if row is None:
                continue
            if not trial.state.is_finished():
                history.setdefault(row, math.nan)
            else:
                complete = trial.state == TrialState.COMPLETE and trial.value is not None
                history[row] = sign * (trial.value or 0.0) if complete else math.inf
        return history

    def _row_of(self, trial: FrozenTrial) -> int | None:
        """Our own proposals are remembered; enqueued and added trials are recognised by their knobs."""
        if trial.number not in self._rows:
            params = {**_fixed(trial), **trial.params}
            rows = np.flatnonzero(self._agreeing(params)).tolist()
            rows = [row for row in rows if self._candidates[row].keys() <= params.keys()]
            if not rows:
                return None
            self._warm = True
            self._rows[trial.number] = max(rows, key=lambda row: len(self._candidates[row]))
        return self._rows[trial.number]

    def _agreeing(self, params: Mapping[str, Any]) -> NDArray[np.bool_]:
        rows = np.ones(len(self._candidates), bool)
        for name in params.keys() & self._table.levels.keys():
            rows &= self._table.having(name, [params[name], ABSENT])
        return rows


def _normal_scores(costs: NDArray[Any]) -> NDArray[Any]:
    """Ranks, spread as a normal sample is: one very slow candidate then cannot flatten the differences that matter."""
    ordered = np.sort(costs)
    middle = (np.searchsorted(ordered, costs, "left") + np.searchsorted(ordered, costs, "right")) / 2
    return special.ndtri(middle / len(costs))


def _fixed(trial: FrozenTrial) -> dict[str, Any]:
    return trial.system_attrs.get("fixed_params", {})


def _agrees(candidate: Mapping[str, Any], params: Mapping[str, Any]) -> bool:
    return all(candidate.get(name, value) == value for name, value in params.items())


def _contains(distribution: BaseDistribution, value: Any) -> bool:
    try:
        return distribution._contains(distribution.to_internal_repr(value))
    except (TypeError, ValueError):
        return False


def _filler(distribution: BaseDistribution) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return None if None in distribution.choices else distribution.choices[0]
    return distribution.low if isinstance(distribution, IntDistribution | FloatDistribution) else None
