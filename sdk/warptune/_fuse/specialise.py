"""The spec for one call of a function.

Each dimension starts as a size of its own, and is tied to another only where the program needs that. So two that are
equal by chance stay apart, and one that stretches from 1 becomes the constant 1. Any later call that fits the spec
broadcasts as NumPy would; one that does not gets a spec of its own.
"""

from __future__ import annotations

import ast
import copy
import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.errors import SpecError
from warptune_compiler.core.index import Index
from warptune_compiler.frontend.fields import clean_document
from warptune_compiler.frontend.spec import read_definition
from warptune_compiler.language import extents
from warptune_compiler.language.build import Needs, TermBuilder
from warptune_compiler.language.faults import Fault

from .._spec import Spec
from .._spec.decorator import document_of
from .folding import folded

# By the number of dynamic sizes, what each lists beside its first value, so that a tiny first batch does not choose
# the default schedule for all. Not measured.
_LISTED = {1: (1, 64, 8192), 2: (1, 64, 2048), 3: (1, 32), 4: (16,), 5: (8,)}


class ArrayType(NamedTuple):
    dtype: DType
    shape: tuple[int, ...]


class Specialised(NamedTuple):
    spec: Spec
    returned: tuple[bool, ...] | None  # for a function that returns a tuple, which of its items are arrays


@dataclass(frozen=True)
class FunctionCall:
    """A function, and one call's arguments by their kind."""

    definition: ast.FunctionDef
    origin: str
    fields: Mapping[str, Any]
    defaults: Mapping[str, Any]
    arrays: Mapping[str, ArrayType]
    numbers: Mapping[str, int | float]
    constants: Mapping[str, object]


def specialise(call: FunctionCall) -> Specialised:
    """Raises SpecError, in terms of the call's own shapes."""
    solver = _Solver(call)
    try:
        return solver.solve(set())
    except (Fault, SpecError):
        pass
    # Something must be constant, as an axis or the length of `x.unbind(1)` must. Free one thing at a time.
    fixed = {*solver.values, *call.numbers}
    found = solver.solve(fixed)
    for name in [*solver.values, *call.numbers]:
        try:
            found = solver.solve(fixed - {name})
        except (Fault, SpecError):
            continue
        fixed.remove(name)
    return found


class _Tie(Exception):
    def __init__(self, replacements: Mapping[str, str]) -> None:
        self.replacements = replacements


class _TyingBuilder(TermBuilder):
    """Where two lengths must agree, it says how to make them. Each size lists only the call's own value."""

    def require_equal(self, a: Index, b: Index, message: str, hint: str = "") -> Needs:
        if a == b or not extents.is_polynomial(a - b):
            return super().require_equal(a, b, message, hint)
        names = {self.size(size.name): size.name for size in self.sizes}
        (first,), (second,) = self.values(a), self.values(b)
        if first == second:
            for size in reversed(names):
                other = b if size == a else a if size == b else None
                if other is not None and size.leaves.isdisjoint(other.leaves) and "..." not in self.show(other):
                    raise _Tie({names[size]: self.show(other)})
        culprit = a - b if first == second else a if first == 1 else b if second == 1 else None
        for size, declared in reversed(list(zip(names, self.sizes, strict=True))):
            if culprit is not None and not size.leaves.isdisjoint(culprit.leaves):
                raise _Tie({declared.name: str(declared.values[0])})
        raise Fault(message, hint)


