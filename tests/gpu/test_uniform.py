import pytest

from tests.language.running import on_gpu
from tests.language.uniform_cases import COUNTERS, check_same_bits


@pytest.mark.parametrize("width", [1024, 1031])
@pytest.mark.parametrize("name", COUNTERS)
def test_every_schedule_gives_the_documented_bits(name, width):
    check_same_bits(name, width, on_gpu, schedules=8)
