"""A tensor's bits as another type, and pairs of 4-bit floats in a byte."""

from __future__ import annotations

from ..core.dtypes import BOOL, F32, DType
from ..core.index import const
from . import extents, views
from .build import TermBuilder
from .elementwise import apply, cast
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


def pack_fp4(build: TermBuilder, value: Operand) -> Term:
    """Rounds to e2m1 and halves the last axis. Even elements go in the low nibble."""
    x = build.tensor(value)
    if not x.shape:
        raise Fault("pack_fp4 packs pairs along the last axis, and this value has no axis", "stack two values first")
    half = extents.quotient(x.shape[-1], const(2))
    message = f"pack_fp4 puts two elements in a byte, so the last axis of {build.describe(x)} must be even"
    build.require_equal(half * 2, x.shape[-1], message, "pad it first, as in F.pad(x, (0, 1))")
    pairs = views.reshape(build, x, (*x.shape[:-1], half, 2))
    return build.tensor(apply(build, "pack_fp4", *(views.subscript(build, pairs, [..., k]) for k in range(2))))


def unpack_fp4(build: TermBuilder, value: Operand) -> Term:
    """The f32 values of the nibbles, along a last axis that is twice as long."""
    x = build.tensor(value)
    if x.dtype is not DType.U8:
        cure = "bitcast(x, u8) gives the bytes" if x.dtype.itemsize == 1 else "declare the packed input as u8"
        raise Fault(f"unpack_fp4 takes the u8 that pack_fp4 gives, not {x.dtype}", cure)
    shifts = cast(build, views.arange(build, 28, 23, -4), DType.U32)
    top = apply(build, "shl", cast(build, views.expand_dims(build, x, -1), DType.U32), shifts)
    # Moved into an f32, the fields differ from their value by a power of two. That holds for the subnormal too.
    fields = apply(build, "and", apply(build, "shr", top, 6), 7 << 22)
    word = apply(build, "or", apply(build, "and", top, 1 << 31), fields)
    values = build.tensor(apply(build, "mul", bitcast(build, word, F32), 2.0**126))
    return views.reshape(build, values, (*x.shape[:-1], extents.numel(values.shape[-2:])))
