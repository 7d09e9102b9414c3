"""PyTorch's own samples of its unary, binary and reduction ops, as specs that run in the emulator.

An emulator build is slow, so samples share kernels. Elementwise samples of one call are broadcast, flattened and joined
into one dynamic axis. A reduction's samples keep their shapes, and as many as fit go into one spec.
"""

import warnings
from dataclasses import dataclass, field

import numpy as np
import torch

import warptune

DTYPES = {torch.float32: "f32", torch.bfloat16: "bf16", torch.int32: "i32", torch.int64: "i64"}
REFLECTED = {"radd": "+", "rsub": "-", "rmul": "*", "rdiv": "/", "rmod": "%", "rpow": "**"}
REFLECTED |= {"rand": "&", "ror": "|", "rxor": "^"}
MOST_TENSORS = 64  # of a spec
_TYPES = {**DTYPES, torch.float64: "f64", torch.bool: "bool"}


@dataclass
class Case:
    """One call, as a format of its tensors' names, and what eager gives."""

    entry: str
    call: str
    tensors: list
    right: torch.Tensor
    types: list = field(default_factory=list)


def entries():
    from torch.testing._internal import common_methods_invocations as database

    kinds = database.UnaryUfuncInfo, database.BinaryUfuncInfo, database.ReductionOpInfo
    return {
        ".".join(filter(None, [info.name, info.variant_test_name])): (info, isinstance(info, kinds[2]))
        for info in database.op_db
        if isinstance(info, kinds)
    }


def _call(info, sample):
    """The text, and the tensors that its `{0}`, `{1}` stand for."""
    tensors = []

    def text(value):
        if not isinstance(value, torch.Tensor):
            return repr(value)
        tensors.append(value)
        return f"{{{len(tensors) - 1}}}"

    args = [text(value) for value in (sample.input, *sample.args)]
    args += [f"{name}={text(value)}" for name, value in sample.kwargs.items() if name != "memory_format"]
    if info.name.startswith("__") and (sign := REFLECTED.get(info.name.strip("_"))):
        return f"({args[1]}) {sign} ({args[0]})", tensors
    if isinstance(getattr(torch, info.name, None), torch.dtype) or info.name in ("byte", "char"):
        return f"{args[0]}.{info.name}()", tensors
    return f"torch.{info.name}({', '.join(args)})", tensors


def _with_specials(sample, number):
    """A copy in which some floats are NaN, an infinity or 0. Operands get them with periods that meet every pairing."""
    periods = iter([7, 11, 13] * 9)

    def spoil(value):
        if not isinstance(value, torch.Tensor) or not value.is_floating_point():
            return value
        flat, period = value.flatten().clone(), next(periods)
        for start, special in enumerate([torch.nan, torch.inf, -torch.inf, 0.0]):
            if number >> start & 1 or value.numel() > 70:
                flat[start::period] = special
        return flat.reshape(value.shape)

    return sample.transform(spoil)


def _eager(info, sample):
    try:
        return info(sample.input, *sample.args, **sample.kwargs)
    except (RuntimeError, ValueError, TypeError, IndexError, AssertionError):  # the last where it needs a GPU
        return None


def _types(tensors):
    return [f"{_TYPES[tensor.dtype]}{list(tensor.shape)}" for tensor in tensors]


def document(cases, sizes=None):
    inputs, lines = {}, []
    for number, case in enumerate(cases):
        names = [f"x{len(inputs) + k}" for k in range(len(case.tensors))]
        inputs |= dict(zip(names, case.types, strict=True))
        lines.append(f"y{number} = {case.call.format(*names)}")
    outputs = [f"y{number}" for number in range(len(cases))]
    return {"inputs": inputs, "sizes": sizes or {}, "program": lines, "outputs": outputs}


def cases_of(name, info, reduces, dtype):
    """The cases that a spec accepts, and the message for each sample that it refuses."""
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        samples = list(info.sample_inputs("cpu", dtype)) if info.supports_dtype(dtype, "cpu") else []
        if dtype.is_floating_point:
            samples += [_with_specials(sample, number + 1) for number, sample in enumerate(samples)]
        results = [_eager(info, sample) for sample in samples]
    cases, refusals, verdicts = [], [], {}
    for sample, right in zip(samples, results, strict=True):
        call, tensors = _call(info, sample)
        if not isinstance(right, torch.Tensor) or any(tensor.dtype not in _TYPES for tensor in tensors):
            continue
        case = Case(name, call, tensors, right, _types(tensors))
        if (key := (call, *case.types)) not in verdicts:
            verdicts[key] = _refusal(case)
        if verdicts[key]:
            refusals.append(f"{name} {key}: {verdicts[key]}")
        else:
            cases.append(case)
    return (cases if reduces or name == "nn.functional.prelu" else _joined(cases)), refusals


def _refusal(case):
    try:
        (output,) = warptune.Spec(document([case])).op.outputs
    except warptune.SpecError as error:
        return str(error)
    assert tuple(extent.value for extent in output.shape) == case.right.shape, case.call
    return ""


def _joined(cases):
    groups = {}
    for case in cases:
        groups.setdefault((case.call, case.right.dtype, *(tensor.dtype for tensor in case.tensors)), []).append(case)
    joined = []
    for group in groups.values():
        rows = [[each.expand(case.right.shape).flatten() for each in (*case.tensors, case.right)] for case in group]
        *tensors, right = map(torch.cat, zip(*rows, strict=True))
        joined.append(Case(group[0].entry, group[0].call, tensors, right))
    return joined


def run(cases):
    """Each case with our result."""
    flat = [case for case in cases if not case.types]
    for batch in _batches(flat):
        length = max(len(case.right) for case in batch)
        longer = [
            Case(
                c.entry,
                c.call,
                [_repeated(x, length) for x in c.tensors],
                c.right,
                [f"{_TYPES[x.dtype]}[N]" for x in c.tensors],
            )
            for c in batch
        ]
        results = _emulate(longer, {"N": [256]})
        yield from ((case, result[: len(case.right)]) for case, result in zip(batch, results, strict=True))
    # Samples that differ only in their values share a line of a spec.
    lines = {}
    for case in cases:
        if case.types:
            lines.setdefault((case.call, *case.types), []).append(case)
    for batch in _batches([group[0] for group in lines.values()]):
        groups = [lines[case.call, *case.types] for case in batch]
        kernel = warptune.compile(document(batch))
        for turn in range(max(map(len, groups))):
            chosen = [group[turn % len(group)] for group in groups]
            yield from zip(chosen, _results(kernel, chosen), strict=True)


def _repeated(tensor, length):
    return tensor[torch.arange(length) % len(tensor)] if len(tensor) else tensor.new_ones(length)


def _batches(cases):
    batch, room = [], MOST_TENSORS
    for case in cases:
        if room <= len(case.tensors):
            yield batch
            batch, room = [], MOST_TENSORS
        batch.append(case)
        room -= len(case.tensors) + 1
    if batch:
        yield batch


def _emulate(cases, sizes):
    return _results(warptune.compile(document(cases, sizes)), cases)


def _results(kernel, cases):
    results = kernel.emulate(*(tensor for case in cases for tensor in case.tensors))
    return results if isinstance(results, tuple) else (results,)


def differing(result, right):
    """Where they differ by more than PyTorch's own tests allow between a CPU and a GPU, roughly."""
    if not right.is_floating_point():
        return result != right
    rtol, atol = (2e-5, 2e-5) if right.itemsize >= 4 else (1.6e-2, 1e-2)
    return torch.from_numpy(np.asarray(~np.isclose(result.double(), right.double(), rtol, atol, equal_nan=True)))
