import numpy as np
import pytest

import warptune
from tests.backend.helpers import H100, default_program, example, op_of, schedule_with, space_of, spec
from tests.language import graph_evaluator, oracle, random_cases
from tests.language.programs import row_wise_document
from tests.language.row_checks import FORCED, FUSED, check, check_forced, check_fused, check_order
from tests.language.running import emulated
from tests.language.specs import check_printing
from warptune_compiler.backend import Space, tuned_program
from warptune_compiler.frontend import parse_spec
from warptune_compiler.scheduling.strategies import STRATEGIES
from warptune_compiler.variants import tilings

X = {"x": "f32[6, 10]", "n": "i32[10]"}
QUICK = ("shared columns", "several teams a warp", "shared histograms")


@pytest.mark.parametrize(
    ("clean", "others"),
    [
        (
            "cumsum(x, 1)",
            ["x.cumsum(-1)", "np.cumsum(x, axis=1)", "torch.cumsum(x, dim=-1)", "np.cumulative_sum(x, axis=1)"],
        ),
        ("cumprod(x.reshape(-1), 0)", ["np.cumprod(x)", "x.cumprod()"]),
        ("i32(cumsum(i32(x), 0))", ["x.cumsum(0, dtype=torch.int32)"]),
        ("topk(x, 3, 1)[1]", ["x.topk(3).indices", "torch.topk(x, k=3, dim=-1, largest=True, sorted=False)[-1]"]),
        ("topk(x, 3, 0)[0]", ["x.topk(3, 0).values"]),
        ("bincount(n, 10)", ["bincount(n, n=n.shape[0])"]),
    ],
)
def test_spellings_share_a_key_that_survives_printing(clean, others):
    parsed = parse_spec(spec(f"y = {clean}", X))
    check_printing(parsed)
    assert {op_of(spec(f"y = {other}", X)).key for other in others} == {parsed.op.key}


def test_each_argument_is_in_the_key():
    programs = ["cumsum(x, 0)", "cumsum(x, 1)", "cumprod(x, 1)", "bincount(n, 4)", "bincount(n, 5)"]
    programs += ["topk(x, 2)[0]", "topk(x, 2)[1]", "topk(x, 3)[0]", "topk(x, 2, 0)[0]"]
    assert len({op_of(spec(f"y = {program}", X)).key for program in programs}) == len(programs)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("topk(arange(100), 65)[0]", "the limit is 64.*use a k of 64 or less"),
        ("topk(x, 11)[0]", "cannot take 11 elements.*use a smaller k"),
        ("topk(x, -1)[0]", "cannot be negative"),
        ("topk(x, n[0])[0]", "must be a constant integer"),
        ("x.topk(2, largest=False)[0]", r"topk\(-x, k\)"),
        ("topk(fp8(x), 2)[0]", "fp8"),
        ("cumsum(x, (0, 1))", "an axis must be"),
        ("torch.bincount(n, minlength=4)", r"write bincount\(ids, n\)"),
        ("np.bincount(n)", "depends on the largest id"),
        ("np.bincount(n, x[0])", "no weights"),
        ("bincount(x, 4)", "counts integers"),
        ("bincount(n, -1)", "cannot be negative"),
    ],
)
def test_bad_input_is_refused_at_its_line_with_the_cure(value, words):
    with pytest.raises(warptune.SpecError, match=f"(?s)line 2.*{words}"):
        op_of(spec(f"z = x\ny = {value}", X))


def test_nan_comes_first_ties_go_to_the_lower_index_and_stray_ids_are_not_counted():
    check_order(emulated)


@pytest.mark.parametrize("name", FUSED)
def test_neighbours_fuse(name):
    program, inputs, outputs, launches = FUSED[name]
    assert len(default_program(spec(program, inputs, outputs)).launches) <= launches


@pytest.mark.parametrize("name", ["reversed scan", "scan as an index", "top-p", "top-1", "many bins"])
def test_a_fused_op_matches_the_oracle(name):
    check_fused(name, emulated)


@pytest.mark.long
@pytest.mark.parametrize("name", FUSED)
def test_a_fused_op_matches_the_oracle_under_sampled_schedules(name):
    check_fused(name, emulated, schedules=3)


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.long) for name in FORCED]
)
def test_an_unusual_schedule_matches_the_oracle(name):
    check_forced(name, emulated)


@pytest.mark.long
@pytest.mark.parametrize("size", [0, 1, 3001])
def test_sizes_that_were_not_listed(size):
    program = "y = cumsum(x, 1)\nc = bincount(i32(x * 3), N)\ni = topk(x, 2, 0)[1]"
    check(spec(program, {"x": "f32[3, N]"}, "y c i", sizes={"N": [64]}), emulated, sizes={"N": size})


