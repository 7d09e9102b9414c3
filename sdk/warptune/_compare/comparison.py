"""Runs each side once for its errors, and then has them timed."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from warptune_compiler.core.errors import ArgumentError
from warptune_compiler.frontend import parse_spec
from warptune_compiler.graph.op import Op
from warptune_compiler.language.printer import to_document
from warptune_compiler.language.widen import widened

from .._fuse.specs import FunctionSpecs
from .._kernel import Kernel
from .._spec import Spec
from .hosts import copied, gpu_of, is_cupy, is_tensor, on_host
from .racing import Arguments, race
from .report import ComparisonReport, error_of

Binder = Callable[[Arguments], tuple[Sequence[Any], Mapping[str, Any]]]
"""From the function's arguments, the kernel's inputs and scalars."""


def compare(kernel: Any, function: Callable[..., Any], /, *inputs: Any, **scalars: Any) -> ComparisonReport:
    """Each side's error against the op in f64 and, on a GPU, each side's time. Print the result.

    `kernel` is a `Kernel` or a fused function. `function(*inputs, **scalars)` returns the op's outputs, or the first of
    them. For PyTorch tensors on a GPU, `torch.compile(function)` is a third side. Each side gets copies of the arrays.
    """
    if not callable(function):
        raise ArgumentError(f"compare takes a kernel and then a function, not {function!r:.60}")
    given = Arguments(inputs, scalars)
    kernel, bind = _kernel_for(kernel, given)
    op, arrays = kernel.spec.op, bind(given)[0]
    if not arrays or not all(is_tensor(a) or is_cupy(a) or isinstance(a, np.ndarray | np.generic) for a in arrays):
        raise ArgumentError("compare takes the op's inputs by position, as PyTorch, CuPy or NumPy arrays")
    device, report = gpu_of(arrays[0]), ComparisonReport(op.name)

    def run(which: Kernel, /, *args: Any, **keywords: Any) -> Any:
        own_inputs, own_scalars = bind(Arguments(args, keywords))
        return (which.emulate if device is None else which)(*own_inputs, **own_scalars)

    def results(side: Callable[..., Any]) -> list[Any]:
        own = given.map(copied)
        returned = own.call(side)
        outputs = list(returned) if isinstance(returned, tuple | list) else [returned] if op.outputs else []
        if len(outputs) > len(op.outputs):
            raise ArgumentError(f"the function returns {len(outputs)} values, but {op.name} has {len(op.outputs)}")
        return [*outputs, *[None] * (len(op.outputs) - len(outputs)), *(bind(own)[0][k] for k in op.updates)]

    sides: dict[str, Callable[..., Any]] = {"kernel": functools.partial(run, kernel), "function": function}
    with sys.modules["torch"].no_grad() if is_tensor(arrays[0]) else contextlib.nullcontext():
        ours = results(sides["kernel"])  # first, so that a wrong argument is named in the op's own words
        nbytes = sum(array.nbytes for array in [*arrays, *ours[: len(op.outputs)]])
        wide = given.call(functools.partial(run, _wide_kernel(kernel)))
        reference = [on_host(array) for array in (wide if isinstance(wide, tuple) else [wide])]
        report.errors = {"kernel": _errors(op, ours, reference), "function": _errors(op, results(function), reference)}
        del ours, wide
        if device is not None and is_tensor(arrays[0]):
            try:
                compiled = sys.modules["torch"].compile(function, dynamic=False)
                report.errors["torch.compile"] = _errors(op, results(compiled), reference)
                sides["torch.compile"] = compiled
            except Exception as error:
                report.notes.append(f"torch.compile failed on the function: {str(error).strip()[:200]}")
        report.notes += _doubts(op, report.errors)
        if device is None:
            report.notes.append("Nothing was timed: the arrays are not on a GPU, so the kernel ran in the emulator.")
        else:
            race(report, sides, given, nbytes, device, is_tensor(arrays[0]))
    return report


def _kernel_for(kernel: Any, given: Arguments) -> tuple[Kernel, Binder]:
    if isinstance(kernel, Kernel):
        return kernel, lambda arguments: arguments
    specs = getattr(kernel, "_specs", None)
    if not isinstance(specs, FunctionSpecs):
        raise ArgumentError(f"compare takes a Kernel or a fused function, not {kernel!r:.60}; see warptune.compile")

    def values(arguments: Arguments) -> list[Any]:
        bound = arguments.call(specs.signature.bind)
        bound.apply_defaults()
        return list(bound.arguments.values())

    def bind(arguments: Arguments) -> tuple[list[Any], dict[str, Any]]:
        known = values(arguments)
        return [known[k] for k in fitted.inputs], {name: known[k] for name, k in fitted.scalars.items()}

    fitted = specs.fitted(values(given))
    return fitted.kernel, bind


def _wide_kernel(kernel: Kernel) -> Kernel:
    spec = Spec(to_document(widened(parse_spec(kernel.spec.document).definition)))
    return Kernel(spec, kernel._variants.target, {})


def _errors(op: Op, results: Sequence[Any], reference: Sequence[np.ndarray]) -> dict[str, float]:
    """For the outputs and then the updated inputs. A result that is None is left out."""
    names = [tensor.name for tensor in op.outputs] + [f"updated {op.inputs[k].name}" for k in op.updates]
    errors = {}
    for name, result, expected in zip(names, results, reference, strict=True):
        if result is not None:
            found = on_host(result)
            if found.squeeze().shape != expected.squeeze().shape:
                raise ArgumentError(f"the function gives {name} the shape {found.shape}, and the op {expected.shape}")
            errors[name] = error_of(found, expected)
    if not errors:
        raise ArgumentError(f"the function returns none of the outputs of {op.name}")
    return errors


def _doubts(op: Op, errors: Mapping[str, Mapping[str, float]]) -> list[str]:
    """More than 8 roundings in the op's coarsest type, and than 1 in 1,000, is worth a word. Not measured."""
    limit = max([1e-3, *(8 * 2.0**-t.dtype.format.digits for t in op.tensors if t.dtype.is_float)])
    return [
        f"The {side}'s {name} is further from the reference than rounding explains."
        for side in ("kernel", "function")
        for name, error in errors[side].items()
        if error > min(limit, 0.25)
    ]
