"""The PyTorch backend on small functions. Most run with no code generation, through `harness/inductor.py`."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import pytest

import warptune
from tests.sdk.fake_service import FakeService, entry
from warptune import ArgumentError, Spec, WarptuneWarning
from warptune._sources.bundle import Bundle

pytestmark = pytest.mark.filterwarnings("error::warptune.WarptuneWarning")
ROOT = Path(__file__).parents[2]
PROGRAMS = "functions activations rounding whole_numbers reductions layouts cuts lookups repeated_axes regrouped"
PROGRAMS += " zero_dimensions with_foreign_ops"


@pytest.fixture
def light():
    from harness import inductor

    return inductor


def specs_of(function, *inputs, **options):
    """What the pass makes of a function, with nothing run."""
    from torch._inductor.decomposition import select_decomp_table
    from torch.fx.experimental.proxy_tensor import make_fx

    module = make_fx(function, select_decomp_table(), tracing_mode=options.pop("tracing", "fake"))(*inputs)
    with warptune.record() as seen:
        warptune.inductor_pass(**{"regions": "all", "emulate": True} | options)(module.graph)
    module.graph.lint()
    calls = [node for node in module.graph.nodes if getattr(node.target, "namespace", "") == "warptune_inductor"]
    return [Spec(json.loads(call.args[1])["spec"]) for call in calls], str(seen)


def norm(x, w, eps=1e-6):
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * w


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "dynamic"),
    [*((name, False) for name in PROGRAMS.split()), *((name, True) for name in ("reductions", "repeated_axes"))],
)
def test_each_rule_matches_eager(light, name, dynamic):
    from tests.inductor import programs

    function = getattr(programs, name)
    with warptune.record() as seen:
        compiled = light.compile_lightly(function, dynamic=dynamic)
        programs.assert_like_eager(compiled, function, programs.PROGRAMS[function]())
    assert seen.specs and [note for note in seen.skipped if "." not in note.what] == []


def test_a_norm_reads_as_a_person_would_write_it(torch):
    (spec,), _ = specs_of(lambda x, w: norm(x.view(2, 3, 8), w).view(6, 8), torch.ones(6, 8), torch.ones(8))
    assert spec.document == {
        "name": "pow_mean_rsqrt",
        "inputs": {"x": "f32[T, 8]", "w": "f32[8]"},
        "scalars": {"eps": 1e-6},
        "sizes": {"T": [6]},
        "program": "y = x * rsqrt(mean(x ** 2.0, -1) + eps)[:, None] * w\n",
        "outputs": ["y"],
    }


def test_keys_ignore_operand_order_leading_axes_constants_and_batch_sizes(torch):
    def turned(w, x):
        return w * ((3e-5 + x.square().mean(-1, keepdim=True)).rsqrt() * x)

    w = torch.ones(8)
    found = [specs_of(lambda x, w: norm(x, w), torch.ones(shape), w) for shape in ((6, 8), (2, 5, 8))]
    found.append(specs_of(turned, w, torch.ones(7, 8)))
    found.append(
        specs_of(lambda x, w: norm(x.view(*x.shape[:2], 8), w.view(8)), torch.ones(3, 5, 8), w, tracing="symbolic")
    )
    assert len({spec.key for (spec,), _ in found}) == 1
    assert len({specs_of(torch.tanh, torch.ones(shape))[0][0].key for shape in ((6, 8), (48,), (5,))}) == 1


def test_a_symbolic_size_is_listed_up_to_where_the_largest_tensor_is_large(torch):
    (spec,), _ = specs_of(lambda x: x[:, None] - x, torch.ones(7), tracing="symbolic")
    assert spec.document["sizes"] == {"T": [7, 128, 1024, 4096]}


@pytest.mark.long
def test_a_size_that_no_input_has_is_carried_by_an_empty_one(torch, light):
    def function(x, y):
        return (x[:, None] * torch.arange(y.shape[0])).sum(-1) / y.shape[0]

    graphs = []
    compiled = light.compile_lightly(function, graphs=graphs, dynamic=True)
    with warptune.record() as seen:
        for rows, count in (3, 5), (4, 9):
            inputs = torch.randn(rows), torch.ones(count)
            torch.testing.assert_close(compiled(*inputs), function(*inputs))
    assert len(graphs) == 1 and list(seen.calls.values()) == [2]


@pytest.mark.long
def test_too_many_tensors_in_one_level_are_cut_into_legal_ops(torch):
    def clip(*gradients):
        total = sum(g.square().sum() for g in gradients).rsqrt()
        return [g * total for g in gradients]

    specs, notes = specs_of(clip, *(torch.ones(4) for _ in range(70)))
    assert "left to Inductor" not in notes and 2 <= len(specs) <= 8


def test_auto_takes_large_reductions_and_says_why_it_left_the_rest(torch):
    def auto(function, *shapes):
        return specs_of(function, *(torch.empty(shape) for shape in shapes), regions="auto")

    def running_mean(x, mean):
        mean.copy_(x.mean(0))
        return x

    assert len(auto(lambda x, w: norm(x, w), (2048, 1024), (1024,))[0]) == 1
    for why, (specs, notes) in {
        "it is small": auto(lambda x, w: norm(x, w), (2, 1024), (1024,)),
        "no long reduction": auto(torch.tanh, (2048, 1024)),
        "borders on aten.copy_": auto(running_mean, (2048, 1024), (1024,)),
        "channels_last": auto(lambda x, k: torch.conv2d(x, k).mean((0, 2, 3)), (64, 32, 32, 32), (32, 32, 1, 1)),
        '"warptune.emulate" takes it': specs_of(torch.tanh, torch.ones(4), emulate=False),
    }.items():
        assert not specs and why in notes


@pytest.mark.long
def test_the_online_softmax_that_inductor_makes_for_a_gpu(torch, light):
    from torch._inductor.inductor_prims import prepare_softmax_online

    def function(x):
        top, total = prepare_softmax_online(x, -1)
        return (x - top).exp() / total

    x = torch.randn(3, 40)
    with warptune.record() as seen:
        torch.testing.assert_close(light.compile_lightly(function)(x), x.softmax(-1))
    assert len(seen.specs) == 1 and not seen.skipped


def test_a_cpu_number_beside_gpu_tensors_is_a_host_scalar_that_no_cuda_graph_captures(torch):
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.proxy_tensor import make_fx

    with FakeTensorMode():
        module = make_fx(lambda x, s: (x * (s + 1)).sum(-1))(torch.empty(4, 64, device="cuda"), torch.empty(()))
    warptune.inductor_pass(regions="all")(module.graph)
    on_cpu, call, _ = (node for node in module.graph.nodes if node.op == "call_function")
    assert on_cpu.target is torch.ops.aten.add.Tensor and call.args[3] == [on_cpu]
    assert torch.Tag.cudagraph_unsafe in call.target.tags
    assert json.loads(call.args[1])["spec"]["program"] == "stat = sum(x * scale, -1)\n"


def test_sixteen_bit_floats_round_as_inductor_is_set_to(torch, light):
    def function(x, y):
        return (x + y) - x

    x, y = torch.full((8,), 256.0).bfloat16(), torch.full((8,), 0.5).bfloat16()
    assert light.compile_lightly(function)(x, y).tolist() == [0.5] * 8
    torch.compiler.reset()
    exact = light.compile_lightly(function, settings={"emulate_precision_casts": True})
    assert exact(x, y).tolist() == function(x, y).tolist() == [0.0] * 8


@pytest.mark.long
def test_autocast_and_dropout(torch, light):
    layers = torch.nn.Sequential(
        torch.nn.Linear(16, 16), torch.nn.LayerNorm(16), torch.nn.GELU(), torch.nn.Linear(16, 4)
    )
    x = torch.randn(6, 16)
    with torch.autocast("cpu", torch.bfloat16), warptune.record() as seen:
        found, expected = light.compile_lightly(layers)(x), layers(x)
    assert found.dtype == torch.bfloat16 and seen.specs
    torch.testing.assert_close(found, expected, atol=0.02, rtol=0.02)

    x = torch.ones(40, 16, requires_grad=True)
    y = light.compile_lightly(lambda x: torch.nn.functional.dropout(x * 3, 0.5))(x)
    y.sum().backward()
    assert torch.equal(y, x.grad) and set(y.unique().tolist()) == {0.0, 6.0}  # both passes saw one mask


@pytest.mark.long
def test_the_bodies_of_higher_order_operators_are_left(torch, light):
    def function(x):
        return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))

    x = torch.randn(5)
    with warptune.record() as seen:
        torch.testing.assert_close(light.compile_lightly(function)(x), function(x))
    assert [spec.name for spec in seen.specs] == ["sum_gt"]


def test_the_real_backend_with_a_warm_cache_and_each_source(torch, tmp_path, monkeypatch, light):
    """Only matmuls are left to Inductor here, so it builds no C++."""
    from torch._dynamo.utils import counters

    def function(x, w):
        return torch.nn.functional.layer_norm(x @ w, (16,)) @ w

    def run(source, *batches):
        torch.compiler.reset()
        counters.clear()
        options = light.EVERY_REGION | {"warptune.source": source, "size_asserts": True}
        compiled = torch.compile(function, backend="warptune", options=options, dynamic=True)
        with warptune.record() as seen:
            for batch in batches:
                x = torch.randn(batch, 16)
                y, expected = compiled(x, w), function(x, w)
                torch.testing.assert_close(y, expected, atol=1e-4, rtol=1e-4)
                gradients = [torch.autograd.grad(z.square().sum(), w)[0] for z in (y, expected)]
                assert (gradients[0] - gradients[1]).norm() < 1e-5 * gradients[1].norm()
        assert counters["stats"]["unique_graphs"] == 1
        return seen

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    w, service = torch.nn.Parameter(torch.randn(16, 16)), FakeService(None, httpx.Response(503))
    client = service.client(timeout=0.2)
    with pytest.warns(WarptuneWarning, match="could not be looked up"):
        cold = run(client, 3, 5)
    asked = len(service.requests)
    monkeypatch.setattr(type(warptune.inductor_pass()), "__call__", lambda *_: pytest.fail("the cache missed"))
    warm = run(client, 3, 5)
    assert (warm.specs, warm.skipped, list(warm.calls.values())) == (cold.specs, cold.skipped, [2, 2])
    assert len(service.requests) == asked and "aten.mm" in str(warm)


def test_a_bundle_gives_the_schedules(torch, light, monkeypatch):
    x, w = torch.randn(6, 64), torch.randn(64)
    (spec,), _ = specs_of(lambda x, w: norm(x, w), x, w)
    bundle, used, emulate = Bundle([entry(spec)], "a test"), [], warptune.Kernel.emulate
    monkeypatch.setattr(warptune.Kernel, "emulate", lambda kernel, *x: used.append(kernel) or emulate(kernel, *x))
    compiled = light.compile_lightly(norm, light.EVERY_REGION | {"warptune.source": bundle})
    torch.testing.assert_close(compiled(x, w), norm(x, w))
    assert [kernel.evidence for kernel in used] == ["estimated"]


def test_weights_mapped_from_a_file_may_start_at_any_byte(torch, light):
    x, w = torch.randn(6, 64), torch.frombuffer(bytearray(257), dtype=torch.float32, offset=1).normal_()
    assert w.data_ptr() % 4
    torch.testing.assert_close(light.compile_lightly(norm)(x, w), norm(x, w.clone()))


def test_an_error_in_the_pass_leaves_the_graph_to_inductor(torch, monkeypatch):
    from warptune._inductor import backend

    monkeypatch.setattr(backend, "find_regions", lambda graph: 1 / 0)
    with pytest.warns(WarptuneWarning, match="ZeroDivisionError"):
        assert specs_of(torch.tanh, torch.ones(4))[0] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [({"region": "all"}, "no option 'region'"), ({"regions": "every"}, '"auto" or "all"'), ({"source": 3}, "a source")],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ArgumentError, match=message):
        warptune.inductor_pass(**options)


def test_the_cache_key_follows_the_options():
    options = [{}, {"regions": "all"}, {"emulate": True}, {"source": "kernels.json"}]
    assert len({warptune.inductor_pass(**each).uuid() for each in options * 2}) == 4


def test_both_packages_declare_the_backend_and_neither_imports_pytorch():
    for path in ROOT / "pyproject.toml", ROOT / "sdk/pyproject.toml":
        points = tomllib.loads(path.read_text())["project"]["entry-points"]
        assert points == {"torch_dynamo_backends": {"warptune": "warptune._inductor.backend:compile_graph"}}
    script = "import sys, warptune; warptune.inductor_pass, warptune.record(); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_small_saved_value_joins_its_first_user(torch):
    def mean_of_kept(x, w, labels):
        count = (labels != 0).sum()
        return (x @ w).exp().sum() / count, count

    def count_feeds_a_matmul(x, w, labels):
        count = (labels != 0).sum(0, keepdim=True).float()
        return (x @ w).exp().sum() / count, count @ w[:1]

    inputs = torch.ones(6, 8), torch.ones(8, 8), torch.ones(6, dtype=torch.int64)
    assert len(specs_of(mean_of_kept, *inputs)[0]) == 1
    assert len(specs_of(count_feeds_a_matmul, *inputs)[0]) == 2
