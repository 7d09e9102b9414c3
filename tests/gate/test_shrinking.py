import random
import re

import numpy as np
import pytest

from harness.memory_store import MemoryStore
from tests.gate.support import WORKLOADS, task_of, workload
from tests.language.programs import random_document
from warptune_compiler.backend import Space
from warptune_compiler.core.errors import DeviceError
from warptune_compiler.core.targets import get_target
from warptune_compiler.frontend import parse_spec
from warptune_compiler.graph.nodes import Concat, Map, View, topological
from warptune_compiler.language.printer import to_document
from warptune_compiler.scheduling.schedule import KernelSchedule
from warptune_tuner.evaluation import Task
from warptune_tuner.evaluators.emulation import LARGE, MEDIUM, SmallerOps
from warptune_tuner.evaluators.estimating import EstimatingEvaluator
from warptune_tuner.evaluators.shrinking import Shrinker
from warptune_tuner.tuning import tune

TARGET = get_target("h100-sxm")


def shapes(version):
    symbols = version.op.symbols(version.sizes)
    return [[extent.evaluate(symbols) for extent in tensor.shape] for tensor in version.op.tensors]


def versions(task, schedule=None):
    return SmallerOps(task).for_schedule(schedule or Space(task.op, task.sizes, TARGET).default, TARGET)


def shrunk(task, elements=MEDIUM):
    small = Shrinker(task).shrink(elements)
    assert small.elements <= elements
    return small


@pytest.mark.parametrize("name", WORKLOADS)
def test_every_workload_shrinks_to_what_the_emulator_can_run(name):
    assert all(0 < version.elements <= LARGE for version in versions(workload(name)))


def test_kept_axes_shrink_first_and_keep_their_remainders():
    long, even = versions(task_of("y = sum(x, 1)", x="f32[100003, 4099]"))
    assert shapes(long)[0] == [19, 4099]
    rows, width = shapes(even)[0]
    assert rows > 32 and (rows % 32, width % 32) == (100003 % 32, 4099 % 32)


def test_equal_numbers_shrink_apart():
    long, _ = versions(task_of("y = sum(x, 1)", x="f32[4096, 4096]"))
    assert shapes(long)[0] == [32, 4096]


def test_a_small_task_is_checked_as_it_is():
    task = workload("small_row_sum")
    assert [version.op for version in versions(task)] == [task.op]


def test_a_dynamic_size_stays_dynamic_and_gets_a_tail():
    task = workload("rmsnorm")
    long, _ = versions(task)
    assert long.op.key == task.op.key and long.sizes == (31,)


