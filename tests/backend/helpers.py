from pathlib import Path

import numpy as np

import warptune
from harness.host_gate import check_outputs, make_inputs
from warptune_compiler.backend import Space, tuned_program
from warptune_compiler.core.targets import get_target
from warptune_compiler.frontend import parse_spec, read_document

H100 = get_target("h100-sxm")
EXAMPLES = Path(__file__).parents[2] / "examples"


def spec(program, inputs, outputs="y", **more):
    return {"inputs": inputs, "program": program, "outputs": outputs.split(), **more}


def example(name, **sizes):
    return parse_spec(read_document((EXAMPLES / f"{name}.yaml").read_bytes(), name), sizes).document


def op_of(document):
    return parse_spec(document).op


def space_of(document, target=H100):
    op = op_of(document)
    return Space(op, op.combinations[-1], target)


def schedule_with(document, strategy, **knobs):
    """That strategy's start for the first kernel, as JSON, with some knobs changed."""
    space = space_of(document)
    for base in space.plans:
        for start in space.starts(base, 0):
            if start.strategy == strategy:
                data = base.with_kernel(0, start).to_json()
                data["kernels"][0].update(knobs)
                return data
    raise AssertionError(f"{strategy} does not apply")


def default_program(document, target=H100):
    space = space_of(document, target)
    return tuned_program(space.op, space.sizes, space.default, target)


def assert_right(document, schedule=None, sizes=None, data_sets=("normal",)):
    op = op_of(document)
    sizes = op.combinations[-1] if sizes is None else sizes
    kernel = warptune.compile(document, schedule)
    for data_set in data_sets:
        inputs = make_inputs(op, sizes, data_set)
        outputs = kernel.emulate(*inputs)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        assert check_outputs(op, sizes, inputs, outputs) is None, schedule


def at_phase(values, phase):
    """A copy that starts `phase` elements after a 16-byte boundary."""
    pool = np.zeros(values.size + 48, values.dtype)
    start = -pool.ctypes.data % 16 // pool.itemsize + phase
    view = pool[start : start + values.size].reshape(values.shape)
    view[...] = values
    return view
