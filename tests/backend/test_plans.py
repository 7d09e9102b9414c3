import pytest

from harness.large_specs import GROWING
from tests.backend.helpers import assert_right, default_program, example, op_of, spec
from warptune_compiler.core.errors import SpecError
from warptune_compiler.planning.choice import PlanChoice
from warptune_compiler.planning.plan import make_plan
from warptune_compiler.planning.sweeps import arrange

SQUARE = {"x": "f32[40, 40]"}


def stages(document, **choice):
    return make_plan(op_of(document), PlanChoice(**choice)).stages


def sweeps(document, online):
    (stage,) = stages(document)
    return [[fold.reducer.kind for fold in sweep.folds] for sweep in arrange(stage, online)]


@pytest.mark.parametrize("sizes", [{}, {"N": [2], "P": [5], "Q": [7]}])
@pytest.mark.parametrize("name", ["groupnorm", "batchnorm"])
def test_a_consumer_joins_its_reduction_through_reshapes(name, sizes):
    assert len(stages(example(name, **sizes))) == 1


def test_a_result_read_at_another_row_goes_through_a_workspace():
    assert len(stages(spec("y = x - sum(x, 1, keepdims=True)", SQUARE))) == 1
    assert len(stages(spec("y = x - sum(x, 1)", SQUARE))) == 2
    assert len(stages(spec("y = x - sum(x, 1, keepdims=True)[::-1]", SQUARE))) == 2


def test_the_schedule_chooses_the_cuts():
    assert [len(stages(example("rmsnorm"), fuse=fuse)) for fuse in (True, False)] == [1, 2]
    assert [len(stages(example("layernorm_backward"), columns=columns)) for columns in (True, False)] == [1, 2]
    assert [len(stages(example("kmeans_assign"), inline=inline)) for inline in (True, False)] == [1, 2]


def test_tiny_reductions_leave_no_temporary():
    assert default_program(example("kmeans_assign")).workspaces == ()
    assert default_program(example("moe_combine")).workspaces == ()


@pytest.mark.parametrize("size", [64, [64], 48])
@pytest.mark.parametrize(
    ("program", "online"),
    [
        ("y = softmax(x, 1)", [["softmax"], []]),
        ("e = exp(x * 2 - max(x * 2, 1, keepdims=True))\ny = log(sum(e, 1))", [["softmax"]]),
        ("y = var(x, 1)", [["sum", "welford"]]),
        ("y = mean((x - mean(x, 1, keepdims=True)) ** 2, 1)", [["sum", "welford"]]),
    ],
)
def test_online_forms_are_found_by_structure(program, online, size):
    document = spec(program, {"x": "f32[5, N]"}, sizes={"N": size})
    assert sweeps(document, True) == online
    assert len(sweeps(document, False)) == len(online) + 1


@pytest.mark.parametrize(
    "program",
    [
        "y = sum(exp(x - max(2 * x, 1, keepdims=True)), 1)",
        "y = sum(exp(x - min(x, 1, keepdims=True)), 1)",
        "y = sum((x - sum(x, 1, keepdims=True) / 39) ** 2, 1)",
        "y = sum((x - mean(x * x, 1, keepdims=True)) ** 2, 1)",
    ],
)
def test_near_misses_keep_their_second_sweep(program):
    assert len(sweeps(spec(program, SQUARE), True)) == 2


@pytest.mark.parametrize(
    ("program", "safe"),
    [
        ("y = x * 2", True),
        ("y = x / sum(x, 1, keepdims=True)", True),
        ("y = concatenate([x[:, 20:], x[:, :20]], 1)", True),
        ("y = x.T", False),
        ("y = x + x[::-1]", False),
        ("y = x - x[:, :1]", False),
        ("y = x - x[0, 0]", False),
    ],
)
def test_in_place_is_allowed_only_where_it_is_proved(program, safe):
    assert ((0, 0) in default_program(spec(program, SQUARE)).in_place) == safe


@pytest.mark.parametrize(
    "line",
    [
        "x = x * 0.5 + x * x * 0.01",
        "x = x - mean(x, 1, keepdims=True) * 0.5",
        "x = concatenate([x[:, 1:], x[:, :1]], 1) * 0.5 + x * 0.5",
        "x = x.T.reshape(12, 10) + 1",
    ],
)
def test_code_grows_linearly_with_the_program(line):
    def chain(count):
        return spec("\n".join([line] * count + ["y = x"]), {"x": "f32[12, 10]"})

    short, long = (len(default_program(chain(count)).kernels) for count in (24, 72))
    assert long < 4.5 * short
    assert_right(chain(14))


@pytest.mark.parametrize("name", ["v = v[v]", "chained lookups"])
def test_the_code_of_chained_gathers_grows_linearly(name):
    length, make = GROWING[name]
    short, long = (len(default_program(make(count)).kernels) for count in (length, 3 * length))
    assert long < 4.5 * short
    assert_right(make(10) | {"sizes": {"T": [50]}})


def test_a_program_too_large_to_plan_is_refused_with_the_limit():
    with pytest.raises(SpecError, match="limit of 200,000 steps"):
        stages(GROWING["reshapes of rank 8"][1](200))


def test_a_product_of_long_sums_of_sizes_is_refused_with_the_limit():
    inputs = {"v": "f32[A + B + C + D + E + F + G + H]"} | {name.lower(): f"f32[{name}]" for name in "ABCDEFGH"}
    outer = " + ".join(f"v[:{', None' * rank}]" for rank in range(8))
    with pytest.raises(SpecError, match="limit of 4,096 terms"):
        default_program(spec(f"y = sum({outer})", inputs, sizes={name: [1] for name in "ABCDEFGH"}))
