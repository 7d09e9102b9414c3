"""The `@warptune.op` functions of a Python file, read without running it."""

from __future__ import annotations

import ast
import contextlib
import operator
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from warptune_compiler.core.errors import SpecError

from .decorator import spec_from_definition
from .spec import Spec

MAX_BYTES = 2**22
_ARITHMETIC: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
}
_MOST_EXPONENT = 64  # with the next, keeps `9**9**9` from running for ever
_MOST_OPERAND = 2**128


def read_ops(path: str | os.PathLike[str]) -> list[Spec | SpecError]:
    """A `Spec` for each `@warptune.op` in the file, in order, or the error that one would raise.

    Keywords and defaults may use literals, arithmetic, `dict(...)`, f-strings and the file's own constants.
    """
    origin = os.fsdecode(path)
    try:
        with open(os.path.expanduser(origin), "rb") as file:
            source = file.read(MAX_BYTES + 1)
        if len(source) > MAX_BYTES:
            raise SpecError(f"{origin}: a Python file of ops has at most {MAX_BYTES:,} bytes")
        module = ast.parse(source, origin)
    except SyntaxError as error:
        line = f", line {error.lineno}" if error.lineno else ""
        raise SpecError(f"{origin}{line}: Python cannot read it: {error.msg}") from None
    except (OSError, ValueError, RecursionError, MemoryError) as error:
        raise SpecError(f"{origin}: cannot read the file: {getattr(error, 'strerror', error)}") from None
    spellings, constants = _spellings(module), _ModuleConstants(module)
    found: list[Spec | SpecError] = []
    functions = (node for node in ast.walk(module) if isinstance(node, ast.FunctionDef))
    for function in sorted(functions, key=lambda node: node.lineno):
        for decorator in function.decorator_list:
            if ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator) in spellings:
                try:
                    found.append(_read(function, decorator, constants, f"{origin}, function {function.name}"))
                except SpecError as error:
                    found.append(error)
    return found


def _spellings(module: ast.Module) -> set[str]:
    """What the file's imports call the decorator."""
    found = {"warptune.op"}
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            found |= {f"{alias.asname}.op" for alias in node.names if alias.name == "warptune" and alias.asname}
        elif isinstance(node, ast.ImportFrom) and node.module == "warptune":
            found |= {alias.asname or "op" for alias in node.names if alias.name in ("op", "*")}
    return found


def _read(function: ast.FunctionDef, decorator: ast.expr, constants: _ModuleConstants, origin: str) -> Spec:
    if isinstance(decorator, ast.Call) and decorator.args:
        raise SpecError(f"{origin}: @warptune.op takes the spec's other keys as keywords")
    arguments = function.args
    given = [
        *zip(reversed(arguments.posonlyargs + arguments.args), reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    try:
        fields = constants.keywords(decorator) if isinstance(decorator, ast.Call) else {}
        defaults = {argument.arg: constants.value(default) for argument, default in given if default is not None}
    except _NotConstant as error:
        raise SpecError(
            f"{origin}, line {error.node.lineno}: the file is not run, so `{ast.unparse(error.node)[:80]}` has no "
            "value; write it out, or use a constant that the file sets once and never changes"
        ) from None
    return spec_from_definition(function, defaults, fields, origin)


class _NotConstant(Exception):
    def __init__(self, node: ast.expr) -> None:
        self.node = node


class _ModuleConstants:
    """Evaluates expressions over the names that a module assigns at its top level and nowhere else."""

    def __init__(self, module: ast.Module) -> None:
        changes = Counter(name for node in ast.walk(module) if (name := _changed_name(node)))
        for node in ast.walk(module):  # the parameters of a function that defines ops hide the module's names
            if isinstance(node, ast.FunctionDef) and any(
                isinstance(inner, ast.FunctionDef) for s in node.body for inner in ast.walk(s)
            ):
                changes.update(argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg))
        self._values: dict[str, Any] = {}
        for target, value in _assignments(module):
            if isinstance(target, ast.Name) and changes[target.id] == 1:
                with contextlib.suppress(_NotConstant):
                    self._values[target.id] = self.value(value)

    def keywords(self, call: ast.Call) -> dict[str, Any]:
        names = [ast.Constant(keyword.arg) if keyword.arg else None for keyword in call.keywords]
        return self._merged(names, [keyword.value for keyword in call.keywords])

    def value(self, node: ast.expr) -> Any:
        try:
            return self._evaluate(node)
        except (ArithmeticError, TypeError, ValueError, RecursionError):
            raise _NotConstant(node) from None

    def _evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name) if name in self._values:
                return self._values[name]
            case ast.List(items) | ast.Tuple(items):
                return [self.value(item) for item in items]
            case ast.Dict(keys, values):
                return self._merged(keys, values)
            case ast.Call(ast.Name("dict"), []):
                return self.keywords(node)
            case ast.Call(ast.Name("float"), [argument], []):
                return float(self.value(argument))
            case ast.JoinedStr(parts):
                return "".join(str(self.value(part)) for part in parts)
            case ast.FormattedValue(inner, -1, None) if isinstance(text := self.value(inner), int | float | str):
                return text
            case ast.UnaryOp(ast.USub(), operand):
                return -self.value(operand)
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                a, b = self.value(left), self.value(right)
                most = _MOST_EXPONENT if isinstance(sign, ast.Pow | ast.LShift) else _MOST_OPERAND
                if abs(a) <= _MOST_OPERAND and abs(b) <= most:
                    return _ARITHMETIC[type(sign)](a, b)
        return ast.literal_eval(node)

    def _merged(self, keys: Sequence[ast.expr | None], values: Sequence[ast.expr]) -> dict[Any, Any]:
        """A missing key stands for `**`."""
        merged: dict[Any, Any] = {}
        for key, node in zip(keys, values, strict=True):
            if key is not None:
                merged[self.value(key)] = self.value(node)
            elif isinstance(value := self.value(node), dict):
                merged |= value
            else:
                raise _NotConstant(node)
        return merged


def _assignments(module: ast.Module) -> Iterator[tuple[ast.expr, ast.expr]]:
    for statement in module.body:
        match statement:
            case ast.Assign([ast.Tuple(names)], ast.Tuple(values)) if len(names) == len(values):
                yield from zip(names, values, strict=True)
            case ast.Assign(targets, value):
                yield from ((target, value) for target in targets)
            case ast.AnnAssign(target, _, ast.expr() as value):
                yield target, value


def _changed_name(node: ast.AST) -> str | None:
    """The name that this node binds, or whose value it may change in place."""
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.FunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.alias(name, other):
            return other or name
        case ast.Subscript(inner, _, ast.Store() | ast.Del()) | ast.Attribute(inner):
            while isinstance(inner, ast.Subscript):
                inner = inner.value
            return inner.id if isinstance(inner, ast.Name) else None
    return None
