"""Reads the program's syntax tree into terms. Whatever has no case here is refused.

A value is a tensor (`Array`), a run-time number (a weak `Term`), a number,
a dynamic size (`Index`), a tuple of values, a dtype, its `TypeLimits`, text, None or `...`.
"""

from __future__ import annotations

import ast
from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import Any

from ..core.dtypes import DType
from ..language import constants, views
from ..language.build import TermBuilder, not_inferable
from ..language.elementwise import apply, plain
from ..language.faults import Fault, quote, suggest
from ..language.limits import MAX_NESTING, MAX_NODES, check_limit
from ..language.terms import CastTerm, Term
from . import calls, dialects, in_place, names
from .aliases import Array, StaleReads
from .dialects import Dialect
from .row_calls import ValuesAndIndices
from .source import ProgramText
from .type_limits import TypeLimits

OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floordiv", ast.Mod: "mod"},
    **{ast.Pow: "pow", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "shl", ast.RShift: "shr"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.USub: "neg", ast.Invert: "not"},
}

_CONTROL_FLOW: dict[type, str] = {
    **{ast.If: "if", ast.IfExp: "if", ast.While: "while", ast.For: "for", ast.Try: "try", ast.With: "with"},
    **dict.fromkeys([ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp], "a comprehension"),
    **{ast.FunctionDef: "def", ast.Lambda: "lambda", ast.BoolOp: "and, or", ast.Not: "not", ast.Match: "match"},
    **{ast.Break: "break", ast.Continue: "continue", ast.Raise: "raise", ast.Assert: "assert"},
}
_DECLARE = "declare it under inputs, scalars or sizes; in a Python function, make it a parameter"
_ATTRIBUTES = "a tensor has .shape, .ndim, .dtype and .T"


