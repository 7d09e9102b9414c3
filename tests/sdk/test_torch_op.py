"""The custom op on PyTorch's CPU build: traced with fake tensors, and run with the emulator in the GPU's place."""

import importlib.util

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


@pytest.fixture
def emulated(torch, monkeypatch):
    import numpy as np

    def as_numpy(tensor):
        if tensor is not None:
            bits = tensor.detach().view(getattr(torch, f"int{8 * tensor.element_size()}"))
            return bits.numpy().view(str(tensor.dtype).removeprefix("torch."))

    def call(kernel, *inputs, out=None, **scalars):
        outputs = kernel.emulate(*map(as_numpy, inputs), out=out and tuple(map(as_numpy, out)), **scalars)
        arrays = [outputs] if isinstance(outputs, np.ndarray) else outputs
        tensors = [torch.from_numpy(a.view(f"i{a.itemsize}")).view(getattr(torch, a.dtype.name)) for a in arrays]
        return tensors[0] if len(tensors) == 1 else tuple(tensors)

    monkeypatch.setattr(warptune.Kernel, "__call__", call)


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


def test_one_full_graph_serves_every_dynamic_size(torch, emulated):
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
def test_in_place_outputs_are_declared_and_written(torch, emulated, traced):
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
def test_a_backward_kernel_gives_autograds_gradients(torch, emulated, traced):
    op = example("rmsnorm").as_torch_op("tests::rmsnorm", backward=example("rmsnorm_backward"))
    x, g = (torch.randn(shape, dtype=torch.bfloat16, requires_grad=True) for shape in ((3, 64), (64,)))
    call = torch.compile(lambda x, g: op(x, g), fullgraph=True, backend="aot_eager") if traced else op
    (y, r), dy = call(x, g), torch.randn(3, 64, dtype=torch.bfloat16)
    assert not r.requires_grad
    wide = torch.nn.functional.rms_norm(x.float(), (64,), g.float(), eps=1e-6)
    expected = torch.autograd.grad(wide, (x, g), dy.float())
    torch.testing.assert_close(torch.autograd.grad(y, (x, g), dy), expected, atol=0.01, rtol=0.02)


def test_a_backward_kernel_may_use_other_names_and_shares_scalars(torch, emulated):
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
def test_without_a_backward_kernel_inputs_that_need_gradients_are_refused(torch, emulated, inplace):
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


def test_names_that_a_schema_cannot_hold_still_work(torch, emulated):
    spec = {"name": "a b::(", "inputs": {"größe": "f32[4]", "float": "f32[4]"}, "scalars": {"self": 1.0}}
    op = warptune.compile(spec | {"program": "y = größe + float * self", "outputs": ["y"]}).as_torch_op()
    assert op(torch.ones(4), torch.ones(4), self=2.0).tolist() == [3.0] * 4


def test_a_name_keeps_its_meaning_and_bad_requests_are_refused(torch):
    kernel = warptune.compile(CENTRE)
    assert kernel.as_torch_op("centre") is warptune.compile(CENTRE).as_torch_op("warptune::centre")
    with pytest.raises(ArgumentError, match="emulate"):
        torch.ops.warptune.centre(torch.zeros(2, 64))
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