# Each case gives its program and input at any size, and reads that size from the smaller op's input and output.
@pytest.mark.parametrize(
    ("program", "x", "real", "read"),
    [
        (
            "y = x.reshape({0}, {1}, {2}, {3}).transpose(0, 2, 1, 3)",
            "bf16[{0}, {1}, {2} * {3}]",
            (8, 4096, 32, 128),
            lambda x, y: (y[0], y[2], y[1], y[3]),
        ),
        (
            "y = x.reshape({3}, {0}, 2, 2, {1}, {2}).transpose(0, 1, 4, 2, 5, 3).reshape({3}, {0}, 2 * {1}, 2 * {2})",
            "f16[{3}, 4 * {0}, {1}, {2}]",
            (64, 270, 480, 16),
            lambda x, y: (y[1], x[2], x[3], x[0]),
        ),
        ("y = sum(x * x, 1) / 4096", "f32[{0}, {1}]", (4096, 4096), lambda x, y: x),
        ("y = x[{0}:]", "u8[{0} + {1}]", (900_000_000, 100_000_000), lambda x, y: (x[0] - y[0], y[0])),
        ("y = x[1:] - x[:-1]", "f32[{0}]", (100_000_007,), lambda x, y: x),
        ("y = x[:, :{1}] * x[:, {1}:]", "f32[{0}, 2 * {1}]", (8192, 14336), lambda x, y: y),
        ("y = x[:, ::2] + x[:, 1::2]", "f32[{0}, 2 * {1}]", (8191, 8191), lambda x, y: y),
        ("y = x[::-1] + x[arange({0} - 1, -1, -1)]", "f32[{0}]", (99_999_989,), lambda x, y: x),
        ("y = x[::{0}]", "f32[{0} * ({1} - 1) + 1]", (2**25, 32), lambda x, y: ((x[0] - 1) // (y[0] - 1), y[0])),
        (
            "y = x.reshape(-1)[1:].reshape({2}, {3}).T",
            "f32[{0}, {1}]",
            (8192, 8192, 8191, 8193),
            lambda x, y: x + y[::-1],
        ),
        (
            "y = x.T.reshape({2}, {3}).T",
            "u8[{0}, {1}]",
            (101 * 103, 107 * 109, 101 * 107, 103 * 109),
            lambda x, y: x + y[::-1],
        ),
        (
            "y = concatenate([x[:, :1, 0], x.reshape({0}, -1)], 1) + arange(1 + {1} * {2})",
            "f32[{0}, {1}, {2}]",
            (64, 1400, 1400),
            lambda x, y: x,
        ),
        ("d = x - sum(x) / {0}\ny = sum(d * d)", "f32[{0}]", (100_000_000,), lambda x, y: x),
        (
            "y = sum(x.transpose(6, 4, 2, 0, 1, 3, 5), (1, 3))",
            "f32[{0},{1},{2},{3},{4},{5},{6}]",
            (14,) * 7,
            lambda x, y: x,
        ),
        ("y = x.T", "f16[{0},{1},{2},{3},{4},{5},{6},{7}]", (11, 12, 13, 10, 9, 8, 7, 11), lambda x, y: x),
    ],
)
def test_a_shrunk_op_is_the_one_that_a_user_would_write_at_those_sizes(program, x, real, read):
    def at(sizes):
        return task_of(program.format(*sizes), x=x.format(*sizes))

    small = shrunk(at(real))
    assert small.op.key == at(read(*shapes(small))).op.key


def test_the_parts_of_a_split_still_cover_it_and_join_again():
    program = "q, k, v = x[:, :4096], x[:, 4096:5120], x[:, 5120:]\n"
    program += "y = concatenate([q.reshape(8192, 32, 128), k.reshape(8192, 8, 128)], 1)"
    (_, width), (_, heads, depth), (_, rest) = shapes(shrunk(task_of(program, "y v", x="bf16[8192, 6144]")))
    assert width == heads * depth + rest and width < 6144


@pytest.mark.parametrize(
    ("program", "inputs", "size"),
    [
        ("y = sum(x.reshape(-1, 1000), 1)", {"x": "f32[T]"}, 100_000_000),
        ("y = sum(x.reshape(-1, 128), 1)", {"x": "f32[T, 16777216]"}, 4),
        ("y = x + table[:T]", {"x": "f32[T, 4096]", "table": "f32[131072, 4096]"}, 8192),
    ],
)
def test_literal_and_dynamic_sizes_shrink_together(program, inputs, size):
    assert shrunk(task_of(program, more={"sizes": {"T": [size]}}, **inputs)).sizes


def test_a_dynamic_size_whose_formula_pins_a_long_axis_is_made_fixed():
    task = task_of("y = x.reshape(-1)[::-1] * 2", more={"sizes": {"T": [2]}}, x="f32[T, 67108864]")
    assert shrunk(task).sizes == ()


def test_a_layout_keeps_its_order_and_alignment_and_loses_its_wide_gaps():
    def strides(given):
        small = shrunk(task_of("y = x * 2", more={"layouts": {"x": {"strides": given}}}, x="f32[8192, 4096]"))
        return shapes(small)[0], [stride.value for stride in small.op.inputs[0].strides]

    (rows, _), found = strides([1, 8192])
    assert found == [1, rows]
    (_, width), (pitch, step) = strides([-1_000_003, 3])
    assert step == 3 and 3 * width < -pitch <= 3 * width + 16 and pitch % 16 == -1_000_003 % 16
    assert strides([0, 1])[1] == [0, 1]


def test_many_unevenly_spaced_columns_keep_their_order():
    columns = sorted(random.Random(0).sample(range(50_000), 60))
    task = task_of(f"y = stack([{', '.join(f'x[:, {k}]' for k in columns)}], 1)", x="f32[10000, 50000]")
    small = shrunk(task)
    starts = [int(text) for text in re.findall(r"x\[:, (\d+)", to_document(small.definition)["program"])]
    assert len(starts) == 60 and starts == sorted(set(starts)) and starts[-1] < shapes(small)[0][1]


def test_results_that_share_a_kernel_by_chance_still_do():
    task = task_of("y = a + 1\nz = b * 2", "y z", a="f32[10000, 10000]", b="f32[100000000]")
    (rows, width), (count,), *_ = shapes(shrunk(task))
    assert rows * width == count


def test_a_schedule_with_large_blocks_is_still_checked_on_several():
    task = task_of("y = x + 1", x="u8[1000000000]")
    default = Space(task.op, task.sizes, TARGET).default
    knobs = default.kernels[0].knobs | {"lanes": 1024, "vector": 16, "tiles": 16}
    schedule = default.with_kernel(0, KernelSchedule.of("pointwise", knobs))
    [version] = versions(task, schedule)
    assert Space(version.op, version.sizes, TARGET).outline(schedule)[0].blocks > 1


def test_a_long_program_gets_fewer_elements():
    program = "\n".join(["x = abs(x) * 0.5 + x * x - 1"] * 100 + ["y = x"])
    [version] = versions(task_of(program, x="f32[1000000]"))
    assert version.elements <= MEDIUM // 4


def test_values_that_nested_gathers_never_form_do_not_count():
    task = task_of("y = x[i, j]", x="f32[200, 200]", i="i64[5000]", j="i64[5000]")
    assert [version.op for version in versions(task)] == [task.op]


def test_an_op_that_cannot_shrink_is_refused_before_any_trial():
    doubling = "\n".join(["x = (x[:, None] * pair).reshape(-1)"] * 26)
    task = task_of(f"x = pair\n{doubling}\ny = x", pair="f32[2]")
    store, words = (
        MemoryStore(task.op.key, TARGET.name),
        r"too big to check without a GPU.*134,217,728 elements.*8,388,608",
    )
    with EstimatingEvaluator(TARGET, parallelism=1) as evaluator, pytest.raises(DeviceError, match=words):
        tune(task, evaluator, store)
    assert store.job_trials(task.sizes) == []


def test_every_view_of_a_shrunk_random_program_stays_in_range():
    smaller = 0
    for seed in range(100):
        parsed = parse_spec(random_document(random.Random(seed), max_elements=4000))
        sizes = parsed.op.combinations[-1]
        small = Shrinker(Task(parsed.document, parsed.op, sizes)).shrink(40)
        smaller += small.op.key != parsed.op.key or small.sizes != sizes
        symbols = small.op.symbols(small.sizes)

        def shape(node, symbols=symbols):
            return [extent.evaluate(symbols) for extent in node.shape]

        for node in topological(small.op.results):
            if isinstance(node, View) and 0 not in shape(node):
                own = {f"i{axis}": grid for axis, grid in enumerate(np.indices(shape(node), sparse=True))}
                for coord, extent in zip(node.coords, shape(node.source), strict=True):
                    at = coord.evaluate(symbols | own)
                    assert 0 <= np.min(at) <= np.max(at) < extent, seed
            elif isinstance(node, Concat):
                assert sum(shape(part)[node.axis] for part in node.parts) == shape(node)[node.axis], seed
            elif isinstance(node, Map):
                assert all(shape(arg) == shape(node) for arg in node.args), seed
    assert smaller > 40
