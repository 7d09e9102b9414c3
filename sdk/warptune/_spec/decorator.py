"""Specs written as Python functions. The function's source is read; it is never called."""

from __future__ import annotations

import ast
import inspect
import itertools
from collections.abc import Callable, Mapping
from typing import Any, overload

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.errors import SpecError

from .spec import Spec


@overload
def op(function: Callable[..., Any], /) -> Spec: ...
@overload
def op(**fields: Any) -> Callable[[Callable[..., Any]], Spec]: ...
def op(function: Callable[..., Any] | None = None, /, **fields: Any) -> Any:
    """Make a `Spec` from a function written in the spec language.

        @warptune.op(sizes={"T": [1, 64], "H": 4096})
        def scale(x: "bf16[T, H]", factor=2.0):
            return x * factor

    Annotated parameters are inputs, those with defaults are scalars, and the returned values are the outputs.
    A scalar annotated "i64" is an exact integer.
    `fields` are other keys of a spec; `inputs=` and `scalars=` may replace the annotations and the defaults.
    """
    if function is None:
        return lambda function: _read_function(function, fields)
    return _read_function(function, fields)


def _read_function(function: Callable[..., Any], fields: Mapping[str, Any]) -> Spec:
    definition = definition_of(function, "op")
    origin = f"{function.__code__.co_filename}, function {definition.name}"
    parameters = inspect.signature(function).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.default is not inspect.Parameter.empty}
    return spec_from_definition(definition, defaults, fields, origin)


def spec_from_definition(
    definition: ast.FunctionDef, defaults: Mapping[str, Any], fields: Mapping[str, Any], origin: str
) -> Spec:
    """`defaults` are the values of the parameters that have one, and `fields` the decorator's keywords."""
    if "program" in fields:
        raise SpecError(f"{origin}: the function's body is the program; leave out program=")
    fields = {**fields, **_signature(definition, defaults, fields, origin)}
    return Spec(document_of(definition, fields, origin), origin=origin)


def document_of(definition: ast.FunctionDef, fields: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """The fields, with the function's name, program and outputs."""
    document = {"name": definition.name, **fields}
    statements = definition.body[1:] if ast.get_docstring(definition) is not None else definition.body
    if statements and ast.unparse(statements[-1]) in ("return", "return None") and "updates" in fields:
        statements = statements[:-1]
    if statements and isinstance(last := statements[-1], ast.Return) and last.value is not None:
        if "outputs" in fields and not isinstance(fields["outputs"], list | tuple | str):
            raise SpecError(f"{origin}: outputs= is a list of names")
        lines, document["outputs"] = _returned(last.value, definition, fields.get("outputs"), origin)
        statements = statements[:-1]
    elif "outputs" in fields or "updates" in fields:
        lines = []
    else:
        raise SpecError(
            f"{origin}: the function must end by returning its outputs, or list the inputs that it writes in updates="
        )
    document["program"] = "\n".join([*map(ast.unparse, statements), *lines])
    return document


def definition_of(function: Callable[..., Any], decorator: str) -> ast.FunctionDef:
    if not inspect.isfunction(function) or function.__name__ == "<lambda>":
        raise SpecError(f"@warptune.{decorator} takes a function written with def, and any options as keywords")
    try:
        source = inspect.getsource(function)
    except OSError:
        raise SpecError(f"Python has no source for {function.__name__}; define it in a file, or use a dict") from None
    # Unlike removing the indent, this copes with comments and strings that start further left.
    tree = ast.parse("if True:\n" + source if source[0].isspace() else source)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            return node
    raise SpecError(f"{function.__name__} must be a plain function")


def _signature(
    definition: ast.FunctionDef, defaults: Mapping[str, Any], fields: Mapping[str, Any], origin: str
) -> dict[str, Any]:
    arguments = definition.args
    if arguments.vararg or arguments.kwarg:
        raise SpecError(f"{origin}: an op has named parameters, not *args or **kwargs")
    if not all(isinstance(fields.get(section, {}), Mapping) for section in ("inputs", "scalars")):
        raise SpecError(f"{origin}: inputs= and scalars= are dicts, by name")
    declared, scalars = dict(fields.get("inputs", {})), dict(fields.get("scalars", {}))
    inputs = {}
    for argument in arguments.posonlyargs + arguments.args + arguments.kwonlyargs:
        name, annotation = argument.arg, argument.annotation
        if name in declared:
            inputs[name] = declared.pop(name)
        elif name in scalars or name in defaults:
            scalars[name] = _scalar(scalars.get(name, defaults.get(name)), defaults.get(name), annotation)
        elif annotation is None or ast.unparse(annotation) == "float":
            raise SpecError(f'{origin}: give {name} a type, as in {name}: "f32[N]", or a default if it is a scalar')
        else:
            inputs[name] = annotation.value if isinstance(annotation, ast.Constant) else ast.unparse(annotation)
    if declared:
        raise SpecError(f"{origin}: inputs= names {next(iter(declared))!r}, which is not a parameter")
    return {"inputs": inputs, "scalars": scalars}


def _scalar(declared: Any, default: Any, annotation: ast.expr | None) -> Any:
    """`n: "i64" = 0` is an integer scalar. `n: int = 0` is a float one, which the keys of stored ops rely on."""
    if isinstance(declared, Mapping):
        return {**declared, "default": declared.get("default", default)}
    is_integer = annotation is not None and ast.unparse(annotation).strip("'") in DType.I64.names
    return {"type": "i64", "default": declared} if is_integer else declared


def _returned(value: ast.expr, definition: ast.FunctionDef, given: Any, origin: str) -> tuple[list[str], list[str]]:
    """The assignment that names the returned values, if they need one, and their names."""
    values = value.elts if isinstance(value, ast.Tuple | ast.List) else [value]
    texts = [ast.unparse(value) for value in values]
    if given is None:
        taken = {node.id for node in ast.walk(definition) if isinstance(node, ast.Name)}
        taken |= {node.arg for node in ast.walk(definition) if isinstance(node, ast.arg)}
        fresh = (name for number in itertools.count() if (name := f"result{number or ''}") not in taken)
        names = [text if text in taken and text not in texts[:i] else next(fresh) for i, text in enumerate(texts)]
    else:
        names = [given] if isinstance(given, str) else [str(name) for name in given]
        if len(names) != len(values):
            raise SpecError(f"{origin}: outputs= has {len(names)} names, but the function returns {len(values)}")
    moves = {name: text for name, text in zip(names, texts, strict=True) if name != text}
    return [f"{', '.join(moves)} = {', '.join(moves.values())}"] if moves else [], names
