from dataclasses import replace

import pytest

from tests.language.programs import library_document
from tests.language.random_cases import check, draw
from tests.language.running import on_gpu


@pytest.mark.parametrize("seed", range(240))
def test_a_random_kernel_matches_the_oracle(seed):
    check(replace(draw(seed), target=None), on_gpu)


@pytest.mark.parametrize("seed", range(60))
def test_rarer_functions_formats_and_shape_helpers_match_the_oracle(seed):
    check(replace(draw(seed, programs=library_document), target=None), on_gpu)
