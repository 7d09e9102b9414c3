"""What to write for functions that NumPy or PyTorch has and the language lacks."""

from __future__ import annotations

FORMULAS = {
    "tan": "sin(x) / cos(x)",
    "log10": "log(x) / log(10)",
    "erfc": "1 - erf(x)",
    "trunc": "where(x < 0, ceil(x), floor(x))",
    "fmod": "sign(x) * (abs(x) % abs(y))",
    "hypot": "sqrt(x * x + y * y)",
    "lerp": "x + weight * (y - x)",
    "logaddexp": "logsumexp(stack([x, y]), 0)",
    "softplus": "relu(x) + log1p(exp(-abs(x)))",
    "logsigmoid": "minimum(x, 0) - log1p(exp(-abs(x)))",
    "leaky_relu": "where(x > 0, x, slope * x)",
    "elu": "where(x > 0, x, expm1(x))",
    "nansum": "sum(where(isnan(x), 0, x), axis)",
    "count_nonzero": "sum(x != 0, axis)",
    "norm": "sqrt(sum(x * x, axis))",
    "normalize": "x / maximum(sqrt(sum(x * x, axis, keepdims=True)), eps)",
    "rms_norm": "x * rsqrt(mean(x * x, -1, keepdims=True) + eps)",
    "layer_norm": "(x - mean(x, -1, keepdims=True)) * rsqrt(var(x, -1, keepdims=True) + eps)",
    "one_hot": "i64(index[..., None] == arange(classes))",
    "outer": "x[:, None] * y",
    "flip": "x[..., ::-1]",
    "roll": "concatenate([x[..., -shift:], x[..., :-shift]], -1)",
    "diff": "x[..., 1:] - x[..., :-1]",
    "tril": "where(arange(x.shape[-2])[:, None] >= arange(x.shape[-1]), x, 0)",
    "triu": "where(arange(x.shape[-2])[:, None] <= arange(x.shape[-1]), x, 0)",
}

_ADVICE = {
    "gather take index_select embedding": "use table[index] or take_along_axis",
    "chunk split unbind narrow": "use slices, as in x[..., :D] and x[..., D:]",
    "expand expand_as broadcast_to": "operators broadcast; add an axis with x[:, None]",
    "repeat repeat_interleave tile": "index with arange, as in x[arange(2 * N) // 2] or x[arange(2 * N) % N]",
    "zeros ones full zeros_like ones_like full_like": "a number broadcasts",
    "tensor array asarray": "a number needs no wrapping; make a short table with stack([1.0, 2.0]), or an input",
    "moveaxis movedim t": "use x.transpose(*order) or x.T",
    "view_as reshape_as unflatten": "use x.reshape(*shape)",
    "numel dim": "use x.shape or x.ndim",
    "finfo iinfo": "write the number, or inf",
    "pad": "use concatenate, as in concatenate([0 * x[:1], x])",
    "nan_to_num": "use where(isnan(x), 0, x) and clip",
    "clamp_min clamp_max": "use maximum or minimum",
    "eq ne lt le gt ge equal not_equal less less_equal greater greater_equal floor_divide": "use the operator",
    "range linspace": "use arange",
    "asin acos atan atan2 arcsin arccos arctan arctan2": "the trigonometric functions are sin and cos",
}

INSTEAD = {
    **{name: f"write {formula}" for name, formula in FORMULAS.items()},
    **{name: advice for group, advice in _ADVICE.items() for name in group.split()},
}
