"""A spec from its program alone."""

from typing import Any

INPUTS = {"x": "f32[T, H]", "h": "bf16[T, H]", "i": "i64[T]", "q": "fp8[H]", "c": "f32[2, 3, 4]"}


def spec(program: Any, **fields: Any) -> dict[str, Any]:
    sizes, scalars = {"T": [4, 64], "H": 8}, {"eps": 1e-6}
    return {"inputs": INPUTS, "scalars": scalars, "sizes": sizes, "program": program, "outputs": ["y"], **fields}
