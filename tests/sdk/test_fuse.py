"""`@warptune.fuse`, on CPU tensors and NumPy arrays. Its functions are read, never called."""
# ruff: noqa: F821, F811

import pickle

import numpy as np
import pytest

import warptune
from harness import standin
from harness.arrays import pretend_cuda
from tests.sdk.fake_service import FakeService, entry
from tests.sdk.specs import normal
from tests.sdk.test_torch_op import torch  # noqa: F401
from warptune import ArgumentError, SpecError


@warptune.fuse
def norm(x, w=None, eps=1e-6):
    """RMSNorm."""
    v = f32(x)
    y = (v * rsqrt(mean(v * v, -1, keepdims=True) + eps)).to(x.dtype)
    return y if w is None else y * w


def eager_norm(x, w=None, eps=1e-6):
    y = (x.float() * (x.float().square().mean(-1, keepdim=True) + eps).rsqrt()).to(x.dtype)
    return y if w is None else y * w


@pytest.fixture
def by_numpy(monkeypatch):
    """Spares the emulator's builds, where only the specs are in question."""
    from tests.language import graph_evaluator

    def emulate(kernel, *inputs, **scalars):
        outputs = graph_evaluator.evaluate(kernel.spec.op, inputs, scalars)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    monkeypatch.setattr(warptune.Kernel, "emulate", emulate)


def types(function):
    return [" ".join(spec.document["inputs"].values()) for spec in function.specs]


def test_a_spec_serves_every_size_but_the_last(by_numpy):
    fused = warptune.fuse(norm.__wrapped__)
    for shape, weighted in [((1, 8), True), ((7, 8), True), ((0, 8), True), ((8, 8), False), ((2, 3, 8), True)]:
        x, w = normal(*shape), normal(8)
        expected = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1) * (w if weighted else 1)
        np.testing.assert_allclose(fused(eps=1, w=w if weighted else None, x=x), expected, rtol=1e-5)
    assert fused(normal(4, 16, dtype=np.float16)).dtype == np.float16
    assert types(fused) == ["f32[N, 8] f32[8]", "f32[N, 8]", "f32[N, N1, 8] f32[8]", "f16[N, 16]"]
    assert (norm.__name__, norm.__doc__, pickle.loads(pickle.dumps(norm))) == ("norm", "RMSNorm.", norm)


def test_broadcasting_is_right_whatever_the_first_call_was(by_numpy):
    shapes = [(1, 1, 4), (3, 1, 4), (1, 3, 4), (3, 3, 4), (2, 3, 4), (3, 4), (1, 4), (4,), (3, 3, 1), ()]
    for first in (shapes[0], shapes[3]):

        @warptune.fuse
        def both(a, b):
            return a - b, sum(a) * b

        for left, right in [(first, first), *((left, right) for left in shapes[:5] for right in shapes)]:
            a, b = normal(*left), normal(*right, seed=1)
            try:
                expected = a - b, a.sum() * b
            except ValueError:
                with pytest.raises(SpecError, match="cannot broadcast"):
                    both(a, b)
                continue
            for found, wanted in zip(both(a, b), expected, strict=True):
                np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5, strict=True)


def test_only_what_must_be_constant_is(by_numpy):
    @warptune.fuse
    def loss(logits, labels):
        return logsumexp(logits, -1) - logits[arange(len(labels)), labels]

    @warptune.fuse
    def halves(x, flat, axis, scale=2):
        a, b = x.unbind(1)
        return sum(a * b, axis) * scale, x.reshape(-1, x.shape[-1]) + flat

    for rows in (3, 5):
        assert loss(normal(rows, 6), np.zeros(rows, np.int64)).shape == (rows,)
        for axis, scale in [(0, 2), (-1, 3), (0, 4)]:
            x = normal(rows, 2, 4)
            total, _ = halves(x, normal(2 * rows, 4), axis, scale)
            np.testing.assert_allclose(total, (x[:, 0] * x[:, 1]).sum(axis) * scale, atol=1e-5)
    assert types(loss) == ["f32[N, 6] i64[N]"]
    assert [text.replace(" ", "") for text in types(halves)] == ["f32[N,2,4]f32[2*N,4]"] * 2


def test_branches_on_constant_arguments_are_decided(by_numpy):
    @warptune.fuse
    def choose(x, bias=None, *, scale=None, act="none", stats=False, dtype=np.float32, power=2):
        if scale is None:
            scale = 1.0
        shift, power = bias, power
        if shift is not None and x.ndim == 1:
            x = x + shift
        elif act == "relu":
            return relu(x)
        power -= 3
        y = (x * scale * power**2).astype(dtype) if power is not None else x
        return (y, sum(y) if stats else None) if act != "single" else (y,)

    x = np.float32([-1, 2])
    assert choose(x, act="relu").tolist() == [0, 2]
    y, total = choose(x, 3, scale=2.0, dtype=np.float64, act="relu")
    assert (y.tolist(), y.dtype, total) == ([4, 10], np.float64, None)
    assert choose(x, x, stats=True)[1] == 2 and [y.tolist() for y in choose(x, act="single", power=1)] == [[-4, 8]]


@pytest.mark.long
def test_an_integer_is_exact_and_an_argument_that_is_written_changes():
    @warptune.fuse
    def store(cache, slots, seed):
        cache[slots] = seed

    cache = np.zeros(4, np.int64)
    assert store(cache, np.array([2]), 2**60 + 1) is None and cache.tolist() == [0, 0, 2**60 + 1, 0]


