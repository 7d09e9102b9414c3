"""`as_torch_op(backward="auto")`, on CPU tensors."""

import pickle

import httpx
import pytest

import warptune
from tests.sdk.fake_service import FakeService, entry
from tests.sdk.specs import AXPY, EXAMPLES
from tests.sdk.test_torch_op import example, torch  # noqa: F401
from warptune import ArgumentError, Spec
from warptune._sources.bundle import dump_bundle
from warptune_compiler.executable import Call
from warptune_runtime.profile import profile_program


@pytest.mark.parametrize("traced", [False, pytest.param(True, marks=pytest.mark.long)])
def test_every_output_passes_its_gradient_back(torch, traced):  # noqa: F811
    op = example("rmsnorm").as_torch_op(backward="auto")
    call = torch.compile(lambda x, g: op(x, g, eps=0.5), fullgraph=True, backend="aot_eager") if traced else None
    x, g = (torch.randn(shape, dtype=torch.bfloat16, requires_grad=True) for shape in ((3, 64), (64,)))
    ours = call(x, g) if traced else op(x, g, eps=0.5)
    r = torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 0.5)
    theirs, seeds = (x.float() * r * g.float(), r), [torch.randn_like(y) for y in ours]
    for used in (1, 2):
        found, expected = (torch.autograd.grad(y[:used], (x, g), seeds[:used], True) for y in (ours, theirs))
        torch.testing.assert_close(found, expected, atol=0.03, rtol=0.02)
        if traced:
            break


@pytest.mark.long
def test_dropout_draws_the_same_numbers_again(torch):  # noqa: F811
    spec = {"inputs": {"x": "f32[N]"}, "sizes": {"N": [64]}, "scalars": {"seed": {"type": "i64", "default": 0}}}
    spec |= {"program": "y = where(uniform(seed, arange(N)) >= 0.5, x * 2, 0)", "outputs": ["y"]}
    assert list(warptune.grad(spec).document["inputs"]) == ["dy"]
    op = pickle.loads(pickle.dumps(warptune.compile(spec).as_torch_op(backward="auto")))
    x = torch.ones(200, requires_grad=True)
    y = op(x, seed=2**60 + 1)
    assert torch.autograd.grad(y.sum(), x)[0].equal(y) and 60 < y.count_nonzero() < 140


@pytest.mark.usefixtures("own_cache")
@pytest.mark.filterwarnings("error::warptune.WarptuneWarning")
def test_the_backward_schedules_come_from_where_the_forward_ones_did(torch, tmp_path):  # noqa: F811
    from warptune._torch_ops import registry

    entries = [entry(AXPY), entry(backward := warptune.grad(AXPY))]
    (tmp_path / "bundle.json").write_text(dump_bundle(entries))
    with FakeService(None, *(httpx.Response(200, json=each) for each in entries)).client() as client:
        served = client.lookup(AXPY)
    bundled = warptune.load_bundle(tmp_path / "bundle.json").lookup(AXPY)
    for kernel, evidence in [(served, "estimated"), (warptune.compile(AXPY), "default"), (bundled, "estimated")]:
        kernel.as_torch_op(backward="auto")
        (used,) = [op.kernel for op in registry._registered.values() if op.kernel.spec == backward]
        assert used.evidence == evidence
    with pytest.raises(ArgumentError, match='is "auto" or a Kernel'):
        served.as_torch_op(backward="automatic")


BY_HAND = {
    "rmsnorm": """n = f32(x) * r
        u = f32(dy) * g
        dx = bf16(r * (u - n * (mean(u * n, -1, keepdims=True) + dr * r / 4096)))
        dg = bf16(sum(f32(dy) * n, 0))""",
    "layernorm": """n = (f32(x) - mu) * r
        u = f32(dy) * g
        c = mean(u * n, -1, keepdims=True) + dr * r / 4096
        dx = bf16(r * (u - mean(u, -1, keepdims=True) - n * c) + dmu / 4096)
        dg = bf16(sum(f32(dy) * n, 0))
        db = bf16(sum(f32(dy), 0))""",
    "softmax": """p = f32(y)
        dx = bf16(p * (f32(dy) - sum(f32(dy) * p, -1, keepdims=True)))""",
    "silu_and_mul": """v = f32(x[:, :4096])
        s = sigmoid(v)
        dx = bf16(concatenate([f32(dy) * x[:, 4096:] * s * (1 + v * (1 - s)), f32(dy) * v * s], -1))""",
}


@pytest.mark.long
@pytest.mark.parametrize("name", BY_HAND)
def test_a_derived_backward_op_moves_no_more_than_one_written_by_hand(name):
    forward = Spec.load(EXAMPLES / f"{name}.yaml")
    derived = warptune.grad(Spec.load(forward, dict.fromkeys(forward.document["sizes"], 4096) | {"T": 8192}))

    def profile(spec):
        variants = warptune.compile(spec, target="h100-sxm")._variants
        return profile_program(variants.program(variants.select(Call.tuned(spec.op, ()))), spec.op, (), variants.target)

    ours, theirs = profile(derived), profile(Spec(derived.document | {"program": BY_HAND[name]}))
    print(name, *((p.launches, p.moved_bytes, p.traffic, p.instructions) for p in (ours, theirs)))
    assert ours.launches <= theirs.launches and ours.moved_bytes <= 1.05 * theirs.moved_bytes


@pytest.mark.long
def test_a_scan_a_topk_and_a_count_train_as_one_compiled_op(torch):  # noqa: F811
    program = "p, ids = topk(softmax(x, -1), 3)\ny = cumsum(p, -1)\ncounts = bincount(ids, 8)"
    document = {"inputs": {"x": "f32[T, 8]"}, "sizes": {"T": [4]}, "program": program}
    op = warptune.compile(document | {"outputs": ["y", "ids", "counts"]}).as_torch_op(backward="auto")
    x = torch.randn(5, 8, generator=torch.Generator().manual_seed(0), requires_grad=True)
    y, ids, counts = torch.compile(lambda x: op(x), backend="aot_eager", fullgraph=True)(x)
    values, indices = x.softmax(-1).topk(3)
    found, expected = ([each, *torch.autograd.grad(each.square().sum(), x)] for each in (y, values.cumsum(-1)))
    torch.testing.assert_close(found, expected)
    assert ids.equal(indices) and counts.equal(torch.nn.functional.one_hot(indices, 8).sum(1))
