from dataclasses import replace

import numpy as np
import pytest

from tests.language import graph_evaluator, oracle, shared_data_programs
from tests.language.fuzz import fuzz_parser
from tests.language.programs import library_document, random_document
from tests.language.random_cases import check, draw, make_inputs, shrink
from tests.language.running import emulated
from warptune_compiler.frontend import parse_spec


@pytest.mark.parametrize("seed", range(80))
def test_a_random_kernel_matches_the_oracle(seed):
    check(draw(seed), emulated)


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(4, 60))])
def test_results_that_share_their_data_match_the_oracle(seed):
    check(draw(seed, programs=shared_data_programs.random_document), emulated)


@pytest.mark.parametrize("seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 24))])
def test_rarer_functions_formats_and_shape_helpers_match_the_oracle(seed):
    check(draw(seed, programs=library_document), emulated)


@pytest.mark.parametrize(("batch", "programs"), list(enumerate([*[random_document] * 4, library_document])))
def test_the_graph_of_a_random_program_matches_the_oracle(batch, programs):
    sharp = []
    for seed in range(1000 + 150 * batch, 1150 + 150 * batch):
        case = draw(seed, max_elements=1500, programs=programs)
        inputs = make_inputs(case)
        allowed = oracle.expected(case.document, case.sizes, inputs)
        results = graph_evaluator.evaluate(parse_spec(case.document).op, inputs)
        oracle.assert_allowed([f"{name} of seed {seed}" for name in case.document["outputs"]], results, allowed)
        sharp += [interval.sharp().mean() for interval in allowed if interval.lo.size]
    assert np.mean(sharp) > 0.75, "the oracle allows too much to notice a fault"


def test_the_parser_raises_only_spec_errors():
    outcomes = [fuzz_parser(seed) for seed in range(2500)]
    assert [outcome for outcome in outcomes if outcome not in ("accepted", "refused")] == []
    assert outcomes.count("accepted") > 100
    assert outcomes.count("refused") > 100


@pytest.mark.parametrize(
    ("program", "wrong"),
    [
        ("y = sum(x, 1)", "y = sum(x[:, 1:], 1)"),
        ("y = var(x, 1)", "y = var(x, 1, ddof=1)"),
        ("y = f32(bf16(x)) * x", "y = x * x"),
        ("y = exp(x)", "y = exp(x) * 1.000001"),
        ("y = argmax(rint(x), 1)", "y = 299 - argmax(rint(x)[:, ::-1], 1)"),
        ("y = softmax(x, 1)", "y = softmax(x * 1.001, 1)"),
        ("y = i32(x * 3)", "y = i32(floor(x * 3))"),
    ],
)
def test_the_oracle_notices_a_small_fault(program, wrong):
    x = np.random.default_rng(0).standard_normal((8, 300)).astype(np.float32)
    document = {"inputs": {"x": "f32[8, 300]"}, "program": program, "outputs": ["y"]}
    allowed = oracle.expected(document, {}, [x])
    oracle.assert_allowed("y", graph_evaluator.evaluate(parse_spec(document).op, [x]), allowed)
    with pytest.raises(AssertionError, match="outside"):
        oracle.assert_allowed(
            "y", graph_evaluator.evaluate(parse_spec({**document, "program": wrong}).op, [x]), allowed
        )


def test_a_failing_case_shrinks_to_its_cause():
    def faulty(kernel, inputs, out, **scalars):
        document = kernel.spec.document
        op = parse_spec({**document, "program": document["program"].replace("tanh", "sin")}).op
        return graph_evaluator.evaluate(op, inputs, scalars)

    program = "v0 = x0 + 1\nv1 = exp(x0)\nv2 = tanh(v0)\nv3 = sum(v2 * v1, 1)\n"
    sizes = {"A": 9, "B": 40}
    document = {"inputs": {"x0": "f32[A, B]"}, "sizes": sizes, "program": program, "outputs": ["v1", "v3"]}
    case = replace(draw(0), document=document, sizes=sizes, data_set="normal", layouts=["stepped"], outs=[None] * 2)
    small = shrink(case, faulty)
    assert small.document["program"] == "v0 = x0\nv2 = tanh(v0)\n"
    assert (small.sizes, small.layouts) == ({"A": 2, "B": 2}, ["contiguous"])
