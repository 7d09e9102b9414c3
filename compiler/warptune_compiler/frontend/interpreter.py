"""Reads the program's syntax tree into terms. Whatever has no case here is refused.

A value is a `Term`, a number, a dynamic size (`Index`), a tuple of values, a dtype, text, None or `...`.
"""

from __future__ import annotations

import ast
from collections import Counter
from typing import Any

from ..dtypes import DType
from . import calls, constants, names, views
from .elementwise import apply, plain
from .faults import Fault, quote, suggest
from .limits import MAX_NESTING, MAX_NODES, check_limit
from .source import Source
from .terms import Term, Trace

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
_ATTRIBUTES = "a tensor has .shape, .ndim, .dtype and .T"


def not_inferable(size: str) -> Fault:
    hint = "make it fixed, or give an input a dimension in which it is the only unknown size"
    return Fault(f"the dynamic size {quote(size)} cannot be worked out from the inputs' shapes", hint)


class Interpreter:
    def __init__(self, trace: Trace, variables: dict[str, Any]) -> None:
        self.trace, self.variables = trace, variables
        self.read: set[str] = set()
        self._source = Source("")
        self._depth = 0
        self._work: Counter[str] = Counter()

    def run(self, text: str) -> None:
        self._source = Source(text)
        for statement in self._source.parse():
            try:
                self._execute(statement)
            except Fault as fault:
                fault.place = fault.place or self._source.place(statement)
                raise

    def expression(self, text: str) -> Any:
        self._source = Source(text)
        match self._source.parse():
            case [ast.Expr(value=node)]:
                return self._evaluate(node)
        raise Fault(f"{quote(text)} is not an expression")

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
                    hint = "each function gives one tensor: use max and argmax, or index it" * isinstance(value, Term)
                    raise Fault(f"cannot unpack {self.trace.describe(value)} into {len(parts)} names", hint)
                for part, item in zip(parts, value, strict=True):
                    self._assign(part.value if isinstance(part, ast.Starred) else part, item)
            case ast.Subscript():
                raise names.refusal("scatter", "assignment to an index")
            case _:
                raise Fault("only a name can be assigned to")

    def _update(self, target: ast.expr, op: ast.operator, node: ast.expr) -> None:
        if not isinstance(target, ast.Name):
            return self._assign(target, None)
        old = self._evaluate(target)
        new = self._operate(op, old, self._evaluate(node))
        if isinstance(old, Term) and not old.weak and (new.dtype, new.shape) != (old.dtype, old.shape):
            message = f"this update would turn {self.trace.describe(old)} into {self.trace.describe(new)}"
            raise Fault(message, "write it as a plain assignment, with a cast if you want one")
        self.variables[target.id] = new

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
                self.trace.dtype_of(result := self._evaluate(operand))
                return result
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
            return self.variables[name]
        if name in names.CONSTANTS:
            return names.CONSTANTS[name]
        if names.find_dtype(name, "torch"):
            return names.parse_dtype(name)
        if calls.is_function(name):
            raise Fault(f"{name} is a function, not a value", f"call it, as in {name}(x)")
        hint = suggest(name, [*self.variables, *names.CONSTANTS], "declare it under inputs, scalars or sizes")
        raise Fault(f"unknown name {quote(name)}", hint)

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
        return apply(self.trace, OPERATORS[type(op)], *args)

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
                    raise Fault(f"* unpacks a tuple, not {self.trace.describe(items)}")
                self._spend("tuple items", len(items))
                values += items
            else:
                values.append(self._evaluate(node))
        return values

    def _module(self, node: ast.expr) -> str | None:
        """The dotted name, if it starts with a module that no tensor hides."""
        parts: list[str] = []
        while isinstance(node, ast.Attribute) and len(parts) < 3:
            parts.append(node.attr)
            node = node.value
        if not isinstance(node, ast.Name) or isinstance(self.variables.get(node.id), Term):
            return None
        dotted = ".".join([node.id, *reversed(parts)])
        if dotted in names.MODULES:
            return dotted
        if node.id not in self.variables:
            for part in dotted.split("."):
                names.refuse_by_name(part)
        return None

    def _call(self, node: ast.Call) -> Any:
        module, receiver = "", []
        match node.func:
            case ast.Name(id=name):
                if isinstance(self.variables.get(name), DType) and not calls.is_function(name):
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
        return calls.call(calls.Call(self.trace, name, args, keywords, module, bool(receiver)))

    def _attribute(self, node: ast.Attribute) -> Any:
        name = node.attr
        names.refuse_by_name(name)
        if module := self._module(node.value):
            if name in names.MODULE_CONSTANTS:
                return names.MODULE_CONSTANTS[name]
            if calls.is_function(name):
                raise Fault(f"{module}.{name} is a function, not a value", f"call it, as in {name}(x)")
            return names.parse_dtype(f"{module}.{name}")
        x = self._evaluate(node.value)
        if isinstance(x, Term):
            match name:
                case "shape":
                    return tuple(map(plain, x.shape))
                case "T":
                    return views.transpose(self.trace, self.trace.tensor(x), None)
                case "ndim":
                    return len(x.shape)
                case "dtype":
                    return x.dtype
        hint = f"call it: .{name}()" if calls.is_function(name) and name != "size" else _ATTRIBUTES
        if name in ("values", "indices"):
            hint = "max(x, axis) gives the values, and argmax(x, axis) the indices"
        elif name == "device":
            hint = "leave it out: everything is on the one device"
        raise Fault(f"{self.trace.describe(x)} has no attribute {quote(name)}", hint)

    def _subscript(self, node: ast.Subscript) -> Any:
        value = self._evaluate(node.value)
        items = [self._index(part) for part in (node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice])]
        self._spend("operations", 1)
        self._spend("tuple items", sum(len(item) for item in items if isinstance(item, tuple)))
        if isinstance(value, tuple) and len(items) == 1:
            return self._pick(value, items[0])
        if not isinstance(value, Term):
            raise Fault(f"cannot index {self.trace.describe(value)} like this")
        if isinstance(node.slice, ast.Constant) and type(items[0]) is int and self._is_torch_pair(node.value):
            message = "in PyTorch this picks the values or the indices, and in NumPy a row"
            raise Fault(message, "write max(x, axis) or argmax(x, axis), with keepdims=True if you need it")
        if isinstance(node.slice, ast.Name) and isinstance(items[0], tuple):
            raise Fault("NumPy reads a tuple and a list differently here", "write the indices between the brackets")
        return views.subscript(self.trace, self.trace.tensor(value), items)

    def _is_torch_pair(self, node: ast.expr) -> bool:
        match node:
            case ast.Call(func=ast.Attribute(value=owner, attr="max" | "min"), keywords=keywords):
                return names.is_torch(self._module(owner) or "") or any(word.arg == "keepdim" for word in keywords)
        return False

    def _index(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Slice):
            return slice(*(part and self._evaluate(part) for part in (node.lower, node.upper, node.step)))
        return self._evaluate(node)

    def _pick(self, items: tuple[Any, ...], index: object) -> Any:
        if isinstance(index, slice):
            bounds = [
                b if b is None else self.trace.integer(b, "a bound") for b in (index.start, index.stop, index.step)
            ]
            if bounds[2] == 0:
                raise Fault("a slice step cannot be 0")
            self._spend("tuple items", len(items))
            return items[slice(*bounds)]
        position = self.trace.integer(index, "an index into a tuple")
        if not -len(items) <= position < len(items):
            raise Fault(f"index {quote(position)} is out of range for a tuple of {len(items)}")
        return items[position]
