"""Indices as C expressions: in 32 bits wherever their intervals allow."""

from __future__ import annotations

from collections.abc import Callable

from ..core.index import Apply, Atom, Index, Symbol, Term, Var, minimum, term_bounds
from ..executable import CType, Parameter

_I32 = range(-(2**31) + 1, 2**31 - 1)


def integer_type(lo: int, hi: int) -> CType:
    return "i32" if lo in _I32 and hi in _I32 else "i64"


def _may_overflow(terms: list[Term], bounds: list[tuple[int, int]]) -> bool:
    """Whether terms beyond 64 bits may cancel. Unsigned arithmetic, which wraps, still gets their sum right.

    A product of sizes alone is within the limits on a call. Any other is not: it has a variable, or a free stride.
    """
    large_signs = {
        coefficient > 0
        for (atoms, coefficient), (lo, hi) in zip(terms, bounds, strict=True)
        if max(-lo, hi) > 2**62 and any(atom.lo < 0 or not atom.on_host for atom in atoms)
    }
    return len(large_signs) == 2 or any(abs(coefficient) >= 2**63 for _, coefficient in terms)


def index_to_c(index: Index) -> str:
    """A host expression of type long long, over `Call.symbols` and the functions of host.h."""

    def atom_text(atom: Atom) -> str:
        if isinstance(atom, Apply):
            return f"wt_{atom.function}({', '.join(map(index_to_c, atom.args))})"
        return repr(atom)

    return "(" + (" + ".join(" * ".join([f"{c}LL", *map(atom_text, m)]) for m, c in index.terms) or "0LL") + ")"


class IndexPrinter:
    """Prints the indices of one kernel. What only the host need compute becomes a parameter."""

    def __init__(self, on_host: Callable[[Index], Index]) -> None:
        self._on_host = on_host
        self.parameters: dict[str, Parameter] = {}
        self._names: dict[Index, str] = {}
        self._texts: dict[Index, str] = {}

    def _parameter(self, stem: str, value: Index, ctype: CType) -> str:
        if value not in self._names:
            self._names[value] = stem if stem not in self.parameters else f"{stem}_{len(self.parameters)}"
            self.parameters[self._names[value]] = Parameter("integer", ctype, value=value)
        return self._names[value]

    def text(self, index: Index) -> str:
        if index not in self._texts:
            self._texts[index] = self._sum(index)
        return self._texts[index]

    def condition(self, conditions: tuple[Index, ...]) -> str:
        def one(index: Index) -> str:
            smaller = Index(tuple((m, -c) for m, c in index.terms if c < 0 and m))
            if not smaller.terms:
                return f"{self.text(index - index.constant)} >= {-index.constant}"
            return f"{self.text(smaller)} < {self.text(index + smaller + 1)}"

        return " && ".join(map(one, conditions))

    def _sum(self, index: Index) -> str:
        terms = sorted(index.terms, key=lambda term: (not term[0], term[1] < 0, -abs(term[1])))
        bounds = [term_bounds([term]) for term in terms]
        if _may_overflow(terms, bounds):
            return f"(i64)({' + '.join(map(self._wrapping_product, terms))})"
        narrow = integer_type(sum(min(lo, 0) for lo, _ in bounds), sum(max(hi, 0) for _, hi in bounds)) == "i32"
        text = ""
        for term, (lo, hi) in zip(terms, bounds, strict=True):
            widen = not narrow and (not text or integer_type(lo, hi) == "i64")
            text += (" - " if term[1] < 0 else " + ") + self._product(term, widen)
        return (text[3:] if text[1] == "+" else "-" + text[3:]) if text else "0"

    def _product(self, term: Term, widen: bool) -> str:
        atoms, coefficient = term[0], abs(term[1])
        factors = [self._atom(atom) for atom in atoms] + [str(coefficient)] * (coefficient != 1 or not atoms)
        return ("(i64)" if widen else "") + " * ".join(factors)

    def _wrapping_product(self, term: Term) -> str:
        return " * ".join([f"{term[1] % 2**64}ull", *(f"(u64){self._atom(atom)}" for atom in term[0])])

    def _atom(self, atom: Atom) -> str:
        if isinstance(atom, Var):
            return atom.name
        if atom.on_host:
            stem = atom.name if isinstance(atom, Symbol) else "derived"
            return self._parameter(stem, self._on_host(atom.index), integer_type(atom.lo, atom.hi))
        assert isinstance(atom, Apply)
        args = [self._operand(arg) for arg in atom.args if atom.function not in ("div", "mod")]
        match atom.function:
            case "step":
                return f"({self.condition(atom.args)})"
            case "min" | "max":
                return f"({args[0]} {'<' if atom.function == 'min' else '>'} {args[1]} ? {args[0]} : {args[1]})"
        return self._division(atom.args[0], atom.args[1], remainder=atom.function == "mod")

    def _operand(self, index: Index) -> str:
        return self.text(index) if index.atom else f"({self.text(index)})"

    def _division(self, numerator: Index, divisor: Index, remainder: bool) -> str:
        n, d = self._operand(numerator), divisor.value
        narrow = integer_type(numerator.lo, numerator.hi) == "i32"
        if d is not None and d & (d - 1) == 0:
            return (
                f"({n} & {d - 1})"
                if remainder
                else f"({n if narrow and d < 2**31 else f'(i64){n}'} >> {d.bit_length() - 1})"
            )
        if d is not None and numerator.lo >= 0:
            signed, unsigned = ("i32", "u32") if narrow and d in _I32 else ("i64", "u64")
            return f"({signed})(({unsigned}){n} {'%' if remainder else '/'} ({unsigned}){d})"
        if numerator.lo >= 0 and narrow:
            capped = minimum(self._on_host(divisor), 2**31)
            multiplier = self._parameter("multiplier", Apply("multiplier", (capped,), 0, 2**32 - 1).index, "u32")
            shift = self._parameter("shift_count", Apply("shift", (capped,), 0, 31).index, "i32")
            quotient = f"divide_by({n}, {multiplier}, {shift})"
            if remainder:
                size = self._parameter("divisor", minimum(self._on_host(divisor), 2**31 - 1), "i32")
                return f"({n} - {quotient} * {size})"
            return quotient
        quotient = f"floor_index({n}, {self.text(divisor)})"
        return f"({n} - {quotient} * {self._operand(divisor)})" if remainder else quotient
