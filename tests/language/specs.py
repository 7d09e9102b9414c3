"""Short ways to write a spec in a test."""

import pytest

from warptune_compiler.errors import SpecError
from warptune_compiler.frontend import parse_spec, read_document

INPUTS = {"x": "f32[T, H]", "h": "bf16[T, H]", "i": "i64[T]", "q": "fp8[H]", "c": "f32[2, 3, 4]"}


def spec(program, **fields):
    sizes, scalars = {"T": [4, 64], "H": 8}, {"eps": 1e-6}
    return {"inputs": INPUTS, "scalars": scalars, "sizes": sizes, "program": program, "outputs": ["y"], **fields}


def op_of(source, sizes=None):
    return parse_spec(
        read_document(source, "a.yaml") if isinstance(source, str | bytes) else source, sizes, "a.yaml"
    ).op


def refusal(source, sizes=None):
    with pytest.raises(SpecError) as caught:
        op_of(source, sizes)
    return caught.value
