import pytest

from tests.language.specs import op_of, refusal, spec
from warptune_compiler.core.errors import Problem
from warptune_compiler.graph.text import format_graph


@pytest.mark.parametrize(
    "forms",
    [
        ["exp(x)", "np.exp(x)", "torch.exp(x)", "x.exp()", "exp(f32(x))", "exp(+x[:, :])", "exp(x.contiguous())"],
        ["f32(h)", "h.float()", "h.astype(f32)", "h.to(torch.float)", "np.float32(h)", "h.astype('float32')"],
        ["f16(x)", "half(x)", "x.half()", "x.to(dtype=np.float16)", "F16(x)"],
        ["bf16(x)", "x.to(h.dtype)", "x.type_as(h)", "x.bfloat16()", "x.to(torch.bfloat16)", "x.astype(BF16)"],
        ["sum(x, 1, keepdims=True)", "x.sum(dim=-1, keepdim=True)", "np.sum(x, axis=(1,), keepdims=1)"],
        ["sum(x)", "x.sum()", "sum(x, (1, 0))", "sum(x, [0, -1])", "sum(x, axis=None)"],
        ["sum(f32(h), 0)", "h.sum(0, dtype=f32)"],
        ["max(x, 1)", "x.max(axis=1)", "x.amax(dim=1)", "x.max(-1)", "torch.max(x, 1)"],
        ["var(x, 1)", "x.var(1)", "x.var(dim=1, unbiased=False)", "torch.var(x, dim=1, correction=0)"],
        ["std(x, 1, ddof=1)", "x.std(dim=1, unbiased=True)", "np.std(x, axis=1, ddof=1.0)"],
        ["softmax(x, -1)", "F.softmax(x, dim=1)", "torch.nn.functional.softmax(x, 1)", "x.softmax(-1)"],
        ["x.T", "x.transpose(1, 0)", "x.transpose()", "x.permute(1, 0)", "x.transpose(-1, -2)", "x.swapaxes(0, 1)"],
        ["x.reshape(T, 2, 4)", "x.view(-1, 2, H // 2)", "np.reshape(x, (len(x), 2, -1))"],
        ["x.reshape(T * H)", "x.flatten()", "x.reshape(*x.shape[:0], -1)", "x.reshape(x.size(0) * x.shape[-1])"],
        ["x[:, :4]", "x[..., 0 : H // 2]", "x[:, :-4:1]", "x[0:, -100:4]", "x[()][:, :4]"],
        ["x[:, None]", "x.unsqueeze(1)", "expand_dims(x, -2)", "x[:, np.newaxis, :]"],
        ["concatenate([x, h], 1)", "torch.cat((x, h), dim=-1)", "concatenate([x, f32(h)], axis=1)"],
        ["x * 2", "x * 2.0", "x * (H / 4)", "x * 2**1", "x * sqrt(4)", "x.mul(2)", "x * math.sqrt(H // 2)"],
        ["x**2", "square(x)", "x.pow(2)", "np.power(x, 2.0)"],
        ["maximum(x, 0)", "relu(x)", "x.clamp(min=0)", "clip(x, 0, None)"],
        ["where(x > 0, -inf, x)", "x.masked_fill(x > 0, float('-inf'))", "np.where(x > 0, -np.inf, x)"],
        ["x / T", "x / x.shape[0]", "x / (2 * T - T)"],
        ["x / (T * H)", "x / x.numel()", "x / torch.numel(h)"],
        ["x * 448", "x * finfo(fp8).max", "x * -torch.finfo(torch.float8_e4m3fn).min", "x * (iinfo(u8).max + 193)"],
    ],
    ids=lambda forms: forms[0],
)
def test_spellings_of_one_op_give_one_key_and_one_graph(forms):
    ops = [op_of(spec(f"y = {form}")) for form in forms]
    assert [(op.key, format_graph(op)) for op in ops] == [(ops[0].key, format_graph(ops[0]))] * len(forms)


