"""Programs with writes, checked against NumPy itself on integers, for the emulator and a GPU."""

import random

import numpy as np

import warptune
from tests.language.data import LAYOUTS, laid_out
from warptune_compiler.frontend import parse_spec
from warptune_compiler.language.printer import to_document

TYPES = {"c": "N, D", "e": "N, D", "v": "T, D", "w": "T, D", "r": "N", "n": "", "i": "T", "j": "T", "k": "T"}
NUMPY = {
    name: getattr(np, name) for name in ("arange", "sum", "where", "concatenate", "maximum", "cumsum", "zeros_like")
}

# The inputs that each updates, its launches under the default schedule, and its statements. `y` is an output.
CASES = {
    "rows": ("c", 1, "c[i] = v"),
    "two caches": ("c e", 1, "c[i] = v; e[i] = w * 2"),
    "read, change and write": ("c", 1, "c[i] += v"),
    "a row's total comes back": ("c", 1, "s = c[i] + v; y = sum(s, -1); c[i] = s - y[:, None]"),
    "two indices": ("c", 1, "c[i, k] = v[:, 0]"),
    "a column for each row": ("v", 1, "v[arange(T), k] = -7"),
    "a flat index": ("c", 1, "c.reshape(-1)[i % N * D + k] = 3"),
    "a ring": ("c n", 2, "c[(n + arange(T)) % N] = v; n += T"),
    "an integer scalar": ("c", 1, "c[at][1:] = v[0, 1:]"),
    "every element, in order": ("c e", 1, "c[:] = c + e; e[:] = e * c"),
    "a swap": ("c e", 1, "c[:], e[:] = e.copy(), c.copy()"),
    "a swap that NumPy gets wrong too": ("c e", 1, "c[:], e[:] = e, c"),
    "pairs turn in place": ("c", 1, "a = c[:, ::2].copy(); c[:, ::2] = -c[:, 1::2]; c[:, 1::2] = a"),
    "halves": ("c", 1, "a, b = c[:, : D // 2], c[:, D // 2 :]; a += 1; b -= a"),
    "a shift": ("c", 2, "c[1:] = c[:-1]"),
    "a reversal": ("c", 2, "c[:, ::-1] = c"),
    "a row that all read": ("c", 2, "c -= c[0]"),
    "writes that overlap": ("c", 2, "c[i] = v; c[j] = w"),
    "unlike parts of the same rows": ("c", 1, "c[i, 4:] = v[:, 4:] - sum(v[:, 4:], -1)[:, None]; c[i, :4] = w[:, :4]"),
    "a third part over the first": ("c", 2, "c[i, 4:] = v[:, 4:]; c[i, :4] = w[:, :4]; c[j, 9:] = w[:, 9:]"),
    "a slice and then an index": ("c", 2, "c[::3] = 1; c[i] = v"),
    "a move between rows": ("c", 2, "c[i] = c[j]"),
    "the old rows come back": ("c", 1, "y = c[i]; c[i] = v"),
    "a read before": ("c", 2, "y = c[j]; c[i] = v"),
    "a read after": ("c", 2, "c[i] = v; y = c[j]"),
    "a view sees it": ("c", 2, "a = c.T[1:]; c[i] = v; y = sum(a, 0)"),
    "the old and the new": ("c", 3, "a = c[j]; c[i] = v; y = a - c[j]"),
    "a write between two reads": ("c", 4, "c[i] = v; a = sum(c, 0); c[j] = w + a; y = c * a"),
    "a running maximum": ("r", 2, "m = maximum(r, e.max(-1)); y = e - m[:, None]; r[:] = m"),
    "a running total": ("r", 1, "r += sum(e, -1)"),
    "a total of everything": ("n", 1, "n[...] = n + sum(e)"),
    "a scan in place": ("c", 2, "c[:] = cumsum(c, 1)"),
    "an index that is updated": ("c i", 2, "c[i] = v; i[:] = j"),
    "a mask": ("c", 1, "c[c < 0] = 0; c[r > 0] += e[0]"),
    "a scatter into zeros": ("", 2, "y = zeros_like(c); y[i] = v"),
    "a scatter on the way": ("", 3, "a = c * 2; a[i] = v; y = sum(a, 0)"),
    "slices of a result": ("", 1, "y = c.copy(); y[:, ::2] = e[:, 1::2]; y[1:-1:3, 3:] = 0; y[::-2] *= 3"),
    "a reshaped result": ("", 1, "y = (c + 1).reshape(-1, 2); y[:, 0] = 0"),
}


