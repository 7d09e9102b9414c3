"""Evaluates a graph as graph.py defines it, so that the front end is tested with no compiler in between."""

import numpy as np

from tests.language.intervals import NUMPY
from tests.language.references import bitcast_reference, cast_reference, reference, row_reference
from warptune_compiler.core.scalar import result_type
from warptune_compiler.graph import nodes as graph
from warptune_compiler.graph.size_inference import infer_sizes


def evaluate(op, arrays, scalars=None):
    symbols = op.symbols(infer_sizes(op, [array.shape for array in arrays]))
    numbers = [(scalars or {}).get(scalar.name, scalar.default) for scalar in op.scalars]
    values = {}
    with np.errstate(all="ignore"):
        for node in graph.topological(op.results):
            shape = tuple(extent.evaluate(symbols) for extent in node.shape)
            value = _value(node, shape, [values[operand] for operand in node.operands], symbols, arrays, numbers)
            values[node] = np.asarray(value).astype(node.dtype.compute.numpy_name)
            assert values[node].shape == shape
    return [values[node].astype(NUMPY[node.dtype.value]) for node in op.results]


def _value(node, shape, args, symbols, arrays, numbers):
    def at_each_element(index):
        own = {f"i{axis}": grid for axis, grid in enumerate(np.indices(shape, sparse=True))}
        return np.broadcast_to(index.evaluate(symbols | own), shape)

    match node:
        case graph.Input():
            return arrays[node.position]
        case graph.Scalar():
            return numbers[node.position]
        case graph.Constant():
            return np.full(shape, node.value, node.dtype.compute.numpy_name)
        case graph.Iota():
            return at_each_element(node.value)
        case graph.Map(op="cast"):
            return cast_reference(args[0], node.dtype)
        case graph.Map(op="bitcast"):
            return bitcast_reference(args[0], node.args[0].dtype, node.dtype)
        case graph.Map():
            assert all(arg.shape == node.shape for arg in node.args)
            assert result_type(node.op, tuple(arg.dtype for arg in node.args)) is node.dtype
            return reference(node.op, *(a.astype(float) if a.dtype.kind == "f" else a for a in args))
        case graph.View():
            coords = tuple(map(at_each_element, node.coords))
            assert all((coord >= 0).all() for coord in coords)
            return np.broadcast_to(args[0][coords], shape) if 0 not in shape else np.zeros(shape)
        case graph.RowWise():
            return row_reference(node.kind, args[0], node.axis, shape[node.axis])
        case graph.Concat():
            return np.concatenate(args, node.axis)
        case graph.Gather():
            source, index = args
            n, width = source.shape[node.axis], [(0, axis == node.axis) for axis in range(len(shape))]
            padded = np.pad(source, np.array(width, int), constant_values=np.nan if node.dtype.is_float else 0)
            return np.take_along_axis(padded, np.where((-n <= index) & (index < n), index % max(n, 1), n), node.axis)
    rows = np.moveaxis(args[0], node.axes, range(-len(node.axes), 0)).reshape(*shape, node.extent.evaluate(symbols))
    if node.kind in ("max", "min") and rows.shape[-1] == 0:
        return np.full(shape, (node.kind == "min") if rows.dtype == bool else -np.inf)
    return getattr(np, node.kind)(rows.astype(float) if node.dtype.is_float else rows, -1)
