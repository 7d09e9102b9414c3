"""The custom op on PyTorch's CPU build: traced with fake tensors, and run with the emulator in the GPU's place."""

import copy
import importlib.util
import pickle
import subprocess
import sys

import pytest

import warptune
from harness.needs import require
from tests.sdk.specs import AXPY, CENTRE, EXAMPLES
from warptune import ArgumentError, Spec

SIZES = {"T": [8], "H": 64}


@pytest.fixture(scope="module")
def torch():
    require(importlib.util.find_spec("torch"), "needs PyTorch")
    import torch

    return torch


def example(name):
    return warptune.compile(Spec.load(EXAMPLES / f"{name}.yaml", SIZES))


def test_fake_gpu_tensors_get_the_outputs_shapes_and_dtypes(torch):
    op = example("per_token_fp8").as_torch_op("tests::quantise")
    with torch._subclasses.FakeTensorMode():
        x, bound = torch.empty(5, 64, dtype=torch.bfloat16, device="cuda"), torch.empty((), device="cuda")
        q, s = torch.ops.tests.quantise(x, bound)
        with pytest.raises(ArgumentError, match="dtype"):
            op(bound, bound)
    assert (q.shape, q.dtype, q.device.type) == ((5, 64), torch.float8_e4m3fn, "cuda")
    assert (s.shape, s.dtype) == ((5, 1), torch.float32)


def test_a_custom_op_takes_and_gives_the_small_formats(torch):
    document = {"inputs": {"x": "e5m2[64]", "s": "e8m0[64]"}, "outputs": ["q", "t", "bits"]}
    program = "q, t, bits = e5m2(f32(x) * f32(s)), e8m0(f32(s) * 2), bitcast(f32(x), u32)"
    x, s = torch.randn(64).to(torch.float8_e5m2), (2.0 ** (torch.arange(64) % 9 - 4)).to(torch.float8_e8m0fnu)
    results = warptune.compile(document | {"program": program}).as_torch_op()(x, s)
    right = (x.float() * s.float()).to(x.dtype), (s.float() * 2).to(s.dtype), x.float().view(torch.uint32)
    for ours, theirs in zip(results, right, strict=True):
        assert ours.dtype == theirs.dtype and torch.equal(ours.view(torch.uint8), theirs.view(torch.uint8))


