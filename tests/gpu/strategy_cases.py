"""Small programs of each strategy and each kind of op. As a script, it runs one's on the GPU, for compute-sanitizer."""

import random
import sys
from functools import partial

import numpy as np

from harness.host_gate import check_outputs, make_inputs
from tests.gpu.bare import run_on_gpu
from tests.runtime.kernels import aligned, planted
from warptune_compiler.backend import Space, generate, sample_schedules, select
from warptune_compiler.frontend import parse_spec
from warptune_runtime.driver import get_device
from warptune_runtime.views import call_of, view_of

SOFTMAX = "y = softmax(x, -1)"
LAYERNORM = "v = f32(x)\ny = bf16((v - mean(v, -1, keepdims=True)) * rsqrt(var(v, -1, keepdims=True) + 1e-5))"
BACKWARD = "v = f32(x) * f32(z)\ny = bf16(v - mean(v, -1, keepdims=True))\nw = sum(v, 0)"

# For each strategy, a case with whole vectors and one with odd extents.
SPECS = {
    "pointwise": [
        ({"x": "f16[40, 512]", "z": "f16[512]"}, "y = gelu(x + z)"),
        ({"x": "f32[37, 131]", "z": "f32[131]"}, "y = x + z"),
    ],
    "short_rows": [({"x": "f32[700, 64]"}, "y = sum(x, -1)"), ({"x": "bf16[301, 23]"}, SOFTMAX)],
    "held_row": [({"x": "bf16[19, 4096]"}, LAYERNORM), ({"x": "bf16[7, 3001]"}, SOFTMAX)],
    "cluster_row": [({"x": "bf16[3, 65536]"}, LAYERNORM), ({"x": "bf16[3, 50257]"}, SOFTMAX)],
    "streaming_row": [({"x": "bf16[5, 16384]"}, LAYERNORM), ({"x": "f32[5, 9001]"}, "y = argmax(x, -1)")],
    "split": [({"x": "f32[262144]"}, "y = sum(x)"), ({"x": "f16[3, 70001]"}, "y = logsumexp(f32(x), -1)")],
    "column_tile": [({"x": "f32[600, 256]"}, "y = sum(x, 0)"), ({"x": "bf16[3, 301, 67]"}, "y = softmax(x, 1)")],
    "row_and_column": [
        ({"x": "bf16[300, 1024]", "z": "bf16[300, 1024]"}, BACKWARD),
        ({"x": "bf16[77, 1001]", "z": "bf16[77, 1001]"}, BACKWARD),
    ],
    "segmented_row": [
        ({"x": "bf16[19, 4096]"}, "v = softmax(f32(x), 1).reshape(19, 32, 128)\ny = v / max(v, 2, keepdims=True)"),
        ({"x": "f32[37, 176]"}, "y = sum(softmax(x, 1).reshape(37, 11, 16), 2)"),
    ],
    "row_scan": [
        ({"x": "f32[262144]"}, "y = cumsum(x, 0)"),
        ({"x": "bf16[37, 1001]"}, "y = cumsum(softmax(x, -1), -1)"),
    ],
    "column_scan": [({"x": "f32[600, 256]"}, "y = cumsum(x, 0)"), ({"x": "i32[3, 301, 67]"}, "y = cumsum(x, 1)")],
    "top_k": [
        ({"x": "f32[70, 128]"}, "y = softmax(topk(x, 8).values, -1)"),
        ({"x": "bf16[3, 50257]"}, "y = topk(x, 50).indices"),
    ],
    "histogram": [
        ({"x": "i32[65536]"}, "y = cumsum(bincount(x, 256), 0)"),
        ({"x": "i64[3, 7001]"}, "y = bincount(x, 5000)"),
    ],
    "wide_row_and_column": [
        ({"x": "bf16[40, 4096]", "z": "bf16[40, 4096]"}, BACKWARD),
        ({"x": "bf16[77, 1001]", "z": "bf16[77, 1001]"}, BACKWARD),
    ],
    "packed": [
        ({"x": "f16[2, 3, 2, 2, 16, 32]"}, "y = relu(x).transpose(0, 1, 4, 2, 5, 3)"),
        ({"x": "u8[3, 31, 37, 3]"}, "y = f16(f32(x) / 255).transpose(0, 3, 1, 2)"),
    ],
    "shared_tile": [
        ({"x": "bf16[2, 256, 48]"}, LAYERNORM.replace("f32(x)", "f32(x).transpose(0, 2, 1)")),
        ({"x": "f32[3001, 3]"}, SOFTMAX),
    ],
    "interleaved": [
        ({"x": "f16[2, 256, 8, 10]"}, "y = var(f32(x), (1, 3))"),
        ({"x": "f32[3, 101, 5, 3]"}, "y = sum(x, (1, 3))"),
    ],
    "transpose": [
        ({"x": "f32[128, 256]"}, "y = x.T * 2"),
        ({"x": "f16[3, 131, 77]"}, "y = relu(x.transpose(0, 2, 1))"),
    ],
}

