"""GPU calls, through the real bindings and the stand-in driver. Each `in_child` test runs in a process that has it."""

import contextlib
import functools
import importlib.util
import random
import struct
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import warptune
from harness import standin
from harness.arrays import BASE, MIB, Interfaced, Packed, cupy_array, pretend_cuda
from harness.needs import require
from tests.sdk.specs import AXPY, BF16, CENTRE, EXAMPLES, REVERSE
from warptune import ArgumentError, DeviceError, Spec, WarptuneWarning
from warptune._calls.arrays import dlpack
from warptune_compiler.core.dtypes import DType
from warptune_compiler.executable import Call

FORMATS = {"pointer": "Q", "i32": "i", "u32": "I", "i64": "q", "f32": "f", "f64": "d"}
QUANTISE = {"inputs": {"x": "bf16[8, 64]"}, "program": "y = fp8(x)", "outputs": ["y"]}


def in_child(**settings):
    def decorate(body):
        @functools.wraps(body)
        def test():
            require(settings.get("needs") is None or importlib.util.find_spec(settings["needs"]), "needs PyTorch")
            standin.run(run_body, body.__name__, **settings)

        return test

    return decorate


def run_body(name):
    globals()[name].__wrapped__()


def axpy_arrays(rows=4, shift=0, **more):
    x, w = Interfaced(BASE + shift, (rows, 64), **more), Interfaced(BASE + 100 * MIB, (64,))
    return x, w, Interfaced(BASE + 200 * MIB + shift, (rows, 64))


def pointers(launch):
    return [int.from_bytes(argument, "little") for argument in launch.arguments if len(argument) == 8]


def check_plan(spec, schedule=None):
    """Call with the spec's own layouts, and compare each launch with the program. Returns the launches."""
    kernel, log = warptune.compile(spec, schedule), standin.Recorder()
    op, sizes = spec.op, spec.op.combinations[-1]
    shapes = [tuple(extent.evaluate(op.symbols(sizes)) for extent in tensor.shape) for tensor in op.tensors]
    types = [{"bf16": "<V2", "f32": "<f4"}[str(tensor.dtype)] for tensor in op.tensors]
    arrays = [Interfaced(BASE + (i << 36), *facts) for i, facts in enumerate(zip(shapes, types, strict=True))]
    scalars = {scalar.name: 0.375 for scalar in op.scalars}
    log.clear()
    kernel(*arrays[: len(op.inputs)], out=arrays[len(op.inputs) :], stream=0x5150, **scalars)

    program = kernel._variants.program(kernel._variants.select(Call.tuned(op, sizes)))
    bound, taken = program.bind(Call.tuned(op, sizes)), log.calls("cuMemAllocAsync")
    values = program.host.bind(op.symbols(sizes))(list(scalars.values()))
    assert len(taken) == len(log.calls("cuMemFreeAsync")) == bool(bound.workspace_bytes)
    for seen, planned in zip(log.launches(), bound.launches, strict=True):
        launch = planned.launch
        assert (seen.name, seen.grid, seen.block, seen.stream) == (launch.name, planned.grid, launch.block, 0x5150)
        assert (seen.cluster, seen.shared_bytes) == (launch.cluster, launch.shared_bytes)
        for i, (argument, parameter) in enumerate(zip(seen.arguments, launch.parameters, strict=True)):
            if parameter.kind == "workspace":
                value = taken[0]["address"] + bound.workspaces[parameter.position][0]
            elif parameter.kind == "tensor":
                value = arrays[parameter.position].address
            else:
                value = values[parameter.position] if parameter.kind == "scalar" else planned.integers[i]
            assert argument == struct.pack(FORMATS[parameter.ctype], value)
    return log.launches()


@in_child()
def test_arguments_fill_the_cubins_own_layout_for_one_kernel_and_for_several():
    assert len(check_plan(Spec.load(EXAMPLES / "rmsnorm.yaml"))) == 1
    assert len(check_plan(Spec.load(EXAMPLES / "divide_by_norm.yaml"))) > 1
    wide = Spec.load(EXAMPLES / "rmsnorm.yaml", {"T": 512, "H": 262144})
    clustered = next(s for s in warptune.sample_schedules(wide, 12) if "cluster" in s["kernels"][0]["strategy"])
    (launch,) = check_plan(wide, clustered)
    assert launch.cluster > 1 and launch.shared_bytes > 0


