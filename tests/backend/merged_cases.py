"""Programs that the plan choice `merge` joins, and a check of every plan, for the emulator and for a GPU."""

import warptune
from harness.host_gate import check_outputs, make_inputs
from tests.backend.helpers import H100, space_of, spec

INPUTS = {
    "x": "f32[B, S, 64]",
    "d": "f32[B, S, 64]",
    "k": "f32[B, S]",
    "e": "f32[B, S, 2, 64]",
    "h": "bf16[B, S, 64]",
    "i": "bf16[B, S, 64]",
}
LISTED = {"B": [33], "S": [4099]}  # large enough for bytes to outweigh launches
NORM = "y = x * sum(x * d, 2, keepdims=True)\n"
GROUPS = "v = x.reshape(B * S, 4, 16)\ns = max(abs(v), 2)\nn = (v / s[..., None]).reshape(B * S, 64)\n"
SEGMENTS = "v = (x * sum(x * x, 2, keepdims=True)).reshape(B, S, 4, 16)\ns = max(abs(v), 3)\n"

# The program, and its launches. Each reads x once.
MERGED = {
    "columns through a reshape": (NORM + "z = sum(y.reshape(B * S, 64), 0)", 2),
    "columns of each sample": (NORM + "z = sum(x * d, 1)", 2),
    "columns of each sample, reshaped": (NORM + "z = max(y.reshape(B, S, 8, 8), 1) * 2", 2),
    "columns of each sample and of all": (NORM + "z = sum(y, 1) + sum(d * x, (0, 1))", 3),
    "rows of operands that meet later": ("z = sum(x, 2)\ny = x * z[..., None] + d * sum(d, 2, keepdims=True)", 1),
    "columns of an operand that is met later": ("y = x * sum(x, 2, keepdims=True) + d\nz = sum(d, (0, 1))", 2),
    "a sum over the batch": (NORM + "z = sum(y, 0)", 2),
    "a sum of sums": (NORM + "z = sum(sum(y, 0, keepdims=True), 1)", 2),
    "columns of a concatenation": ("y = f16(concatenate([x * d, x + d], 2))\nz = sum(f32(y), (0, 1))", 2),
    "a count that the rows need": ("n = sum(k > 0)\nz = sum(x, 2)\ny = x * z[..., None] / n", 3),
    "halves, rotated": (
        "z = sum(x * x, 2)\nv = x * z[..., None]\ny = v + concatenate([-v[..., 32:], v[..., :32]], 2)",
        1,
    ),
    "segments of a normed row": (SEGMENTS + "y = (v / s[..., None]).reshape(B, S, 64)\nz = s * 2", 1),
    "segments that a later kernel reads": (SEGMENTS + "y = v / s[..., None]\nz = s[:, ::-1]", 2),
    "packed segments of a normed row": (
        SEGMENTS + "n = (v / s[..., None]).reshape(B, S, 64)\ny = n[..., ::2] + n[..., 1::2]\nz = s.transpose(2, 0, 1)",
        1,
    ),
    "a total beside rows": (NORM + "z = max(abs(y))", 3),
    "a short broadcast": (NORM + "z = sum(y[:, :, None] * e, 3)", 1),
    "a broadcast result": (NORM + "z = y[:, :, None] * e", 1),
    "pairs beside the whole": (NORM + "z = y[..., ::2] - y[..., 1::2]", 1),
    "halves": (NORM + "z = y[..., :32] * y[..., 32:]", 1),
    "permuted rows": (NORM + "z = f16(y.transpose(1, 0, 2))", 1),
    "a concatenation": (NORM + "z = concatenate([d[:, :1], y + 1], 1)", 1),
    "packed, with padded and tiled scales": (
        GROUPS + "y = n[:, ::2] + n[:, 1::2]\n"
        "z = f16(pad(s, ((0, -(B * S) % 8), (0, 0))).reshape(-1, 2, 4, 2, 2).transpose(0, 3, 2, 1, 4).reshape(-1))",
        1,
    ),
    "a small norm inside a large one": (
        "n = d[:, 0][:, None]\nz = sum(x * n * rsqrt(sum(n * n, 2, keepdims=True)), 2)\ny = x + z[..., None]",
        1,
    ),
    "both layouts": ("y = f16(x * 2)\nz = y.transpose(0, 2, 1)", 1),
    "both layouts, cast apart": ("y = f16(x)\nz = bf16(x.transpose(0, 2, 1) + 1)", 1),
    "a transpose and a total": ("y = f16(x).transpose(0, 2, 1)\nz = sum(x * x)", 2),
}


def document_of(program, **sizes):
    return spec(program, INPUTS, "y z", sizes={"B": 9, "S": 21} | sizes)


def check_plans(document, run, sizes=(), target=H100, most=None):
    """The default schedule of each plan in the search, at the sizes of a call."""
    space = space_of(document, target)
    inputs = make_inputs(space.op, sizes)
    for schedule in space.plans[:most]:
        outputs = run(warptune.compile(document, schedule.to_json(), target.name), inputs)
        assert check_outputs(space.op, sizes, inputs, outputs) is None, str(schedule)
