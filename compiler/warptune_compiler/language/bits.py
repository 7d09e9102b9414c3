"""A tensor's bits as another type."""

from __future__ import annotations

from ..core.dtypes import BOOL, DType
from .build import TermBuilder
from .faults import Fault
from .terms import ApplyTerm, Operand, Term


def bitcast(build: TermBuilder, value: Operand, dtype: DType) -> Term:
    x = build.lift(value)
    if x.weak:
        raise Fault("a number has no width of its own, so it cannot be bitcast", "cast it first, as in f32(1.5)")
    if x.dtype.itemsize != dtype.itemsize:
        fitting = [str(each) for each in DType if each.itemsize == x.dtype.itemsize and each not in (x.dtype, BOOL)]
        message = f"bitcast needs equal widths, but {x.dtype} has {8 * x.dtype.itemsize} bits and {dtype} has "
        raise Fault(
            f"{message}{8 * dtype.itemsize}", f"bitcast to {' or '.join(fitting)}; {dtype}(x) converts the value"
        )
    if dtype is x.dtype:
        return x
    if dtype is BOOL:
        raise Fault("most bytes are no bool, so nothing can be bitcast to one", "write x != 0")
    return build.add(ApplyTerm((x,), dtype, x.shape, "bitcast", x.dtype))
