"""One call in a program, and the binding of its arguments to a function's parameters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ..core.dtypes import DType
from ..language.build import TermBuilder
from ..language.elementwise import cast
from ..language.faults import Fault, quote, suggest_spelling
from ..language.terms import Term
from . import names
from .dialects import Dialect

_KEYWORDS = {
    **{"dim": "axis", "dims": "axes", "keepdim": "keepdims", "correction": "ddof", "input": "x"},
    **{"a_min": "min", "a_max": "max", "end": "stop", "newshape": "shape", "tensors": "arrays", "exponent": "other"},
}


@dataclass(frozen=True)
class CallSite:
    build: TermBuilder
    name: str  # as written
    args: list[Any]
    keywords: dict[str, Any]
    module: str = ""
    method: bool = False
    dialect: Dialect = Dialect.NONE

    @property
    def function(self) -> str:
        return names.SYNONYMS.get(self.name, self.name)

    @property
    def gives_pair(self) -> bool:
        """Whether PyTorch would give values and indices here."""
        with_axis = len(self.args) > 1 or "axis" in self.keywords
        return self.name in ("max", "min") and self.dialect is Dialect.TORCH and with_axis and not self.compares_tensors

    @property
    def compares_tensors(self) -> bool:
        """Whether this is PyTorch's `max(a, b)`."""
        other = self.args[1] if len(self.args) == 2 else None
        return self.dialect is Dialect.TORCH and isinstance(other, Term) and not other.weak

    def bind(self, *required: str, positional: int | None = None, **optional: Any) -> list[Any]:
        """The arguments in the order of the parameters, of which only the first `positional` may go unnamed."""
        parameters = [*required, *optional]
        if len(self.args) > (positional or len(parameters)):
            most = (positional or len(parameters)) - self.method
            hint = f"give the others by name: {', '.join(parameters[positional:])}" if positional else ""
            takes = f"{most} positional argument{'' if most == 1 else 's'}"
            raise Fault(f"{self.name} takes {takes}, not {len(self.args) - self.method}", hint)
        given = dict(zip(parameters, self.args, strict=False))
        for written, value in self.keywords.items():
            keyword = _KEYWORDS.get(written, written)
            if keyword not in parameters:
                hint = suggest_spelling(written, parameters, f"its arguments are {', '.join(parameters)}")
                raise Fault(f"{self.name} has no argument {quote(written)}", hint)
            if keyword in given:
                raise Fault(f"{self.name} got {keyword} twice")
            given[keyword] = value
        for name in required:
            if name not in given:
                raise Fault(f"{self.name} needs its argument {quote(name)}")
        return [given.get(name, optional.get(name)) for name in parameters]

    def bind_sequence(self, parameter: str) -> tuple[Term, tuple[Any, ...] | None]:
        """For `x.f(1, 2)`, `x.f((1, 2))` and `x.f(parameter=(1, 2))`."""
        if len(self.args) > 2 and not self.keywords:
            return self.build.tensor(self.args[0]), tuple(self.args[1:])
        x, items = self.bind("x", **{parameter: None})
        return self.build.tensor(x), items if items is None or isinstance(items, tuple) else (items,)

    def renamed(self, **parameters: str) -> CallSite:
        """The call with each of these keywords replaced by the parameter that it stands for."""
        keywords = {parameters.get(written, written): value for written, value in self.keywords.items()}
        if len(keywords) < len(self.keywords):
            raise Fault(f"{self.name} got one argument twice, under two names")
        return replace(self, keywords=keywords)

    def with_args(self, *args: Any) -> CallSite:
        return replace(self, args=list(args))

    def check_some_axes(self, axis: object) -> None:
        if axis == () and self.dialect is Dialect.TORCH:
            message = "given an empty list of axes, PyTorch reduces all of them, and NumPy none"
            raise Fault(message, "to reduce all of them, list them or give None")

    def not_in_place(self) -> CallSite:
        """The call without the `inplace=False` that PyTorch's activations take."""
        if self.keywords.get("inplace", False) is not False:
            raise Fault(f"{self.name} cannot work in place", "leave out inplace=, and assign the result")
        return replace(self, keywords={name: value for name, value in self.keywords.items() if name != "inplace"})

    def dtype(self, value: object) -> DType:
        if isinstance(value, str):
            if value in names.NUMPY_CLASHES and self.dialect is not Dialect.TORCH:
                message = f"to NumPy, the text {quote(value)} means {names.NUMPY_CLASHES[value]}"
                raise Fault(message, f"name the dtype without quotes; ours counts bits, so {value} has {value[1:]}")
            return names.parse_dtype(value)
        if not isinstance(value, DType):
            raise Fault(f"{self.name} expected a dtype, got {self.build.describe(value)}")
        return value

    def converted(self, value: Any, dtype: object) -> Any:
        """For an optional `dtype=`."""
        return value if dtype is None else cast(self.build, value, self.dtype(dtype))


def on_tensor(function: Callable[..., Any], *required: str, **optional: Any) -> Callable[[CallSite], Any]:
    """For a function of a builder, a tensor and these further parameters."""

    def bound(site: CallSite) -> Any:
        x, *rest = site.bind("x", *required, **optional)
        return function(site.build, site.build.tensor(x), *rest)

    return bound
