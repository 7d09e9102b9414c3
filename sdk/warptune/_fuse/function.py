"""The decorator, and the way from a call to its kernel.

A warm call runs generated functions, since loops over the arguments would cost more than the launch:

    def norm(x, w=None, eps=1e-6):
        return by_types[type(x), type(w), type(eps)](x, w, eps)

    def dispatch(a0, a1, a2):  # for a CuPy array, None and a float
        return runners[a0.dtype, a0.shape](a0, a1, a2)

The runner passes the arrays and the scalars to its kernel, and tries the kernel's latest shortcut itself.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, overload

from warptune_compiler.core.errors import ArgumentError, SpecError

from .._calls.watchers import watchers
from .._sources.source import Source, check_source
from .specs import Fitted, FunctionSpecs, is_array, is_number

F = TypeVar("F", bound=Callable[..., Any])
Runner = Callable[..., Any]

MAX_RUNNERS = 8192  # a table starts again when it is full, which costs a few checks and no compilation

_WRAPPER = """
def fused{signature}:
    if "torch._dynamo" in _fuse_modules and _fuse_modules["torch"].compiler.is_dynamo_compiling():
        return _fuse_traced({token}, {values})
    return _fuse_by_types[({types})]({values})
"""
_DISPATCH = """
def dispatch({values}):
    key = ({key})
    return (runners.get(key) or learn(key, ({values})))({values})
"""
_RUNNER = """
def run({values}):
    try:
        if quick and not watchers and (found := first._shortcut(({inputs}), None, None, {{{scalars}}})) is not None:
            return {result}(found)
        return {result}(first({arguments}))
    except declined:
        pass
    return {result}(second({arguments}))
