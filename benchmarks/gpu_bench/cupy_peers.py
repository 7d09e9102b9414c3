"""Each workload as a CuPy user would write it: built-in operations, and elementwise or reduction kernels to fuse."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import cupy

Array = Any
_TYPES = {"h": "uint16", "f": "float32", "q": "uint8", "l": "int64"}
_PREAMBLE = Path(__file__).with_name("cupy_peers.cuh").read_text()


def _parameters(names: str) -> str:
    """The first letter of a name gives its type: h is bf16, f is f32, q is fp8 and l is i64."""
    return ", ".join(f"{_TYPES[name[0]]} {name}" for name in names.split())


def _name(*parts: str) -> str:
    return "peer_" + hashlib.sha256(repr(parts).encode()).hexdigest()[:8]  # the optimiser's cache goes by it


@cache
def _each(inputs: str, outputs: str, code: str) -> Callable[..., Any]:
    return cupy.ElementwiseKernel(_parameters(inputs), _parameters(outputs), code, _name(code), preamble=_PREAMBLE)


@cache
def _reduce(inputs: str, term: str, finish: str = "a", combine: str = "a + b", start: str = "0") -> Callable[..., Any]:
    # CuPy's CUB path knows a lone input and output, and their types, only by these names.
    declared = f"{_TYPES[inputs[0]]} in0" if " " not in inputs else _parameters(inputs)
    term = term.replace(inputs, "in0") if " " not in inputs else term
    arguments = (declared, "float32 out0", term, combine, f"out0 = {finish}", start, _name(term, finish, combine))
    types = f"typedef {'float' if inputs[0] == 'f' else 'unsigned short'} type_in0_raw; typedef float type_out0_raw;\n"
    return cupy.ReductionKernel(*arguments, reduce_type="float", preamble=types + _PREAMBLE)


def _row_max(x: Array, term: str = "widen(hx)") -> Array:
    return _reduce("hx", term, combine="fmaxf(a, b)", start="-3.4e38f")(x, axis=-1, keepdims=True)


def small_row_sum(x: Array) -> Any:
    return (x.sum(2, keepdims=True),)


def misaligned_add(a: Array, b: Array) -> Any:
    return (a[:, 3:] + b[:, 3:],)


def odd_width_add(a: Array, b: Array) -> Any:
    return (a + b,)


def full_sum(x: Array) -> Any:
    return (x.sum(),)


def column_sum(x: Array) -> Any:
    return (_reduce("hx", "widen(hx)")(x, axis=0),)


def middle_axis_sum(x: Array) -> Any:
    return (x.sum(1, keepdims=True),)


def rmsnorm(x: Array, g: Array) -> Any:
    r = _reduce("hx", "widen(hx) * widen(hx)", f"rsqrtf(a / {x.shape[-1]} + 1e-6f)")(x, axis=-1, keepdims=True)
    return _each("hx fr hg", "hy", "hy = narrow(widen(narrow(widen(hx) * fr)) * widen(hg))")(x, r, g), r


def _exponential_sum(x: Array, finish: str) -> tuple[Array, Array]:
    top = _row_max(x)
    return top, _reduce("hx ftop", "__expf(widen(hx) - ftop)", finish)(x, top, axis=-1, keepdims=True)


def softmax(x: Array) -> Any:
    top, scale = _exponential_sum(x, "1.0f / a")
    return (_each("hx ftop fscale", "hy", "hy = narrow(__expf(widen(hx) - ftop) * fscale)")(x, top, scale),)


def add_rmsnorm(x: Array, res: Array, g: Array) -> Any:
    total = _each("ha hb", "hy", "hy = narrow(widen(ha) + widen(hb))")(x, res)
    return rmsnorm(total, g)[0], total


def cross_entropy(x: Array, lab: Array) -> Any:
    top, rest = _exponential_sum(x, "__logf(a)")
    code = "flse = ftop + frest; floss = llab == -100 ? 0.0f : flse - widen(row[i * lwidth + llab])"
    kernel = _gathering("llab ftop frest lwidth", "floss flse", code)
    return kernel(x, lab[:, None], top, rest, x.shape[-1])


@cache
def _gathering(inputs: str, outputs: str, code: str) -> Callable[..., Any]:
    declared = f"raw uint16 row, {_parameters(inputs)}"
    return cupy.ElementwiseKernel(declared, _parameters(outputs), code, _name(code), preamble=_PREAMBLE)


def silu_and_mul(x: Array) -> Any:
    half = x.shape[-1] // 2
    code = "const float v = widen(ha); hy = narrow(widen(narrow(v / (1.0f + __expf(-v)))) * widen(hb))"
    return (_each("ha hb", "hy", code)(x[:, :half], x[:, half:]),)


def rope(q: Array, tab: Array, pos: Array) -> Any:
    half, y, angles = q.shape[-1] // 2, cupy.empty_like(q), tab.take(pos, axis=0)[:, None, :]
    code = (
        "const float p = widen(ha), r = widen(hb), c = widen(hc), s = widen(hs);"
        "hlow = narrow(p * c - r * s); hhigh = narrow(r * c + p * s)"
    )
    halves = [part for whole in (q, angles, y) for part in (whole[..., :half], whole[..., half:])]
    _each("ha hb hc hs", "hlow hhigh", code)(*halves)
    return (y,)


def per_token_fp8(x: Array, ub: Array) -> Any:
    code = "fs = fmaxf(fminf(ftop, fub) / 448.0f, 1.0f / (448 * 512))"
    s = _each("ftop fub", "fs", code)(_row_max(x, "fabsf(widen(hx))"), ub)
    return _each("hx fs", "qy", "qy = quantise(widen(hx) * __frcp_rn(fs))")(x, s), s


def per_group_fp8(x: Array, *, K: int) -> Any:
    v = x.reshape(x.shape[0], -1, K)
    top = _row_max(v, "fmaxf(fabsf(widen(hx)), 1e-10f)")
    s = cupy.empty((v.shape[1], v.shape[0]), "float32")
    _each("ftop", "fs", "fs = ftop / 448.0f")(top[..., 0].T, s)
    return _each("hx ftop", "qy", "qy = quantise(widen(hx) * (448.0f / ftop))")(v, top).reshape(x.shape), s


def layernorm_backward(dy: Array, x: Array, g: Array, mu: Array, r: Array) -> Any:
    n, u, mean = "((widen(hx) - fmu) * fr)", "(widen(hdy) * widen(hg))", f"a / {x.shape[-1]}"
    first = _reduce("hdy hg", u, mean)(dy, g, axis=-1, keepdims=True)
    second = _reduce("hdy hx hg fmu fr", f"{u} * {n}", mean)(dy, x, g, mu, r, axis=-1, keepdims=True)
    code = f"hy = narrow(fr * ({u} - ffirst - {n} * fsecond))"
    dx = _each("hdy hx hg fmu fr ffirst fsecond", "hy", code)(dy, x, g, mu, r, first, second)
    return dx, _reduce("hdy hx fmu fr", f"widen(hdy) * {n}")(dy, x, mu, r, axis=0), column_sum(dy)[0]


def batchnorm(x: Array, g: Array, b: Array) -> Any:
    # Planes first: they are contiguous, and give the GPU enough blocks.
    count = x.size // x.shape[1]
    mu = x.sum((2, 3), keepdims=True).sum(0, keepdims=True) / count
    squares = _reduce("fx fmu", "(fx - fmu) * (fx - fmu)")(x, mu, axis=(2, 3), keepdims=True)
    s2 = squares.sum(0, keepdims=True) / count
    code = "fy = (fx - fmu) * rsqrtf(fvar + 1e-6f) * fg + fb"
    return _each("fx fmu fvar fg fb", "fy", code)(x, mu, s2, g, b), mu, s2


def add_permute_relu(a: Array, b: Array) -> Any:
    y = cupy.empty((a.shape[0], a.shape[2], a.shape[1]), a.dtype)
    kernel = _each("ha hb", "hy", "hy = narrow(fmaxf(widen(ha) + widen(hb), 0.0f))")
    kernel(a.transpose(0, 2, 1), b.transpose(0, 2, 1), y)
    return (y,)


FORMULAS: dict[str, Callable[..., Any]] = {
    formula.__name__: formula
    for formula in (
        *(small_row_sum, misaligned_add, odd_width_add, full_sum, column_sum, middle_axis_sum, rmsnorm, softmax),
        *(add_rmsnorm, cross_entropy, silu_and_mul, rope, per_token_fp8, per_group_fp8),
        *(layernorm_backward, batchnorm, add_permute_relu),
    )
}