def test_emulate_takes_cpu_tensors_and_a_direct_call_does_not(torch):
    kernel, x, w = warptune.compile(AXPY), torch.randn(64, 3).T, torch.randn(1).expand(64)
    torch.testing.assert_close(kernel.emulate(x, w, a=3.0), 3 * x + w)
    assert kernel.emulate(x[:0], w).shape == (0, 64)
    expected, version = 2 * x + w, x._version
    assert kernel.emulate(x, w, out=x) is x and x._version > version
    torch.testing.assert_close(x, expected)
    with pytest.raises(ArgumentError, match=r"input x is in host memory.*emulate"):
        kernel(x, w)
    for other, message in [
        (w.numpy(), "input w is a ndarray"),
        (w.to("meta"), "input w is on device meta"),
        (w.double(), "input w must have dtype f32"),
        (w.to_sparse(), "input w must be a dense"),
        (w.clone().requires_grad_(), "requires gradients"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            kernel.emulate(x, other)


def test_one_full_graph_serves_every_dynamic_size(torch):
    halves = {"inputs": {"x": "f32[2*N, 4]"}, "sizes": {"N": [4]}, "program": "y = x[:N] * k - x[N:]", "outputs": "y"}
    op, graphs = warptune.compile(halves | {"scalars": {"k": 1.0}}).as_torch_op(), []
    compiled = torch.compile(
        lambda x: op(x, k=3.0) + 1, fullgraph=True, dynamic=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    for half in (3, 5, 11):
        x = torch.randn(2 * half, 4)
        torch.testing.assert_close(compiled(x), x[:half] * 3 - x[half:] + 1)
    assert len(graphs) == 1


@pytest.mark.parametrize("traced", [False, True])
def test_in_place_outputs_are_declared_and_written(torch, traced):
    op = example("add_rmsnorm").as_torch_op("tests::add_rmsnorm", inplace={"y": "x", "res2": "res"})
    assert [bool(a.alias_info and a.alias_info.is_write) for a in op._schema.arguments] == [True, True, False, False]

    def block(x, res, g):
        op(x, res, g, eps=1e-3)
        return x * 2

    x, res, g = (torch.randn(shape, dtype=torch.bfloat16) for shape in ((3, 64), (3, 64), (64,)))
    total = x + res
    doubled = (torch.compile(block, fullgraph=True, backend="aot_eager") if traced else block)(x, res, g)
    torch.testing.assert_close(res, total)
    torch.testing.assert_close(x, torch.nn.functional.rms_norm(total, (64,), eps=1e-3) * g)
    torch.testing.assert_close(doubled, x * 2)


@pytest.mark.parametrize("traced", [False, True])
def test_a_backward_kernel_gives_autograds_gradients(torch, traced):
    op = example("rmsnorm").as_torch_op("tests::rmsnorm", backward=example("rmsnorm_backward"))
    x, g = (torch.randn(shape, dtype=torch.bfloat16, requires_grad=True) for shape in ((3, 64), (64,)))
    call = torch.compile(lambda x, g: op(x, g), fullgraph=True, backend="aot_eager") if traced else op
    (y, r), dy = call(x, g), torch.randn(3, 64, dtype=torch.bfloat16)
    assert not r.requires_grad
    wide = torch.nn.functional.rms_norm(x.float(), (64,), g.float(), eps=1e-6)
    expected = torch.autograd.grad(wide, (x, g), dy.float())
    torch.testing.assert_close(torch.autograd.grad(y, (x, g), dy), expected, atol=0.01, rtol=0.02)


def test_a_backward_kernel_may_use_other_names_and_shares_scalars(torch):
    backward = {"inputs": {"up": "f32[T, 64]"}, "sizes": {"T": [4]}, "scalars": {"a": 9.0}}
    backward = warptune.compile(backward | {"program": "down = a * up", "outputs": ["down"]})
    with pytest.raises(ArgumentError, match="input up must be named as"):
        warptune.compile(AXPY).as_torch_op("tests::axpy", backward=backward)
    op = warptune.compile(AXPY).as_torch_op("tests::axpy", backward=(backward, {"up": "dy", "down": "dx"}))
    x, w = torch.randn(2, 64, requires_grad=True), torch.randn(64)
    for scalars, slope in [({}, 2.0), ({"a": -1.5}, -1.5)]:
        assert (torch.autograd.grad(op(x, w, **scalars), x, torch.ones(2, 64))[0] == slope).all()
    with pytest.raises(ArgumentError, match="gives no dw"):
        op(x, w.requires_grad_())


@pytest.mark.parametrize("inplace", [None, {"y": "x"}])
def test_without_a_backward_kernel_inputs_that_need_gradients_are_refused(torch, inplace):
    op = warptune.compile(AXPY).as_torch_op(inplace=inplace)
    x, w = torch.zeros(2, 64), torch.ones(64, requires_grad=True)
    with pytest.raises(ArgumentError, match="no backward kernel"):
        op(x, w)
    with pytest.raises(Exception, match="no backward kernel"):
        torch.compile(lambda x, w: op(x, w), fullgraph=True, backend="eager")(x, w)
    with torch.no_grad():
        y = op(x, w)
    assert ((x if inplace else y) == 1).all()


def test_a_direct_call_breaks_the_graph_and_a_full_graph_is_pointed_to_the_op(torch, monkeypatch):
    traced, graphs = [], []

    def call(kernel, inputs, out, stream, scalars):
        traced.append(torch.compiler.is_compiling())
        return inputs[0] * scalars["a"]

    monkeypatch.setattr(warptune.Kernel, "_call", call)
    kernel, x = warptune.compile(AXPY), torch.ones(2, 64)
    compiled = torch.compile(lambda x: kernel(x + 1, x[0], a=3.0) + 1, backend=lambda g, _: graphs.append(g) or g)
    assert (compiled(x) == 7).all() and (traced, len(graphs)) == ([False], 2)
    with pytest.raises(Exception, match="as_torch_op"):
        torch.compile(lambda x: kernel(x, x[0]), fullgraph=True, backend="eager")(x)


def test_names_that_a_schema_cannot_hold_still_work(torch):
    spec = {"name": "a b::(", "inputs": {"größe": "f32[4]", "float": "f32[4]"}, "scalars": {"self": 1.0}}
    op = warptune.compile(spec | {"program": "y = größe + float * self", "outputs": ["y"]}).as_torch_op()
    assert op(torch.ones(4), torch.ones(4), self=2.0).tolist() == [3.0] * 4


def test_a_name_keeps_its_meaning_and_bad_requests_are_refused(torch):
    kernel = warptune.compile(CENTRE)
    assert kernel.as_torch_op("centre") is warptune.compile(CENTRE).as_torch_op("warptune::centre")
    for options, message in [
        ({"name": "centre", "inplace": {"y": "x"}}, "already registered"),
        ({"name": "aten::add"}, "already has"),
        ({"name": "load_library::f"}, "already has"),
        ({"name": "f(Tensor x"}, "name is like"),
        ({"inplace": {"x": "y"}}, "maps an output"),
        ({"inplace": {"m": "x"}}, "shapes differ"),
        ({"inplace": {"y": "x"}, "backward": kernel}, "not both"),
        ({"backward": len}, "is a Kernel"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            kernel.as_torch_op(**options)


def scaled(torch, name=None, alpha=1.0):
    """y = alpha * x * x, with a backward kernel whose scalar has another name."""
    shared = {"sizes": {"N": [4]}}
    forward = {"inputs": {"x": "f32[N]"}, "scalars": {"alpha": alpha}, "program": "y = alpha * x * x", "outputs": "y"}
    backward = {"inputs": {"dy": "f32[N]", "x": "f32[N]"}, "scalars": {"a": 1.0}, "program": "dx = 2 * a * x * dy"}
    kernels = warptune.compile(shared | forward), warptune.compile(shared | backward | {"outputs": "dx"})
    return kernels[0].as_torch_op(name, backward=(kernels[1], {"a": "alpha"})), *kernels


def test_a_backward_scalar_is_renamed_or_given_and_never_left_to_its_default(torch):
    op, forward, backward = scaled(torch)
    x = torch.ones(4, requires_grad=True)
    assert torch.autograd.grad(op(x, alpha=3).sum(), x)[0].tolist() == [6] * 4
    fixed = forward.as_torch_op(backward=(backward, {"a": 5}))
    assert torch.autograd.grad(fixed(x, alpha=3).sum(), x)[0].tolist() == [10] * 4
    for wiring in (backward, (backward, {"a": "beta"}), (backward, {"a": None})):
        with pytest.raises(ArgumentError, match="scalar a matches no scalar"):
            forward.as_torch_op(backward=wiring)


def test_reverse_mode_transforms_and_vmap_are_right(torch):
    op, x = scaled(torch)[0], torch.arange(8.0).view(2, 4)

    def ours(x):
        return op(x, alpha=3.0) + x

    def theirs(x):
        return 3 * x * x + x

    func = torch.func
    for transform in [
        lambda f: func.grad(lambda x: f(x).sum())(x[1]),
        lambda f: func.vjp(f, x[0])[1](x[1]),
        lambda f: func.jacrev(f)(x[1]),
        lambda f: func.vmap(f, in_dims=1)(x.T),
        lambda f: func.vmap(func.grad(lambda x: f(x).sum()))(x),
        lambda f: func.grad(lambda x: func.vmap(f)(x).sum())(x),
        lambda f: func.grad(lambda x: func.grad(lambda w: (f(x) * w).sum())(x).sum())(x[1]),
        lambda f: func.grad(lambda x: func.vjp(f, x)[0].sum())(x[1]),
        lambda f: func.functionalize(f)(x[1]),
        lambda f: torch.fx.experimental.proxy_tensor.make_fx(f)(x[0])(x[1]),
        lambda f: torch.jit.trace(f, x[0])(x[1]),
    ]:
        torch.testing.assert_close(transform(ours), transform(theirs))


def test_an_op_with_a_scalar_is_scripted_and_traced_symbolically(torch):
    op, x = scaled(torch, "tests::scripted")[0], torch.ones(4)
    packet = op.overloadpacket

    def call(x, a: float):
        return packet(x, alpha=a)

    for traced in (torch.jit.script(call), torch.fx.symbolic_trace(call)):
        assert traced(x, 3.0).tolist() == [3] * 4


def test_tangents_and_second_derivatives_are_refused(torch):
    op, forward, _ = scaled(torch)
    x, func, duals = torch.ones(4), torch.func, torch.autograd.forward_ad

    def with_dual(f):
        with duals.dual_level():
            f(duals.make_dual(x, x))

    for each in (op, forward.as_torch_op(), forward.as_torch_op(inplace={"y": "x"})):
        for transform in (with_dual, lambda f: func.jvp(f, (x,), (x,)), lambda f: func.jacfwd(f)(x)):
            with pytest.raises(ArgumentError, match="no forward-mode"):
                transform(each)
    with pytest.raises(ArgumentError, match="no forward-mode"):
        func.hessian(lambda x: op(x).sum())(x)
    assert func.jvp(lambda w: op(x) * w, (x,), (x,))[1].tolist() == [1] * 4
    with pytest.raises(ArgumentError, match=r"scalar .* requires gradients"):
        op(x, alpha=torch.tensor(2.0, requires_grad=True))

    # This backward kernel depends on x only through an output that autograd does not follow.
    square = warptune.compile({"inputs": {"x": "f32[4]"}, "program": "y = x * x\ns = 2 * x", "outputs": ["y", "s"]})
    slope = warptune.compile({"inputs": {"dy": "f32[4]", "s": "f32[4]"}, "program": "dx = dy * s", "outputs": "dx"})
    with_slope = square.as_torch_op(backward=slope)
    for f in (lambda x: op(x).sum(), lambda x: with_slope(x)[0].sum()):
        assert func.grad(f)(x).tolist() == [2] * 4
        with pytest.raises(ArgumentError, match="no second derivative"):
            func.jacrev(func.grad(f))(x)
        with pytest.raises(ArgumentError, match="no second derivative"):
            torch.autograd.functional.hessian(f, x)


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.long)])
@pytest.mark.parametrize("kind", [float, int])
def test_a_scalar_that_changes_at_each_call_does_not_recompile(torch, backend, kind):
    op, x = scaled(torch)[0], torch.ones(4, requires_grad=True)
    torch.compiler.reset()
    compiled = torch.compile(lambda x, a: op(x, alpha=a + 1), fullgraph=True, backend=backend)
    for step in range(2, 14):
        value = kind(step * 1.1)
        with torch.compiler.set_stance("fail_on_recompile" if step > 3 else "default"):
            y = compiled(x, value)
        (slope,) = torch.autograd.grad(y.sum(), x)
        torch.testing.assert_close((y, slope), (x * (value + 1), x * 2 * (value + 1)))


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.long)])
def test_an_in_place_op_takes_a_changing_scalar_in_inference_mode_and_refuses_vmap(torch, backend):
    op = warptune.compile(AXPY).as_torch_op(inplace={"y": "x"})
    torch.compiler.reset()
    compiled = torch.compile(lambda x, w, a: op(x, w, a=a), fullgraph=True, backend=backend)
    with torch.inference_mode():
        for step in range(11):
            x = torch.ones(2, 64)
            compiled(x, torch.ones(64), step + 0.5)
            assert (x == step + 1.5).all()
    with pytest.raises(RuntimeError, match="Batching rule"):
        torch.func.vmap(lambda x: op(x, torch.ones(64)))(torch.ones(3, 2, 64))