class _Solver:
    def __init__(self, call: FunctionCall) -> None:
        self._call = call
        words = set(re.findall(r"\w+", ast.unparse(call.definition)))
        fresh = itertools.filterfalse(words.__contains__, (f"N{number or ''}" for number in itertools.count()))
        self.values: dict[str, int] = {}
        self._dimensions: dict[str, list[str]] = {}
        # The last dimension is fixed. In an array of lower rank it may be another's rows, as with labels for logits.
        top = max((len(array.shape) for array in call.arrays.values()), default=0)
        for name, (_, shape) in sorted(call.arrays.items(), key=lambda item: -len(item[1].shape)):
            names = [next(fresh) for _ in (shape[:-1] if len(shape) == top else shape)]
            self.values |= zip(names, shape, strict=False)
            self._dimensions[name] = [*names, *map(str, shape[len(names) :])]

    def solve(self, fixed: Collection[str]) -> Specialised:
        """With these sizes and numbers constant."""
        template, returned = self._template(fixed)
        dimensions = _replaced(self._dimensions, {name: str(n) for name, n in self.values.items() if name in fixed})
        while sizes := self._sizes(dimensions):
            try:
                read_definition(clean_document(self._document(template, dimensions), None), _TyingBuilder)
            except _Tie as tie:
                dimensions = _replaced(dimensions, tie.replacements)
                continue
            leading = self._sizes({name: texts[:-1] for name, texts in dimensions.items()})
            if leading.keys() == sizes.keys():
                break
            dimensions = _replaced(dimensions, {name: str(n) for name, n in sizes.items() if name not in leading})
        parse = partial(Spec, self._document(template, dimensions), origin=self._call.origin)
        try:
            spec = parse({name: sorted({n, *_LISTED.get(len(sizes), ())}) for name, n in sizes.items()})
        except SpecError:  # the program may not take those sizes
            spec = parse()
        return Specialised(spec, returned)

    def _sizes(self, dimensions: Mapping[str, Sequence[str]]) -> dict[str, int]:
        used = {word for texts in dimensions.values() for text in texts for word in re.findall(r"\w+", text)}
        return {name: value for name, value in self.values.items() if name in used}

    def _document(self, template: Mapping[str, Any], dimensions: Mapping[str, Sequence[str]]) -> dict[str, Any]:
        inputs = {name: f"{array.dtype}[{', '.join(dimensions[name])}]" for name, array in self._call.arrays.items()}
        return {**template, "inputs": inputs, "sizes": {name: [n] for name, n in self._sizes(dimensions).items()}}

    def _template(self, fixed: Collection[str]) -> tuple[dict[str, Any], tuple[bool, ...] | None]:
        """The document but for its inputs and sizes, and the form of the result."""
        call, definition = self._call, copy.copy(self._call.definition)
        constants = {**call.constants, **{name: value for name, value in call.numbers.items() if name in fixed}}
        ranks = {name: len(array.shape) for name, array in call.arrays.items()}
        definition.body = folded(definition.body, constants, ranks) or [ast.Pass()]
        returned = None
        match definition.body[-1]:
            case ast.Return(value=ast.Tuple(elts=items) | ast.List(elts=items)):
                returned = tuple(not (isinstance(item, ast.Constant) and item.value is None) for item in items)
                items[:] = itertools.compress(items, returned)
        scalars = {name: self._scalar(name, value) for name, value in call.numbers.items() if name not in fixed}
        fields = {**call.fields, "scalars": scalars}
        if updates := _written(definition.body, call.arrays):
            fields["updates"] = updates
        return document_of(definition, fields, call.origin), returned

    def _scalar(self, name: str, value: int | float) -> object:
        """Every call passes the value, so the spec's default is only for its readers and for tuning."""
        default = self._call.defaults.get(name)
        if isinstance(value, int):
            return {"type": "i64", "default": default if type(default) is int else 1}
        return float(default) if isinstance(default, int | float) else 1.0


def _written(body: Sequence[ast.stmt], arrays: Collection[str]) -> list[str]:
    """The arguments that are assigned to by subscript. In a function with no result, `x += y` counts too."""
    has_result = isinstance(body[-1], ast.Return) and ast.unparse(body[-1]) not in ("return", "return None")
    written, rebound = set[str](), set[str]()
    for statement in body:
        updates = isinstance(statement, ast.AugAssign)
        for node in ast.walk(statement):
            match node:
                case ast.Subscript(value=root, ctx=ast.Store()):
                    while isinstance(root, ast.Subscript | ast.Attribute):
                        root = root.value
                    written |= {ast.unparse(root)} - rebound
                case ast.Name(id=name, ctx=ast.Store()) if not updates:
                    rebound.add(name)
                case ast.Name(id=name, ctx=ast.Store()) if not has_result:
                    written |= {name} - rebound
    return [name for name in arrays if name in written]


def _replaced(dimensions: Mapping[str, Sequence[str]], replacements: Mapping[str, str]) -> dict[str, list[str]]:
    def replace(text: str) -> str:
        if text in replacements:
            return replacements[text]
        return re.sub(r"\w+", lambda m: f"({replacements[m[0]]})" if m[0] in replacements else m[0], text)

    return {name: list(map(replace, texts)) for name, texts in dimensions.items()}
