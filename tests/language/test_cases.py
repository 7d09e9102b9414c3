import pytest

from tests.language.cases import CASES, check_case
from tests.language.running import emulated


@pytest.mark.parametrize("name", CASES)
def test_a_case_is_right_under_the_default_and_sampled_schedules(name):
    check_case(name, emulated, schedules=4)


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_a_case_is_right_under_many_schedules(name):
    check_case(name, emulated, schedules=16)