@in_child()
def test_after_warmup_any_size_is_captured_with_no_load_and_no_synchronisation():
    kernel, log = warptune.compile(AXPY), standin.Recorder()
    x, w, y = axpy_arrays()
    log.set_capturing(9, True)
    with pytest.raises(DeviceError, match="warmup"):
        kernel(x, w, out=y, stream=9)
    with pytest.raises(DeviceError, match="before the capture"):
        kernel.warmup(x, w, out=y, stream=9)
    with pytest.raises(ArgumentError, match="no scalar 'b'"):
        kernel.warmup(x, w, out=y, b=1.0)
    kernel.warmup(x, w, out=y, a=1.0)
    assert log.calls("cuModuleLoadData") and not log.launches()
    log.clear()
    for rows in (1, 3, 4, 70, 512, 9999, 300_000):
        x, w, y = axpy_arrays(rows)
        assert kernel(x, w, out=y, stream=9) is y
    assert [launch.stream for launch in log.launches()] == [9] * 7
    assert not log.calls("cuModuleLoadData") + log.calls("cuStreamSynchronize") + log.calls("cuCtxSynchronize")
    x, w, y = axpy_arrays(0)
    kernel(x, w, out=y, stream=9)
    assert len(log.launches()) == 7


@in_child()
def test_an_unusual_layout_gets_its_own_variant_once():
    kernel, log = warptune.compile(AXPY), standin.Recorder()
    x, w, y = axpy_arrays()
    kernel(x, w, out=y)
    for odd in (axpy_arrays(shift=4)[0], axpy_arrays(strides=(4, 16))[0]):
        log.clear()
        for _ in range(3):
            kernel(odd, w, out=y)
        assert len(log.calls("cuModuleLoadData")) == 1
        assert [pointers(launch)[0] for launch in log.launches()] == [odd.address] * 3


@in_child()
def test_overlap_is_judged_on_every_call():
    kernel, log = warptune.compile(AXPY), standin.Recorder()
    x, w, y = axpy_arrays()
    shifted = Interfaced(x.address + 256, (4, 64))
    touching = Interfaced(x.address + 1024, (4, 64))
    for out, launches in [(y, 1), (x, 1), (shifted, 2), (touching, 1), (x, 1), (shifted, 2), (y, 1)]:
        log.clear()
        kernel(x, w, out=out)
        assert len(log.launches()) == launches
        assert out.address in pointers(log.launches()[-1])

    reverse, v = warptune.compile(REVERSE), Interfaced(BASE, (4096,))
    reverse.warmup(v, out=v)
    log.clear()
    log.set_capturing(9, True)
    reverse(v, out=v, stream=9)
    (temporary,), (compute, copy) = log.calls("cuMemAllocAsync"), log.launches()
    assert (pointers(compute)[:2], pointers(copy)[:2]) == ([BASE, temporary["address"]], [temporary["address"], BASE])

    centre = warptune.compile(CENTRE)
    centre(x, out=(y, Interfaced(w.address, (4, 1))))
    with pytest.raises(ArgumentError, match="for y and for m overlap"):
        centre(x, out=(y, Interfaced(y.address, (4, 1))))


@in_child()
def test_i16_arrays_are_taken_through_each_protocol():
    kernel, log = (
        warptune.compile({"inputs": {"x": "i16[64]"}, "program": "y = -x", "outputs": "y"}),
        standin.Recorder(),
    )
    for make in (
        lambda address: Interfaced(address, (64,), "<i2"),
        lambda address: Packed(address, (64,), code=0, bits=16),
        lambda address: cupy_array(address, (64,), np.int16),
    ):
        log.clear()
        kernel(make(BASE), out=make(BASE + MIB), stream=0)
        assert pointers(log.launches()[-1]) == [BASE, BASE + MIB]
    with pytest.raises(ArgumentError, match=r"must have dtype i16 \(int16\), but has uint16"):
        kernel(Packed(BASE, (64,), code=1, bits=16), out=Packed(BASE + MIB, (64,), code=0, bits=16))


