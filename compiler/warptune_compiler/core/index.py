"""Integer expressions for sizes, coordinates and offsets, in one canonical form.

An `Index` is a polynomial over atoms. There is no remainder atom: `x % d` is `x - d * (x // d)`, so the pieces of a
reshape cancel by plain addition. `folded` puts remainders back, for tight intervals and short code.
Division floors, and a divisor is never negative. Dividing by zero gives 0; only an empty tensor does it.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any

from .errors import SpecError

MAX_SIZE = 2**40
MOST_TERMS = 4096  # a product of sums of sizes grows exponentially with the rank


class Atom:
    """A factor of a term. Atoms with equal keys are equal, and keys order the terms."""

    key: str
    lo: int
    hi: int
    leaves: frozenset[Symbol]  # the symbols that it depends on

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Atom) and self.key == other.key)

    def __lt__(self, other: Atom) -> bool:
        return self.key < other.key

    def __reduce__(self) -> tuple[Any, ...]:
        # A symbol is a member of its own `leaves`, so it needs its key before pickle fills that set.
        return _restore_atom, (type(self), self.key), self.__dict__

    @property
    def index(self) -> Index:
        return Index((((self,), 1),)) if self.lo != self.hi else const(self.lo)

    @cached_property
    def on_host(self) -> bool:
        """Whether it is known before the launch, and so can be passed as a parameter."""
        return not any(isinstance(leaf, Var) for leaf in self.leaves)


def _restore_atom(kind: type[Atom], key: str) -> Atom:
    atom = object.__new__(kind)
    atom.key = key
    return atom


class Symbol(Atom):
    """A value that the host knows at launch: a dynamic size, a stride, a pointer's phase."""

    def __init__(self, name: str, lo: int = 0, hi: int = MAX_SIZE, tag: str = "") -> None:
        self.name, self.lo, self.hi = name, lo, hi
        self.key = f"{name} {lo} {hi} {tag}"
        self.leaves = frozenset((self,))

    def __repr__(self) -> str:
        return self.name


class Var(Symbol):
    """A value that varies inside a kernel, from `lo` to `extent - 1`. `limit` caps a symbolic extent."""

    def __init__(self, name: str, extent: Index | int, lo: int = 0, limit: int | None = None) -> None:
        self.extent = as_index(extent)
        top = self.extent.hi if limit is None else min(self.extent.hi, limit)
        super().__init__(name, lo, max(top - 1, lo), self.extent.key)


class Apply(Atom):
    """A function of indices that no polynomial expresses; `FUNCTIONS` lists them."""

    def __init__(self, function: str, args: tuple[Index, ...], lo: int, hi: int) -> None:
        self.function, self.args, self.lo, self.hi = function, args, lo, hi
        # A digest, since nested reshapes repeat their arguments and the full text would grow exponentially.
        text = "|".join([function, *(arg.key for arg in args)])
        self.key = "~" + hashlib.blake2b(text.encode(), digest_size=10).hexdigest()
        self.leaves = frozenset().union(*(arg.leaves for arg in args))

    def __repr__(self) -> str:
        if self.function in ("div", "mod"):
            a, b = (str(arg) if arg.is_constant or arg.atom else f"({arg})" for arg in self.args)
            return f"({a} {'//' if self.function == 'div' else '%'} {b})"
        return f"{self.function}({', '.join(map(str, self.args))})"


Monomial = tuple[Atom, ...]
Term = tuple[Monomial, int]


