"""A few small programs of each strategy. As a script, it runs one strategy's on the GPU, for compute-sanitizer."""

import random
import sys
from functools import partial

import numpy as np

from harness.host_gate import check_outputs, make_inputs
from tests.gpu.bare import run_on_gpu
from tests.runtime.kernels import aligned, planted
from warptune_compiler.backend import Space, generate, select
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


def check_strategy(strategy, target, run):
    """Run its default and two other schedules on each case, and compare with the reference."""
    for inputs, text in SPECS[strategy]:
        op = parse_spec({"inputs": inputs, "program": text, "outputs": ["y", "w"] if text == BACKWARD else ["y"]}).op
        space = Space(op, (), target)
        base = next(plan for plan in space.plans if any(k.strategy == strategy for k in space.options(plan, 0)))
        first, *others = [kernel for kernel in space.options(base, 0) if kernel.strategy == strategy]
        arrays = make_inputs(op, ())
        for kernel in [first, *random.Random(0).sample(others, min(2, len(others)))]:
            outputs = [aligned(np.zeros([n.value for n in t.shape]), t.dtype.numpy_name) for t in op.outputs]
            call = call_of((), [view_of(array) for array in (*arrays, *outputs)])
            variant = select(op, [((), base.with_kernel(0, kernel))], call, target)
            assert variant.schedule.kernels[0] == kernel
            run(generate(op, variant, target), arrays, outputs)
            assert check_outputs(op, (), arrays, outputs) is None, (inputs, str(kernel))


def main(name):
    device = get_device()
    if name in SPECS:
        check_strategy(name, device.target, partial(run_on_gpu, device))
    else:
        # The sanitizer must find these, or its silence elsewhere means nothing.
        program = planted(*{"memcheck": ("copy", 3), "racecheck": ("reverse", 7)}[name], arch=device.target.arch)
        run_on_gpu(device, program, [aligned(range(128))], [aligned(range(128))])


if __name__ == "__main__":
    main(sys.argv[1])
