"""PyTorch's activations and other elementwise functions, written in terms. Call each with a builder first.

A formula here enters the keys of the ops that use it, so it can never change; tests/language/composite_keys.json pins
them. Each keeps the branch that it does not take finite, so that its gradient is PyTorch's, at the kinks too.
Parameters have PyTorch's names and defaults.
"""

from __future__ import annotations

import math
from typing import Any

from . import shapes, views
from .elementwise import cast
from .faults import Fault
from .formulas import Formula, call, composite, where
from .limits import check_limit

_LN_2 = 0.6931471805599453
_LN_PI = 1.1447298858494002


def _softplus(x: Formula, beta: Any = 1, threshold: Any = 20) -> Formula:
    scaled = x.times(beta)
    linear = scaled > threshold
    curved = call("log1p", call("exp", where(linear, 0, scaled)))
    return where(linear, x, curved if beta == 1 else curved / beta)


def _in_kind(x: Formula, number: Any) -> Any:
    """PyTorch's activations keep an integer tensor's type, and truncate their parameters."""
    return number if x.declared.is_float or not x.build.dtype_of(number).is_float else cast(x.build, number, x.declared)


def _hardtanh(x: Formula, min_val: Any = -1, max_val: Any = 1) -> Formula:
    min_val, max_val = _in_kind(x, min_val), _in_kind(x, max_val)
    return where(x <= min_val, min_val, where(x >= max_val, max_val, x))


softplus = composite()(_softplus)
hardtanh = composite(integers=True)(_hardtanh)


@composite(integers=True)
def relu6(x: Formula) -> Formula:
    return _hardtanh(x, 0, 6)


@composite()
def hardsigmoid(x: Formula) -> Formula:
    return _hardtanh(x + 3, 0, 6) * (1 / 6)


@composite()
def hardswish(x: Formula) -> Formula:
    return x * (_hardtanh(x + 3, 0, 6) * (1 / 6))


@composite()
def logsigmoid(x: Formula) -> Formula:
    return call("minimum", x, 0) - call("log1p", call("exp", -abs(x)))


@composite()
def mish(x: Formula) -> Formula:
    return x * call("tanh", _softplus(x))


@composite()
def leaky_relu(x: Formula, negative_slope: Any = 0.01) -> Formula:
    return where(x > 0, x, x * negative_slope)


@composite(2)
def prelu(x: Formula, weight: Formula) -> Formula:
    """There is one weight, or one for each position along axis 1."""
    if len(weight.term.shape) > 1:
        raise Fault(f"prelu takes a vector of weights, not {x.build.describe(weight.value)}")
    rank = len(x.term.shape)
    slopes = views.reshape(x.build, weight.term, (-1, *[1] * (rank - 2)) if rank else ())
    return where(x > 0, x, x * slopes)


def _below_zero(x: Formula) -> Formula:
    return where(x > 0, 0, x)


@composite()
def elu(x: Formula, alpha: Any = 1) -> Formula:
    return where(x > 0, x, call("expm1", _below_zero(x)).times(alpha))


@composite()
def celu(x: Formula, alpha: Any = 1) -> Formula:
    return where(x > 0, x, call("expm1", _below_zero(x) if alpha == 1 else _below_zero(x) / alpha).times(alpha))


@composite()
def selu(x: Formula) -> Formula:
    return where(x > 0, x, call("expm1", _below_zero(x)) * 1.6732632423543772) * 1.0507009873554805


@composite()
def softsign(x: Formula) -> Formula:
    return x / (1 + abs(x))


@composite()
def tanhshrink(x: Formula) -> Formula:
    return x - call("tanh", x)


@composite()
def hardshrink(x: Formula, lambd: Any = 0.5) -> Formula:
    return where(abs(x) <= lambd, 0, x)


@composite()
def softshrink(x: Formula, lambd: Any = 0.5) -> Formula:
    return where(abs(x) <= lambd, 0, where(x > 0, x - lambd, x + lambd))


@composite(integers=True)
def threshold(x: Formula, threshold: Any, value: Any) -> Formula:
    return where(x <= _in_kind(x, threshold), _in_kind(x, value), x)


@composite()
def glu(x: Formula, axis: int = -1) -> Formula:
    value, gate = map(x.holding, shapes.split_evenly(x.build, x.term, 2, axis))
    return value * call("sigmoid", gate)


def _gap(a: Formula, b: Formula) -> Formula:
    """Minus the distance, which is 0 between equal infinities."""
    return -abs(where(call("isinf", a) & a.equals(b), 0, a - b))


@composite(2)
def logaddexp(x: Formula, other: Formula) -> Formula:
    return call("maximum", x, other) + call("log1p", call("exp", _gap(x, other)))


@composite(2)
def logaddexp2(x: Formula, other: Formula) -> Formula:
    return call("maximum", x, other) + call("log1p", call("exp2", _gap(x, other))) * (1 / _LN_2)


