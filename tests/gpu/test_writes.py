import pytest

from tests.language.running import on_gpu
from tests.language.write_cases import CASES, check_case, check_random_program


@pytest.mark.parametrize("width", [16, 1030])
@pytest.mark.parametrize("name", CASES)
def test_a_case_matches_numpy(name, width):
    check_case(name, on_gpu, schedules=6, width=width)


@pytest.mark.parametrize("seed", range(100))
def test_a_random_program_matches_numpy(seed):
    check_random_program(seed, on_gpu)
