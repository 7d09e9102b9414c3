"""Short ways to write a spec in a test."""

import pytest

from harness.short_specs import INPUTS, spec
from warptune_compiler.core.errors import SpecError
from warptune_compiler.frontend import parse_spec, read_document
from warptune_compiler.language.printer import to_document

__all__ = ["INPUTS", "check_printing", "op_of", "refusal", "spec"]


def op_of(source, sizes=None):
    return parse_spec(
        read_document(source, "a.yaml") if isinstance(source, str | bytes) else source, sizes, "a.yaml"
    ).op


def check_printing(parsed):
    """The spec that is printed from its terms must be the same op, under the same names."""
    printed = to_document(parsed.definition)
    op, again = parsed.op, parse_spec(printed).op
    assert again.key == op.key, f"{parsed.document} prints as {printed}"
    assert [tensor.name for tensor in again.tensors] == [tensor.name for tensor in op.tensors]
    assert (again.sizes, repr(again.scalars)) == (op.sizes, repr(op.scalars))


def refusal(source, sizes=None):
    with pytest.raises(SpecError) as caught:
        op_of(source, sizes)
    return caught.value