def _times_log(x: Formula, log: str, y: Formula, pole: int) -> Formula:
    """0 where `x` is, unless `y` is NaN."""
    return x * call(log, where(x.equals(0) & ((y <= pole) | call("isinf", y)), pole + 1, y))


@composite(2)
def xlogy(x: Formula, other: Formula) -> Formula:
    return _times_log(x, "log", other, 0)


@composite(2)
def xlog1py(x: Formula, other: Formula) -> Formula:
    return _times_log(x, "log1p", other, -1)


@composite()
def entr(x: Formula) -> Formula:
    return where(x < 0, -math.inf, -_times_log(x, "log", x, 0))


@composite()
def logit(x: Formula, eps: Any = None) -> Formula:
    if eps is not None:
        top = 1 - x.holding(eps)
        x = where(x < eps, eps, where(x > top, top, x))
    return call("log", x / (1 - x))


@composite()
def ndtr(x: Formula) -> Formula:
    return call("erfc", x * -math.sqrt(0.5)) * 0.5


@composite()
def sinc(x: Formula) -> Formula:
    angle = where(x.equals(0), 1, x * math.pi)
    return where(x.equals(0), 1, call("sin", angle) / angle)


@composite()
def mvlgamma(x: Formula, p: int) -> Formula:
    if x.build.integer(p, "p") < 1:
        raise Fault("p must be at least 1")
    check_limit(p, 64, "p is {}")
    return sum((call("lgamma", x - k / 2) for k in range(1, p)), call("lgamma", x)) + p * (p - 1) / 4 * _LN_PI


@composite()
def deg2rad(x: Formula) -> Formula:
    return x * (math.pi / 180)


@composite()
def rad2deg(x: Formula) -> Formula:
    return x * (180 / math.pi)


@composite()
def frac(x: Formula) -> Formula:
    return x - call("trunc", x)


@composite(integers=True)
def round_to_decimals(x: Formula, decimals: int) -> Formula:
    check_limit(abs(x.build.integer(decimals, "decimals")), 38, "decimals reaches {}")
    if not x.declared.is_float and decimals < 0:
        raise Fault("only a float can be rounded to tens", "cast it first, as in f32(x)")
    if decimals == 0 or not x.declared.is_float:
        return call("rint", x)
    scale = float(10 ** abs(decimals))
    return call("rint", x * scale) / scale if decimals > 0 else call("rint", x / scale) * scale


@composite(3)
def lerp(x: Formula, stop: Formula, weight: Formula) -> Formula:
    """From the nearer end, so that a weight of 1 gives `stop` exactly."""
    return where(abs(weight) < 0.5, x + weight * (stop - x), stop - (stop - x) * (1 - weight))


@composite(3, integers=True)
def addcmul(x: Formula, tensor1: Formula, tensor2: Formula, value: Any = 1) -> Formula:
    return x + tensor1.times(value) * tensor2


@composite(3)
def addcdiv(x: Formula, tensor1: Formula, tensor2: Formula, value: Any = 1) -> Formula:
    return x + tensor1.times(value) / tensor2


@composite(2, integers=True)
def add_scaled(x: Formula, other: Formula, alpha: Any, op: str = "add") -> Formula:
    """`add` or `sub` with `alpha=`."""
    return call(op, x, other * alpha)


@composite(2, integers=True)
def truncated_quotient(x: Formula, other: Formula) -> Formula:
    """A narrow float's quotient is rounded before it is truncated, as in PyTorch."""
    if not x.declared.is_float:
        return call("floordiv", x - call("fmod", x, other), other)
    quotient = x / other
    narrow = x.declared is not x.declared.compute
    return call("trunc", x.holding(cast(x.build, quotient.value, x.declared)) if narrow else quotient)


@composite(integers=True)
def nan_to_num(x: Formula, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Formula:
    if not x.declared.is_float:
        return x
    largest = x.declared.format.largest
    finite = where(x.equals(-math.inf), -largest if neginf is None else neginf, x)
    finite = where(x.equals(math.inf), largest if posinf is None else posinf, finite)
    return where(call("isnan", x), 0.0 if nan is None else nan, finite)


@composite(2)
def isclose(x: Formula, other: Formula, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Formula:
    distance = abs(x - other)
    close = x.equals(other) | (call("isfinite", distance) & (distance <= abs(other) * rtol + atol))
    return close | (call("isnan", x) & call("isnan", other)) if equal_nan else close


@composite()
def isposinf(x: Formula) -> Formula:
    return x.equals(math.inf)


@composite()
def isneginf(x: Formula) -> Formula:
    return x.equals(-math.inf)


@composite(2, integers=True)
def heaviside(x: Formula, values: Formula) -> Formula:
    """PyTorch's, which takes NaN for a negative number."""
    return where(x.equals(0), values, x > 0)


@composite(2)
def heaviside_keeping_nan(x: Formula, values: Formula) -> Formula:
    return where(call("isnan", x), x, where(x.equals(0), values, x > 0))
