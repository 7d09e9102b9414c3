"""`NumpyMath`'s vocabulary as lines of C++, over the functions of passes.cuh."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.scalar import SCALAR_FUNCTIONS

from .machine import FlatArray, Value


def literal(value: Value) -> tuple[str, str]:
    """The text and the C++ type of an operand."""
    if isinstance(value, Traced):
        return value.name, value.ctype
    value = np.asarray(value).item()
    if isinstance(value, bool):
        return str(value).lower(), "bool"
    if isinstance(value, int):
        return f"(i64){value % 2**64}ull", "i64"
    if math.isfinite(value):
        return f"({value.hex()})", "f64"
    return f"from_bits({literal(np.float64(value).view(np.int64))[0]})", "f64"


def _common_type(*values: Value) -> str:
    return max((literal(value)[1] for value in values), key=["bool", "i64", "f64"].index)


def _operator(form: str, integer_form: str = "", *, result: str = "", swap: bool = False) -> Callable[..., Traced]:
    def apply(self: Traced, other: Value) -> Traced:
        ctype = _common_type(self, other)
        operands = (other, self) if swap else (self, other)
        return self.math.emit(result or ctype, integer_form if integer_form and ctype == "i64" else form, *operands)

    return apply


def _both(form: str, integer_form: str = "") -> tuple[Callable[..., Traced], Callable[..., Traced]]:
    return _operator(form, integer_form), _operator(form, integer_form, swap=True)


def _wrapping(sign: str) -> tuple[Callable[..., Traced], Callable[..., Traced]]:
    return _both(f"{{}} {sign} {{}}", f"(i64)((u64){{}} {sign} (u64){{}})")


class Traced:
    """A variable of the kernel being written."""

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to the reflected operators

    def __init__(self, math: TracedMath, name: str, ctype: str) -> None:
        self.math, self.name, self.ctype = math, name, ctype

    __add__, __radd__ = _wrapping("+")
    __sub__, __rsub__ = _wrapping("-")
    __mul__, __rmul__ = _wrapping("*")
    __lshift__, __rlshift__ = _wrapping("<<")
    __rshift__, __rrshift__ = _both("{} >> {}")
    __truediv__, __rtruediv__ = _both("{} / {}")
    __floordiv__, __rfloordiv__ = _both("floor_divide({}, {})")
    __mod__, __rmod__ = _both("floor_remainder({}, {})")
    __and__, __rand__ = _both("{} & {}")
    __or__, __ror__ = _both("{} | {}")
    __xor__, __rxor__ = _both("{} ^ {}")
    __lt__, __le__ = _operator("{} < {}", result="bool"), _operator("{} <= {}", result="bool")
    __gt__, __ge__ = _operator("{} > {}", result="bool"), _operator("{} >= {}", result="bool")
    __eq__, __ne__ = _operator("{} == {}", result="bool"), _operator("{} != {}", result="bool")  # type: ignore[assignment]

    def __neg__(self) -> Traced:
        return self.math.emit("f64", "-{}", self) if self.ctype == "f64" else 0 - self

    def __invert__(self) -> Traced:
        return self.math.emit(self.ctype, "!{}" if self.ctype == "bool" else "~{}", self)

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth value; use `where`")


def _function(form: str, result: str = "f64") -> Callable[..., Traced]:
    return lambda self, *operands: self.emit(result, form, *operands)


class TracedMath:
    """Collects the body of one kernel. `buffers` numbers the pointers, and is shared by the kernels of a step."""

    def __init__(self, buffers: dict[FlatArray, int]) -> None:
        self.buffers = buffers
        self.lines: list[str] = []
        self._known: dict[str, Traced] = {}

    def emit(self, ctype: str, form: str, *operands: Value) -> Traced:
        text = form.format(*(literal(operand)[0] for operand in operands))
        if text not in self._known:
            self._known[text] = Traced(self, f"v{len(self._known)}", ctype)
            self.lines.append(f"const {ctype} {self._known[text].name} = {text};")
        return self._known[text]

    abs, fmod = _function("fabs({})"), _function("fmod({}, {})")
    to_float, to_int, round_f32 = _function("(f64){}"), _function("(i64){}", "i64"), _function("(f64)(f32){}")
    bits, from_bits = _function("bits({})", "i64"), _function("from_bits({})")

    def call(self, name: str, *args: Value) -> Traced:
        return self.emit("f64", f"{SCALAR_FUNCTIONS[name].libm}({', '.join(['{}'] * len(args))})", *args)

    def _pick(self, function: str, a: Value, b: Value) -> Traced:
        ctype = _common_type(a, b)
        return self.emit(ctype, f"{function}(({ctype}){{}}, ({ctype}){{}})", a, b)

    def fmin(self, a: Value, b: Value) -> Traced:
        return self._pick("least", a, b)

    def fmax(self, a: Value, b: Value) -> Traced:
        return self._pick("greatest", a, b)

    def where(self, condition: Value, a: Value, b: Value) -> Traced:
        return self.emit(_common_type(a, b), "{} ? {} : {}", condition, a, b)

    def pointer(self, buffer: FlatArray) -> str:
        return f"b{self.buffers.setdefault(buffer, len(self.buffers))}"

    def load(self, buffer: FlatArray, position: Value) -> Traced:
        return self.emit("f64" if buffer.dtype.is_float else "i64", f"load({self.pointer(buffer)} + {{}})", position)

    def store(self, buffer: FlatArray, position: Value, value: Value) -> None:
        self.lines.append(f"store({self.pointer(buffer)} + {literal(position)[0]}, {literal(value)[0]});")

    def add(self, buffer: FlatArray, position: Value, value: Value) -> None:
        self.lines.append(f"add({self.pointer(buffer)} + {literal(position)[0]}, {literal(value)[0]});")


def element_type(buffer: FlatArray) -> str:
    return "u8" if buffer.dtype is DType.BOOL else buffer.dtype.value
