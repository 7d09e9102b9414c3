import itertools
import pickle
import random

import pytest

from warptune_compiler.core.coordinates import flatten, unflatten
from warptune_compiler.core.index import (
    FUNCTIONS,
    ZERO,
    Symbol,
    Var,
    const,
    exact_quotient,
    maximum,
    minimum,
    never_negative,
    step,
)

N, M = Symbol("n", 0, 1000).index, Symbol("m", 0, 1000).index


def random_index(rng, depth, leaves):
    """An index, and the same function in plain Python."""
    if depth == 0:
        name, index = rng.choice(leaves)
        return index, lambda at: at[name]
    a, f = random_index(rng, depth - 1, leaves)
    b, g = random_index(rng, rng.randrange(depth), leaves)
    k, c = rng.choice([2, 3, 4, 6, 8, 12]), rng.randrange(-9, 10)
    return rng.choice(
        [
            (a + b, lambda at: f(at) + g(at)),
            (a * k + b, lambda at: f(at) * k + g(at)),
            (a - b + c, lambda at: f(at) - g(at) + c),
            (a // k, lambda at: f(at) // k),
            (a % k, lambda at: f(at) % k),
            (a * N + b, lambda at: f(at) * at["n"] + g(at)),
            (a // N, lambda at: f(at) // at["n"]),
            (a % (N * k), lambda at: f(at) % (at["n"] * k)),
            (a // (N + 1), lambda at: f(at) // (at["n"] + 1)),
            (minimum(a, b), lambda at: min(f(at), g(at))),
            (maximum(a, c), lambda at: max(f(at), c)),
            (step(a - b), lambda at: int(f(at) >= g(at))),
        ]
    )


@pytest.mark.parametrize("seed", range(8))
def test_simplification_intervals_and_proofs_agree_with_python(seed):
    rng = random.Random(seed)
    a, b, c = Var("a", 13), Var("b", 4), Var("c", N)
    for _ in range(150):
        index, function = random_index(rng, rng.randint(1, 4), [(var.name, var.index) for var in (a, b, c)])
        swapped = index.substitute({a: b.index * 3 + 1})
        for _ in range(20):
            n = rng.randint(1, 9)
            at = {"a": rng.randrange(13), "b": rng.randrange(4), "c": rng.randrange(n), "n": n}
            value = function(at)
            assert index.evaluate(at) == index.folded.evaluate(at) == value
            assert index.lo <= value <= index.hi
            assert value >= 0 or not never_negative(index)
            assert value % index.divisor == 0 if index.divisor else value == 0
            assert swapped.evaluate(at) == function({**at, "a": at["b"] * 3 + 1})


@pytest.mark.parametrize("shape", [(const(3), const(5), const(7)), (N, const(4), M), (N + 1, M, const(1), const(2))])
def test_a_reshape_and_its_inverse_cancel(shape):
    flat = Var("flat", flatten([extent - 1 for extent in shape], shape) + 1).index
    assert flatten(unflatten(flat, shape), shape) == flat
    coords = tuple(Var(f"i{axis}", extent).index for axis, extent in enumerate(shape))
    assert unflatten(flatten(coords, shape), shape) == coords


def test_a_quotient_does_not_depend_on_the_lane_when_the_vector_divides_the_divisor():
    vector, lane = Var("vector", 10**6), Var("lane", 8)
    assert lane not in ((vector.index * 8 + lane.index) // (N * 16)).leaves
    assert lane in ((vector.index * 8 + lane.index) // 457).leaves


def test_exact_quotients_of_polynomials():
    assert exact_quotient((N + 2) * (M * 3 + N), N + 2) == M * 3 + N
    assert exact_quotient(N * M + 1, N) is None
    assert exact_quotient(N, ZERO) is None


def test_the_multiplier_divides_every_31_bit_number():
    numbers = [0, 1, 456, 457, 2**30, 2**31 - 2, 2**31 - 1]
    for n, d in itertools.product(numbers, [1, 2, 3, 7, 457, 50257, 2**30 + 1, 2**31 - 1, 2**31]):
        total = n + (n * FUNCTIONS["multiplier"](d) >> 32)
        assert total < 2**32
        assert total >> FUNCTIONS["shift"](d) == n // d


def test_an_index_survives_pickling():
    index = (Var("i", N).index * 3 + M) % 7
    assert index.leaves
    assert pickle.loads(pickle.dumps(index)) == index
