"""The SDK on real PyTorch and CuPy arrays."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest

import warptune
from tests.sdk import exported
from tests.sdk.specs import AXPY, BF16, CENTRE, EXAMPLES, REVERSE, normal
from warptune import ArgumentError, DeviceError, Spec

pytestmark = pytest.mark.gpu

NORMALISE = {  # two kernels and a workspace
    "inputs": {"x": "f32[N]"},
    "sizes": {"N": [3_000_000]},
    "program": "y = x / sqrt(sum(x * x))",
    "outputs": ["y"],
}
ROUND_TRIP = {
    "inputs": {"x": "bf16[T, 64]", "q": "fp8[T, 64]"},
    "sizes": {"T": [8]},
    "program": "a = fp8(x)\nb = bf16(f32(q))",
    "outputs": ["a", "b"],
}


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


@pytest.fixture
def cupy():
    import cupy

    return cupy


def example(name, **sizes):
    return warptune.compile(Spec.load(EXAMPLES / f"{name}.yaml", sizes))


def test_pytorch_tensors_of_any_size_and_layout(torch):
    kernel, w = warptune.compile(AXPY), torch.randn(64, device="cuda")
    room = torch.randn(700, 130, device="cuda")
    views = [room[:rows, :64].contiguous() for rows in (0, 1, 3, 70, 700)]
    for x in [*views, room[:, 1:65], room[:, :128:2], room[:64, :5].T, room[:1, :64].expand(9, 64)]:
        y = kernel(x, w, a=3.0)
        assert type(y) is torch.Tensor and y.is_contiguous()
        torch.testing.assert_close(y, 3 * x + w)


def test_cupy_arrays_of_any_size_and_layout(cupy):
    kernel, room, w = warptune.compile(AXPY), cupy.asarray(normal(70, 130)), cupy.asarray(normal(64))
    for x in (room[:0, :64], room[:, :64].copy(), room[:, 1:65], room[::-1, 127::-2]):
        y = kernel(x, w)
        assert type(y) is cupy.ndarray
        np.testing.assert_allclose(y.get(), 2 * x.get() + w.get(), atol=1e-5)


def test_bf16_and_fp8_in_both_libraries(torch, cupy):
    kernel = warptune.compile(ROUND_TRIP)
    x = torch.randn(5, 64, device="cuda").bfloat16()
    q = x.to(torch.float8_e4m3fn)
    a, b = kernel(x, q)
    assert torch.equal(a.view(torch.uint8), q.view(torch.uint8)) and torch.equal(b, q.bfloat16())

    x_bits, q_bits = x.view(torch.int16).cpu().numpy(), q.view(torch.uint8).cpu().numpy()
    a2, b2 = kernel(cupy.asarray(x_bits).view(BF16), cupy.asarray(q_bits).view("float8_e4m3fn"))
    assert (a2.dtype.name, b2.dtype.name) == ("float8_e4m3fn", "bfloat16")
    np.testing.assert_array_equal(a2.view("u1").get(), q_bits)
    np.testing.assert_array_equal(b2.view("i2").get(), b.view(torch.int16).cpu().numpy())


@pytest.mark.parametrize("names", [("__cuda_array_interface__",), ("__dlpack__", "__dlpack_device__")])
def test_other_arrays_through_the_protocols(torch, cupy, names):
    def disguise(tensor):
        return SimpleNamespace(**{name: getattr(tensor, name) for name in names})

    kernel, x = warptune.compile(NORMALISE), torch.randn(3_000_001, device="cuda")[1:]
    y = torch.empty_like(x)
    for _ in range(3):  # the third call takes the shortcut
        kernel(disguise(x.normal_()), out=disguise(y))
        torch.testing.assert_close(y, x / x.norm())
    np.testing.assert_array_equal(kernel(disguise(x)).get(), y.cpu().numpy())


def test_out_may_overlap_an_input(torch):
    x = torch.randn(4096, device="cuda")
    expected = x.flip(0) + 1
    assert warptune.compile(REVERSE)(x, out=x) is x
    assert torch.equal(x, expected)

    room = torch.randn(301, 128, device="cuda")
    before, kernel = room.clone(), warptune.compile(CENTRE)
    _, m = kernel(room[:-1, ::2], out=(room[1:, ::2], None))
    assert torch.equal(room[1:, ::2], before[:-1, ::2] - m) and torch.equal(room[:, 1::2], before[:, 1::2])
    assert torch.equal(m, before[:-1, ::2].amax(-1, keepdim=True))


@pytest.mark.parametrize("explicit", [False, True])
def test_work_is_ordered_on_a_pytorch_side_stream(torch, explicit):
    kernel, side = warptune.compile(NORMALISE), torch.cuda.Stream()
    x, values = torch.zeros(3_000_000, device="cuda"), torch.randn(3_000_000, device="cuda")
    kernel(values)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(200_000_000)  # on any other stream, the kernel would still see zeros
        x.copy_(values)
        y = None if explicit else kernel(x)
    y = kernel(x, stream=side) if explicit else y
    assert not side.query(), "the call waited for the GPU"
    side.synchronize()
    torch.testing.assert_close(y, values / values.norm())


@pytest.mark.parametrize("explicit", [False, True])
def test_cupy_streams_and_graph_replay(cupy, explicit):
    kernel, side = warptune.compile(NORMALISE), cupy.cuda.Stream(non_blocking=True)
    x = cupy.zeros(3_000_000, "f4")
    kernel.warmup(x)
    cupy.cuda.Device().synchronize()
    side.begin_capture()
    if explicit:
        y = kernel(x, stream=side)
    else:
        with side:
            y = kernel(x)
    graph = side.end_capture()
    for seed in (1, 2):
        values = normal(3_000_000, seed=seed)
        x.set(values)
        cupy.cuda.Device().synchronize()
        graph.launch(side)
        side.synchronize()
        np.testing.assert_allclose(y.get(), values / np.linalg.norm(values.astype("f8")), rtol=1e-5)


def test_a_stream_argument_leaves_cupys_stream_current(cupy):
    mine, other = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    x = cupy.zeros(4096, "f4")
    mine.use()
    try:
        warptune.compile(REVERSE)(x, stream=other)
        assert cupy.cuda.get_current_stream() == mine
    finally:
        other.synchronize()
        cupy.cuda.Stream.null.use()


def test_the_stream_of_an_interfaced_output_waits_for_the_kernel(torch):
    def on(stream, tensor):
        interface = tensor.__cuda_array_interface__ | {"version": 3, "stream": stream.cuda_stream}
        return SimpleNamespace(__cuda_array_interface__=interface)

    kernel, first, second = warptune.compile(REVERSE), torch.cuda.Stream(), torch.cuda.Stream()
    x, y = torch.randn(4096, device="cuda"), torch.zeros(4096, device="cuda")
    kernel.warmup(on(first, x), out=on(second, y))
    torch.cuda.synchronize()
    with torch.cuda.stream(first):
        torch.cuda._sleep(200_000_000)
    kernel(on(first, x), out=on(second, y))
    with torch.cuda.stream(second):
        assert torch.equal(y, x.flip(0) + 1)


def test_a_device_neutral_pytorch_stream_is_taken(torch):
    side, x = torch.Stream("cuda"), torch.zeros(4096, device="cuda")
    torch.cuda.synchronize()
    with side:
        torch.cuda._sleep(200_000_000)
        x.fill_(2)
    y = warptune.compile(REVERSE)(x, stream=side)
    side.synchronize()
    assert (y == 3).all()


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_a_changing_scalar_is_neither_compiled_in_nor_captured(torch, mode):
    op, x, w = warptune.compile(AXPY).as_torch_op(), torch.randn(4, 64, device="cuda"), torch.randn(64, device="cuda")
    torch.compiler.reset()
    compiled = torch.compile(lambda x, a: op(x + 1, w, a=a) * 2, fullgraph=True, mode=mode)
    for step in range(12):
        torch.testing.assert_close(compiled(x, step + 0.5), ((step + 0.5) * (x + 1) + w) * 2)


def test_pytorch_graph_replay_at_sizes_that_warmup_never_saw(torch):
    kernel, graph = warptune.compile(NORMALISE), torch.cuda.CUDAGraph()
    inputs = [torch.zeros(length, device="cuda") for length in (1001, 2_000_000)]
    kernel.warmup(torch.zeros(4096, device="cuda"))
    with torch.cuda.graph(graph):
        outputs = [kernel(x) for x in inputs]
        with pytest.raises(DeviceError, match="warmup"):
            warptune.compile(REVERSE)(inputs[1][:4096])
    for _ in range(2):
        for x in inputs:
            x.normal_()
        graph.replay()
        torch.testing.assert_close(outputs, [x / x.norm() for x in inputs])


def test_threads_share_a_kernel_on_their_own_streams(torch):
    kernel, w = warptune.compile(AXPY), torch.randn(64, device="cuda")
    x, ys = torch.randn(512, 64, device="cuda"), torch.zeros(4, 512, 64, device="cuda")
    streams = [0, *(torch.cuda.Stream() for _ in range(3))]
    torch.cuda.synchronize()

    def work(number):  # a new thread has no CUDA context yet
        for _ in range(200):
            kernel(x, w, out=ys[number], stream=streams[number], a=number)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    torch.cuda.synchronize()
    torch.testing.assert_close(ys, torch.stack([number * x + w for number in range(4)]))


def test_wrong_tensors_are_refused_after_right_ones(torch):
    kernel, x, w = warptune.compile(AXPY), torch.randn(4, 64, device="cuda"), torch.randn(64, device="cuda")
    for _ in range(3):
        kernel(x, w)
    for bad, message in [(x.cpu(), "emulate"), (x.half(), "float16"), (x.clone().requires_grad_(), "gradients")]:
        with pytest.raises(ArgumentError, match=message):
            kernel(bad, w)


def test_a_direct_call_works_inside_a_compiled_function(torch):
    kernel, w = warptune.compile(AXPY), torch.randn(64, device="cuda")
    compiled = torch.compile(lambda x: kernel(x + 1, w) * 2, backend="eager")
    for rows in (4, 4, 4, 70):
        x = torch.randn(rows, 64, device="cuda")
        torch.testing.assert_close(compiled(x), (2 * (x + 1) + w) * 2)


def test_the_custom_op_under_torch_compile_with_autograd_and_in_place(torch):
    sizes = {"T": [64], "H": 1024}
    norm = example("rmsnorm", **sizes).as_torch_op("gpu::rmsnorm", backward=example("rmsnorm_backward", **sizes))
    fused = example("add_rmsnorm", **sizes).as_torch_op("gpu::add_rmsnorm", inplace={"y": "x", "res2": "res"})
    x, res, dy = (torch.randn(70, 1024, device="cuda").bfloat16() for _ in range(3))
    g = torch.randn(1024, device="cuda").bfloat16()

    leaves = (x.clone().requires_grad_(), g.clone().requires_grad_())
    y = torch.compile(lambda x, g: norm(x, g, eps=1e-5)[0], fullgraph=True)(*leaves)
    wide = torch.nn.functional.rms_norm(leaves[0].float(), (1024,), leaves[1].float(), 1e-5)
    found = (y, *torch.autograd.grad(y, leaves, dy))
    expected = (wide.bfloat16(), *torch.autograd.grad(wide, leaves, dy.float()))
    torch.testing.assert_close(found, expected, atol=0.01, rtol=0.02)

    total = x + res
    torch.compile(lambda x, res, g: fused(x, res, g), fullgraph=True)(x, res, g)
    assert torch.equal(res, total)
    torch.testing.assert_close(x, torch.nn.functional.rms_norm(total, (1024,), eps=1e-6) * g, atol=0.01, rtol=0.02)


def test_the_exported_launcher_gives_the_bits_of_the_kernel(torch, tmp_path):
    kernel = warptune.compile(NORMALISE)
    library = exported.build(kernel, "normalise", tmp_path)
    for length in (0, 5, 70_001, 3_000_000):
        x, y = torch.randn(length, device="cuda"), torch.zeros(length, device="cuda")
        room = torch.empty(exported.workspace_bytes(library, "normalise", length), dtype=torch.uint8, device="cuda")
        assert exported.launch(library, "normalise", x.data_ptr(), y.data_ptr(), length, room.data_ptr(), 0) == 0
        torch.cuda.synchronize()
        torch.testing.assert_close(y, x / x.norm())
        assert torch.equal(y, kernel(x))
