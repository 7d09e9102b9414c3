import pytest

from tests.language.running import on_gpu
from tests.language.workloads import WORKLOADS, check_workload


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_matches_the_oracle_at_odd_sizes(name):
    check_workload(name, on_gpu, schedules=9)


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_matches_the_oracle_with_long_aligned_rows(name):
    check_workload(name, on_gpu, schedules=6, row=2048, others=(9, 4, 18), seed=1)