class Index:
    """An immutable polynomial: sorted terms, each a product of atoms and a nonzero coefficient."""

    def __init__(self, terms: tuple[Term, ...]) -> None:
        self.terms = terms

    @staticmethod
    def of(terms: Iterable[Term]) -> Index:
        total: dict[Monomial, int] = {}
        for monomial, coefficient in terms:
            total[monomial] = total.get(monomial, 0) + coefficient
        return Index(tuple(sorted([term for term in total.items() if term[1]])))

    @cached_property
    def key(self) -> str:
        return "+".join([f"{c}*{'*'.join([atom.key for atom in m])}" for m, c in self.terms])

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        """Structural equality with another `Index`. Compare with an int through `value`."""
        return self is other or (isinstance(other, Index) and self.key == other.key)

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return self._plus(other)
        if not other.terms or not self.terms:
            return self if self.terms else other
        return Index.of(self.terms + other.terms)

    def _plus(self, number: int) -> Index:
        """The constant is the first term, so nothing needs sorting."""
        if not number:
            return self
        own = self.constant
        rest = self.terms[1:] if own else self.terms
        return Index((((), own + number), *rest) if own + number else rest)

    __radd__ = __add__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __rsub__(self, other: int) -> Index:
        return -self + other

    def __mul__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return self if other == 1 else Index(tuple([(m, c * other) for m, c in self.terms]) if other else ())
        if other.value is not None:
            return self * other.value
        if len(self.terms) * len(other.terms) > MOST_TERMS:
            raise SpecError(f"a product of sizes has more than the limit of {MOST_TERMS:,} terms when multiplied out")
        return Index.of([(tuple(sorted(m + n)), c * d) for m, c in self.terms for n, d in other.terms])

    __rmul__ = __mul__

    def __floordiv__(self, other: Index | int) -> Index:
        return _divide(self, as_index(other))

    def __mod__(self, other: Index | int) -> Index:
        return self - (self // other) * other

    @property
    def is_constant(self) -> bool:
        return self.value is not None

    @property
    def value(self) -> int | None:
        """The integer, if this is a constant."""
        terms = self.terms
        if not terms:
            return 0
        return terms[0][1] if len(terms) == 1 and not terms[0][0] else None

    @property
    def constant(self) -> int:
        """The constant term."""
        return self.terms[0][1] if self.terms and not self.terms[0][0] else 0

    @property
    def atom(self) -> Atom | None:
        """The atom, if this is exactly one."""
        if len(self.terms) == 1 and self.terms[0][1] == 1 and len(self.terms[0][0]) == 1:
            return self.terms[0][0][0]
        return None

    @cached_property
    def leaves(self) -> frozenset[Symbol]:
        return frozenset().union(*[atom.leaves for m, _ in self.terms for atom in m])

    @property
    def divisor(self) -> int:
        """An integer that divides every value; 0 for the zero polynomial."""
        return math.gcd(*[c for _, c in self.terms])

    @cached_property
    def interval(self) -> tuple[int, int]:
        return term_bounds(self.folded.terms)

    @property
    def lo(self) -> int:
        return self.interval[0]

    @property
    def hi(self) -> int:
        return self.interval[1]

    @property
    def arguments(self) -> list[Index]:
        """Those of each function in its terms, leaving out functions that the host computes."""
        calls = [atom for m, _ in self.terms for atom in m if isinstance(atom, Apply) and not atom.on_host]
        return [arg for call in calls for arg in call.args]

    @cached_property
    def atom_count(self) -> int:
        """How many atoms it has when written out in a kernel."""
        return sum(len(m) for m, _ in self.terms) + sum(arg.atom_count for arg in self.arguments)

    @cached_property
    def peak(self) -> int:
        """A bound on the magnitude of every partial sum, here and within arguments."""
        own = sum(abs(c) * math.prod([max(-atom.lo, atom.hi) for atom in m]) for m, c in self.terms)
        return max([own, *(arg.peak for arg in self.arguments)])

    @cached_property
    def folded(self) -> Index:
        """The same value with `mod` atoms wherever they narrow the interval. Not canonical."""
        quotients = _quotients(self)
        result = self
        for quotient in sorted(quotients, key=lambda q: (-q.hi, q.key)):
            result = _fold(result, quotient, quotients)
        return result

    def stride(self, symbol: Symbol) -> Index | None:
        """How much this grows when `symbol` grows by one, or None if it is not linear in it."""
        terms = []
        for m, c in self.terms:
            users = [atom for atom in m if symbol in atom.leaves]
            if users == [symbol]:
                terms.append((tuple(atom for atom in m if atom != symbol), c))
            elif users:
                return None
        return Index.of(terms)

    def substitute(self, values: Mapping[Symbol, Index], memo: dict[Atom, Index] | None = None) -> Index:
        """Replace symbols and simplify again. Calls with the same `values` may share a `memo`."""
        if self.leaves.isdisjoint(values):
            return self
        memo = {} if memo is None else memo
        terms: list[Term] = []
        for m, c in self.terms:
            if all(atom.leaves.isdisjoint(values) for atom in m):
                terms.append((m, c))
                continue
            term: Index | int = c
            for atom in m:
                if atom not in memo:
                    memo[atom] = _substitute_atom(atom, values, memo)
                term = memo[atom] * term
            terms += as_index(term).terms
        return Index.of(terms)

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """The value for these symbols, by name. Arrays work too, where only `div` and `mod` apply to them."""
        total = 0
        for m, c in self.terms:
            for atom in m:
                if isinstance(atom, Apply):
                    c = c * FUNCTIONS[atom.function](*[arg.evaluate(values) for arg in atom.args])
                elif isinstance(atom, Symbol):
                    c = c * values[atom.name]
            total = total + c
        return total

    def __repr__(self) -> str:
        text = ""
        for m, c in sorted(self.folded.terms, key=lambda term: (not term[0], term[1] < 0, -abs(term[1]))):
            factors = [str(abs(c))] * (abs(c) != 1 or not m) + [repr(atom) for atom in m]
            text += (" - " if c < 0 else " + ") + "*".join(factors)
        return (text[3:] if text[1] == "+" else "-" + text[3:]) if text else "0"


@lru_cache(maxsize=4096)
def const(value: int) -> Index:
    return Index((((), value),) if value else ())


def as_index(value: Index | int) -> Index:
    return value if isinstance(value, Index) else const(value)


ZERO, ONE = const(0), const(1)


def product(factors: Iterable[Index]) -> Index:
    return math.prod(factors, start=ONE)


def ceil_div(a: Index, b: Index | int) -> Index:
    return (a + b - 1) // b


def minimum(a: Index | int, b: Index | int) -> Index:
    a, b = sorted((as_index(a), as_index(b)), key=lambda index: index.key)
    if never_negative(b - a):
        return a
    return b if never_negative(a - b) else Apply("min", (a, b), min(a.lo, b.lo), min(a.hi, b.hi)).index


def maximum(a: Index | int, b: Index | int) -> Index:
    a, b = sorted((as_index(a), as_index(b)), key=lambda index: index.key)
    if never_negative(b - a):
        return b
    return a if never_negative(a - b) else Apply("max", (a, b), max(a.lo, b.lo), max(a.hi, b.hi)).index


def step(a: Index) -> Index:
    """1 where `a >= 0`, else 0."""
    if never_negative(a):
        return ONE
    return ZERO if never_negative(-a - 1) else Apply("step", (a,), 0, 1).index


def exact_quotient(a: Index, b: Index) -> Index | None:
    """The polynomial `q` with `q * b == a`, if there is one."""
    if not b.terms or (len(b.terms) > 1 and not _may_divide(b, a)):
        return None

    def lead(index: Index) -> Term:
        return max(index.terms, key=lambda term: (len(term[0]), term[0][::-1]))

    quotient, top = ZERO, lead(b)
    while a.terms:
        part = _divide_term(lead(a), top)
        if part is None:
            return None
        quotient, a = quotient + Index((part,)), a - Index((part,)) * b
    return quotient


def _may_divide(b: Index, a: Index) -> bool:
    """A test at one point. Long division can take exponential time to find that there is a remainder."""
    atoms = sorted({atom for m, _ in a.terms + b.terms for atom in m})
    point = {atom: 1_000_003 + 1009 * k**3 for k, atom in enumerate(atoms)}
    top, bottom = (sum(c * math.prod(point[atom] for atom in m) for m, c in index.terms) for index in (a, b))
    return bottom == 0 or top % bottom == 0


def term_bounds(terms: Iterable[Term]) -> tuple[int, int]:
    lo = hi = 0
    for m, c in terms:
        low = high = c
        for atom in m:
            corners = (low * atom.lo, low * atom.hi, high * atom.lo, high * atom.hi)
            low, high = min(corners), max(corners)
        lo, hi = lo + low, hi + high
    return lo, hi


@lru_cache(maxsize=16384)
def never_negative(a: Index) -> bool:
    """True only if `a >= 0` is proved, from intervals or from symbolic extents."""
    if a.lo >= 0 or a.hi < 0:
        return a.lo >= 0
    if not any(not isinstance(leaf, Var) or not leaf.extent.is_constant for leaf in a.leaves):
        return False
    least = _extreme(a.folded, upper=False)
    return least is not None and least.lo >= 0


def _extreme(a: Index, upper: bool) -> Index | None:
    """A bound on `a` in host symbols alone."""
    terms: list[Term] = []
    for m, c in a.terms:
        if len(m) > 1 and any(atom.lo < 0 for atom in m):
            return None
        term = const(c)
        for atom in m:
            bound = _atom_extreme(atom, upper == (c > 0))
            if bound is None:
                return None
            term = term * bound
        terms += term.terms
    return Index.of(terms)


def _atom_extreme(atom: Atom, upper: bool) -> Index | None:
    if atom.on_host:
        return atom.index
    if upper and isinstance(atom, Var):
        return _extreme(atom.extent - 1, upper)
    if upper and isinstance(atom, Apply) and atom.function == "mod":
        return atom.args[1] - 1
    if upper and isinstance(atom, Apply) and atom.function == "div":
        top = _extreme(atom.args[0].folded, upper)
        return None if top is None else top // atom.args[1]
    return const(atom.hi if upper else atom.lo)


def _divide_term(a: Term, b: Term) -> Term | None:
    rest = list(a[0])
    for atom in b[0]:
        if atom not in rest:
            return None
        rest.remove(atom)
    return None if a[1] % b[1] else (tuple(rest), a[1] // b[1])


def _split(a: Index, d: Index) -> tuple[Index, Index]:
    """`q` and `r` with `a == q * d + r`, where `q` takes every part of `a` that `d` divides."""
    if len(d.terms) == 1:
        parts = [(term, _divide_term(term, d.terms[0])) for term in a.terms]
        quotient = Index.of([part for _, part in parts if part])
        return quotient, Index(tuple([term for term, part in parts if not part]))
    groups: dict[Monomial, list[Term]] = {}
    for m, c in a.terms:
        groups.setdefault(tuple(atom for atom in m if not atom.on_host), []).append((m, c))
    quotient = sum((exact_quotient(Index(tuple(terms)), d) or ZERO for terms in groups.values()), ZERO)
    return quotient, a - quotient * d


@lru_cache(maxsize=16384)
def _divide(a: Index, d: Index) -> Index:
    """Take out what `d` divides exactly, cancel common factors, merge nested quotients; the rest is an atom."""
    if d.value is not None and d.value <= 1:
        return a * d.value
    quotient, rest = _split(a, d)
    if d.value is not None:
        carry = rest.constant // d.value
        quotient, rest = quotient + carry, rest - carry * d.value
    if (fixed := _constant_quotient(rest, d)) is not None:
        return quotient + fixed
    # (g*x + y) // (g*e) is x // e when 0 <= y < g. So all lanes of a vector can share one quotient.
    for form in (rest, *(_with_remainder(rest, q, *q.args) for q in sorted(_quotients(rest))[:2])):
        for factor in _common_factors(form, d):
            high, low = _split(form, factor)
            smaller = exact_quotient(d, factor)
            if high.terms and smaller is not None and (factor != d or form is not rest) and not _quotients(high, "mod"):
                carried = _constant_quotient(low, factor)
                if carried is not None:
                    return quotient + (high + carried) // smaller
    for m, c in rest.terms:
        inner = m[0] if c == 1 and len(m) == 1 else None
        if isinstance(inner, Apply) and inner.function == "div" and len(rest.terms) == 1 + bool(rest.constant):
            return quotient + (inner.args[0] + inner.args[1] * rest.constant) // (inner.args[1] * d)
    least, most = max(d.lo, 1), max(d.hi, 1)
    lo, hi = min(rest.lo // least, rest.lo // most), max(rest.hi // least, rest.hi // most)
    if d.lo < 1:
        lo, hi = min(lo, 0), max(hi, 0)
    return quotient + Apply("div", (rest, d), lo, hi).index


def _constant_quotient(a: Index, d: Index) -> int | None:
    """`a // d`, if it is the same for every value of `a`."""
    if d.value is not None:
        return a.lo // d.value if a.lo // d.value == a.hi // d.value else None
    if a.value in (0, -1):
        return a.value
    return 0 if never_negative(a) and never_negative(d - 1 - a) else None


def _quotients(a: Index, function: str = "div") -> set[Apply]:
    return {atom for m, _ in a.terms for atom in m if isinstance(atom, Apply) and atom.function == function}


def _common_factors(a: Index, d: Index) -> list[Index]:
    """Factors that `d` shares with a term of `a`, largest first."""
    shared = [atom for atom in d.terms[0][0] if len(d.terms) == 1]
    factors = set()
    for m, c in a.terms:
        atoms = tuple(sorted({atom for atom in shared if atom in m}))
        factors.add(Index(((atoms, math.gcd(c, d.divisor)),)))
    return sorted(factors - {ONE}, key=lambda factor: (-factor.hi, factor.key))


def _with_remainder(a: Index, quotient: Apply, x: Index, d: Index) -> Index:
    """`a`, with its multiple of `x` spelled `d * quotient + x % d`."""
    parts = [_divide_term(term, x.terms[-1]) for term in a.terms]
    scale = Index.of([part for part in parts if part and all(atom.on_host for atom in part[0])])
    return a + scale * (quotient.index * d + Apply("mod", (x, d), 0, max(d.hi - 1, 0)).index - x)


def _fold(a: Index, quotient: Apply, quotients: set[Apply]) -> Index:
    """Rewrite `k * x` as `k * (d * (x // d) + x % d)` if that narrows the interval of `a`."""
    x, d = quotient.args
    choices = [(x, d)]
    for finer in sorted(quotients):
        ratio = exact_quotient(d, finer.args[1]) if finer != quotient and finer.args[0] == x else None
        if ratio is not None:
            choices.append((finer.index, ratio))
    for x, d in choices:
        candidate = _with_remainder(a, quotient, x, d)
        (lo, hi), (new_lo, new_hi) = term_bounds(a.terms), term_bounds(candidate.terms)
        if new_hi - new_lo < hi - lo:
            a = candidate
    return a


def _substitute_atom(atom: Atom, values: Mapping[Symbol, Index], memo: dict[Atom, Index]) -> Index:
    if isinstance(atom, Symbol):
        return values.get(atom, atom.index)
    assert isinstance(atom, Apply)
    if atom.leaves.isdisjoint(values):
        return atom.index
    return _BUILDERS[atom.function](*[arg.substitute(values, memo) for arg in atom.args])


def _shift(d: int) -> int:
    return max(d - 1, 0).bit_length()


_BUILDERS: dict[str, Callable[..., Index]] = {
    "div": Index.__floordiv__,
    "mod": Index.__mod__,
    "min": minimum,
    "max": maximum,
    "step": step,
}

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "div": lambda a, b: a // b if b else a * 0,
    "mod": lambda a, b: a % b if b else a,
    "min": min,
    "max": max,
    "step": lambda a: int(a >= 0),
    # For 0 <= n < 2**31, n // d is (n + (n * multiplier(d) >> 32)) >> shift(d).
    "shift": _shift,
    "multiplier": lambda d: ((((1 << _shift(d)) - d) << 32) // d + 1) & 0xFFFFFFFF if d else 0,
}
