"""Pixels, points and packed numbers: their kernels use the sectors that they ask for, and are right for any call."""

import random

import pytest

from tests.backend.helpers import H100, default_program, op_of, spec
from tests.language import random_cases
from tests.language.data import LAYOUTS
from tests.language.running import emulated
from warptune_compiler.executable import Call
from warptune_runtime.counters import count

# The program, the type of x, and the outputs.
CASES = {
    "three channels of four": ("y = f32(x[:, 0]) + f32(x[:, 1]) * f32(x[:, 2])", "u8[N, 4]", "y"),
    "the last channels": ("y = x[:, 1] - x[:, 3]", "f16[N, 4]", "y"),
    "every other one, backwards": ("y = x.reshape(-1)[::-2] * 2", "f32[N, 2]", "y"),
    "a dropped channel": ("y = x[:, :3]", "u8[N, 4]", "y"),
    "reversed channels": ("y = x[:, ::-1]", "u8[N, 3]", "y"),
    "rolled coordinates": ("y = x * roll(x, 1, 1)", "f32[N, 3]", "y"),
    "an added channel": ("y = pad(x, ((0, 0), (0, 1)))", "f16[N, 3]", "y"),
    "repeated elements": ("y = broadcast_to(x[:, :, None], (N, 16, 2)).reshape(N, 32)", "f16[N, 16]", "y"),
    "pairs beside the whole": ("y = x * 2\nz = x[:, ::2] + x[:, 1::2]", "f32[N, 16]", "y z"),
}


def marked(*quick):
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.long) for name in CASES]


@pytest.mark.parametrize("name", marked("three channels of four", "a dropped channel", "pairs beside the whole"))
def test_one_launch_reads_once_and_uses_its_sectors(name):
    program, x, outputs = CASES[name]
    document = spec(program, {"x": x}, outputs, sizes={"N": 1 << 21})
    op = op_of(document)
    [launch] = count(default_program(document), op, Call.tuned(op, ()), samples=3)
    assert launch.tensors[0].loads.traffic <= 1.05 * launch.tensors[0].nbytes
    least = 0.5 if name == "a dropped channel" else 0.95  # its bytes reach the shared tile one at a time
    for flow in (launch.tensors[0].loads, *(tensor.stores for tensor in launch.tensors[1:])):
        assert flow.requested >= least * flow.requested_sectors


@pytest.mark.parametrize("name", marked("three channels of four"))
def test_no_size_or_alignment_reads_past_the_array(name):
    program, x, outputs = CASES[name]
    rng = random.Random(name)
    document = spec(program, {"x": x}, outputs, sizes={"N": [4096]})
    for schedule, size in enumerate([4096, 1023, 1028, 5]):
        layout, outs = rng.choice(LAYOUTS) if schedule > 1 else "contiguous", [None] * len(document["outputs"])
        case = random_cases.Case(document, {"N": size}, 0, "normal", [layout], outs, schedule // 2, H100.name)
        random_cases.check(case, emulated)
