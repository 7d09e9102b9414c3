"""Short ways to write a spec in a test."""

import pytest

from harness.short_specs import INPUTS, spec
from warptune_compiler.errors import SpecError
from warptune_compiler.frontend import parse_spec, read_document

__all__ = ["INPUTS", "op_of", "refusal", "spec"]


def op_of(source, sizes=None):
    return parse_spec(
        read_document(source, "a.yaml") if isinstance(source, str | bytes) else source, sizes, "a.yaml"
    ).op


def refusal(source, sizes=None):
    with pytest.raises(SpecError) as caught:
        op_of(source, sizes)
    return caught.value