@pytest.mark.parametrize(
    "program",
    [
        "a = x + 1\ny = a * a",
        '"""A docstring."""\ny = x\ny += 1\ny *= y',
        "a, (b, unused) = x + 1, (x + 1.0, exp(x)[0])\ny = a * b",
        "*rest, n = x.shape\nx = y = x + n // 8\ny = (x *\n   y)",
        "sum = x + 1\nexp = sum\ny = exp * sum",
    ],
)
def test_statements_only_name_values(program):
    op, clean = op_of(spec(program)), op_of(spec("y = (x + 1) * (x + 1)"))
    assert (op.key, op.requirements) == (clean.key, ())


def test_an_error_gives_the_place_the_cause_and_the_cure():
    error = refusal(spec("v = f32(h)\ny = v / sum(v * v, -1)"))
    assert str(error) == (
        "a.yaml, program line 2, column 5: cannot broadcast f32[T, 8] with f32[T]\n"
        "    y = v / sum(v * v, -1)\n"
        "        ^^^^^^^^^^^^^^^^^^\n"
        "hint: keep the reduced axis with keepdims=True"
    )
    message = "cannot broadcast f32[T, 8] with f32[T]; hint: keep the reduced axis with keepdims=True"
    assert error.errors == (Problem("program", message, 2, 5),)


def test_columns_count_characters_of_the_line_as_written():
    error = refusal(spec("\n   größe = x\n   y = größe + gröse"))
    assert (error.errors[0].line, error.errors[0].column) == (3, 16)
    assert "\n    y = größe + gröse\n                ^^^^^\nhint: did you mean 'größe'?" in str(error)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("y = x @ x.T", "matmul"),
        ("y = torch.einsum('ij,kj', x, x)", "matmul"),
        ("y = x.cummax(1)", "scan"),
        ("y = np.argsort(x)", "sort"),
        ("y = x\ny[0] = 1", "not listed under updates"),
        ("y = x + np.random.standard_normal(8)", "random numbers"),
        ("y = x * 1j", "complex numbers"),
        ("for k in range(3):\n    y = x", "control flow (for)"),
        ("if eps: y = x", "control flow (if)"),
        ("y = x if eps else h", "control flow"),
        ("y = (x > 0) and (x < 1)", "& | ~"),
        ("y = stack([x for k in (1, 2)])", "control flow"),
        ("y = max(x, dim=1)", "max(x, axis=1) or argmax(x, axis=1)"),
        ("y = x.min(dim=-1).values", "min(x, axis=-1)"),
        ("y = torch.max(x, 1)[0]", "picks the values"),
        ("y, k = x.max(1)", "cannot unpack"),
        ("y = x.var(dim=1)", "var(x, axis=1, ddof=1)"),
        ("y = torch.std(x)", "ddof=1"),
        ("y = x.transpose(0, 1)", "x.transpose(1, 0)"),
        ("y = c.transpose(1, 2)", "x.transpose(0, 2, 1)"),
        ("y = x.where(x > 0, 0)", "where(condition, x, y)"),
        ("y = max(x, h)", "maximum(a, b)"),
        ("y = x.astype(float)", "write f32 or f64"),
        ("y = softmax(x)", "softmax(x, -1)"),
        ("y = sum(x, 1, True)", "by name"),
        ("y = sum(x, axes=1)", "did you mean 'axis'?"),
        ("y = sum(x, 2)", "axis 2 is out of range"),
        ("y = sum(x, (1, -1))", "repeated"),
        ("y = sofmax(x, 1)", "did you mean 'softmax'?"),
        ("y = np.hstack([x, x])", "use concatenate"),
        ("y = np.linalg.det(x)", "unknown function 'det'"),
        ("y = np.maximum.reduce(x, 0)", "np.maximum is a function"),
        ("y = x * finfo(i32).max", "write iinfo"),
        ("y = x * iinfo(i32).eps", "it has min, max, bits"),
        ("y = x * finfo(f32)", "expected a tensor or a number"),
        ("y = finfo(f32)", "not a tensor"),
        ("y = torch.arange(H, device=x.device)", "leave it out"),
        ("y = x.view(torch.int16)", "bitcast needs equal widths"),
        ("y = q * 2", "f32(x)"),
        ("y = sum(q)", "storage"),
        ("y = x > 0 & x < 1", "parentheses"),
        ("y = x ^ 2", "** is the power"),
        ("y = (x > 0) - (x < 0)", "bools"),
        ("y = i ** -1", "negative powers"),
        ("y = i + 2**64", "does not fit in i64"),
        *((f"y = {form}", "does not fit in i64") for form in ("i < 2**63", "i % 2**63", "T ** 2**63", "2**63 >> i")),
        *((f"y = {form}", "does not fit in i64") for form in ("minimum(i, 2**64 - 1)", "maximum(T, 2**63)")),
        ("y = x[x > 0]", "where(mask, x, 0)"),
        ("y = x[x]", "must hold integers"),
        ("y = x[:, 8]", "index 8 is out of range for an axis of length 8"),
        ("y = x[4]", "(at T=4)"),
        ("y = x[:, ::0]", "cannot be 0"),
        ("y = x[:, : H / 2]", "//"),
        ("y = x[0, 0, 0]", "too many"),
        ("y = x.reshape(T, 7)", "cannot reshape f32[T, 8] to [T, 7]"),
        ("y = c.reshape(-1, 5)", "cannot reshape"),
        ("y = max(x[:, :0], 1)", "empty axis"),
        ("y = take_along_axis(x, i, 1)", "index[:, None]"),
        ("y = concatenate([x, x.T])", "cannot join"),
        ("y = h\ny += x", "would turn bf16[T, 8] into f32[T, 8]"),
        ("y = x.shape", "not a tensor"),
        ("y = (x", "line 1, column 5"),
        ("return x", "outputs"),
        ("exp(x)", "not assigned"),
    ],
)
def test_a_bad_program_is_refused_with_its_cause(program, words):
    assert words in str(refusal(spec(program)))


