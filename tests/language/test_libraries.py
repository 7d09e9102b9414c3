"""A spelling that we accept means what it means in its library: each is run there, and here unless it is refused."""

import importlib.util
import itertools
import math
import random
import warnings

import ml_dtypes
import numpy as np
import pytest
import scipy.special

from harness.needs import require
from tests.language import graph_evaluator
from tests.language.intervals import dtype_name
from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.errors import SpecError
from warptune_compiler.frontend import parse_spec
from warptune_compiler.frontend.calls import FUNCTIONS
from warptune_compiler.frontend.names import SYNONYMS

ARRAYS = {
    "x": np.array([[1.5, -2.5, 3.25], [0.5, 5, -6.5]], np.float32),
    "i": np.array([[1, -2, 3], [4, 5, -6]], np.int32),
    "m": np.array([[True, False, True], [False, False, True]]),
    "c": np.arange(24, dtype=np.float32).reshape(2, 3, 4) ** 2 % 7,
    "v": np.array([2, -1, 4], np.float32),
    "k": np.array([[1], [0]], np.int64),
    "u": np.array([1, 0], np.uint8),
    "n": np.array([2**24 + 1, -5, 2**40 + 1], np.int64),
}
NAMES = [*FUNCTIONS, *SYNONYMS, "float", "double", "int", "long", "bool", "float32", "int8", "single"]
ARGUMENTS = """
    |0|1|-1|2|0.5|True|False|None|()|[]|(0, 1)|(1, 0)|0, 1|1, 0|-1, -2|1, 2|2, 0, 1|3, 2|-1, 1|1, True|0, None|v|i|m|k
    |k, 1|k, 0|k, None|m, 2|m, 0.0|m, -1.7|m, v[0]|m, x|x, i|x, 0|{L}.float64|{L}.int32|'i8'|'u8'|'f8'|'int8'|'F'
    |axis=1|axis=()|axis=(0, 1)|dim=1|dim=()|dim=None|1, keepdim=True|1, keepdims=True|axis=0, keepdims=True
    |1, ddof=1|1, unbiased=False|1, correction=2|correction=None|unbiased=True|1, dtype={L}.float64|dtype={L}.int32
    |dtype={L}.bool|min=0|max=0.5|a_min=0, a_max=1|other=i|exponent=2|approximate='tanh'|start_dim=1|shape=(-1,)
"""


class RealLibrary:
    """Runs a program in NumPy or PyTorch."""

    def __init__(self, name):
        self.name, self.modules, self.wrap = name, {"np": np, "scipy": scipy, "math": math}, np.array
        if name == "torch":
            require(importlib.util.find_spec("torch"), "PyTorch is not installed")
            import torch

            self.modules, self.wrap = {"torch": torch, "F": torch.nn.functional}, torch.tensor

    def run(self, program, arrays):
        """`y`, or None if the library refuses the program or gives no array."""
        variables = self.modules | {name: self.wrap(array) for name, array in arrays.items()}
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            try:
                exec(program, variables)
                y = variables["y"]
                result = None if isinstance(y, tuple) else np.asarray(y)
            except Exception:
                return None
        return result if result is not None and result.dtype.kind in "biuf" else None


def ours(program, arrays):
    inputs = {name: f"{dtype_name(array)}{list(array.shape)}" for name, array in arrays.items()}
    op = parse_spec({"inputs": inputs, "program": program, "outputs": ["y"]}).op
    return graph_evaluator.evaluate(op, list(arrays.values()))[0]


def disagreements(library, programs):
    """The programs that we misread, and how many we accepted."""
    wrong, accepted = [], 0
    for program in programs:
        words = compile(program, "", "exec").co_names
        arrays = {name: array for name, array in ARRAYS.items() if name in words or name == "v"}
        if (right := library.run(program, arrays)) is None:
            continue
        try:
            result = ours(program, arrays)
        except SpecError:
            continue
        accepted += 1
        # Widths follow our own promotion rules, and NumPy computes a function of bools in f16.
        rtol = 0 if right.dtype.kind != "f" else 2e-3 if right.dtype == np.float16 else 1e-5
        same_kind = (result.dtype.kind == "f") == (right.dtype.kind == "f")
        close = result.shape == right.shape and np.allclose(result * 1.0, right * 1.0, rtol, rtol / 10, equal_nan=True)
        if not (same_kind and close):
            wrong.append(f"{program!r}: {result.dtype} {result.tolist()}, not {right.dtype} {right.tolist()}"[:300])
    return wrong, accepted


