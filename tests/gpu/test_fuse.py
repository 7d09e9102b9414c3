"""Derived gradients, fused functions and comparisons, on real arrays."""

import numpy as np
import pytest

import warptune
from tests.gpu.test_sdk import cupy, torch  # noqa: F401
from tests.sdk.specs import AXPY, EXAMPLES, normal
from tests.sdk.test_fuse import eager_norm, norm

# ruff: noqa: F811


def close(torch, found, expected, share):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.float() - theirs.float()).norm() <= share * theirs.float().norm()


@pytest.mark.parametrize("name", ["rmsnorm", "layernorm", "softmax", "silu_and_mul"])
def test_a_derived_backward_op_gives_pytorchs_gradients(torch, name):
    functional, spec = torch.nn.functional, warptune.Spec.load(EXAMPLES / f"{name}.yaml", {"T": [1000]})
    function = {
        "rmsnorm": lambda x, g: functional.rms_norm(x, g.shape, g, 1e-6),
        "layernorm": lambda x, g, b: functional.layer_norm(x, g.shape, g, b, 1e-6),
        "softmax": lambda x: x.softmax(-1),
        "silu_and_mul": lambda x: functional.silu(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1],
    }[name]
    shapes = [[extent.evaluate(spec.op.symbols((1000,))) for extent in x.shape] for x in spec.op.inputs]
    inputs = [torch.randn(shape, dtype=torch.bfloat16, device="cuda", requires_grad=True) for shape in shapes]
    results = warptune.compile(spec).as_torch_op(backward="auto")(*inputs)
    y = results[0] if isinstance(results, tuple) else results
    dy = torch.randn_like(y)
    expected = torch.autograd.grad(function(*(x.float() for x in inputs)), inputs, dy.float())
    close(torch, torch.autograd.grad(y, inputs, dy), expected, 0.01)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_fused_function_trains_at_every_batch_size(torch, compiled):
    call = torch.compile(lambda x, w: norm(x, w), fullgraph=True) if compiled else norm
    w = torch.randn(1024, device="cuda", requires_grad=True)
    for rows in (1, 300, 7):
        x = torch.randn(rows, 1024, device="cuda", requires_grad=True)
        ours, theirs, dy = call(x, w), eager_norm(x, w), torch.randn_like(x)
        close(torch, *([y, *torch.autograd.grad(y, (x, w), dy)] for y in (ours, theirs)), 1e-5)


def test_a_warm_fused_function_is_captured_in_a_graph(torch):
    x, graph = torch.randn(64, 1024, device="cuda"), torch.cuda.CUDAGraph()
    norm(x)
    with torch.cuda.graph(graph):
        y = norm(x)
    x.normal_()
    graph.replay()
    close(torch, [y], [eager_norm(x)], 1e-5)


def test_a_fused_function_takes_cupy_arrays(cupy):
    for rows in (5, 1, 300, 5):
        x, w = normal(rows, 256), normal(256)
        expected = x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.5) * w
        np.testing.assert_allclose(norm(cupy.asarray(x), cupy.asarray(w), eps=0.5).get(), expected, rtol=1e-5)


def test_compare_times_pytorch_eager_and_compiled(torch):
    x, w = (torch.randn(shape, dtype=torch.bfloat16, device="cuda") for shape in ((4096, 4096), (4096,)))
    found = warptune.compare(norm, eager_norm, x, w)
    assert list(found.times_us) == ["kernel", "function", "torch.compile"] and not found.notes
    assert 1 < found.times_us["kernel"] < found.times_us["function"]
    assert all(0 < errors["result"] < 0.01 for errors in found.errors.values())


def test_a_function_that_waits_for_the_gpu_leaves_pytorch_working(torch):
    def waiting(x, w):
        return eager_norm(x, w) * (x.max().item() > 0)

    found = warptune.compare(norm, waiting, torch.randn(64, 256, device="cuda"), torch.randn(256, device="cuda"))
    assert "kernel" in found.times_us and "function was not timed" in str(found)
    assert torch.randn(100, device="cuda").std().item() > 0


def test_compare_times_cupy(cupy):
    x, w = cupy.asarray(normal(4096, 64)), cupy.asarray(normal(64))
    found = warptune.compare(warptune.compile(AXPY), lambda x, w, a: a * x + w, x, w, a=3.0)
    assert list(found.times_us) == ["kernel", "function"] and not found.notes
    assert all(errors["y"] < 1e-6 for errors in found.errors.values())