def document_of(updates, program, width=16):
    program = program.replace("; ", "\n")
    words = set(compile(program, "", "exec").co_names)
    inputs = {name: f"i64[{shape}]" for name, shape in TYPES.items() if name in words | {"c", "v"}}
    document = {"inputs": inputs, "scalars": {"at": {"type": "i64", "default": -2}}, "program": program}
    document |= {"sizes": {"N": [512], "T": [64], "D": width}, "updates": updates.split()}
    return document | {"outputs": ["y"] * ("y" in words)}


def check_against_numpy(document, run, schedule=None, sizes=(11, 5), layouts=("contiguous",), seed=0):
    rng, width = np.random.default_rng(seed), document["sizes"]["D"]
    names = {"N": sizes[0], "T": sizes[1], "D": width, "at": -2}
    data = {name: rng.integers(-9, 10, eval(f"[{shape}]", dict(names))) for name, shape in TYPES.items()}
    for name in "ij":  # distinct, and half of them negative
        data[name] = rng.permutation(sizes[0])[: sizes[1]] - sizes[0] * rng.integers(0, 2, sizes[1])
    data["k"] = rng.integers(0, width, sizes[1])
    arrays = [laid_out(rng, data[name], rng.choice(layouts)) for name in document["inputs"]]
    expected = {name: array.copy() for name, array in zip(document["inputs"], arrays, strict=True)}
    variables = NUMPY | names | expected
    exec(document["program"], variables)
    kernel = warptune.compile(document, schedule)
    results = run(kernel, arrays)
    try:
        for name, array in zip(document["inputs"], arrays, strict=True):
            np.testing.assert_array_equal(array, expected[name], name)
        for name, array in zip(document["outputs"], results, strict=True):
            np.testing.assert_array_equal(array, variables[name], name)
    except AssertionError as error:
        error.add_note(f"{document['program']}\nat {names}, seed {seed}, under {schedule}")
        raise
    return kernel


WRITABLE_LAYOUTS = tuple(layout for layout in LAYOUTS if layout != "repeated")


def check_case(name, run, schedules, width=16):
    updates, _, program = CASES[name]
    document = document_of(updates, program, width)
    for seed, schedule in enumerate(warptune.sample_schedules(document, schedules, seed=width)):
        layouts = WRITABLE_LAYOUTS if seed % 2 else ("contiguous",)
        check_against_numpy(document, run, schedule, (37, 21), layouts, seed)


def check_key_survives_printing(document):
    parsed = parse_spec(document)
    printed = to_document(parsed.definition)
    assert parse_spec(printed).op.key == parsed.op.key, printed["program"]


def random_document(seed):
    """Writes and reads of two inputs and one intermediate, through subscripts that fit each other."""
    rng = random.Random(seed)
    rows = rng.choice([["i", "j", ":T", "N - T :", "i"], ["1:", ":-1"], [":", "::-1"], ["::2"], ["0", "-1", "at"]])
    columns = [[":", ":", "::-1"], ["::2", "1::2", ": D // 2", "D // 2 :"], ["1:", ":-1"]]

    def statement():
        own, across = (
            (rows, columns[0]) if rng.random() < 0.5 else (rng.choice([["i", "j"], [":"]]), rng.choice(columns))
        )

        def part():
            return f"{rng.choice('ccea')}[{rng.choice(own)}, {rng.choice(across)}]"

        target, other = part(), part()
        value = rng.choice([other, f"{other} + {target}", f"sum({other}, -1, keepdims=True) - {target}", "s", "5"])
        kept = f"s = s + sum({other}) % 7"
        return rng.choice([f"{target} = {value}", f"{target} += {value}", f"{target} = {value}", kept])

    body = [statement() for _ in range(rng.randint(1, 5))]
    last = rng.choice(["y = a", "y = c[j] + s", "y = old + c + a", "y = seen * 2", "y = s + 1"])
    program = "; ".join(["a = e * 2", "s = n + 0", "old = c + 1", "seen = c[1:]", *body, last])
    updates = " ".join(name for name in "ce" if any(line.startswith(name) for line in body))
    return document_of(updates, program, rng.choice([2, 8, 34]))


def check_random_program(seed, run):
    document = random_document(seed)
    check_key_survives_printing(document)
    schedule = warptune.sample_schedules(document, 1 + seed % 4, seed=seed)[-1]
    sizes = random.Random(seed).choice([(2, 0), (5, 5), (9, 1), (70, 33)])
    check_against_numpy(document, run, schedule, sizes, WRITABLE_LAYOUTS if seed % 3 == 0 else ("contiguous",), seed)