def calls(library, tensors):
    """Every function with every list of arguments. A method that both libraries have is PyTorch's after `clone`."""
    prefixes = {"np": ["np", "scipy.special"], "torch": ["torch", "F", "torch.special"]}[library.name]
    mark = ".clone()" if library.name == "torch" else ""
    lists = list(itertools.product(tensors, [text.strip().format(L=library.name) for text in ARGUMENTS.split("|")]))
    for name in NAMES:
        for prefix in prefixes:
            if hasattr(eval(prefix, dict(library.modules)), name):
                yield from (f"y = {prefix}.{name}({tensor}, {text})" for tensor, text in lists)
        if hasattr(library.wrap(0), name):
            yield from (f"y = {tensor}{mark}.{name}({text})" for tensor, text in lists)


@pytest.fixture(scope="module", params=["np", "torch"])
def library(request):
    return RealLibrary(request.param)


@pytest.fixture(params=[0.03, pytest.param(1, marks=pytest.mark.long)], ids=["few", "all"])
def check_sample(request, library):
    def check(programs, least_accepted):
        chosen = random.Random(0).sample(programs, int(len(programs) * request.param))
        wrong, accepted = disagreements(library, chosen)
        assert not wrong, "\n".join(wrong)
        assert accepted > least_accepted * request.param

    return check


def test_calls_mean_what_they_do_in_their_library(library, check_sample):
    # NumPy computes with integers in f64, and we in f32, which cannot hold `n`.
    tensors = ["x", "i", "m", "c", "[x, i]", "n" if library.name == "torch" else "v"]
    unspecified = {"y = x.clone().byte()"}  # of negative floats
    check_sample([program for program in calls(library, tensors) if program not in unspecified], 2000)


def test_functions_of_math_and_sums_of_bools_mean_what_they_do_in_python():
    numbers = ["2.5", "-3", "7, 4", "2, 40", "7.5, -2", "x"]
    programs = [f"y = i * math.{name}({text})" for name in NAMES if hasattr(math, name) for text in numbers]
    wrong, accepted = disagreements(RealLibrary("np"), [*programs, "y = i * ((3 > 2) + True)", "y = math.prod(x)"])
    assert not wrong, "\n".join(wrong)
    assert accepted > 30


def test_indices_mean_what_they_do_in_their_library(library, check_sample):
    items = ["0", ":", "None", "...", "k", "k[:, 0]", "k[0, 0]", "u", "[1, 0]"]
    chosen = [", ".join(parts) for count in (1, 2, 3) for parts in itertools.product(items, repeat=count)]
    chosen += [", ".join(random.Random(seed).choices(items, k=4)) for seed in range(200)]
    chosen += ["[k, k]", "[0] + [1]", "(0,) + (1,)", "k.shape[1:] + k.shape[1:]"]
    mark = ".clone()" if library.name == "torch" else ""
    check_sample([f"y = c{mark}[{index}]" for index in chosen], 400)


VIEWS = [
    *["{}", "+{}", "{} + 0", "{}.T", "{}[0]", "{}[1]", "{}[-1]", "{}[..., ::2]", "{}[..., 1::2]", "{}[..., 1:]"],
    *["{}[..., :1]", "{}[::-1]", "{}[None]", "{}[0, 0]", "{}[k[:, 0]]", "{}[k[0, 0]]", "{}.reshape(-1)", "{}.sum()"],
    *["{}.flatten()", "{}.ravel()", "{}.squeeze()", "{}.swapaxes(0, -1)", "{}.copy()", "{}.astype(np.float32)"],
    *["np.float32({})", "{}.clone()", "{}.detach()", "{}.contiguous()", "{}.float()", "{}.double()", "{}.type_as(v)"],
    *["{}.to(torch.float32)", "{}.view(-1)", "{}.unsqueeze(0)", "({}, 1)[0]"],
]


def updating_program(rng, first):
    names, lines = ["a"], [f"a = {first}"]
    for name in "bdef"[: rng.randint(1, 4)]:
        lines.append(f"{name} = {rng.choice(VIEWS).format(f'({rng.choice(names)})')}")
        names.append(name)
        if rng.random() < 0.6:
            lines.append(f"{rng.choice(names)} {rng.choice(['+= 1', '*= 3', '-= v[0]', '/= 2', '**= 2'])}")
    return "\n".join([*lines, f"y = {rng.choice(names)}"])


