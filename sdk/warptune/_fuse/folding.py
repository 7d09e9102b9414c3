"""A function's body for given constant arguments.

    y = x * 2                                 with w=None     y = x * 2
    return y if w is None else y * w          ->              return y

A branch that the constants do not decide is left for the parser to refuse.
"""

from __future__ import annotations

import ast
import copy
import operator
from collections.abc import Callable, Mapping
from typing import Any

_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    **{ast.Is: operator.is_, ast.IsNot: operator.is_not, ast.Eq: operator.eq, ast.NotEq: operator.ne},
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
    **{ast.In: lambda item, items: item in items, ast.NotIn: lambda item, items: item not in items},
}
_UNKNOWN = object()


def folded(body: list[ast.stmt], constants: Mapping[str, object], ranks: Mapping[str, int]) -> list[ast.stmt]:
    """`ranks` are those of the array arguments, for `x.ndim`."""
    return _Folder(constants, ranks).block(copy.deepcopy(body))


class _Folder(ast.NodeTransformer):
    def __init__(self, constants: Mapping[str, object], ranks: Mapping[str, int]) -> None:
        self._constants = {name: ast.parse(repr(value), mode="eval").body for name, value in constants.items()}
        self._ranks = dict(ranks)

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        kept: list[ast.stmt] = []
        for statement in statements:
            if isinstance(statement, ast.If) and (test := _value(self.visit(statement.test))) is not _UNKNOWN:
                kept += self.block(statement.body if test else statement.orelse)
            else:
                kept.append(self._statement(statement))
            if kept and isinstance(kept[-1], ast.Return):
                break
        return kept

    def _statement(self, statement: ast.stmt) -> ast.stmt:
        match statement:
            case ast.AugAssign(target=ast.Name(id=name), op=op, value=value) if name in self._constants:
                value = ast.BinOp(ast.Name(name, ast.Load()), op, value)
                statement = ast.copy_location(ast.Assign([statement.target], value), statement)
        statement = self.visit(statement)
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self._constants.pop(node.id, None)
                self._ranks.pop(node.id, None)
        if isinstance(statement, ast.Assign):
            for target in statement.targets:
                self._remember(target, statement.value)
        return statement

    def _remember(self, target: ast.expr, value: ast.expr) -> None:
        match target, value:
            case ast.Name(id=name), ast.Constant(value=None | bool()):
                self._constants[name] = value
            case ast.Tuple(elts=targets) | ast.List(elts=targets), ast.Tuple(elts=items) | ast.List(elts=items):
                if not any(isinstance(node, ast.Starred) for node in (*targets, *items)):
                    for pair in zip(targets, items, strict=False):
                        self._remember(*pair)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._constants.get(node.id, node) if isinstance(node.ctx, ast.Load) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.attr == "ndim" and node.value.id in self._ranks:
            return ast.Constant(self._ranks[node.value.id])
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        test = _value(node.test)
        return node if test is _UNKNOWN else node.body if test else node.orelse

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) > 1:
            return node
        (sign,), left, right = node.ops, _value(node.left), _value(node.comparators[0])
        # Whatever is None is known to be, so an unknown value is not.
        if _UNKNOWN in (left, right) and not (None in (left, right) and isinstance(sign, ast.Is | ast.IsNot)):
            return node
        try:
            return ast.Constant(_COMPARISONS[type(sign)](left, right))
        except TypeError:
            return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        value = _value(node.operand)
        return ast.Constant(not value) if isinstance(node.op, ast.Not) and value is not _UNKNOWN else node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        for operand in node.values[:-1]:
            if (value := _value(operand)) is _UNKNOWN:
                return node
            if bool(value) == isinstance(node.op, ast.Or):
                return operand
        return node.values[-1]


def _value(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return _UNKNOWN