def test_an_op_takes_any_kind_of_number_but_no_integer_that_would_round(torch):
    import numpy as np

    spec = {"inputs": {"x": "i64[4]"}, "scalars": {"seed": 0}, "program": "y = x + i64(seed)", "outputs": "y"}
    op, x = warptune.compile(spec).as_torch_op("tests::seeded"), torch.zeros(4, dtype=torch.int64)
    for call in (op, torch.ops.tests.seeded):
        for seed in (2**53, np.float32(3), np.int64(2**40 + 1), True, torch.tensor(5)):
            assert call(x=x, seed=seed).tolist() == [int(seed)] * 4
        for seed in (2**53 + 1, np.int64(2**53 + 1), torch.tensor(2**53 + 1)):
            with pytest.raises(ArgumentError, match="would round"):
                call(x, seed=seed)


def test_a_module_that_holds_an_op_is_copied_pickled_and_exported(torch):
    from warptune._torch_ops import registry

    op, x = scaled(torch, "tests::held")[0], torch.ones(4, requires_grad=True)
    module = torch.nn.Identity()
    module.op, module.packet = op, torch.ops.tests.held
    saved = pickle.dumps(module)
    for clone in (copy.deepcopy(module), pickle.loads(saved)):
        assert clone.op is op and clone.packet is torch.ops.tests.held

    module.forward = lambda x: module.op(x, alpha=3.0)
    exported = torch.export.export(module, (x,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    assert exported.run_decompositions().module()(torch.ones(7)).tolist() == [3] * 7

    # As in a new process, the op's name is not yet known.
    loaded = pickle.loads(saved.replace(b"tests::held", b"tests::anew")).op
    assert "tests::anew" in registry._registered
    assert torch.autograd.grad(loaded(x, alpha=2.0).sum(), x)[0].tolist() == [4] * 4


def compile_with_a_fixed_name(alpha):
    import torch

    scaled(torch, "tests::fixed", alpha)
    x = torch.ones(4, requires_grad=True)
    y = torch.compile(lambda x: torch.ops.tests.fixed(x), fullgraph=True)(x)
    slope = torch.autograd.grad(y, x, torch.ones(4))[0]
    print(y[0].item(), slope[0].item(), torch._dynamo.utils.counters["aot_autograd"]["autograd_cache_hit"])


@pytest.mark.long
def test_inductors_disk_cache_follows_an_edited_spec(torch, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    for alpha, expected in [(2, "2.0 4.0 0"), (3, "3.0 6.0 0"), (3, "3.0 6.0 1")]:
        script = f"import tests.sdk.test_torch_op as t; t.compile_with_a_fixed_name({alpha})"
        output = subprocess.check_output([sys.executable, "-c", script], cwd=EXAMPLES.parent, text=True)
        assert output.strip() == expected
