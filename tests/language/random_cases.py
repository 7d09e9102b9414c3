"""A random program with its sizes, data, layouts, outputs and schedule: how to draw, check and shrink one."""

import random
import re
from dataclasses import dataclass, replace

import numpy as np

import warptune
from tests.language import oracle
from tests.language.data import DATA_SETS, LAYOUTS, laid_out, random_array
from tests.language.intervals import NUMPY
from tests.language.programs import EXTENTS, dtype_of, random_document, shape_of
from tests.language.specs import check_printing
from warptune_compiler.frontend import parse_spec

SCHEDULES = 12
TARGETS = ["h100-sxm"] * 5 + ["a100-80gb"]


@dataclass(frozen=True)
class Case:
    document: dict
    sizes: dict  # of the call, which need not be listed ones
    seed: int
    data_set: str
    layouts: list  # of each input
    outs: list  # for each output: None for a new array, a layout, or "over" or "across" to overlap an input
    schedule: int  # a position in sample_schedules
    target: str | None


def draw(seed, max_elements=20_000, statements=9, programs=random_document):
    rng = random.Random(seed)
    document = programs(rng, max_elements, statements)
    sizes = dict(document["sizes"])
    parse_spec(document)  # whatever NumPy takes at fixed sizes must be accepted
    share = rng.choice([0.3, 0.3, 1])
    dynamic = [name for name in sizes if rng.random() < share]
    for listed in ([rng.choice(EXTENTS[3:]), rng.choice([1, 64, 512])], []):
        trial = {**sizes, **{name: listed[: 1 + k % 2] or [sizes[name]] for k, name in enumerate(dynamic)}}
        try:
            op = parse_spec(document, trial).op
            op.check_sizes(tuple(sizes[size.name] for size in op.sizes))
        except warptune.WarptuneError:  # the program leans on two sizes being equal, or on one being 1
            continue
        document = {**document, "sizes": trial}
        break
    strided, written = rng.random() < 0.5, rng.random() < 0.4
    return Case(
        document,
        sizes,
        seed,
        rng.choice(DATA_SETS),
        [rng.choice(LAYOUTS) if strided else "contiguous" for _ in document["inputs"]],
        [rng.choice([None, "over", "over", "across", *LAYOUTS[:-1]]) if written else None for _ in document["outputs"]],
        rng.choice([0, *range(SCHEDULES)]),
        rng.choice(TARGETS),
    )


def make_inputs(case):
    rng = np.random.default_rng(case.seed)
    return [
        laid_out(rng, random_array(rng, dtype_of(text), shape_of(text, case.sizes), case.data_set), layout)
        for text, layout in zip(case.document["inputs"].values(), case.layouts, strict=True)
    ]


def _make_outs(case, inputs, allowed):
    rng = np.random.default_rng(case.seed + 1)
    free = [array for array, layout in zip(inputs, case.layouts, strict=True) if layout != "repeated"]
    outs = []
    for kind, result in zip(case.outs, allowed, strict=True):
        fresh = np.ones(result.shape, NUMPY[result.dtype])
        fits = [k for k, array in enumerate(free) if array.dtype == fresh.dtype and array.ndim >= fresh.ndim]
        parts = [
            (k, free[k][(*(slice(extent) for extent in fresh.shape), *[slice(1)] * 8)[: free[k].ndim]]) for k in fits
        ]
        parts = [(k, part) for k, part in parts if part.shape == fresh.shape + (1,) * (part.ndim - fresh.ndim)]
        if kind in ("over", "across") and parts and fresh.ndim:
            part = parts[0][1].reshape(fresh.shape)
            outs.append(part if kind == "over" else np.flip(part))
            del free[parts[0][0]]
        else:
            outs.append(laid_out(rng, fresh, kind) if kind in LAYOUTS else None)
    return tuple(outs)


def check(case, run, schedule=None):
    """Raises unless the kernel's results are allowed and it wrote nothing else. Gives the allowed results."""
    check_printing(parse_spec(case.document))
    inputs = make_inputs(case)
    scalars = dict.fromkeys(case.document.get("scalars", ()), 0.25)
    allowed = oracle.expected(case.document, case.sizes, inputs, scalars)
    schedules = warptune.sample_schedules(case.document, case.schedule + 1, seed=case.seed, target=case.target)
    kernel = warptune.compile(case.document, schedule or schedules[-1], case.target)
    outs = _make_outs(case, inputs, allowed)
    given = [array for array in outs if array is not None]
    before = [array.copy() for array in given]
    buffers = [(array.base, array.base.copy()) for array in inputs + given]
    results = run(kernel, inputs, outs if given else None, **scalars)
    oracle.assert_allowed(case.document["outputs"], results, allowed)
    for out, result in zip(outs, results, strict=True):
        assert out is None or out.tobytes() == result.tobytes(), "out= does not hold the result"
    for array, old in zip(given, before, strict=True):
        array[...] = old
    assert all(now.tobytes() == old.tobytes() for now, old in buffers), "memory outside the outputs was written"
    return allowed


