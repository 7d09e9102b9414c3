import pytest

import warptune
from tests.language.running import emulated
from tests.language.workloads import EXAMPLES, FIELD_OPS, WORKLOADS, check_field_op, check_workload
from warptune_runtime.nvrtc import compile_source


def test_all_the_workloads_are_here():
    assert len(WORKLOADS) >= 41


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_compiles_to_a_cubin_at_its_real_sizes(name):
    cubin = compile_source(warptune.compile(EXAMPLES / f"{name}.yaml", target="h100-sxm").source, 90)
    assert cubin.image.startswith(b"\x7fELF")
    assert cubin.resources


@pytest.mark.parametrize("schedules", [3, pytest.param(9, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_matches_the_oracle_under_the_default_and_sampled_schedules(name, schedules):
    check_workload(name, emulated, schedules)


@pytest.mark.long
@pytest.mark.parametrize(("row", "others"), [(1024, (33, 4, 2)), (4099, (3, 2)), (8, (65, 9, 4))])
@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_matches_the_oracle_at_other_sizes(name, row, others):
    check_workload(name, emulated, schedules=12, row=row, others=others, seed=row)


@pytest.mark.parametrize("schedules", [1, pytest.param(12, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", FIELD_OPS)
def test_an_op_from_the_field_matches_the_oracle(name, schedules):
    check_field_op(name, emulated, schedules)