# What any strategy may meet. Each has odd extents.
KINDS = {
    "indexed write": {
        "inputs": {"cache": "fp8[50, 3, 37]", "slot": "i64[21]", "x": "bf16[21, 3, 37]"},
        "program": "cache[slot] = fp8(x)",
        "updates": ["cache"],
    },
    "read, reduce and write": {
        "inputs": {"pool": "f32[19, 301]", "slot": "i32[7]", "x": "f32[7, 301]"},
        "program": "s = pool[slot] + x\ny = sum(s, -1)\npool[slot] = s * y[:, None]",
        "updates": ["pool"],
        "outputs": ["y"],
    },
    "update with host scalars": {
        "inputs": {"p": "f32[3001]", "g": "bf16[3001]"},
        "scalars": {"rate": 0.9, "step": {"type": "i64", "default": 3}},
        "program": "p -= f32(g) / (1 - rate ** step)",
        "updates": ["p"],
    },
    "random numbers": {
        "inputs": {"x": "f16[7, 301]"},
        "scalars": {"seed": {"type": "i64", "default": -(2**40)}},
        "program": "y = where(uniform(seed, arange(7 * 301).reshape(7, 301)) < 0.9, x, 0)",
        "outputs": ["y"],
    },
    "small formats": {
        "inputs": {"x": "bf16[37, 96]", "a": "e5m2[37, 96]"},
        "program": "v = f32(x).reshape(37, 3, 32)\ns = e8m0(max(abs(v), -1))\n"
        "q = pack_fp4(v / f32(s)[..., None])\nb = bitcast(a, u8)[:, 1:]",
        "outputs": ["s", "q", "b"],
    },
    "constant tables": {
        "inputs": {"x": "f64[3001]", "z": "f32[3001]"},
        "math": "fast",
        "program": "y = erf(x) + exp(x) + log(abs(x))\nw = sin(z * 1e20)",
        "outputs": ["y", "w"],
    },
    "shared launch": {
        "inputs": {"a": "f32[50, 501]", "b": "f32[701]", "c": "f32[70, 9]"},
        "program": "y = softmax(a, 1)\nz = b * 2\nw = sum(c, 0)",
        "outputs": ["y", "z", "w"],
    },
    "batch invariant": {
        "inputs": {"x": "f32[5, 9001]"},
        "batch_invariant": True,
        "program": "y = x / sum(x * x, -1, keepdims=True)",
        "outputs": ["y"],
    },
}
WILD_INDICES = "NaN and infinity"  # the data set in which some of a write's indices are out of range


def schedules_of(name, target):
    """Each op with its schedules. A strategy gets its default and two others; a kind, every plan and three samples."""
    if name in KINDS:
        op = parse_spec(KINDS[name]).op
        yield op, list(dict.fromkeys([*Space(op, (), target).plans, *sample_schedules(op, 4, 0, target)]))
        return
    for inputs, text in SPECS[name]:
        op = parse_spec({"inputs": inputs, "program": text, "outputs": ["y", "w"] if text == BACKWARD else ["y"]}).op
        space = Space(op, (), target)
        base = next(plan for plan in space.plans if any(k.strategy == name for k in space.options(plan, 0)))
        first, *others = [kernel for kernel in space.options(base, 0) if kernel.strategy == name]
        kernels = [first, *random.Random(0).sample(others, min(2, len(others)))]
        yield op, [base.with_kernel(0, kernel) for kernel in kernels]


def check_schedule(op, schedule, target, run):
    """`run(program, inputs, outputs, scalars=...)` must agree with the reference."""
    for data_set in ["normal", WILD_INDICES] if op.updates else ["normal"]:
        given, arrays = make_inputs(op, (), data_set), make_inputs(op, (), data_set)
        outputs = [aligned(np.zeros([n.value for n in t.shape]), t.dtype.numpy_name) for t in op.outputs]
        variant = select(op, [((), schedule)], call_of((), [view_of(array) for array in (*arrays, *outputs)]), target)
        assert variant.schedule == schedule
        run(generate(op, variant, target), arrays, outputs, scalars=[scalar.default for scalar in op.scalars])
        results = [*outputs, *(arrays[position] for position in op.updates)]
        assert check_outputs(op, (), given, results) is None, (op.inputs, data_set, str(schedule))


def check_on_gpu(name, device):
    for op, schedules in schedules_of(name, device.target):
        for schedule in schedules:
            check_schedule(op, schedule, device.target, partial(run_on_gpu, device))


def main(name):
    device = get_device()
    if name in SPECS | KINDS:
        check_on_gpu(name, device)
    else:
        # The sanitizer must find these, or its silence elsewhere means nothing.
        program = planted(*{"memcheck": ("copy", 3), "racecheck": ("reverse", 7)}[name], arch=device.target.arch)
        run_on_gpu(device, program, [aligned(range(128))], [aligned(range(128))])


if __name__ == "__main__":
    main(sys.argv[1])
