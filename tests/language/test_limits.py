import json
import tracemalloc

import pytest

from harness.over_limits import OVER, inputs, repeated
from tests.language.specs import op_of, refusal, spec

SLOW_TO_TRACE = ("library functions", "many quotients", "many lengths")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.long] * (name in SLOW_TO_TRACE)) for name in OVER]
)
def test_a_limit_is_refused_with_its_value_in_little_memory(name):
    source, words = OVER[name]
    tracemalloc.start()
    try:
        error = refusal(source)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert words in str(error)
    assert len(str(error)) < 600
    assert peak < 100e6


@pytest.mark.parametrize(
    "source",
    [
        json.dumps(spec("y = x")).ljust(262_144),
        repeated("y = x", "y = y * y + sum(y, 1, keepdims=True)  # (((", 499),
        repeated("y = c", "y = y.reshape(4, 6).T.reshape(3, 8).T", 499),
        repeated("y = (x, x)", "y = (y, y)", 400) | {"outputs": ["x"]},
        spec("y = " + "abs(" * 64 + "x" + ")" * 64),
        spec("y = x" + " + x" * 300),
        spec("y = x0", inputs=inputs(63)),
        spec("y = x", inputs={"x": f"i8{[32] * 8}"}),
        spec("y = x", sizes={"T": [*range(8)], "H": [*range(8)]}),
    ],
    ids=["bytes", "statements", "reshapes", "tuples", "nesting", "a flat sum", "tensors", "elements", "combinations"],
)
def test_a_spec_at_a_limit_is_accepted(source):
    assert len(op_of(source).outputs) == 1


def test_a_quotient_of_sizes_with_a_remainder_needs_no_long_division():
    """The division would make millions of terms."""
    sizes = {name: [1] for name in "ABCDEG"}
    program = "\n".join(f"y = x * (({name} ** 8) ** 8 // ({' + '.join(sizes)}))" for name in sizes)
    assert op_of({"inputs": {"x": "f32[A, B, C, D, E, G]"}, "sizes": sizes, "program": program, "outputs": "y"}).outputs


def test_an_integer_default_that_the_program_would_round_is_refused():
    assert "write i64(pad)" in str(refusal(spec("y = i == pad", scalars={"pad": 2**24 + 1})))
    assert op_of(spec("y = i == i64(pad)", scalars={"pad": 2**24 + 1})).outputs