@pytest.mark.parametrize(
    "program",
    [
        "y = __import__('pathlib').Path({path!r}).touch()",
        "y = open({path!r}, 'w')",
        "y = eval('open({path!r}, 1)')",
        "y = f'{{open({path!r}, chr(119))}}'",
        "import os",
        "y = x.__class__",
        "y = np.__dict__",
        "y = (lambda: x)()",
        "y = (z := x)",
    ],
)
def test_no_program_runs_as_python(program, tmp_path):
    assert refusal(spec(program.format(path=str(tmp_path / "ran")))).errors[0].line == 1
    assert not list(tmp_path.iterdir())


def test_the_graph_spells_out_casts_and_broadcasts():
    assert format_graph(op_of(spec("y = relu(h) - eps * 2 * sum(x, 1, keepdims=True) ** 3"))) == (
        "%0: bf16[T, 8] = input h\n"
        "%1: f32[T, 8] = cast(%0)\n"
        "%2: f32[T, 8] = 0.0\n"
        "%3: f32[T, 8] = maximum(%1, %2)\n"
        "%4: f64[] = scalar eps\n"
        "%5: f64[] = 2.0\n"
        "%6: f64[] = mul(%4, %5)\n"
        "%7: f32[] = cast(%6)\n"
        "%8: f32[T, 1] = %7[]\n"
        "%9: f32[T, 8] = input x\n"
        "%10: f32[T] = sum(%9, axes=[1])\n"
        "%11: f32[T, 1] = %10[i0]\n"
        "%12: f32[T, 1] = mul(%11, %11)\n"
        "%13: f32[T, 1] = mul(%12, %11)\n"
        "%14: f32[T, 1] = mul(%8, %13)\n"
        "%15: f32[T, 8] = %14[i0, 0]\n"
        "%16: f32[T, 8] = sub(%3, %15)\n"
        "output y = %16\n"
    )


@pytest.mark.parametrize("form", ["i64(i) * {}", "i64(i) ^ {}", "i64(i) == {}", "{} << i64(i)", "{} ** i64(i)"])
def test_a_hash_constant_above_i64_stands_for_its_bits(form):
    unsigned, signed = (op_of(spec("y = " + form.format(number))) for number in ("(2**64 - 59)", "(-59)"))
    assert unsigned.key == signed.key