def test_an_op_whose_results_are_all_empty_has_no_launch():
    assert default_program(spec("y, i = topk(x, 0)", X, "y i")).launches == ()


def test_a_row_shorter_than_k_is_refused_at_the_call():
    kernel = warptune.compile(spec("y = topk(x, 4)[0]", {"x": "f32[N]"}, sizes={"N": [64]}))
    with pytest.raises(warptune.ArgumentError, match=r"topk cannot take 4 elements.*N=3"):
        kernel.emulate(np.ones(3, np.float32))


def test_a_long_serial_scan_does_not_drift():
    document = spec("y = cumsum(x, 0)", {"x": "f32[60000]"})
    schedule = schedule_with(document, "row_scan", lanes=1, down=32, tiles=1, vector=1, splits=1)
    x = np.full(60_000, 0.1, np.float32)
    assert abs(np.cumsum(x)[-1] / 6000 - 1) > 1e-4
    assert abs(warptune.compile(document, schedule).emulate(x)[-1] / 6000 - 1) < 2e-5


@pytest.mark.parametrize(
    ("name", "launches", "fills"),
    [
        ("chunk_cumsum", 1, False),
        ("running_total", 2, True),
        ("moe_router", 1, False),
        ("top_logprobs", 2, True),
        ("expert_offsets", 3, False),
    ],
)
def test_the_examples_take_few_launches_and_their_outlines_tell_the_truth(name, launches, fills):
    op = op_of(example(name))
    for sizes in op.combinations:
        space = Space(op, sizes, H100)
        assert len(space.outline(space.default)) <= launches
        assert not fills or space.outline(space.default)[0].blocks >= H100.sm_count
        for schedule in space.sample(3, 0):
            program, outlines = tuned_program(op, sizes, schedule, H100), space.outline(schedule)
            real = [(launch.grid.evaluate(op.symbols(sizes)), launch.block) for launch in program.launches]
            assert real == [(outline.blocks, outline.threads) for outline in outlines]


@pytest.mark.long
@pytest.mark.parametrize("name", FORCED)
def test_the_bound_on_shared_memory_holds(name):
    _, program, x, _ = FORCED[name]
    space = space_of(spec(program, {"x": x}))
    for schedule in space.sample(5, 1):
        pairs = zip(space.facts(schedule.plan), tilings(space.op, schedule, H100), strict=True)
        bound = max(STRATEGIES[t.strategy].shared_bytes(facts.stage, t) for facts, t in pairs)
        assert max(launch.shared_bytes for launch in tuned_program(space.op, (), schedule, H100).launches) <= bound


def test_the_graph_of_a_random_program_matches_the_oracle():
    sharp = []
    for seed in range(80):
        case = random_cases.draw(seed, max_elements=1500, statements=4, programs=row_wise_document)
        inputs = random_cases.make_inputs(case)
        allowed = oracle.expected(case.document, case.sizes, inputs)
        results = graph_evaluator.evaluate(op_of(case.document), inputs)
        oracle.assert_allowed([f"{name} of seed {seed}" for name in case.document["outputs"]], results, allowed)
        sharp += [interval.sharp().mean() for interval in allowed if interval.lo.size]
    assert np.mean(sharp) > 0.75, "the oracle allows too much to notice a fault"


@pytest.mark.long
@pytest.mark.parametrize("seed", range(40))
def test_a_random_kernel_matches_the_oracle(seed):
    random_cases.check(random_cases.draw(seed, statements=4, programs=row_wise_document), emulated)


def test_a_scan_places_the_writes_of_a_compaction_in_one_launch():
    program = "kept[where(x > 0, cumsum(x > 0, 0) - 1, 900)] = x"
    document = {"inputs": {"x": "f32[900]", "kept": "f32[900]"}, "program": program, "updates": ["kept"]}
    x, kept = np.random.default_rng(0).standard_normal(900, np.float32), np.zeros(900, np.float32)
    warptune.compile(document).emulate(x, kept)
    assert kept.tolist() == [*x[x > 0], *np.zeros((x <= 0).sum())]
    assert len(default_program(document).launches) == 1


def test_a_term_that_is_also_written_is_computed_once():
    document = spec("s = sinh(x)\ny = cumsum(s, -1)", {"x": "f32[64, 128]"}, "s y")
    assert default_program(document).kernels.count("sinhf(") == 1
