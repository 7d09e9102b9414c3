import itertools
import math
import pickle
import subprocess
import sys

import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from warptune_tuner import SpaceSampler
from warptune_tuner.search import sampler as sampler_module
from warptune_tuner.search.features import CandidateTable
from warptune_tuner.search.process import Process


def grid(**levels):
    return [dict(zip(levels, values, strict=True)) for values in itertools.product(*levels.values())]


def distributions_of(candidates):
    names = dict.fromkeys(name for candidate in candidates for name in candidate)
    return {name: CategoricalDistribution(list(dict.fromkeys(c.get(name) for c in candidates))) for name in names}


def run(candidates, cost, count, seed=0, study=None):
    study = study or optuna.create_study(sampler=SpaceSampler(candidates, seed=seed))
    distributions, asked = distributions_of(candidates), []
    for _ in range(count):
        trial = study.ask(distributions)
        asked.append({name: value for name, value in trial.params.items() if value is not None})
        value = cost(asked[-1])
        study.tell(trial, value, state=TrialState.FAIL if value is None else None)
    return asked


def same_members(asked, candidates):
    return len(asked) == len(candidates) and all(candidate in asked for candidate in candidates)


BOWL = grid(threads=[2**n for n in range(4, 11)], rows=range(1, 13), unroll=[0, 8, 32, 128], hint=["a", "b", "c"])
SMALL = [c for c in grid(a=[1, 2, 4, 8], b=[-1, 0, 3], c=[False, True]) if c["a"] * c["b"] != 6]


def bowl(c):
    return 1 + math.log2(c["threads"] / 256) ** 2 + (c["rows"] - 5) ** 2 / 9 + (c["hint"] != "b") + (c["unroll"] < 32)


def test_every_candidate_is_proposed_once_and_then_ask_says_why_not():
    study = optuna.create_study(sampler=SpaceSampler(SMALL + SMALL[:3]))
    assert same_members(run(SMALL, lambda c: c["a"] + c["b"], len(SMALL), study=study), SMALL)
    with pytest.raises(ValueError, match="no untried candidate"):
        study.ask(distributions_of(SMALL))


@pytest.mark.parametrize("cost", [None, 1.0, math.inf])
def test_equal_or_failing_trials_still_cover_the_list(cost):
    assert same_members(run(SMALL, lambda c: cost, len(SMALL)), SMALL)


def test_candidates_may_have_different_knobs():
    candidates = grid(strategy=["row"], lanes=[1, 2, 4, 32], peel=[True, False])
    candidates += grid(strategy=["tile"], width=[16, 48, "all"], peel=[True]) + grid(strategy=["flat"])
    assert same_members(run(candidates, lambda c: len(str(c)), len(candidates)), candidates)


def test_optimize_suggests_conditional_knobs_and_stops_at_the_end_of_the_list():
    candidates = grid(kind=["a"], x=range(6)) + grid(kind=["b"], y=[2, 4, 8, 16])

    def objective(trial):
        if trial.suggest_categorical("kind", ["a", "b"]) == "a":
            return trial.suggest_int("x", 0, 5)
        return trial.suggest_int("y", 2, 16, log=True)

    study = optuna.create_study(sampler=SpaceSampler(candidates))
    study.optimize(objective, n_trials=50)
    assert same_members([trial.params for trial in study.trials], candidates)


def test_a_list_of_one_is_not_repeated():
    study = optuna.create_study(sampler=SpaceSampler([{"a": 4}]))
    assert run([{"a": 4}], lambda c: 1.0, 1, study=study) == [{"a": 4}]
    with pytest.raises(ValueError, match="no untried candidate"):
        study.ask({"a": IntDistribution(4, 4)})


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_it_finds_the_optimum_of_a_thousand_in_forty_trials(direction):
    sign = 1 if direction == "minimize" else -1
    for seed in range(3):
        study = optuna.create_study(sampler=SpaceSampler(BOWL, seed=seed), direction=direction)
        run(BOWL, lambda c: sign * bowl(c), 40, study=study)
        assert study.best_value == sign


