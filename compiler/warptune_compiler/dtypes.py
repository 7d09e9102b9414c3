"""Element types."""

from __future__ import annotations

from enum import Enum


class DType(Enum):
    BOOL = "bool"
    I8 = "i8"
    U8 = "u8"
    I32 = "i32"
    I64 = "i64"
    FP8 = "fp8"
    F16 = "f16"
    BF16 = "bf16"
    F32 = "f32"
    F64 = "f64"

    def __str__(self) -> str:
        return self.value

    @property
    def itemsize(self) -> int:
        return _FACTS[self._value_][0]

    @property
    def numpy_name(self) -> str:
        """The name that NumPy (with ml_dtypes imported) and PyTorch give this type."""
        return _FACTS[self._value_][1]

    @property
    def is_float(self) -> bool:
        return self._value_ in ("fp8", "f16", "bf16", "f32", "f64")

    @property
    def compute(self) -> DType:
        """The type that holds such a value in a register: f32 for the narrow floats."""
        return DType.F32 if self._value_ in ("fp8", "f16", "bf16") else self


_FACTS = {
    "bool": (1, "bool"),
    "i8": (1, "int8"),
    "u8": (1, "uint8"),
    "i32": (4, "int32"),
    "i64": (8, "int64"),
    "fp8": (1, "float8_e4m3fn"),
    "f16": (2, "float16"),
    "bf16": (2, "bfloat16"),
    "f32": (4, "float32"),
    "f64": (8, "float64"),
}
