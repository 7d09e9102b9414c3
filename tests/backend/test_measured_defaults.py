"""No default may move away from the schedules that an H200 measured to be fast."""

from pathlib import Path
from statistics import geometric_mean

import pytest

from benchmarks.replay import replay, replay_defaults, space_of
from benchmarks.trials import read_cases
from warptune_compiler.core.targets import get_target

TRIALS = Path(__file__).parents[2] / "benchmarks" / "results" / "h200.trials.jsonl.gz"
MOST_SLOWDOWN, MOST_DISTANCE = 1.12, 2.5
# No trial is like these defaults, which were put together from several. They may not drift further.
UNTRIED = {
    "middle_axis_sum": (1.76, 3),
    "capped_cross_entropy_gradient": (1.58, 2),
    "layernorm_backward": (1.33, 2),
    "layernorm": (1.22, 2.2),
    "softmax-8192x128256": (1.15, 2),
    "middle_axis_argmax": (1.1, 4),
}


def strays(each):
    slowdown, distance = UNTRIED.get(each.case, (MOST_SLOWDOWN, MOST_DISTANCE))
    return each.slowdown > slowdown or each.distance > distance + 0.05


def test_each_default_is_near_trials_that_were_fast():
    replays = replay_defaults(TRIALS)
    assert len(replays) == 56
    assert [each for each in replays if strays(each)] == []
    assert geometric_mean(each.slowdown for each in replays) < 1.055


@pytest.mark.parametrize("name", ["full_sum", "add_permute_relu"])
def test_the_replay_notices_another_strategy(name):
    entry = read_cases(TRIALS)[name]
    space = space_of(entry, get_target("h200"))
    worst = space.default.with_kernel(0, space.starts(space.default, 0)[-1])
    assert strays(replay(entry, worst))
