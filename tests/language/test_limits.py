import json
import tracemalloc

import pytest

from tests.language.specs import op_of, refusal, spec


def repeated(first, line, count=400):
    return spec("\n".join([first, *[line] * count]))


def inputs(count):
    return {f"x{k}": "f32[2]" for k in range(count)}


_SHARED = ["text"] * 10
for _ in range(30):
    _SHARED = [_SHARED] * 10
_CYCLE = []
_CYCLE.append(_CYCLE)

OVER = {
    "bytes": (json.dumps(spec("y = x")).ljust(262_145), "262,145 bytes; the limit is 262,144 (256 KiB)"),
    "bytes in a dict": (spec("y = x #" + "é" * 140_000), "the limit is 262,144"),
    "statements": (repeated("y = x", "y = y + 1", 500), "501 statements; the limit is 500"),
    "a file full of statements": (repeated("y = x", "y=x;y=x", 30_000), "60,001 statements; the limit is 500"),
    "brackets": (spec("y = " + "(" * 65 + "x" + ")" * 65), "65 deep; the limit is 64"),
    "calls": (spec("y = " + "abs(" * 5000 + "x" + ")" * 5000), "5,000 deep; the limit is 64"),
    "signs": (spec("y = " + "-" * 65 + "x"), "65 deep; the limit is 64"),
    "very many signs": (spec("y = " + "-" * 20_000 + "x"), "the limit is 64"),
    "methods": (spec("y = x" + ".T" * 20_000), "the limit is 64"),
    "a very long chain": (spec("y = x" + "+x" * 20_000), "the limit is 64"),
    "a file full of operators": (spec("y = x" + "+x" * 120_000), "the limit is 10,000"),
    "YAML nesting": ("name: " + "[" * 100_000, "the limit is 64"),
    "JSON nesting": ("[" * 100_000 + "]" * 100_000, "the limit is 64"),
    "a cycle": (spec(_CYCLE), "the limit is 64"),
    "nodes": (repeated("y = x", "y = y" + " * x" * 26), "10,001 nodes; the limit is 10,000"),
    "rank": (spec("y = x", inputs={"x": f"f32{[1] * 9}"}), "rank 9; the limit is 8"),
    "rank of a view": (spec("y = x[" + "None, " * 7 + "]"), "rank 9; the limit is 8"),
    "tensors": (spec("y = x0", inputs=inputs(64)), "65 tensors; the limit is 64"),
    "combinations": (spec("y = x", sizes={"T": [*range(5)], "H": [*range(13)]}), "65 combinations; the limit is 64"),
    "elements": (spec("y = x", sizes={"T": [1, 2**20 + 1], "H": 2**20}), "the limit is 1,099,511,627,776 (2^40)"),
    "elements on the way": (spec("y = sum(arange(2**30) * arange(2**30)[:, None])"), "(2^40)"),
    "elements by doubling": (repeated("y = x", "y = concatenate([y, y])"), "(2^40)"),
    "a layout's span": (spec("y = x", layouts={"x": {"strides": [2**39, 1]}}), "(2^40)"),
    "a tower of powers": (spec("y = x * 9**9**9**9"), "bits; the limit is 1,023"),
    "a tower as a dimension": (spec("y = x", inputs={"x": "f32[9**9**9**9]"}), "bits; the limit is 1,023"),
    "a shift": (spec("y = x * (1 << 10**12)"), "bits; the limit is 1,023"),
    "a squared integer": (repeated("y = 3", "y = y * y"), "bits; the limit is 1,023"),
    "a long literal": (spec("y = x * 0x" + "f" * 100_000), "bits; the limit is 1,023"),
    "a squared size": (repeated("y = T + 1", "y = y * y"), "factors; the limit is 256"),
    "nested quotients": (repeated("y = T", "y = y // 2 + y // 3"), "factors; the limit is 256"),
    "many quotients": (
        spec("y = " + ", ".join(f"(T * T + {k}) % (T + 1)" for k in range(4000))),
        "expressions of dynamic sizes; the limit is 1,000",
    ),
    "many lengths": (
        spec("y = " + ", ".join(f"x[{k}::3]" for k in range(7000)), sizes={"T": [*range(8)], "H": [*range(8)]}),
        "expressions of dynamic sizes; the limit is 1,000",
    ),
    "long fractions": (
        spec("y = " + ", ".join(f"1.{k}1 ** 1000" for k in range(9000))),
        "10,001 nodes; the limit is 10,000",
    ),
    "library functions": (
        repeated("y = h", "y = " + "softmax(" * 19 + "y" + ", 1)" * 19),
        "nodes; the limit is 40,000",
    ),
    "views and updates": (
        spec("a = x + 0\n" + "".join(f"v{k} = a[{k}::240]\nv{k} += 1\n" for k in range(240))),
        "pairs of a view and an update; the limit is 1,000",
    ),
    "a long f-string": (spec("y = x + '\\'' + f'" + "{x}" * 80_000 + "'"), "an f-string is not allowed"),
    "a doubled tuple": (repeated("y = x.shape", "y = y + y"), "tuple items; the limit is"),
    "a spread tuple": (repeated("y = x.shape", "y = (*y, *y)"), "tuple items; the limit is"),
    "an alias bomb": (
        "a0: &a0 [x]\n" + "".join(f"a{k + 1}: &a{k + 1} [{f'*a{k}, ' * 9}]\n" for k in range(30)),
        "aliases expanded",
    ),
    "the same from another YAML reader": (spec(_SHARED), "the limit is 262,144"),
}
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