"""


@overload
def fuse(function: F, /) -> F: ...
@overload
def fuse(*, math: str = "precise", batch_invariant: bool = False, source: Source = None) -> Callable[[F], F]: ...
def fuse(
    function: Any = None, /, *, math: str = "precise", batch_invariant: bool = False, source: Source = None
) -> Any:
    """Run a function written in the spec language as one op, on PyTorch or CuPy arrays.

        @warptune.fuse
        def scale(x, w=None, factor=2.0):
            return x * factor if w is None else x * w

    The function is read, never called. It gets a spec for each combination of dtypes, ranks, last dimensions and None
    arguments; its attribute `specs` lists them. `source` is where schedules come from: a URL, a Client or a bundle.
    """
    check_source(source)
    if math not in ("precise", "fast") or not isinstance(batch_invariant, bool):
        raise SpecError('@warptune.fuse takes math="precise" or "fast", and batch_invariant=True or False')
    fields: dict[str, Any] = {"math": math} if math != "precise" else {}
    fields |= {"batch_invariant": True} if batch_invariant else {}

    def decorate(function: Any) -> Any:
        return _wrapper(function, FunctionSpecs(function, fields, source))

    return decorate if function is None else decorate(function)


def _wrapper(function: Callable[..., Any], specs: FunctionSpecs) -> Callable[..., Any]:
    """A plain function, so that Python binds its arguments and torch.compile traces it."""
    bare = [p.replace(default=p.empty, annotation=p.empty) for p in specs.signature.parameters.values()]
    values, types = _listed(specs.names), _listed([f"_fuse_type({name})" for name in specs.names])
    text = _WRAPPER.format(signature=inspect.Signature(bare), token=specs.token, values=values, types=types)
    scope = {"_fuse_type": type, "_fuse_modules": sys.modules, "_fuse_traced": _traced}
    fused: Any = _define(text, scope | {"_fuse_by_types": _Dispatchers(specs)})
    fused.__defaults__, fused.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    functools.update_wrapper(fused, function)
    fused.specs, fused._specs = specs.specs, specs
    return fused


def _traced(token: int, *values: Any) -> Any:
    from .pytorch import call_in_graph

    return call_in_graph(token, *values)


class _Dispatchers(dict[tuple[type, ...], Runner]):
    """By the types of the arguments. Each has a key that holds all else that the choice of a runner depends on."""

    def __init__(self, specs: FunctionSpecs) -> None:
        self._specs, self._values = specs, _listed([f"a{i}" for i in range(len(specs.names))])

    def __missing__(self, types: tuple[type, ...]) -> Runner:
        torch, specs = sys.modules.get("torch"), self._specs
        tensors = [i for i, kind in enumerate(types) if torch and issubclass(kind, torch.Tensor)]
        if torch and any(types[i] not in (torch.Tensor, torch.nn.Parameter) for i in tensors):
            from .pytorch import call_traced

            self[types] = lambda *values: call_traced(specs, values)  # fake tensors and the like
            return self[types]
        key, fixed = [], frozenset(specs.fixed)
        for i, (name, kind) in enumerate(zip(specs.names, types, strict=True)):
            if is_array(kind):
                key += [f"a{i}.dtype", f"a{i}.shape"]
            elif kind is not type(None) and (name in fixed or not is_number(kind)):
                key.append(f"a{i}" if kind in (int, bool, str) else f"repr(a{i})")  # unlike ==, it tells 1 from 1.0
        runners: dict[Any, Runner] = {}

        def learn(key: Any, values: Sequence[Any]) -> Runner:
            runner = self._runner(specs.fitted(values), values, bool(tensors))
            if specs.fixed != fixed:  # the key leaves out a number that now matters
                self.pop(types, None)
            else:
                if len(runners) >= MAX_RUNNERS:
                    runners.clear()
                runners[key] = runner
            return runner

        scope = {"runners": runners, "learn": learn, "is_grad_enabled": torch and torch.is_grad_enabled}
        if tensors:
            wanted = " or ".join(f"a{i}.requires_grad" for i in tensors)
            key += [f"a{tensors[0]}.is_cuda", f"is_grad_enabled() and ({wanted})"]
        self[types] = dispatch = _define(_DISPATCH.format(values=self._values, key=_listed(key)), scope)
        return dispatch

    def _runner(self, fitted: Fitted, values: Sequence[Any], on_tensors: bool) -> Runner:
        """It takes the function's arguments, and passes on the kernel's."""
        arrays = [values[position] for position in fitted.inputs]
        scope: dict[str, Any] = {"first": fitted.kernel, "declined": (), "result": fitted.result}
        if on_tensors:
            from .pytorch import call_op, needs_op

            through_op = functools.partial(call_op, fitted)
            # A kernel declines under a tracer or a transform. If an argument is wrong, the op says so again.
            scope |= {"first": through_op} if needs_op(arrays) else {"declined": ArgumentError, "second": through_op}
        elif isinstance(arrays[0], getattr(sys.modules.get("numpy"), "ndarray", ())):
            scope["first"] = fitted.kernel.emulate
        scope |= {"quick": scope["first"] is fitted.kernel and bool(fitted.spec.op.outputs), "watchers": watchers}
        inputs = _listed([f"a{i}" for i in fitted.inputs])
        scalars = _listed([f"{name!r}: a{i}" for name, i in fitted.scalars.items()])
        arguments = inputs + _listed([f"{name}=a{i}" for name, i in fitted.scalars.items()])
        is_as_returned = fitted.returned is None or (len(fitted.returned) > 1 and all(fitted.returned))
        result = "" if is_as_returned else "result"
        text = _RUNNER.format(values=self._values, inputs=inputs, scalars=scalars, arguments=arguments, result=result)
        return _define(text, scope)


def _listed(items: Sequence[str]) -> str:
    return "".join(f"{item}, " for item in items)


def _define(text: str, scope: Mapping[str, Any]) -> Runner:
    """The function that the text defines. The text holds only our own words and the names of parameters."""
    defined: dict[str, Any] = {}
    exec(_compiled(text), dict(scope), defined)
    (function,) = defined.values()
    return function


@functools.lru_cache(maxsize=256)
def _compiled(text: str) -> Any:
    return compile(text, "<warptune.fuse>", "exec")