def test_an_update_in_place_is_never_missed_by_an_alias(library, check_sample):
    first = {"np": ["x", "c + 0"], "torch": ["x.float()", "c.clone()"]}[library.name]
    programs = [updating_program(random.Random(seed), first[seed % 2]) for seed in range(2400)]
    check_sample(programs, 400)


@pytest.mark.parametrize(
    "program",
    [
        "a = x + 0\nb, d = a[:, :1], a[:, 1:]\nb *= 2\nd *= 3\ny = np.concatenate([b, d], 1)",
        "a = (c + 0).reshape(-1, 2)\nb = a[:, 0]\nb *= 2\nd = a[:, 1]\nd += b\ny = d / a.shape[0] * len(a)",
        "a = c + 0\nb, d = a[..., ::2], a.T[1::2]\nb -= 1\ny = d.T + b",
        "a = x + 0\nb = a.copy()\nb += a\ny = a * b",
        "a = x.sum()\nb = a\nb += 1\ny = a * b",
        "a = v + 0\nb = a[0]\na += 1\ny = a * b",
        "y = x\ny += 1\ny *= y",
        "y = x.var(-1) + x.max(1)[0] + x.sum(())[:, 0]",
    ],
)
def test_what_cannot_be_misread_is_accepted(program):
    assert disagreements(RealLibrary("np"), [program]) == ([], 1)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("a = x.float()\ny = a.var(-1, keepdims=True)", "var(x, axis=-1, keepdims=True, ddof=1)"),
        ("y = torch.std(x, axis=(0, 1))", "std(x, axis=(0, 1), ddof=1)"),
        ("y = torch.std(x, True)", "write std(x, ddof=1)"),
        ("y = x.var(False)", "write var(x, ddof=0)"),
        ("a = torch.max(x, 1)\ny = a[-1]", "picks the values"),
        ("y = x.float().min(1)[0]", "picks the values"),
        ("y = x.max(dim=1, keepdim=True)", "max(x, axis=1, keepdims=True)"),
        ("y = i.masked_fill(m, -inf)", "cannot hold -inf"),
        ("y = F.softmax(x, dim=None)", "softmax(x, -1)"),
        ("y = x.sum(dim=[])", "give None"),
        ("y = F.normalize(x, dim=())", "give None"),
        ("y = np.around(m)", "around(f32(x))"),
        ("y = np.reciprocal(i)", "1 / x"),
        ("y = np.fabs(i)", "fabs(f32(x))"),
        ("y = x.astype('i8')", "means int64"),
        ("y = np.mean(i, dtype=np.int8)", "i32(mean(x))"),
        ("y = x * math.remainder(7, 4)", "nearest integer"),
        ("y = c.float()[0, :, k]", "x[0][:, index]"),
        ("y = c.float()[u]", "i64(index)"),
        ("y = c[k.shape[1:]]", "between the brackets"),
        ("y = jax.nn.gelu(x)", "approximate='tanh'"),
        ("y = x.astype('f4')", "write f32"),
        ("y = x + 0\neven = y[:, ::2]\neven *= 10", "outputs.y: this value may share memory with 'even', which line 3"),
        ("a = x\nx += 1\ny = x + a", "line 3, column 5: this value may share memory with 'x'"),
    ],
)
def test_a_refusal_gives_the_form_to_use(program, words):
    with pytest.raises(SpecError) as caught:
        ours(program, ARRAYS)
    assert words in str(caught.value)


def test_pytorch_spellings_with_a_meaning_of_their_own_keep_it():
    programs = ["y = torch.take_along_dim(x, k)", "y = n.masked_fill(m, -1.7)", "y = m.masked_fill(~m[0], 2)"]
    assert disagreements(RealLibrary("torch"), [*programs, "y = i.masked_fill(m, v[0])"]) == ([], 4)


@pytest.mark.parametrize("dtype", [dtype for dtype in DType if dtype is not DType.BOOL], ids=str)
def test_a_types_limits_are_those_of_numpy(dtype):
    function = "finfo" if dtype.is_float else "iinfo"
    theirs = getattr(ml_dtypes, function)(dtype.numpy_name)
    for name in ["min", "max", "bits", *["eps", "tiny", "smallest_normal"] * dtype.is_float]:
        found = ours(f"y = one * {function}({dtype}).{name}", {"one": np.ones(1, "f8" if dtype.is_float else "i8")})
        assert found[0] == (float if dtype.is_float else int)(getattr(theirs, name)), name
