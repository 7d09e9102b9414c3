"""`finfo` and `iinfo`, whose attributes are constants."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..core.dtypes import DType
from ..language.faults import Fault, quote, suggest_spelling
from .call_site import CallSite


@dataclass(frozen=True)
class TypeLimits:
    dtype: DType

    def attribute(self, name: str) -> int | float:
        least, largest = self.dtype.limits
        known: dict[str, int | float] = {"min": least, "max": largest, "bits": 8 * self.dtype.itemsize}
        if self.dtype.is_float:
            form = self.dtype.format
            tiny = 2.0**form.least_exponent
            known |= {"min": tiny if form.is_scale else -form.largest, "max": form.largest}
            known |= {"eps": 2.0 ** (1 - form.digits), "tiny": tiny, "smallest_normal": tiny}
        if name not in known:
            hint = suggest_spelling(name, known, f"it has {', '.join(known)}")
            raise Fault(f"{_function_for(self.dtype)}({self.dtype}) has no attribute {quote(name)}", hint)
        return known[name]


def _function_for(dtype: DType) -> str:
    return "finfo" if dtype.is_float else "iinfo"


def _limits(site: CallSite) -> TypeLimits:
    dtype = site.dtype(*site.bind("dtype"))
    if dtype is DType.BOOL:
        raise Fault(f"{site.name} does not take bool")
    if site.name != _function_for(dtype):
        raise Fault(f"{site.name} does not take {dtype}", f"write {_function_for(dtype)}({dtype})")
    return TypeLimits(dtype)


FUNCTIONS: dict[str, Callable[[CallSite], TypeLimits]] = dict.fromkeys(["finfo", "iinfo"], _limits)