@in_child()
def test_the_small_formats_and_unsigned_types_come_in_each_kind_of_array():
    log = standin.Recorder()
    for dtype, code in ((DType.E5M2, 12), (DType.E8M0, 14), (DType.U16, 1), (DType.U32, 1)):
        kernel = warptune.compile({"inputs": {"x": f"{dtype}[64]"}, "program": "y = x[::-1]", "outputs": "y"})
        packed = [Packed(address, (64,), code=code, bits=8 * dtype.itemsize) for address in (BASE, BASE + MIB)]
        named = [Interfaced(address, (64,), np.dtype(dtype.numpy_name).str) for address in (BASE, BASE + MIB)]
        for array in named:
            array.dtype = np.dtype(dtype.numpy_name)
        for x, y in (packed, named):
            log.clear()
            kernel(x, out=y, stream=0)
            assert pointers(log.launches()[-1]) == [BASE, BASE + MIB]


@in_child()
def test_a_warm_kernel_still_refuses_each_kind_of_wrong_argument():
    kernel, log = warptune.compile(AXPY), standin.Recorder()
    x, w, y = axpy_arrays()
    for _ in range(3):
        kernel(x, w, out=y)
    log.clear()
    for bad, out, message in [
        (Interfaced(BASE, (4, 64), "<i4"), y, "input x must have dtype f32 .* but has int32"),
        (Interfaced(BASE, (4, 64), ">f4"), y, "big-endian"),
        (Interfaced(BASE, (4, 65)), y, "65"),
        (Interfaced(BASE, (5, 64)), y, r"shape \(5, 64\), but out= has \(4, 64\)"),
        (Interfaced(BASE + 2, (4, 64)), y, "aligned to its 4-byte elements"),
        (Interfaced(BASE, (4, 64), strides=(258, 4)), y, "aligned"),
        (Interfaced(BASE, (4, 64), mask=x), y, "masked"),
        (SimpleNamespace(__cuda_array_interface__={}), y, "malformed"),
        (np.zeros((4, 64), np.float32), y, "emulate"),
        (3.0, y, "must be a GPU array"),
        (x, Interfaced(y.address, (4, 64), read_only=True), "read-only"),
        (x, Interfaced(y.address, (4, 64), strides=(0, 4)), "share memory"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            kernel(bad, w, out=out)
    for stream in ("default", -1, True, 1.5):
        with pytest.raises(ArgumentError, match="stream="):
            kernel(x, w, out=y, stream=stream)
    with pytest.raises(ArgumentError, match=r"takes 2 inputs.*out= go by keyword"):
        kernel(x, w, y)
    assert not log.launches()


@in_child(devices=2)
def test_launches_go_to_the_arrays_device_and_stream():
    kernel, log = warptune.compile(AXPY), standin.Recorder()
    x, w, y = axpy_arrays(stream=7)
    kernel(x, w, out=y)
    assert not log.calls("cuStreamWaitEvent")
    streams = [SimpleNamespace(cuda_stream=8), SimpleNamespace(ptr=9), SimpleNamespace(__cuda_stream__=lambda: (0, 10))]
    for stream in streams:
        kernel(x, w, out=y, stream=stream)
    assert [wait["stream"] for wait in log.calls("cuStreamWaitEvent")] == [8, 7, 9, 7, 10, 7]
    for owner, message in [(None, "emulate"), (1, "input w must be on device 1, like input x, but is on device 0")]:
        log.set_owner(x.address, owner)
        with pytest.raises(ArgumentError, match=message):
            kernel(x, w, out=y)
    for array in (x, w, y):
        log.set_owner(array.address, 1)
    kernel(x, w, out=y)
    assert [(seen.device, seen.stream) for seen in log.launches()] == [(0, 7), (0, 8), (0, 9), (0, 10), (1, 7)]


@in_child()
def test_every_stream_that_an_array_names_is_ordered_before_and_after_the_launch():
    kernel, log = warptune.compile(AXPY), standin.Recorder()
    x, w, _ = axpy_arrays(stream=7)
    y = Interfaced(BASE + MIB, (4, 64), stream=8)

    def waits():
        log.clear()
        kernel(x, w, out=y)
        pairs = zip(log.calls("cuStreamWaitEvent"), log.calls("cuEventRecord"), strict=True)
        return [(wait["stream"], record["stream"]) for wait, record in pairs]

    assert [waits() for _ in range(3)] == [[(7, 8), (8, 7)]] * 3
    log.set_capturing(7, True)
    assert waits() == []
    log.set_capturing(8, True)
    assert waits() == [(7, 8), (8, 7)]


@in_child()
def test_cupys_current_stream_is_kept_and_waits_for_new_outputs_of_other_arrays():
    import cupy

    patch, current, made_on = pytest.MonkeyPatch(), [], []

    class Stream:  # as CuPy's, whose `with` forgets `use()`
        def __init__(self, ptr):
            self.ptr = ptr

        def use(self):
            current[:] = [self]

    def allocate(nbytes):
        made_on.append(current[0].ptr)
        return cupy_array(BASE + MIB, (1,), "u1").data

    patch.setattr(cupy.cuda, "get_current_stream", lambda device=0: current[0])
    patch.setattr(cupy.cuda, "Device", contextlib.nullcontext)
    patch.setattr(cupy.cuda, "Stream", SimpleNamespace(from_external=lambda other: Stream(other.__cuda_stream__()[1])))
    patch.setattr(cupy.cuda.runtime, "getDevice", lambda: 0)
    cupy.cuda.set_allocator(allocate)
    kernel, log, mine = warptune.compile(REVERSE), standin.Recorder(), Stream(5)
    mine.use()
    kernel(cupy_array(BASE, (4096,), "f4"), stream=6)
    assert (current, made_on, log.calls("cuStreamWaitEvent")) == ([mine], [6], [])
    kernel(Interfaced(BASE, (4096,), stream=7))
    assert (current, made_on, log.calls("cuStreamWaitEvent")) == ([mine], [6, 7], [{"stream": 5}])


@in_child()
def test_threads_that_share_a_kernel_keep_their_own_arguments():
    kernel, log = warptune.compile(AXPY), standin.Recorder()

    def work(number):
        x, w, y = axpy_arrays(shift=number * MIB)
        for _ in range(200):
            kernel(x, w, out=y, stream=10 + number, a=number + 0.5)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert (len(log.launches()), len(log.calls("cuModuleLoadData"))) == (800, 1)
    for launch in log.launches():
        number = launch.stream - 10
        assert {BASE + number * MIB, BASE + (200 + number) * MIB} <= set(pointers(launch))
        assert {struct.pack("d", number + 0.5), struct.pack("f", number + 0.5)} & set(launch.arguments)


@in_child()
def test_dlpack_and_cupy_arrays_are_used_where_they_lie_bf16_and_fp8_included():
    kernel, log = warptune.compile(QUANTISE), standin.Recorder()
    x, y = Packed(BASE, (8, 64), 4, 16, (128, 1)), Packed(BASE + MIB, (8, 64), 10, 8)
    kernel(x, out=y)
    assert set(x.streams) == {1}
    kernel(x, out=y, stream=33)
    assert x.streams[-1] == 33
    with pytest.raises(ArgumentError, match="read-only"):
        kernel(x, out=Packed(BASE + MIB, (8, 64), 10, 8, flags=1))

    wide, narrow = cupy_array(BASE, (8, 128), BF16), cupy_array(BASE + MIB, (8, 64), "float8_e4m3fn")
    assert kernel(wide[:, :64], out=narrow, stream=34) is narrow
    with pytest.raises(ArgumentError, match="input x is a CuPy array, but output y is neither"):
        kernel(wide[:, :64], out=y)
    first, second, third = log.launches()
    assert first.arguments == second.arguments == third.arguments
    assert pointers(first)[:2] == [BASE, BASE + MIB]
    assert (first.stream, second.stream, third.stream) == (0, 33, 34)


@in_child(devices=2)
def test_a_warm_kernel_sees_every_change_in_a_dlpack_description():
    kernel, log = warptune.compile(REVERSE), standin.Recorder()
    x, y = Packed(BASE, (4096,)), Packed(BASE + MIB, (4096,))
    for record, field, value, message in [
        (y.managed, "flags", 1, "read-only"),
        (x.managed, "flags", 2, "copied"),
        (x.managed, "major", 2, "DLPack 2"),
        (x.managed.tensor, "device_id", 1, "must be on device 1"),
        (x.managed.tensor, "lanes", 4, "float32x4"),
        (x.managed.tensor, "ndim", 0, "expected"),
        (x.managed.tensor, "byte_offset", 34, "aligned"),
    ]:
        for _ in range(3):
            kernel(x, out=y)
        before = getattr(record, field)
        setattr(record, field, value)
        with pytest.raises(ArgumentError, match=message):
            kernel(x, out=y)
        setattr(record, field, before)
    assert kernel._shortcut((x,), y, None, {}) is y
    assert [pointers(launch)[:2] for launch in log.launches()] == [[BASE, BASE + MIB]] * 22

    exports = []

    class Both(Interfaced):
        def __dlpack__(self, **options):
            exports.append(options)

    kernel(Both(BASE, (4096,)), out=Both(BASE + MIB, (4096,)))
    assert not exports, "an export can put work on a stream"


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_numpys_own_dlpack_capsules_are_read_right(version):
    array = np.zeros((6, 10), np.int64)[1::2, ::-3]
    facts = dlpack.read_capsule(array.__dlpack__(max_version=version))
    assert facts[:4] == (array.ctypes.data, array.shape, array.strides, "int64")


@in_child(needs="torch")
def test_pytorch_tensors_get_new_tensors_and_autograd_is_never_misled():
    import torch

    kernel, log = warptune.compile(CENTRE), standin.Recorder()
    x = torch.zeros(6, 64)
    with pytest.raises(ArgumentError, match="emulate"):
        kernel(x)
    pretend_cuda(pytest.MonkeyPatch())
    y, m = kernel(x)
    assert (y.shape, m.shape, m.dtype) == ((6, 64), (6, 1), torch.float32)
    again, new = kernel(x, out=(y, None))
    assert again is y and new is not m and y._version == 1
    assert [pointers(seen)[:3] for seen in log.launches()] == [[t.data_ptr() for t in (x, y, z)] for z in (m, new)]

    weight = torch.nn.Parameter(x)
    with torch.no_grad():
        kernel(weight)
    with pytest.raises(ArgumentError, match="requires gradients"):
        kernel(weight)
    with pytest.raises(ArgumentError, match="resolve_neg"):
        kernel(torch._neg_view(x))
    with torch.inference_mode():
        kernel(x, out=(torch.zeros(6, 64), None))
    assert len(log.launches()) == 4


@in_child(needs="torch")
def test_a_direct_call_refuses_tracers_and_tangents_whether_cold_or_warm():
    import torch
    from torch.autograd import forward_ad
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.utils.flop_counter import FlopCounterMode

    patch = pytest.MonkeyPatch()
    pretend_cuda(patch)
    x, y, log = torch.zeros(4096), torch.zeros(4096), standin.Recorder()

    def with_dual(f):
        with forward_ad.dual_level():
            f(forward_ad.make_dual(x, x))

    def with_fake_outputs(f):
        with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True):
            f(x)

    transforms = [
        with_dual,
        with_fake_outputs,
        lambda f: make_fx(f)(x),
        lambda f: make_fx(f, pre_dispatch=True)(x),
        lambda f: make_fx(f, tracing_mode="symbolic")(x),
        lambda f: torch.jit.trace(f, x),
        lambda f: torch.func.jvp(f, (x,), (x,)),
        lambda f: torch.func.vjp(f, x),
        lambda f: torch.func.vmap(f)(x[None]),
        lambda f: torch.func.functionalize(f)(x),
    ]
    for out in (None, y):
        kernel = warptune.compile(REVERSE)

        def call(x):
            return kernel(x, out=out)  # noqa: B023

        for _ in range(3):
            log.clear()
            for transform in transforms:
                with pytest.raises(ArgumentError, match=r"as_torch_op|tangent"):
                    transform(call)
            assert not log.launches()
            with FlopCounterMode(display=False), forward_ad.dual_level():
                call(x)
            call(x)
            assert len(log.launches()) == 2
    with pytest.raises(ArgumentError, match="new output"):
        torch.func.functionalize(lambda w: kernel(x) * w)(x)

    with pytest.raises(ArgumentError, match="of device cpu"):
        kernel(x, stream=torch.Stream("cpu"))
    patch.setattr(torch.cuda, "Stream", lambda stream_id, **device: SimpleNamespace(cuda_stream=100 + stream_id))
    kernel(x, out=y, stream=torch.Stream(stream_id=3, device_index=0, device_type=1))
    assert log.launches()[-1].stream == 103


@in_child(needs="torch")
def test_what_a_kernel_remembers_of_earlier_calls_never_changes_a_call():
    import torch

    from warptune._calls.arrays import cupy_arrays, foreign, torch_arrays

    patch = pytest.MonkeyPatch()
    pretend_cuda(patch)
    memory, log, draw = torch.zeros(4096), standin.Recorder(), random.Random(0)
    makers = [
        lambda at, shape, strides, kind: Interfaced(BASE + 4 * at, shape, f"<{kind}4", tuple(4 * s for s in strides)),
        lambda at, shape, strides, kind: Packed(BASE + 4 * at, shape, {"f": 2, "i": 0}[kind], 32, strides),
        lambda at, shape, strides, kind: cupy_array(BASE + 4 * at, shape, f"{kind}4", tuple(4 * s for s in strides)),
        lambda at, shape, strides, kind: memory.view({"f": torch.float, "i": torch.int}[kind]).as_strided(
            shape, strides, at
        ),
    ]
    usual = {"rows": 4, "pitch": 64, "x": 0, "y": 2048, "kind": "f", "out": lambda x, y: y, "stream": 5, "a": 1.0}
    changes = {"rows": [3], "pitch": [128], "x": [1, 4, 1984], "y": [0, 64, 256, 3008], "kind": ["i"], "stream": [6]}
    changes |= {"out": [lambda x, y: x, lambda x, y: (y,), lambda x, y: [y, y]], "a": [2, "two"]}

    def outcome(kernel, make, now):
        x = make(now["x"], (now["rows"], 64), (now["pitch"], 1), now["kind"])
        w, y = make(3072, (64,), (1,), "f"), make(now["y"], (now["rows"], 64), (64, 1), "f")
        log.clear()
        try:
            found = kernel(x, w, out=now["out"](x, y), stream=now["stream"], a=now["a"])
        except ArgumentError as error:
            return str(error)
        return found is x, found is y, [(seen.name, seen.grid, seen.stream, seen.arguments) for seen in log.launches()]

    for library in (cupy_arrays.LIBRARY, foreign.LIBRARY, torch_arrays.LIBRARY):
        patch.setattr(library, "scratch", lambda device, nbytes: lambda stream: (None, BASE + 100 * MIB))
    seasoned, fresh, shortcuts = warptune.compile(AXPY), warptune.compile(AXPY), set()
    for _ in range(150):
        make = draw.choice(makers)
        now = usual | {
            name: draw.choice(changes[name]) for name in draw.sample(sorted(changes), draw.choice([0, 1, 2]))
        }
        fresh._layouts.clear()
        expected = outcome(fresh, make, now)
        assert [outcome(seasoned, make, now) for _ in range(3)] == [expected] * 3
        shortcuts.add(seasoned._shortcut)
        for _ in range(2):
            outcome(seasoned, make, usual)
    assert len(shortcuts) > 20

    x, w, y = torch.zeros(4, 64), torch.zeros(64), torch.zeros(4, 64)
    kernel = warptune.compile(AXPY)
    for _ in range(3):
        kernel(x, w, out=y)
    with torch.inference_mode():
        x, w, y = x.clone(), w.clone(), y.clone()
        assert kernel._shortcut((x, w), y, None, {}) is None
        for _ in range(3):
            kernel(x, w, out=y)
        assert kernel._shortcut((x, w), y, None, {}) is y


@in_child(name="NVIDIA Mystery 9", arch=86)
def test_an_unknown_gpu_has_its_own_target_and_runs_kernels_meant_for_another():
    assert warptune.compile(AXPY).target == "mystery-9"
    (schedule,) = warptune.sample_schedules(AXPY, 1, target="h100-sxm")
    x, w, y = axpy_arrays()
    with pytest.warns(WarptuneWarning, match="schedules for h100-sxm, but device 0 is mystery-9"):
        warptune.compile(AXPY, schedule, "h100-sxm")(x, w, out=y)
    assert len(standin.Recorder().launches()) == 1
