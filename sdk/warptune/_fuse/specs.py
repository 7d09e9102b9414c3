"""The specs of one fused function, and which of them fits a call."""

from __future__ import annotations

import inspect
import itertools
import numbers
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.errors import ArgumentError, SpecError
from warptune_compiler.graph.size_inference import infer_sizes

from .._kernel import Kernel
from .._sources.source import Source, kernel_from
from .._spec import Spec
from .._spec.decorator import definition_of
from .specialise import ArrayType, FunctionCall, specialise

_DTYPES = {dtype.numpy_name: dtype for dtype in DType}
_tokens = itertools.count()
by_token: WeakValueDictionary[int, FunctionSpecs] = WeakValueDictionary()  # a traced graph can hold only plain values


class Fitted:
    """One spec of a function, with its kernel and the positions of the arguments that it takes."""

    def __init__(self, spec: Spec, returned: tuple[bool, ...] | None, names: Sequence[str], source: Source) -> None:
        self.spec, self.source, self.returned = spec, source, returned
        self.kernel = tuned_kernel(source, spec)
        self.inputs = [names.index(tensor.name) for tensor in spec.op.inputs]
        self.scalars = {scalar.name: names.index(scalar.name) for scalar in spec.op.scalars}
        self.ops: dict[tuple[bool, ...], Any] = {}  # PyTorch's, by the inputs that need gradients

    def fits(self, shapes: Sequence[Sequence[int]]) -> bool:
        try:
            infer_sizes(self.spec.op, shapes)
        except ArgumentError:
            return False
        return True

    def result(self, outputs: Any) -> Any:
        """From what a kernel returns, what the function does."""
        if self.returned is None:
            return outputs
        remaining = iter(outputs if isinstance(outputs, tuple) else (outputs,))
        return tuple([next(remaining) if kept else None for kept in self.returned])


def tuned_kernel(source: Source, spec: Spec) -> Kernel:
    """Once an op is tuned, its tuned sizes replace the listed ones, whose default schedules would compete with them."""
    kernel = kernel_from(source, spec)
    if not (kernel.results and spec.op.sizes):
        return kernel
    tuned = {size.name: sorted({result.sizes[size.name] for result in kernel.results}) for size in spec.op.sizes}
    try:
        return kernel_from(source, Spec.load(spec, tuned))
    except SpecError:
        return kernel


class FunctionSpecs:
    def __init__(self, function: Callable[..., Any], fields: Mapping[str, Any], source: Source) -> None:
        self._fields, self._source = fields, source
        self._definition = definition_of(function, "fuse")
        self._origin = f"{function.__code__.co_filename}, function {self._definition.name}"
        self.signature = inspect.signature(function, follow_wrapped=False)
        parameters = self.signature.parameters.values()
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters):
            raise SpecError(f"{self._origin}: an op has named parameters, not *args or **kwargs")
        self.names = [p.name for p in parameters]
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._floats = {p.name for p in parameters if type(p.default) is float or p.annotation in (float, "float")}
        self.fixed: set[str] = set()  # the numbers that some spec holds as constants
        self._fitted: dict[tuple[Any, ...], list[tuple[dict[str, str], Fitted]]] = {}
        self.token = next(_tokens)
        by_token[self.token] = self
        self._lock = threading.RLock()
        self.specs: list[Spec] = []

    def fitted(self, values: Sequence[Any], hint: Callable[[Any], Any] = lambda value: value) -> Fitted:
        """The spec for these arguments. `hint` gives a symbolic size or number its value in this call."""
        arrays, given, constants = {}, {}, {}
        for name, value in zip(self.names, values, strict=True):
            if is_array(type(value)):
                arrays[name] = ArrayType(self._dtype(name, value), tuple(int(hint(n)) for n in value.shape))
            elif is_number(type(value := hint(value))):
                is_integer = isinstance(value, numbers.Integral) and name not in self._floats
                given[name] = int(value) if is_integer else float(value)
            else:
                constants[name] = self._constant(name, value)
        if not arrays:
            raise ArgumentError(f"{self._definition.name} needs an array among its arguments, to know where to run")
        top = max(len(array.shape) for array in arrays.values())
        kinds = [(name, dtype, len(shape), shape[top - 1 :]) for name, (dtype, shape) in arrays.items()]
        key = (*kinds, *((name, type(value)) for name, value in given.items()), repr(constants))
        with self._lock:
            known = self._fitted.setdefault(key, [])
            for held, fitted in known:
                is_same = all(repr(given[name]) == text for name, text in held.items())
                if is_same and fitted.fits([array.shape for array in arrays.values()]):
                    return fitted
            call = FunctionCall(self._definition, self._origin, self._fields, self._defaults, arrays, given, constants)
            fitted = Fitted(*specialise(call), self.names, self._source)
            held = {name: repr(value) for name, value in given.items() if name not in fitted.scalars}
            self.fixed.update(held)
            known.append((held, fitted))
            self.specs.append(fitted.spec)
            return fitted

    def _dtype(self, name: str, array: Any) -> DType:
        spelled = str(array.dtype).removeprefix("torch.")
        if spelled not in _DTYPES:
            raise ArgumentError(f"argument {name} of {self._definition.name} has dtype {spelled}, which no op takes")
        return _DTYPES[spelled]

    def _constant(self, name: str, value: Any) -> object:
        """As a literal of the spec language."""
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, tuple | list):
            return tuple(self._constant(name, item) for item in value)
        spelled = value.__name__ if isinstance(value, type) else str(value).removeprefix("torch.")
        if spelled in _DTYPES:
            return spelled
        if hasattr(value, "__array_interface__") and value.shape == ():  # NumPy's bool, say
            return value.item()
        raise ArgumentError(
            f"argument {name} of {self._definition.name} is a {type(value).__name__}; "
            "pass an array, a number, None, a bool, text, a dtype or a tuple of numbers"
        )


def is_array(kind: type) -> bool:
    return hasattr(kind, "shape") and hasattr(kind, "dtype") and hasattr(kind, "__len__")


def is_number(kind: type) -> bool:
    return issubclass(kind, numbers.Real) and kind is not bool
