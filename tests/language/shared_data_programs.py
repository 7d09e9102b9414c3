"""Random programs whose results share their data in other shapes, as the planner's `merge` and `reuse` expect."""

EXTENTS = {"A": [1, 2, 3, 9, 12], "B": [1, 2, 5, 9, 16, 33], "C": [0, 1, 3, 4, 9, 16, 40]}

INPUTS = {
    "x0": "[A, B, 4 * C]",
    "x1": "[A, B, 4 * C]",
    "x2": "[A, 1, 4 * C]",
    "x3": "[A, B, 3, 4 * C]",
    "x4": "[A, B]",
}

# {v} and {w} are earlier values of x0's shape, and {f} is a reduction. These give another such value.
FULL = [
    "{v} + {w}",
    "{v} * x2",
    "maximum({v}, 0)",
    "f32(bf16({v} + x1))",
    "where({v} > 0, {w}, 0)",
    "{v} - {f}({v}, 2, keepdims=True)",
    "{v} * {f}({w}, 2, keepdims=True)",
    "{v} + {f}({w}, 1, keepdims=True)",
    "{v} - {f}({w}, (0, 1))",
    "{v} * (x4 - {f}(x4, 1, keepdims=True))[..., None]",
    "({v}.reshape(A, B, C, 4) * {f}({v}.reshape(A, B, C, 4), 3, keepdims=True)).reshape(A, B, 4 * C)",
]
RESULTS = [
    "{v}",
    "bf16({v})",
    "{f}({v}, 2)",
    "{f}({v}, 1)",
    "{f}({v}, 0)",
    "{f}({v}, (0, 1))",
    "{f}({v}, (1, 2))",
    "{f}({v})",
    "{f}({v}.reshape(A * B, 4 * C), 0)",
    "{f}({v}.reshape(A, B, 2, 2 * C), 1)",
    "{f}({v}.reshape(A, B * 4 * C), 1)",
    "{f}({v}[:, :, None] * x3, 3)",
    "{v}[:, :, None] * x3",
    "{v}[..., ::2] - {v}[..., 1::2]",
    "{v}[..., :2 * C] * {v}[..., 2 * C:]",
    "sum({v}.reshape(A, B, C, 4), 3)",
    "{v}[:, ::-1]",
    "{v}.transpose(0, 2, 1)",
    "bf16({v}.transpose(1, 0, 2))",
    "{v}.reshape(A * B, 4 * C).T",
    "{v}.reshape(A, B, 2, 2 * C).transpose(2, 0, 1, 3).reshape(A * B, 4 * C)",
    "concatenate([{v}, {w}], 2)",
    "concatenate([x2, {v}], 1).transpose(1, 0, 2)",
    "concatenate([{f}({v}, 2), x4], 1).T.reshape(2 * A * B)",
    "stack([{f}({v}, 2), {f}({w}, 2)], 2)",
    "{v} + concatenate([-{v}[..., 2 * C:], {v}[..., :2 * C]], 2)",
    "sum(concatenate([{v}, {w}], 2), (0, 1))",
    "sum(sum({v}, 0, keepdims=True), 1)",
    "{f}({v}.reshape(A, B, C, 4), 3).transpose(2, 0, 1)",
    "x4 * 2",
]


def random_document(rng, max_elements, statements):
    sizes = {name: rng.choice(extents) for name, extents in EXTENTS.items()}
    while 12 * sizes["A"] * sizes["B"] * sizes["C"] > 2 * max_elements:
        sizes[max(sizes, key=sizes.get)] //= 2
    inputs = {name: rng.choice(["f32", "f32", "bf16"]) + shape for name, shape in INPUTS.items()}
    lines, values, outputs = ["v0 = f32(x0)"], ["v0"], []
    forms = rng.choices(FULL, k=rng.randint(0, statements // 3)), rng.choices(RESULTS, k=rng.randint(2, 4))
    for names, chosen in zip((values, outputs), forms, strict=True):
        for form in chosen:
            v, w = (rng.choice(values + values[-1:] * 3) for _ in "vw")
            kind = rng.choice(["sum", "sum", "max"]) if sizes["C"] else "sum"
            names.append(f"v{len(lines)}")
            lines.append(f"{names[-1]} = {form.format(v=v, w=w, f=kind)}")
    return {"inputs": inputs, "sizes": sizes, "program": "\n".join(lines) + "\n", "outputs": outputs}
