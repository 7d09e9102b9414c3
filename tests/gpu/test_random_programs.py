from dataclasses import replace

import pytest

from tests.language.random_cases import check, draw
from tests.language.running import on_gpu


@pytest.mark.parametrize("seed", range(240))
def test_a_random_kernel_matches_the_oracle(seed):
    check(replace(draw(seed), target=None), on_gpu)
