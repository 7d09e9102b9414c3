"""Programs that start early and release early, and the kernels that try to make them race."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.runtime.kernels import constant, launch, program
from warptune_compiler.backend import Space, tuned_program
from warptune_compiler.executable import Program
from warptune_compiler.frontend import parse_spec
from warptune_compiler.graph.op import Op
from warptune_compiler.planning.choice import PlanChoice

SHAPE = (8, 4096)  # few blocks, so that all the launches of a test fit on the GPU at once
COUNT = SHAPE[0] * SHAPE[1]
SOURCE = Path(__file__).with_name("late_writer.cu").read_text()

# The first kernel's strategy, the program, and what NumPy makes of it. Small integers keep every result exact.
CASES = {
    "one launch": ("pointwise", "y = x[::-1] + 1", lambda x: x[::-1] + 1),
    "held row": ("held_row", "y = x + max(x, 1, keepdims=True)", lambda x: x + x.max(1, keepdims=True)),
    "cluster": ("cluster_row", "y = x + max(x, 1, keepdims=True)", lambda x: x + x.max(1, keepdims=True)),
    "partials": ("split", "y = x + max(x)", lambda x: x + x.max()),
    "after an empty launch": ("pointwise", "u = e + 1\ny = x[::-1] + 1", lambda x: x[::-1] + 1),
}


@dataclass
class Overlapped:
    op: Op
    program: Program
    sizes: tuple

    def addresses(self, x, y):
        """The empty tensors get any address."""
        return [y if tensor.name == "y" else x for tensor in self.op.tensors]


def overlapped(name, target):
    strategy, text, _ = CASES[name]
    document = {"inputs": {"x": f"f32{list(SHAPE)}"}, "program": text, "outputs": ["y"]}
    has_empty = name == "after an empty launch"
    if has_empty:
        document |= {"inputs": {"e": "f32[N]", **document["inputs"]}, "outputs": ["u", "y"], "sizes": {"N": [64]}}
    op = parse_spec(document).op
    space = Space(op, op.combinations[-1], target)
    base = space.start(PlanChoice()) if has_empty else space.default  # a launch for each kernel
    first = next(kernel for kernel in space.starts(base, 0) if kernel.strategy == strategy)
    schedule = space.switched(base.with_kernel(0, first), {"overlap": True, "release": True, "chain": True})
    if has_empty:
        schedule = schedule.with_kernel(0, first)  # an ordinary start, so the second kernel has read-only loads
    return Overlapped(op, tuned_program(op, space.sizes, schedule, target), (0,) if has_empty else ())


def late_writer(target, microseconds=2000):
    delay = constant(microseconds * target.clock_mhz, "i64")
    return program(SOURCE, launch("late_writer", 0, 1, constant(COUNT), delay), arch=target.arch)


def hasty_reader(target):
    return program(SOURCE, launch("hasty_reader", 0, 1, constant(COUNT), overlaps=True), arch=target.arch)


def fresh_values(seed):
    return np.random.default_rng(seed).integers(1, 1000 * (seed + 1), SHAPE).astype(np.float32)