def test_bad_functions_and_arguments_are_refused(by_numpy):
    @warptune.fuse
    def branching(x):
        return x if x.sum() > 0 else -x

    for call, error, message in [
        (lambda: branching(normal(2)), SpecError, "function branching, program line 1.*\n.*\n.*\n.*where"),
        (lambda: norm(normal(2, 4), normal(3)), SpecError, r"cannot broadcast f32\[2, 4\] with f32\[3\]"),
        (lambda: norm(normal(2), {}), ArgumentError, "argument w of norm is a dict"),
        (lambda: norm(normal(2, dtype=np.complex64)), ArgumentError, "dtype complex64"),
        (lambda: norm(2.0), ArgumentError, "needs an array"),
        (lambda: norm(normal(2), gain=1), TypeError, "norm.*gain"),
        (lambda: warptune.fuse(lambda x: x), SpecError, "with def"),
        (lambda: warptune.fuse(math="quick"), SpecError, "precise"),
        (lambda: warptune.fuse(source=3), ArgumentError, "a source is"),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.usefixtures("own_cache")
def test_options_reach_the_spec_and_the_source_is_asked_once(monkeypatch):
    monkeypatch.setattr(warptune.Kernel, "emulate", lambda kernel, x, eps: kernel)
    plain = warptune.fuse(math="fast", batch_invariant=True)(norm.__wrapped__)(normal(3, 64))
    assert (plain.spec.op.fast, plain.spec.op.batch_invariant, plain.evidence) == (True, True, "default")
    spec = warptune.Spec.load(warptune.fuse(norm.__wrapped__)(normal(3, 64)).spec, {"N": [512]})
    service = FakeService(entry(spec))
    fused = warptune.fuse(source=service.client())(norm.__wrapped__)
    assert [fused(normal(rows, 64)).evidence for rows in (3, 9)] == ["estimated"] * 2 and len(service.requests) == 1


def test_tensors_get_the_gradients_that_they_need(torch):
    x, w, dy = torch.randn(3, 8), torch.randn(8), torch.randn(3, 8)
    with torch.no_grad():
        torch.testing.assert_close(norm(x, w, eps=0.5), eager_norm(x, w, eps=0.5))
    for wanted in ([x], [x, w]):
        wanted[-1].requires_grad_()
        with warptune.record() as seen:
            found, expected = (torch.autograd.grad(f(x, w, 0.5), wanted, dy) for f in (norm, eager_norm))
        torch.testing.assert_close(found, expected)
        assert [len(spec.op.outputs) for spec in seen.specs] == [1, len(wanted)]

    @warptune.fuse
    def best(x):
        return argmax(x, -1)

    assert best(x).equal(x.argmax(-1))


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.long)])
def test_one_full_graph_serves_every_batch_and_scalar(torch, backend):
    fused, w = warptune.fuse(norm.__wrapped__), torch.randn(8, requires_grad=True)
    torch.compiler.reset()
    compiled = torch.compile(lambda x, eps: fused(x, w=w, eps=eps) + 1, fullgraph=True, backend=backend)
    for step, (rows, eps) in enumerate([(3, 0.5), (5, 0.25), (9, 2.0), (6, 1.0)]):
        x = torch.randn(rows, 8, requires_grad=True)
        with torch.compiler.set_stance("fail_on_recompile" if step > 1 else "default"):
            ours, theirs = compiled(x, eps), eager_norm(x, w, eps) + 1
        torch.testing.assert_close(*((y, torch.autograd.grad(y.square().sum(), (x, w))) for y in (ours, theirs)))
    assert len(fused.specs) == 1


@pytest.mark.long
def test_a_compiled_graph_is_guarded_by_what_its_spec_holds_constant(torch):
    @warptune.fuse
    def total(a, b, axis):
        return sum(a + b, axis)

    torch.compiler.reset()
    compiled = torch.compile(total, fullgraph=True, dynamic=True, backend="aot_eager")
    for left, right, axis in [((3, 4), (3, 4), 0), ((3, 4), (3, 4), 1), ((5, 4), (1, 4), 1), ((5, 6), (5, 6), 1)]:
        a, b = torch.randn(left), torch.randn(right)
        torch.testing.assert_close(compiled(a, b, axis), (a + b).sum(axis))
    x = torch.randn(2, 3, 8)
    for transform in [
        lambda f: torch.func.grad(lambda x: torch.func.vmap(f)(x).sin().sum())(x),
        lambda f: torch.export.export(type("M", (torch.nn.Module,), {"forward": lambda _, x: f(x)})(), (x,)).module()(
            x
        ),
        lambda f: torch.fx.experimental.proxy_tensor.make_fx(lambda x: f(x), tracing_mode="symbolic")(x)(x[:1]),
    ]:
        torch.testing.assert_close(transform(norm), transform(eager_norm))


def launches_directly_unless_autograd_or_a_tracer_must_see():
    import torch

    pretend_cuda(pytest.MonkeyPatch())
    x, w, log = torch.zeros(4, 64), torch.nn.Parameter(torch.zeros(64)), standin.Recorder()
    with torch.no_grad():
        for _ in range(3):
            norm(x, w)
        assert len(log.launches()) == 3 and not list(torch.ops.warptune)
        with warptune.record() as seen:
            norm(x, w)
        assert list(seen.calls.values()) == [1]
        traced = torch.fx.experimental.proxy_tensor.make_fx(lambda x, w: norm(x, w))(x, w)
        assert "warptune.op_norm" in traced.code
    assert norm(x, w).requires_grad


@pytest.mark.long
def test_a_gpu_call_launches_directly_unless_autograd_or_a_tracer_must_see(torch):
    standin.run(launches_directly_unless_autograd_or_a_tracer_must_see)
