"""How NumPy and PyTorch spell the functions of language/shapes.py."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..core.dtypes import F32, F64, I64, DType
from ..language import shapes, views
from ..language.faults import Fault
from ..language.terms import Term
from .call_site import CallSite, on_tensor
from .dialects import Dialect


def _items(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _broadcast_to(site: CallSite) -> Term:
    x, shape = site.renamed(size="shape").bind_sequence("shape")
    if shape is None:
        raise Fault(f"{site.name} needs a shape")
    return shapes.broadcast_to(site.build, x, shape)


def _shaped_as(function: Callable[..., Term]) -> Callable[[CallSite], Any]:
    return on_tensor(lambda build, x, other: function(build, x, build.tensor(other).shape), "other")


def _filled(site: CallSite) -> Term:
    """`full`, `zeros` and `ones`, each also as `full_like(x)` and as `x.new_full(shape)`."""
    kind, build = site.name.removeprefix("new_").removesuffix("_like"), site.build
    model = site.name != kind
    site = site.renamed(size="shape")
    if kind != "full" and not site.name.endswith("_like"):
        sizes = site.args[model:]
        if len(sizes) > 1 and not isinstance(sizes[-1], DType | str | None):  # PyTorch's zeros(2, 3)
            site = site.with_args(*site.args[:model], tuple(sizes))
    required = [*["x"] * model, *["shape"] * (not site.name.endswith("_like")), *["fill_value"] * (kind == "full")]
    given = dict(zip([*required, "dtype"], site.bind(*required, dtype=None), strict=True))
    value = given.get("fill_value", float(kind == "ones"))
    if given["dtype"] is not None:
        dtype = site.dtype(given["dtype"])
    elif model:
        dtype = build.tensor(given["x"]).dtype
    else:
        dtype = F32 if build.dtype_of(value) is F64 and build.lift(value).weak else build.dtype_of(value)
    shape = _items(given["shape"]) if "shape" in given else build.tensor(given["x"]).shape
    return shapes.full(build, shape, value, dtype)


def _pad(site: CallSite) -> Term:
    torch = site.dialect is Dialect.TORCH or not site.keywords.keys().isdisjoint({"pad", "value"})
    numpy = site.dialect is Dialect.NUMPY or not site.keywords.keys().isdisjoint({"pad_width", "constant_values"})
    site = site.renamed(pad_width="pad", constant_values="value")
    value, widths, mode, fill = site.bind("x", "pad", mode="constant", value=None)
    x, widths = site.build.tensor(value), _items(widths)
    if mode != "constant":
        hint = "join slices of x, as in concatenate([x[:1], x, x[-1:]])"
        raise Fault(f"pad has only the mode 'constant', not {site.build.describe(mode)}", hint)
    rank, nested = len(x.shape), bool(widths) and all(isinstance(item, tuple) for item in widths)
    if not nested and len(widths) == 2 and rank > 1 and torch == numpy:
        form = ", ".join([*["(0, 0)"] * (rank - 1), "(before, after)"])
        message = "given two widths, NumPy pads every axis, and PyTorch the last"
        raise Fault(message, f"give a pair for each axis, as in pad(x, ({form}))")
    if nested or len(widths) == 1 or (numpy and not torch):
        pairs = [item * 2 if len(item) == 1 else item for item in (widths if nested else [widths])]
        pairs *= rank if len(pairs) == 1 else 1
    else:
        pairs = [widths[k : k + 2] for k in range(0, len(widths), 2)][::-1]
        pairs = [(0, 0)] * (rank - len(pairs)) + pairs
    if any(len(pair) != 2 for pair in pairs):
        raise Fault("the widths of pad come in pairs", "give a (before, after) for each axis")
    return shapes.pad(site.build, x, pairs, 0 if fill is None else fill)


def _split(site: CallSite) -> tuple[Term, ...]:
    torch = site.dialect is Dialect.TORCH or not site.keywords.keys().isdisjoint(
        {"split_size", "split_size_or_sections"}
    )
    numpy = site.dialect is Dialect.NUMPY or not site.keywords.keys().isdisjoint({"axis", "indices_or_sections"})
    site = site.renamed(indices_or_sections="parts", split_size="parts", split_size_or_sections="parts")
    value, parts, axis = site.bind("x", "parts", axis=0)
    if not torch and not numpy:
        message = "NumPy's split takes the number of parts or their starts, and PyTorch's takes their lengths"
        raise Fault(message, "write np.split(x, parts, axis) or x.split(lengths, axis)")
    split: Callable[..., tuple[Term, ...]]
    if isinstance(parts, tuple):
        split = shapes.split if torch else shapes.split_at
    else:
        split = shapes.split_by if torch else shapes.split_evenly
    return split(site.build, site.build.tensor(value), parts, axis)


def _flip(site: CallSite) -> Term:
    return shapes.flip(site.build, *site.renamed(axis="axes").bind_sequence("axes"))


def _roll(site: CallSite) -> Term:
    value, shift, axis = site.renamed(shifts="shift", dims="axis").bind("x", "shift", axis=None)
    x, shifts, axes = site.build.tensor(value), _items(shift), _items(axis)
    if axis == () and site.dialect is Dialect.TORCH:
        axes = (None,)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise Fault(f"roll got {len(shifts)} shifts for {len(axes)} axes")
    for k in range(len(axes) if len(shifts) == 1 else len(shifts)):
        x = shapes.roll(site.build, x, shifts[k % len(shifts)], axes[k % len(axes)])
    return x


def _repeat(site: CallSite) -> Term:
    if site.name == "repeat" and site.dialect is Dialect.TORCH and "dim" not in site.keywords:
        return _tile(site)
    if site.name == "repeat" and site.dialect is not Dialect.NUMPY and "axis" not in site.keywords:
        message = "NumPy's repeat repeats each element, and PyTorch's the whole tensor"
        raise Fault(message, "write repeat_interleave(x, count, axis) or tile(x, counts)")
    return on_tensor(shapes.repeat_interleave, "repeats", axis=None)(site)


def _tile(site: CallSite) -> Term:
    x, counts = site.renamed(dims="reps", repeats="reps").bind_sequence("reps")
    if counts is None:
        raise Fault(f"{site.name} needs a count for each axis")
    return shapes.tile(site.build, x, counts)


def _triangle(site: CallSite) -> Term:
    x, diagonal = site.renamed(k="diagonal").bind("x", diagonal=0)
    return shapes.triangle(site.build, site.build.tensor(x), diagonal, lower=site.name == "tril")


def _unflatten(site: CallSite) -> Term:
    value, axis, sizes = site.bind("x", "axis", "sizes")
    x = site.build.tensor(value)
    along = site.build.axis(axis, len(x.shape))
    return views.reshape(site.build, x, (*x.shape[:along], *_items(sizes), *x.shape[along + 1 :]))


def _one_hot(site: CallSite) -> Term:
    index, classes, dtype = site.bind("x", positional=2, num_classes=-1, dtype=None)
    default = F32 if site.module == "jax.nn" else I64
    return shapes.one_hot(
        site.build, site.build.tensor(index), classes, default if dtype is None else site.dtype(dtype)
    )


def _take(site: CallSite) -> Term:
    return on_tensor(shapes.take, "index", axis=None)(site.renamed(indices="index"))


FUNCTIONS: dict[str, Callable[[CallSite], Any]] = {
    **dict.fromkeys(["broadcast_to", "expand"], _broadcast_to),
    **{form.format(kind): _filled for kind in ("full", "zeros", "ones") for form in ("{}", "{}_like", "new_{}")},
    **dict.fromkeys(["view_as", "reshape_as"], _shaped_as(views.reshape)),
    **dict.fromkeys(["moveaxis", "movedim"], on_tensor(shapes.move_axis, "source", "destination")),
    **dict.fromkeys(["repeat", "repeat_interleave"], _repeat),
    **dict.fromkeys(["tril", "triu"], _triangle),
    "expand_as": _shaped_as(shapes.broadcast_to),
    "pad": _pad,
    "split": _split,
    "chunk": on_tensor(shapes.chunk, "chunks", axis=0),
    "unbind": on_tensor(shapes.unbind, axis=0),
    "narrow": on_tensor(shapes.narrow, "axis", "start", "length"),
    "unflatten": _unflatten,
    "flip": _flip,
    "roll": _roll,
    "tile": _tile,
    "gather": on_tensor(shapes.gather, "axis", "index"),
    "index_select": on_tensor(shapes.index_select, "axis", "index"),
    "take": _take,
    "diff": on_tensor(shapes.diff, n=1, axis=-1),
    "outer": on_tensor(shapes.outer, "other"),
    "one_hot": _one_hot,
}

# In their libraries these give views. So does NumPy's `flip`, but not PyTorch's.
VIEWS = frozenset(
    {"broadcast_to", "expand", "expand_as", "view_as", "reshape_as", "moveaxis", "movedim", "unflatten"}
    | {"split", "chunk", "unbind", "narrow", "flip"}
)
