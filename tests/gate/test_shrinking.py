import pytest

from tests.gate.support import WORKLOADS, task_of, workload
from warptune_compiler.errors import DeviceError
from warptune_tuner.evaluators.emulation import LARGE, MEDIUM, reduced_tasks
from warptune_tuner.evaluators.shrinking import Shrinker, work


def shapes(task):
    return [[extent.evaluate(task.op.symbols(task.sizes)) for extent in tensor.shape] for tensor in task.op.tensors]


@pytest.mark.parametrize("name", WORKLOADS)
def test_every_workload_shrinks_to_what_the_emulator_can_run(name):
    assert all(0 < work(task) <= LARGE for task in reduced_tasks(workload(name)))


def test_kept_axes_shrink_first_and_keep_their_remainders():
    long, even = reduced_tasks(task_of("y = sum(x, 1)", x="f32[100003, 4099]"))
    assert shapes(long)[0] == [19, 4099]
    rows, width = shapes(even)[0]
    assert rows > 64 and (rows % 64, width % 64) == (100003 % 64, 4099 % 64)


def test_a_small_task_is_checked_as_it_is():
    task = workload("small_row_sum")
    assert reduced_tasks(task) == [task]


def test_a_dynamic_size_stays_dynamic():
    task = workload("rmsnorm")
    assert reduced_tasks(task)[0].op.key == task.op.key


def test_sizes_that_a_reshape_ties_together_shrink_together():
    task = task_of("y = sum(x.reshape(A, B), 1)", more={"sizes": {"N": 2**26, "A": 2**13, "B": 2**13}}, x="f32[N]")
    assert work(Shrinker(task).shrink(MEDIUM, kept_first=True)) <= MEDIUM


def test_shrinking_never_empties_a_slice():
    small = Shrinker(task_of("y = x[:, 3000:] + 1", x="f32[8192, 4096]")).shrink(1000, kept_first=False)
    assert shapes(small) == [[16, 4096], [16, 1096]]


def test_an_op_that_cannot_shrink_is_refused_rather_than_passed_unchecked():
    with pytest.raises(DeviceError, match="too big to check without a GPU"):
        reduced_tasks(task_of("y = x[900000000:]", x="u8[1000000000]"))


def test_values_that_nested_gathers_never_form_do_not_count():
    task = task_of("y = x[i, j]", x="f32[200, 200]", i="i64[5000]", j="i64[5000]")
    assert reduced_tasks(task) == [task]


def test_a_size_that_must_stay_a_multiple_shrinks_by_its_factors():
    task = task_of("y = sum(x.reshape(-1, 1000), 1)", "y", x="f32[100000000]")
    assert all(work(small) <= 2**20 for small in reduced_tasks(task))