def check_invariant(case, run):
    """Under `batch_invariant`, the case is right, and has the bits of the default schedule on contiguous arrays.

    Gives whether the op was accepted.
    """
    case = replace(case, document=case.document | {"batch_invariant": True})
    try:
        schedule = warptune.sample_schedules(case.document, case.schedule + 2, case.seed, case.target)[-1]
    except warptune.SpecError as error:
        assert "batch_invariant" in str(error)
        return False
    check(case, run, schedule)
    inputs, scalars = make_inputs(case), dict.fromkeys(case.document.get("scalars", ()), 0.25)
    found = run(warptune.compile(case.document, schedule, case.target), inputs, **scalars)
    plain = run(warptune.compile(case.document, target=case.target), [x.copy("C") for x in inputs], **scalars)
    for name, ours, theirs in zip(case.document["outputs"], found, plain, strict=True):
        numbers = ours == ours  # a NaN's sign and payload are not specified
        assert (numbers == (theirs == theirs)).all() and ours[numbers].tobytes() == theirs[numbers].tobytes(), name
    return True


def _pruned(case):
    """Without the statements and inputs that no output needs."""
    document, needed, lines = case.document, set(case.document["outputs"]), []
    for line in reversed(document["program"].splitlines()):
        if line.partition(" = ")[0] in needed:
            lines.insert(0, line)
            needed |= set(re.findall(r"\w+", line))
    kept = [k for k, name in enumerate(document["inputs"]) if name in needed or k == 0]
    inputs = dict(list(document["inputs"].items())[k] for k in kept)
    document = {**document, "inputs": inputs, "program": "\n".join(lines or ["pass"]) + "\n"}
    return replace(case, document=document, layouts=[case.layouts[k] for k in kept])


def _simpler(case):
    document = case.document

    def edited(**changes):
        return replace(case, document={**document, **changes})

    lines = document["program"].splitlines()
    for name in [line.partition(" = ")[0] for line in lines if " = " in line]:
        yield _pruned(replace(edited(outputs=[name]), outs=case.outs[:1]))
    for k in range(len(case.outs) * (len(case.outs) > 1)):
        outputs, outs = (items[:k] + items[k + 1 :] for items in (document["outputs"], case.outs))
        yield _pruned(replace(edited(outputs=outputs), outs=outs))
    yield _pruned(case)
    for k, line in enumerate(lines):
        name, _, value = line.partition(" = ")
        for operand in dict.fromkeys(re.findall(r"\b[xv]\d+", value)):
            if value != operand:
                yield _pruned(edited(program="\n".join([*lines[:k], f"{name} = {operand}", *lines[k + 1 :]]) + "\n"))
    yield replace(case, outs=[None] * len(case.outs))
    yield replace(case, layouts=["contiguous"] * len(case.layouts))
    yield from (
        replace(case, schedule=0),
        replace(case, target=case.target and TARGETS[0]),
        replace(case, data_set="whole"),
    )
    yield from (edited(math="precise"), edited(sizes=case.sizes))
    for name, size in case.sizes.items():
        for smaller in sorted({2, 5, size // 2} & set(range(2, size))):
            fixed = {} if isinstance(document["sizes"][name], list) else {name: smaller}
            yield replace(edited(sizes=document["sizes"] | fixed), sizes=case.sizes | {name: smaller})


def failure(case, run):
    try:
        check(case, run)
    except Exception as error:
        return error
    return None


def shrink(case, run, attempts=80):
    """A simpler case that fails in the same way."""
    kind, seen = type(failure(case, run)), [case]
    while True:
        for simpler in _simpler(case):
            if simpler in seen:
                continue
            seen.append(simpler)
            try:
                oracle.expected(simpler.document, simpler.sizes, make_inputs(simpler))
                parse_spec(simpler.document)
            except Exception:
                continue
            attempts -= 1
            if attempts < 0:
                return case
            if type(failure(simpler, run)) is kind:
                case = simpler
                break
        else:
            return case
