from pathlib import Path

import numpy as np

from harness.small_tasks import smaller_task
from tests.language.references import map_reference, put_reference, row_reference
from warptune_compiler.core.dtypes import DType
from warptune_compiler.frontend import parse_spec, read_document
from warptune_compiler.graph.nodes import (
    Concat,
    Constant,
    Gather,
    Input,
    Iota,
    Map,
    Put,
    Reduce,
    RowWise,
    Scalar,
    View,
    topological,
)
from warptune_tuner.evaluation import Task
from warptune_tuner.gate.gate import Gate, as_array
from warptune_tuner.gate.numpy_machine import NumpyMachine

EXAMPLES = Path(__file__).parents[2] / "examples"
WORKLOADS = sorted(path.stem for path in EXAMPLES.glob("*.yaml"))


def task_of(program, outputs="y", more=None, **inputs):
    parsed = parse_spec({"inputs": inputs, "program": program, "outputs": outputs.split(), **(more or {})})
    return Task(parsed.document, parsed.op, parsed.op.combinations[-1])


def workload(name, elements=None, math="precise"):
    parsed = parse_spec({**read_document((EXAMPLES / f"{name}.yaml").read_bytes(), name), "math": math})
    task = Task(parsed.document, parsed.op, parsed.op.combinations[-1])
    return smaller_task(task, elements) if elements else task


@np.errstate(all="ignore")
def run_plainly(op, sizes, inputs):
    """A right kernel that shares no code with the gate: whole arrays, in the graph's own narrow types."""
    symbols, values = op.symbols(sizes), {}
    for node in topological(op.results):
        shape = tuple(extent.evaluate(symbols) for extent in node.shape)
        grid = {f"i{axis}": coord for axis, coord in enumerate(np.indices(shape, sparse=True))} | symbols
        args = [values[operand] for operand in node.operands]
        match node:
            case Input():
                value = inputs[node.position]
            case Scalar():
                value = op.scalars[node.position].default
            case Constant():
                value = node.value
            case Iota():
                value = node.value.evaluate(grid)
            case Map():
                value = map_reference(node, *args)
            case View():
                value = args[0][tuple(coord.evaluate(grid) for coord in node.coords)]
            case Concat():
                value = np.concatenate(args, node.axis)
            case Gather():
                extent = args[0].shape[node.axis]
                inside = (args[1] >= -extent) & (args[1] < extent)
                value = np.take_along_axis(args[0], np.where(inside, args[1], 0), node.axis)
                value = np.where(
                    inside, value, np.nan if node.dtype.is_float else 0 if node.dtype is not DType.BOOL else False
                )
            case Put():
                value = put_reference(node, args, symbols)
            case RowWise():
                value = row_reference(node.kind, args[0], node.axis, shape[node.axis])
            case Reduce():
                moved = np.moveaxis(args[0], node.axes, range(-len(node.axes), 0))
                value = getattr(np, node.kind)(moved.reshape(*shape, node.extent.evaluate(symbols)), -1)
        values[node] = np.broadcast_to(np.asarray(value).astype(node.dtype.compute.numpy_name), shape)
    return [values[node].astype(node.dtype.numpy_name) for node in op.results]


class Trial:
    """A gate on the host, and a kernel that is right until `spoil(inputs, outputs)` has had its way."""

    def __init__(self, task, machine=None):
        self.task, self.gate = task, Gate(machine or NumpyMachine(), task.op, task.sizes)
        self.inputs = [as_array(placed) for placed in self.gate.inputs]
        self.outputs = [as_array(placed) for placed in self.gate.results]

    def right(self):
        for output, value in zip(self.outputs, run_plainly(self.task.op, self.task.sizes, self.inputs), strict=True):
            output[...] = value

    def faults(self, kernel=None, data_sets=None):
        found = []
        for data_set in data_sets or self.gate.data_sets:
            self.gate.load(data_set)
            with np.errstate(all="ignore"):
                found.append(self.gate.check(kernel or self.right))
        return [fault for fault in found if fault]
