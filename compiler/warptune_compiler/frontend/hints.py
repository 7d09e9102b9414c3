"""What to write for functions that NumPy or PyTorch has and the language lacks."""

from __future__ import annotations

from collections.abc import Collection

from ..language.faults import suggest_spelling

# Each must be right wherever the library's function is, at zeros, infinities and the ends of the range too.
FORMULAS = {
    "lerp": "where(abs(weight) < 0.5, x + weight * (y - x), y - (1 - weight) * (y - x))",
    "logaddexp": "where(x == y, x + log(2), maximum(x, y) + log1p(exp(-abs(x - y))))",
    "softplus": "relu(x) + log1p(exp(-abs(x)))",
    "logsigmoid": "minimum(x, 0) - log1p(exp(-abs(x)))",
    "leaky_relu": "where(x > 0, x, slope * x)",
    "elu": "where(x > 0, x, expm1(x))",
    "nan_to_num": "clip(where(isnan(x), 0, x), -largest, largest)",
    "nansum": "sum(where(isnan(x), 0, x), axis)",
    "count_nonzero": "sum(x != 0, axis)",
    "norm": "sqrt(sum(x * x, axis))",
    "normalize": "x / maximum(sqrt(sum(x * x, axis, keepdims=True)), eps)",
    "rms_norm": "x * rsqrt(mean(x * x, -1, keepdims=True) + eps)",
    "layer_norm": "(x - mean(x, -1, keepdims=True)) * rsqrt(var(x, -1, keepdims=True) + eps)",
}

# When a formula holds, if the function has more to it.
_CONDITIONS = {
    "softplus": "for beta=1",
    "elu": "for alpha=1",
    **dict.fromkeys(["norm", "normalize"], "for the 2-norm, with x in f32 or f64"),
    **dict.fromkeys(["rms_norm", "layer_norm"], "for the last axis and no weight, with x in f32 or f64"),
}

_ADVICE = {
    "embedding": "use table[index]",
    "tensor array asarray": "a number needs no wrapping; make a short table with stack([1.0, 2.0]), or an input",
    "t": "use x.T",
    "hstack vstack dstack": "use concatenate or stack, with an axis",
    "numel dim ndim shape": "use x.shape or x.ndim",
    "finfo iinfo": "write the number, or inf",
    "clamp_min clamp_max": "use maximum or minimum",
    "eq ne lt le gt ge not_equal less less_equal greater greater_equal floor_divide": "use the operator",
    "equal": "NumPy's is x == y, and PyTorch's all(x == y)",
    "range linspace": "use arange",
}

INSTEAD = {
    **{name: f"{_CONDITIONS.get(name, '')}, write {formula}".lstrip(", ") for name, formula in FORMULAS.items()},
    **{name: advice for group, advice in _ADVICE.items() for name in group.split()},
}

# Real functions whose names are close to ours, and so are no typing errors.
_LOOKALIKES = (
    "acos acosh arccos arccosh arcsin arcsinh arctan arctanh asin asinh atan atanh "
    "addr bin celu cov dir dtype erfc erfi exit exp1 expi expn fmax fmin glu isin isnat isqrt le lqn "
    "map mode modf ne new prelu print rrelu rsub selu sinc smm str svd tan uint vars"
)


def hint_for(name: str, functions: Collection[str]) -> str:
    """For a call of `name`, which is not among `functions`."""
    if name in INSTEAD:
        return INSTEAD[name]
    if name.endswith("_") and name[:-1] in functions:
        return f"nothing changes in place: assign the result of {name[:-1]}"
    return "" if name.rstrip("_") in _LOOKALIKES.split() else suggest_spelling(name, functions)