class Interpreter:
    def __init__(self, build: TermBuilder, variables: dict[str, Any]) -> None:
        self.build, self.variables = build, variables
        self.read: set[str] = set()
        self._source = ProgramText("")
        self._depth = 0
        self._work: Counter[str] = Counter()
        self._statements: list[ast.stmt] = []
        self._stale_reads = StaleReads()
        self._has_written = False

    def run(self, text: str) -> None:
        self._source = ProgramText(text)
        self._statements = self._source.parse()
        for statement in self._statements:
            try:
                self._execute(statement)
            except Fault as fault:
                fault.place = fault.place or self._source.place(statement)
                raise

    def expression(self, text: str) -> Any:
        self._source = ProgramText(text)
        match self._source.parse():
            case [ast.Expr(value=node)]:
                return self._evaluate(node)
        raise Fault(f"{quote(text)} is not an expression")

    def use(self, value: Any) -> Any:
        """The value with terms in place of arrays, for a use that reads their elements."""
        for item in value if isinstance(value, tuple) else (value,):
            if isinstance(item, Array):
                self._stale_reads.check(item)
        return _peek(value)

    def current(self, value: Any) -> Any:
        """The value after the writes that it sees."""
        if isinstance(value, tuple) and self._has_written:
            items = [item.current(self.build) if isinstance(item, Array) else item for item in value]
            return ValuesAndIndices(*items) if isinstance(value, ValuesAndIndices) else tuple(items)
        return value.current(self.build) if isinstance(value, Array) else value

    def _new(self, value: Any) -> Any:
        """A result as a value of the program, in memory of its own."""
        if not isinstance(value, Term) or value.weak:
            return value
        return Array(value, immutable=not value.shape and not self._is_torch)

    @cached_property
    def _is_torch(self) -> bool:
        return dialects.is_torch_program(self._statements)

    def _describe(self, value: object) -> str:
        return self.build.describe(_peek(value))

    def _execute(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets=targets, value=node):
                value = self._evaluate(node)
                for target in targets:
                    self._assign(target, value)
            case ast.AugAssign(target=target, op=op, value=node):
                self._update(target, op, node)
            case ast.Expr(value=ast.Constant(value=str())) | ast.Pass():
                pass
            case ast.Expr(value=node):
                self._evaluate(node)
                raise Fault("this value is not assigned", "write y = ..., and list y under outputs")
            case ast.Return():
                raise Fault("a program has no return", "assign each result a name, and list it under outputs")
            case ast.Import() | ast.ImportFrom():
                raise Fault("import is not allowed", "every function is built in, with or without np. or torch.")
            case _:
                raise self._unsupported(statement, "a statement must be an assignment, as in y = x + 1")

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(id=name):
                self.variables[name] = value
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                starred = [k for k, part in enumerate(parts) if isinstance(part, ast.Starred)]
                if isinstance(value, tuple) and len(starred) == 1 and len(value) >= len(parts) - 1:
                    start, end = starred[0], starred[0] + len(value) - len(parts) + 1
                    value = (*value[:start], value[start:end], *value[end:])
                if not isinstance(value, tuple) or len(value) != len(parts) or len(starred) > 1:
                    message = f"cannot unpack {self._describe(value)} into {len(parts)} names"
                    hint = "each function gives one tensor: use max and argmax, or index it"
                    raise Fault(message, hint if isinstance(value, Array) else "")
                for part, item in zip(parts, value, strict=True):
                    self._assign(part.value if isinstance(part, ast.Starred) else part, item)
            case ast.Subscript():
                self._write(target.value, target, value)
            case _:
                raise Fault("only a name or a subscript can be assigned to")

    def _update(self, target: ast.expr, op: ast.operator, node: ast.expr) -> None:
        if isinstance(target, ast.Subscript):
            return self._write(target.value, target, self._evaluate(node), op)
        if not isinstance(target, ast.Name):
            return self._assign(target, None)
        old = self._evaluate(target)
        if isinstance(old, Array) and old.storage.position is not None:
            return self._write(target, None, self._evaluate(node), op)
        new = self._operate(op, old, self._evaluate(node))
        if isinstance(old, Array):
            if (new.term.dtype, new.term.shape) != (old.term.dtype, old.term.shape):
                message = f"this update would turn {self._describe(old)} into {self._describe(new)}"
                raise Fault(message, "write it as a plain assignment, with a cast if you want one")
            new = old.departed(new.term, target.id, target.lineno)
        self.variables[target.id] = new

    def _write(self, owner: ast.expr, subscript: ast.Subscript | None, value: Any, op: ast.AST | None = None) -> None:
        """`owner[...] = value`, or with `op` the likes of `owner[...] += value`."""
        array, name = self._writable(owner)
        items = [] if subscript is None else self._items(subscript)
        if op is not None and type(op) not in OPERATORS:
            raise names.refusal("matmul", "@")
        value, function = self.use(self.current(value)), None if op is None else OPERATORS[type(op)]
        if (mask := in_place.mask_in(items)) is not None:
            target, value = array.term, in_place.masked(self.build, array.term, mask, value, function)
        else:
            target = array.term if subscript is None else self._subscripted(array.term, items, subscript)
            value = value if function is None else in_place.updated_value(self.build, target, function, value)
        self.use(array.view(target))
        in_place.write(self.build, array, target, value, name, owner.lineno)
        self._has_written = True

    def _writable(self, owner: ast.expr) -> tuple[Array, str]:
        """The array that a write goes to, and the name that it starts from."""
        array, start = self._evaluate(owner), owner
        if not isinstance(array, Array):
            raise Fault(f"cannot write to {self._describe(array)}")
        while isinstance(start, ast.Subscript | ast.Attribute | ast.Call):
            start = start.func if isinstance(start, ast.Call) else start.value
        name = start.id if isinstance(start, ast.Name) else ""
        root = self.variables.get(name)
        held = root if isinstance(root, tuple) else (root,)
        if not any(isinstance(item, Array) and item.storage is array.storage for item in held):
            hint = "start from a name, and put all the indices in one subscript, as in x[index, :4] = value"
            raise Fault("this writes to a temporary copy, which no name would see", hint)
        array = in_place.as_target(array, root if isinstance(root, Array) else None)
        in_place.check_writable(array)
        if array.surely_shared and not array.immutable:
            return array, name
        if not isinstance(root, Array):
            raise Fault("this may be a copy and not a view", "give it a name first, and write to that")
        # It may be a copy, so the name takes memory of its own, and what might have seen the write goes stale.
        self.variables[name] = replace(root.departed(self.use(root), name, owner.lineno), immutable=False)
        return self._writable(owner)

    def _evaluate(self, node: ast.expr) -> Any:
        self._depth += 1
        try:
            check_limit(self._depth - 1, MAX_NESTING, "the nesting is at least {} deep", "split it into statements")
            return self._value(node)
        except Fault as fault:
            fault.place = fault.place or self._source.place(node)
            raise
        finally:
            self._depth -= 1

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(id=name):
                return self._name(name)
            case ast.Constant(value=complex()):
                raise names.refusal("complex numbers")
            case ast.Constant(value=value) if not isinstance(value, bytes):
                return constants.checked(value) if isinstance(value, int) else value
            case ast.BinOp():
                return self._chain(node)
            case ast.Call():
                return self._call(node)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                self.build.dtype_of(_peek(result := self._evaluate(operand)))
                return result if self._is_torch else self._new(self.use(result))  # NumPy copies
            case ast.UnaryOp(op=op, operand=operand):
                return self._operate(op, self._evaluate(operand))
            case ast.Compare(left=left, ops=[comparison], comparators=[right]):
                return self._operate(comparison, self._evaluate(left), self._evaluate(right))
            case ast.Compare():
                raise Fault("comparisons cannot be chained", "put each in parentheses: (a < b) & (b < c)")
            case ast.Tuple(elts=items) | ast.List(elts=items):
                return tuple(self._spread(items))
            case ast.Subscript():
                return self._subscript(node)
            case ast.Attribute():
                return self._attribute(node)
        raise self._unsupported(node, "this kind of expression is not allowed")

    @staticmethod
    def _unsupported(node: ast.AST, message: str) -> Fault:
        word = _CONTROL_FLOW.get(type(node))
        return names.refusal("control flow", word) if word else Fault(message)

    def _name(self, name: str) -> Any:
        if name in self.variables:
            if isinstance(self.variables[name], list):
                raise not_inferable(name)
            self.read.add(name)
            return self.current(self.variables[name])
        if name in names.CONSTANTS:
            return names.CONSTANTS[name]
        if names.find_dtype(name, "torch"):
            return names.parse_dtype(name)
        if calls.is_function(name):
            raise Fault(f"{name} is a function, not a value", f"call it, as in {name}(x)")
        raise Fault(f"unknown name {quote(name)}", suggest(name, [*self.variables, *names.CONSTANTS], _DECLARE))

    def _chain(self, node: ast.BinOp) -> Any:
        """`a + b + c + ...` is a deep tree, but no nesting to its reader."""
        links = [node]
        while isinstance(links[-1].left, ast.BinOp):
            links.append(links[-1].left)
        value = self._evaluate(links[-1].left)
        for link in reversed(links):
            try:
                value = self._operate(link.op, value, self._evaluate(link.right))
            except Fault as fault:
                fault.place = fault.place or self._source.place(link)
                raise
        return value

    def _operate(self, op: ast.AST, *args: Any) -> Any:
        if isinstance(op, ast.MatMult):
            raise names.refusal("matmul", "@")
        if type(op) not in OPERATORS:
            raise self._unsupported(op, "`is` and `in` are not allowed")
        if isinstance(op, ast.Add) and all(isinstance(arg, tuple) for arg in args):
            self._spend("tuple items", len(args[0]) + len(args[1]))
            return args[0] + args[1]
        self._spend("operations", 1)
        args = tuple(map(self.use, args))
        if isinstance(op, ast.Add) and all(map(_is_python_bool, args)):
            args = (apply(self.build, "add", args[0], 0), args[1])  # True + True is 2
        return self._new(apply(self.build, OPERATORS[type(op)], *args))

    def _spend(self, what: str, amount: int) -> None:
        """Work that makes no new node still takes time."""
        self._work[what] += amount
        check_limit(self._work[what], 2 * MAX_NODES, f"the program has at least {{}} {what}")

    def _spread(self, nodes: list[ast.expr]) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items = self._evaluate(node.value)
                if not isinstance(items, tuple):
                    raise Fault(f"* unpacks a tuple, not {self._describe(items)}")
                self._spend("tuple items", len(items))
                values += items
            else:
                values.append(self._evaluate(node))
        return values

    def _module(self, node: ast.expr) -> str | None:
        """The dotted name, if it starts with a module that no tensor hides."""
        dotted = dialects.dotted_name(node)
        first = dotted.partition(".")[0]
        if not dotted or isinstance(self.variables.get(first), Array | Term):
            return None
        if dotted in dialects.MODULES:
            return dotted
        if first not in self.variables:
            for part in dotted.split("."):
                names.refuse_by_name(part)
        return None

    def _call(self, node: ast.Call) -> Any:
        module, receiver = "", []
        match node.func:
            case ast.Name(id=name):
                if isinstance(self.variables.get(name), DType) and name not in names.FIRST_FUNCTIONS:
                    name = self.variables[name].value
            case ast.Attribute(value=owner, attr=name):
                names.refuse_by_name(name)
                module = self._module(owner) or ""
                receiver = [] if module else [self._evaluate(owner)]
            case other:
                raise self._unsupported(other, "only the built-in functions can be called")
        calls.check_callable(name)
        args, keywords = receiver + self._spread(node.args), {}
        for keyword in node.keywords:
            if keyword.arg is None or keyword.arg in keywords:
                raise Fault(f"{name} got {keyword.arg} twice" if keyword.arg else "** in a call is not allowed")
            keywords[keyword.arg] = self._evaluate(keyword.value)
        self._spend("operations", 1)
        self._spend("tuple items", sum(len(arg) for arg in (*args, *keywords.values()) if isinstance(arg, tuple)))
        dialect = dialects.of_method(name, node) if receiver else dialects.of_function(module, keywords)
        if receiver and dialect is Dialect.NONE and self._is_torch:
            dialect = Dialect.TORCH
        terms = {keyword: _peek(value) for keyword, value in keywords.items()}
        site = calls.CallSite(self.build, name, list(map(_peek, args)), terms, module, bool(receiver), dialect)
        return self._result(site, calls.call(site), [*args, *keywords.values()])

    def _result(self, site: calls.CallSite, result: Any, args: list[Any]) -> Any:
        if site.function in ("size", "len", "numel"):
            return result
        if isinstance(result, tuple):
            parts = tuple(self._result(site, part, args) for part in result)
            return ValuesAndIndices(*parts) if isinstance(result, ValuesAndIndices) else parts
        if site.function == "type_as":
            args = [arg for arg in args if isinstance(arg, Array) and arg.term in (result, *result.args)][:1]
        source = next((arg for arg in args if isinstance(arg, Array)), None)
        if calls.may_alias(site) and source and (result is source.term or not isinstance(result, CastTerm)):
            return source.view(result, in_place.is_sure_view(site.name, source))
        for arg in args:
            self.use(arg)
        return replace(self._new(result), pair=True) if site.gives_pair else self._new(result)

    def _attribute(self, node: ast.Attribute) -> Any:
        name = node.attr
        names.refuse_by_name(name)
        if module := self._module(node.value):
            if name in names.MODULE_CONSTANTS:
                return names.MODULE_CONSTANTS[name]
            if calls.is_function(name):
                raise Fault(f"{module}.{name} is a function, not a value", f"call it, as in {name}(x)")
            return names.parse_dtype(f"{module}.{name}")
        x = _peek(value := self._evaluate(node.value))
        if isinstance(value, ValuesAndIndices) and name in value._fields:
            return getattr(value, name)
        if isinstance(value, TypeLimits):
            return value.attribute(name)
        if isinstance(x, Term):
            match name:
                case "shape":
                    return tuple(map(plain, x.shape))
                case "T":
                    self._spend("operations", 1)
                    return self._view(value, views.transpose(self.build, self.build.tensor(x), None))
                case "ndim":
                    return len(x.shape)
                case "dtype":
                    return x.dtype
        hint = f"call it: .{name}()" if calls.is_function(name) and name != "size" else _ATTRIBUTES
        if name in ("values", "indices"):
            hint = "max(x, axis) gives the values, and argmax(x, axis) the indices"
        elif name == "device":
            hint = "leave it out: everything is on the one device"
        raise Fault(f"{self.build.describe(x)} has no attribute {quote(name)}", hint)

    def _subscript(self, node: ast.Subscript) -> Any:
        value = self._evaluate(node.value)
        items = self._items(node)
        if isinstance(value, tuple) and len(items) == 1:
            return self._pick(value, items[0])
        if not isinstance(value, Array | Term):
            raise Fault(f"cannot index {self._describe(value)} like this")
        alone = not isinstance(node.slice, ast.Tuple)
        if alone and isinstance(value, Array) and value.pair and isinstance(items[0], int | slice):
            message = "in PyTorch this picks the values or the indices, and in NumPy a row"
            raise Fault(message, "write max(x, axis) or argmax(x, axis), with keepdims=True if you need it")
        result = self._subscripted(self.build.tensor(_peek(value)), items, node)
        is_element = not result.shape and ... not in items and not self._is_torch  # NumPy copies it
        if not any(isinstance(item, Term | tuple) for item in items):
            view = self._view(value, result)
            return self._new(self.use(view)) if is_element else view
        self.use(value)
        # A tensor of one integer acts as that integer, and so gives a view of an unknown part.
        copies = is_element or any(isinstance(item, tuple) or (isinstance(item, Term) and item.shape) for item in items)
        sure = all(item.weak for item in items if isinstance(item, Term))
        return value.view(result, sure) if isinstance(value, Array) and not copies else self._new(result)

    def _items(self, node: ast.Subscript) -> list[Any]:
        items = [self._index(part) for part in (node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice])]
        self._spend("operations", 1)
        self._spend("tuple items", sum(len(item) for item in items if isinstance(item, tuple)))
        return items

    def _subscripted(self, x: Term, items: list[Any], node: ast.Subscript) -> Term:
        alone = not isinstance(node.slice, ast.Tuple)
        if alone and isinstance(items[0], tuple) and not _is_list(node.slice):
            raise Fault("NumPy reads a tuple and a list differently here", "write the indices between the brackets")
        result = views.subscript(self.build, x, items)
        if self._is_torch and any(isinstance(item, Term | tuple) for item in items):
            dialects.check_torch_gather(x, items, alone)
        return result

    def _view(self, value: Array | Term, term: Term) -> Any:
        return value.view(term) if isinstance(value, Array) else self._new(term)

    def _index(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Slice):
            return slice(*(part and self.use(self._evaluate(part)) for part in (node.lower, node.upper, node.step)))
        return self.use(self._evaluate(node))

    def _pick(self, items: tuple[Any, ...], index: object) -> Any:
        if isinstance(index, slice):
            bounds = [
                b if b is None else self.build.integer(b, "a bound") for b in (index.start, index.stop, index.step)
            ]
            if bounds[2] == 0:
                raise Fault("a slice step cannot be 0")
            self._spend("tuple items", len(items))
            return items[slice(*bounds)]
        position = self.build.integer(index, "an index into a tuple")
        if not -len(items) <= position < len(items):
            raise Fault(f"index {quote(position)} is out of range for a tuple of {len(items)}")
        return items[position]


def _peek(value: Any) -> Any:
    """The value with terms in place of arrays. No function looks into a tuple within a tuple."""
    if isinstance(value, tuple):
        return tuple([item.term if isinstance(item, Array) else item for item in value])
    return value.term if isinstance(value, Array) else value


def _is_python_bool(value: object) -> bool:
    return isinstance(value, bool) or (isinstance(value, Term) and value.weak and value.dtype is DType.BOOL)


def _is_list(node: ast.expr) -> bool:
    while isinstance(node, ast.BinOp):
        node = node.left
    return isinstance(node, ast.List)