def test_it_learns_to_avoid_a_failing_region():
    asked = run(BOWL, lambda c: None if c["hint"] != "a" else bowl(c), 50)
    assert sum(c["hint"] != "a" for c in asked[15:]) < 9  # two thirds of the list fail


def test_a_seed_fixes_the_order():
    assert run(BOWL, bowl, 14, seed=3) == run(BOWL, bowl, 14, seed=3) != run(BOWL, bowl, 14, seed=4)


def test_running_enqueued_and_added_trials_are_not_proposed_again():
    distributions = distributions_of(SMALL)
    study = optuna.create_study(sampler=SpaceSampler(SMALL))
    for position, candidate in enumerate(SMALL[:9]):
        study.add_trial(create_trial(params=candidate, distributions=distributions, value=position))
    study.enqueue_trial(SMALL[9])
    study.enqueue_trial({"b": 3})
    asked = [study.ask(distributions).params for _ in SMALL[9:]]
    assert asked[0] == SMALL[9] and asked[1]["b"] == 3
    assert same_members(asked, SMALL[9:])


def test_a_warm_start_is_followed_by_changes_to_one_knob():
    start = {"threads": 256, "rows": 5, "unroll": 32, "hint": "b"}
    study = optuna.create_study(sampler=SpaceSampler(BOWL))
    study.enqueue_trial(start)
    for candidate in run(BOWL, bowl, 10, study=study)[1:]:
        assert len(candidate.items() - start.items()) == 1


def test_narrower_distributions_leave_only_the_candidates_that_they_admit():
    study = optuna.create_study(sampler=SpaceSampler(SMALL))
    distributions = {**distributions_of(SMALL), "a": IntDistribution(2, 4), "c": CategoricalDistribution([True])}
    admitted = [c for c in SMALL if c["a"] in (2, 4) and c["c"]]
    study.tell(first := study.ask({"c": distributions["c"], **distributions}), 1.0)
    rest = [study.ask({"c": distributions["c"], **distributions}).params for _ in admitted[1:]]
    assert same_members([first.params, *rest], admitted)


def test_a_long_study_is_fitted_to_a_part_of_its_trials(monkeypatch):
    monkeypatch.setattr(sampler_module, "FITTED", 12)
    monkeypatch.setattr(sampler_module, "ADDED", 3)
    study = optuna.create_study(sampler=SpaceSampler(BOWL))
    asked = run(BOWL, bowl, 40, study=study)
    asked += [study.ask(distributions_of(BOWL)).params for _ in range(8)]
    assert len({tuple(c.values()) for c in asked}) == 48


def test_a_pickled_study_goes_on_where_it_was():
    study = optuna.create_study(sampler=SpaceSampler(BOWL))
    run(BOWL, bowl, 10, study=study)
    copy = pickle.loads(pickle.dumps(study))
    assert run(BOWL, bowl, 4, study=copy) == run(BOWL, bowl, 4, study=study)


def test_bad_candidates_and_unknown_knobs_are_named():
    with pytest.raises(ValueError, match="empty"):
        SpaceSampler([])
    with pytest.raises(TypeError, match="dict of numbers"):
        SpaceSampler([{"tile": [1, 2]}])
    with pytest.raises(ValueError, match="no candidate has the knob 'z'"):
        optuna.create_study(sampler=SpaceSampler(SMALL)).ask({"z": IntDistribution(0, 1)})


def test_adding_points_one_by_one_predicts_as_a_direct_solve_does():
    rng = np.random.default_rng(0)
    rows, scores = rng.permutation(len(BOWL))[:20].tolist(), rng.normal(size=20)
    process = Process(CandidateTable(BOWL).features(), 32)
    process.fit(rows[:12], scores[:12])
    for row in rows[12:]:
        process.add(row)
    cross = process._covariance(rows).astype(float)
    solved = np.linalg.solve(cross[:, rows] + process._noise * np.eye(20), cross)
    np.testing.assert_allclose(process._variance, process._signal - (cross * solved).sum(axis=0), atol=2e-3)


def test_importing_the_package_does_not_load_optuna():
    code = "import sys, warptune_tuner, warptune_tuner.store; sys.exit('optuna' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
