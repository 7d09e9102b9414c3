import dataclasses
import itertools
import random

import numpy as np
import pytest

from tests.runtime.kernels import aligned, constant, op_like, run
from warptune_compiler.core.errors import ArgumentError
from warptune_compiler.core.index import const
from warptune_runtime.copies import copy_call, copy_program
from warptune_runtime.views import StridedView, may_overlap, needs_temporary, overlaps_itself, view_of

OP = op_like([np.zeros(1)] * 2, [np.zeros(1)] * 2)
BASE = 0x7F00_0000_0000


def bytes_of(view):
    return [
        view.address + view.itemsize * sum(i * stride for i, stride in zip(index, view.strides, strict=True)) + byte
        for index in itertools.product(*map(range, view.shape))
        for byte in range(view.itemsize)
    ]


def test_overlap_is_exact_on_random_views():
    rng = random.Random(0)

    def draw():
        size, rank = rng.choice([1, 2, 4]), rng.randrange(4)
        shape, strides = rng.choices(range(5), [1, 3, 5, 5, 5], k=rank), rng.choices(range(-12, 13), k=rank)
        return StridedView(BASE + size * rng.randrange(12), tuple(shape), tuple(strides), size)

    for _ in range(1500):
        a, b = draw(), draw()
        assert may_overlap(a, b) == bool(set(bytes_of(a)) & set(bytes_of(b))), (a, b)
        assert overlaps_itself(a) == (len(set(bytes_of(a))) < len(bytes_of(a))), a


def test_only_the_very_same_view_of_a_proved_pair_runs_in_place():
    x, other = StridedView(BASE, (4, 4), (8, 1), 4), StridedView(BASE + 4096, (4, 4), (4, 1), 4)

    def decide(output, in_place=((0, 0),), second=other):
        return needs_temporary(OP, in_place, [x, second], [output, None])

    assert decide(x) == (False, False)
    assert decide(x._replace(address=BASE + 16)) == (False, False)  # the other half of each row
    assert decide(x, in_place=()) == (True, False)
    assert decide(x, second=x) == (True, False)
    assert decide(x._replace(strides=(1, 8))) == (True, False)
    assert decide(x._replace(address=BASE + 4)) == (True, False)
    assert decide(x._replace(itemsize=2)) == (True, False)


def test_outputs_that_overlap_themselves_or_each_other_are_refused():
    view = StridedView(BASE, (4, 4), (4, 1), 4)
    with pytest.raises(ArgumentError, match="y1 has elements that share memory"):
        needs_temporary(OP, (), [], [None, view._replace(strides=(0, 1))])
    with pytest.raises(ArgumentError, match="y0 and for y1 overlap"):
        needs_temporary(OP, (), [], [view, view._replace(address=BASE + 60)])


def copy_cases():
    """Functions that cut a target view from a 1-D array of 4,096 elements."""
    return [
        lambda a: a[:1024].reshape(16, 64),
        lambda a: a.reshape(64, 64)[:, 16:48],
        lambda a: a.reshape(64, 64)[1::3, 3:10].T,
        lambda a: a[1000:3:-7],
        lambda a: a.reshape(4, 4, 2, 2, 4, 2, 2, 4)[::2, ::-3, :, ::-1, 1:3].transpose(7, 1, 5, 3, 0, 2, 6, 4),
        lambda a: a[5:6].reshape(()),
        lambda a: a.reshape(64, 64)[:0],
    ]


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.int32, np.int64])
def test_the_strided_copy_fills_a_view_and_nothing_else(dtype):
    for cut in copy_cases():
        memory, expected = aligned(np.zeros(4096), dtype), np.zeros(4096, dtype)
        target = cut(memory)
        source = aligned(np.arange(target.size).reshape(target.shape) % 250 + 1, dtype)
        cut(expected)[...] = source
        call = copy_call(view_of(source), view_of(target))
        # The kernel's strides are in bytes and merged, so they are fixed first, and the emulator gets the true ones.
        run(fixed_for(copy_program(90), call), [source], [target])
        np.testing.assert_array_equal(memory, expected)


def fixed_for(program, call):
    (launch,) = program.launches
    symbols = call.symbols()
    parameters = [p if p.value is None else constant(p.value.evaluate(symbols), "i64") for p in launch.parameters]
    launch = dataclasses.replace(launch, grid=const(launch.grid.evaluate(symbols)), parameters=tuple(parameters))
    return dataclasses.replace(program, launches=(launch,))


def test_the_strided_copy_moves_16_bytes_where_it_can():
    rows = StridedView(BASE, (8, 64), (64, 1), 2)
    assert copy_call(rows, rows._replace(strides=(128, 1))).sizes[:4] == (64, 16, 8, 8)
    assert copy_call(rows, rows._replace(address=BASE + 4)).sizes[:4] == (256, 4, 256, 1)
