from dataclasses import replace

import numpy as np
import pytest

import warptune
from tests.backend.helpers import example
from tests.language import random_cases
from tests.language.programs import row_wise_document
from tests.language.row_checks import FORCED, FUSED, check_forced, check_fused, check_order
from tests.language.running import on_gpu


def test_the_order_of_topk_and_the_range_of_bincount():
    check_order(on_gpu)


@pytest.mark.parametrize("name", FUSED)
def test_a_fused_op_matches_the_oracle(name):
    check_fused(name, on_gpu, schedules=4)


@pytest.mark.parametrize("name", FORCED)
def test_an_unusual_schedule_matches_the_oracle(name):
    check_forced(name, on_gpu)


@pytest.mark.parametrize("seed", range(30))
def test_a_random_kernel_matches_the_oracle(seed):
    random_cases.check(replace(random_cases.draw(seed, statements=4, programs=row_wise_document), target=None), on_gpu)


def test_a_long_scan_has_the_same_bits_on_every_run():
    kernel = warptune.compile(example("running_total"))
    x = np.random.default_rng(0).random(2**24 + 3, np.float32)
    first, *others = (on_gpu(kernel, [x])[0] for _ in range(4))
    np.testing.assert_allclose(first, np.cumsum(x, dtype=np.float64), 1e-5)
    assert all(other.tobytes() == first.tobytes() for other in others)
