"""The table of element types. All that the other parts know of a type comes from its row."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple


class FloatFormat(NamedTuple):
    digits: int  # significant bits, with the implicit one
    least_exponent: int  # of a normal number
    largest: float
    saturates: bool = False  # a cast of a larger number gives `largest`, not infinity

    @property
    def is_scale(self) -> bool:
        """It holds only positive powers of two, and NaN, which a cast of zero or of too large a number gives too."""
        return self.digits == 1


E2M1 = FloatFormat(2, 0, 6.0, saturates=True)  # no dtype: it exists only in pairs, as the u8 of `pack_fp4`


@dataclass(frozen=True)
class DTypeRow:
    name: str  # in specs, in op keys and in CUDA
    numpy_name: str  # also PyTorch's and CuPy's. NumPy knows the narrow floats once ml_dtypes is imported
    itemsize: int
    dlpack: int  # its `DLDataTypeCode`
    cpp: str  # the C++ type, or that of the bits of a float below f32
    also: str = ""  # other names that a spec may use
    format: FloatFormat | None = None
    storage_only: bool = False  # it must be cast before any arithmetic
    store_casts: bool = (
        True  # storing any f32 as this narrow float is a cast, which leaves each of its own values alone
    )


def _integer(name: str, numpy_name: str, cpp: str, also: str = "") -> DTypeRow:
    return DTypeRow(name, numpy_name, int(name[1:]) // 8, 1 if name[0] == "u" else 0, cpp, also)


def _ieee(digits: int, exponent_bits: int) -> FloatFormat:
    top = 2 ** (exponent_bits - 1) - 1
    return FloatFormat(digits, 1 - top, (2 - 2.0 ** (1 - digits)) * 2.0**top)


class DType(Enum):
    """A member's value is its name. A type that moves through memory in a new way needs a branch in storage.cuh."""

    BOOL = DTypeRow("bool", "bool", 1, 6, "bool", "bool_")
    I8 = _integer("i8", "int8", "signed char")
    U8 = _integer("u8", "uint8", "unsigned char")
    I16 = _integer("i16", "int16", "short", "short")
    U16 = _integer("u16", "uint16", "unsigned short")
    I32 = _integer("i32", "int32", "int")
    U32 = _integer("u32", "uint32", "unsigned int")
    I64 = _integer("i64", "int64", "long long", "long")
    FP8 = DTypeRow(
        "fp8",
        "float8_e4m3fn",
        1,
        10,
        "unsigned char",
        "float8 e4m3 e4m3fn fp8_e4m3 fp8_e4m3fn",
        FloatFormat(4, -6, 448.0, saturates=True),
        storage_only=True,
    )
    E5M2 = DTypeRow(
        "e5m2",
        "float8_e5m2",
        1,
        12,
        "unsigned char",
        "fp8_e5m2",
        FloatFormat(3, -14, 57344.0, saturates=True),
        storage_only=True,
        store_casts=False,  # it holds infinities, though a cast gives none
    )
    E8M0 = DTypeRow(
        "e8m0",
        "float8_e8m0fnu",
        1,
        14,
        "unsigned char",
        "e8m0fnu",
        FloatFormat(1, -127, 2.0**127),
        storage_only=True,
        store_casts=False,
    )
    F16 = DTypeRow("f16", "float16", 2, 2, "unsigned short", "half fp16", _ieee(11, 5))
    BF16 = DTypeRow("bf16", "bfloat16", 2, 4, "unsigned short", "", _ieee(8, 8))
    F32 = DTypeRow("f32", "float32", 4, 2, "float", "single fp32", _ieee(24, 8))
    F64 = DTypeRow("f64", "float64", 8, 2, "double", "double fp64", _ieee(53, 11))

    _value_: str
    row: DTypeRow
    itemsize: int
    is_float: bool

    def __new__(cls, row: DTypeRow | str) -> DType:
        assert isinstance(row, DTypeRow)  # `DType("f32")` looks a member up, and never comes here
        member = object.__new__(cls)
        member._value_, member.row, member.itemsize, member.is_float = row.name, row, row.itemsize, bool(row.format)
        return member

    def __str__(self) -> str:
        return self._value_

    @property
    def numpy_name(self) -> str:
        return self.row.numpy_name

    @property
    def names(self) -> tuple[str, ...]:
        """Every name that a spec may use."""
        return tuple(dict.fromkeys([self._value_, self.numpy_name, *self.row.also.split()]))

    @property
    def is_integer(self) -> bool:
        return not self.is_float and self is not BOOL

    @property
    def is_signed(self) -> bool:
        return self.limits[0] < 0

    @property
    def format(self) -> FloatFormat:
        assert self.row.format is not None, f"{self} is not a float"
        return self.row.format

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value. Those of a float are finite."""
        if self.is_float:
            return 0 if self.format.is_scale else -int(self.format.largest), int(self.format.largest)
        count = 2 if self is BOOL else 2 ** (8 * self.itemsize)
        return (-count // 2, count // 2 - 1) if self._value_[0] == "i" else (0, count - 1)

    @property
    def compute(self) -> DType:
        """The type that holds such a value in a register: f32 for the narrow floats."""
        return F32 if self.is_float and self.itemsize < 4 else self

    @property
    def declaration(self) -> str:
        """In C++. A narrow float is a struct, so that no arithmetic on its bits compiles."""
        if self.compute is not self:
            return f"struct {self} {{ {self.row.cpp} bits; }};"
        return "" if self is BOOL else f"typedef {self.row.cpp} {self};"

    def holds(self, other: DType) -> bool:
        """Whether it has every value of another type of its kind."""
        in_range = self.limits[0] <= other.limits[0] and other.limits[1] <= self.limits[1]
        return in_range and (not self.is_float or self.format.digits >= other.format.digits)


BOOL, I32, I64, F32, F64 = DType.BOOL, DType.I32, DType.I64, DType.F32, DType.F64
INTEGERS = tuple(dtype for dtype in DType if dtype.is_integer)
COMPUTED_FLOATS = (F32, F64)


def promote(a: DType, b: DType) -> DType:
    """A float wins over an integer. Within a kind: the one that holds the other, or else one of 32 bits or more.

    So `i8` with `u8` is `i32`, whatever narrower type would do. Op keys depend on that.
    """
    if a is b or a.is_float != b.is_float:
        return a if a.is_float else b
    return next(each for each in (a, b, *((F32, F64) if a.is_float else (I32, I64))) if each.holds(a) and each.holds(b))
