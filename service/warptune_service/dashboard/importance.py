"""Which knobs mattered in a search, by Optuna's PED-ANOVA."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

LEAST_TRIALS = 8


def knob_importances(scored: Sequence[tuple[Mapping[str, Any], float]]) -> dict[str, float]:
    """Shares that sum to 1, largest first, from schedules (as JSON) and their times. Empty if too little varied."""
    if len(scored) < LEAST_TRIALS or len({cost for _, cost in scored}) < 2:
        return {}
    import optuna  # slow to import, and only this panel needs it in the API's process

    rows = [_knobs(schedule) for schedule, _ in scored]
    levels: dict[str, dict[str, None]] = {}
    for row in rows:
        for name, value in row.items():
            levels.setdefault(name, {})[value] = None
    varied = {name: optuna.distributions.CategoricalDistribution(list(v)) for name, v in levels.items() if len(v) > 1}
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler())
    for row, (_, cost) in zip(rows, scored, strict=True):
        params = {name: value for name, value in row.items() if name in varied}
        distributions: dict[str, Any] = {name: varied[name] for name in params}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=cost))
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
        return optuna.importance.get_param_importances(study, evaluator=evaluator) if varied else {}


def _knobs(schedule: Mapping[str, Any]) -> dict[str, str]:
    knobs = {f"plan: {name}": str(value) for name, value in schedule["plan"].items()}
    for position, kernel in enumerate(schedule["kernels"]):
        prefix = f"kernel {position + 1}: " if position else ""
        knobs.update({prefix + name: str(value) for name, value in kernel.items()})
    return knobs
