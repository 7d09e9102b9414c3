"""Defines custom ops, and keeps one kernel behind each name."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
import torch._inductor.config

from warptune_compiler.core.errors import ArgumentError

from .._calls.arguments import scalar_value
from .._calls.dispatch import Dispatcher
from .autograd import Derivative, NoSecondDerivative, attach_autograd
from .backward import BackwardKernel
from .signature import OpSchema, qualified_name

_SYMBOLIC = (torch.SymFloat, torch.SymInt, torch.SymBool)
_registered: dict[str, _CustomOp] = {}


def register(
    kernel: Dispatcher,
    name: str | None = None,
    inplace: Mapping[str, str] | None = None,
    backward: Any = None,
    *,
    is_backward: bool = False,
    swap: bool = True,
) -> Any:
    """The op of this name, defined if it is new. With `swap`, an op that exists takes these kernels' schedules."""
    op = kernel._op
    schema = OpSchema(op, inplace or {})
    if schema.written and backward is not None:
        raise ArgumentError("PyTorch has no autograd for in-place custom ops; give inplace= or backward=, not both")
    if op.updates and backward is not None:
        raise ArgumentError(f"PyTorch has no autograd for a custom op that updates its inputs, as {op.name} does")
    wiring = None if backward is None else BackwardKernel(op, backward)
    role = "backward" if is_backward else wiring and wiring.meaning
    # Of all that a compiled graph may hold of this op. Schedules are found at each call, so they are left out.
    digest = hashlib.sha256(repr((op.key, schema.text(), op.scalars, schema.written, role)).encode()).hexdigest()[:12]
    if name is None:
        name = f"op_{'_'.join(re.findall(r'[A-Za-z0-9]+', op.name))[:40]}_{digest}"
    name = qualified_name(name)
    entry = _registered.get(name)
    if entry is not None and entry.digest != digest:
        raise ArgumentError(f"{name} is already registered as a different op; choose another name")
    derivative: Derivative | None = NoSecondDerivative(op.name) if is_backward else None
    if wiring is not None:
        wiring.op, derivative = register(wiring.kernel, is_backward=True, swap=swap), wiring
    if entry is None:
        entry = _registered[name] = _CustomOp(name, digest, kernel, schema, derivative)
    elif not swap:
        return entry.op
    entry.kernel = kernel
    entry.recipe = partial(register, kernel, name, inplace, backward, is_backward=is_backward, swap=False)
    return entry.op


def _unpickle(recipe: Callable[[], Any], as_packet: bool) -> Any:
    return recipe().overloadpacket if as_packet else recipe()


class _CustomOp:
    """The op that users see. If it has scalars, a second op takes them as CPU tensors while they are traced.

    torch.compile can keep a float variable only as a tensor: given to a custom op as a number, each value recompiles.
    """

    recipe: Callable[[], Any]  # registers this op in another process

    def __init__(
        self, name: str, digest: str, kernel: Dispatcher, schema: OpSchema, derivative: Derivative | None
    ) -> None:
        self.name, self.digest, self.kernel, self._schema = name, digest, kernel, schema
        self._names = {word: scalar.name for word, scalar in zip(schema.keywords, schema.op.scalars, strict=True)}
        namespace, short = name.split("::")
        space = getattr(torch.ops, namespace)
        if type(space) is not type(torch.ops.aten) or hasattr(space, short):
            raise ArgumentError(f"PyTorch already has something named {name}; choose another name")

        def define(short: str, text: str, *tags: Any) -> Any:
            self._library.define(short + text, tags=(torch.Tag.pt2_compliant_tag, *tags))
            self._library.impl(short, torch.compiler.disable(self._run), "CompositeExplicitAutograd")
            torch.library.register_fake(f"{namespace}::{short}", self._fake, lib=self._library)
            op = getattr(space, short).default
            attach_autograd(self._library, op, schema, derivative)
            return op

        try:
            self._library = torch.library.Library(namespace, "FRAGMENT")  # the ops last as long as this does
            self.op = define(short, schema.text())
            if schema.keywords:  # a CUDA graph would replay the scalars that it captured
                self._with_tensors = define(f"{short}_{digest}_varying", schema.text(True), torch.Tag.cudagraph_unsafe)
        except (RuntimeError, ValueError) as error:
            raise ArgumentError(f"PyTorch refused to register {name}: {error}") from None
        for face, as_packet in ((self.op, False), (self.op.overloadpacket, True)):
            face.__reduce_ex__ = lambda protocol, as_packet=as_packet: (_unpickle, (self.recipe, as_packet))
            if schema.keywords:
                face._op = self._checking_scalars(face._op)
        torch.jit._builtins._register_builtin(self.op.overloadpacket._op, name)  # how torch.jit.script finds an op
        self._key_compiled_graphs()

    def _checking_scalars(self, enter: Callable[..., Any]) -> Callable[..., Any]:
        """Goes before PyTorch's dispatcher, which would round an integer, and make a traced number a constant."""
        schema = self._schema
        integers = {word for word, s in zip(schema.keywords, schema.op.scalars, strict=True) if not s.dtype.is_float}

        def call(*inputs: Any, **keywords: Any) -> Any:
            for word, value in keywords.items():
                if type(value) is not float or word in integers:
                    break
            else:
                return enter(*inputs, **keywords)
            tensors = {}
            for position, word in enumerate(schema.keywords):
                if isinstance(value := keywords.get(word), (torch.Tensor, *_SYMBOLIC)):
                    tensors[schema.tensor_keywords[position]] = _as_tensor(keywords.pop(word))
                elif value is not None and not torch.overrides.is_tensor_like(value):  # as torch.fx's proxies are
                    keywords[word] = scalar_value(schema.op, position, value)
            return self._with_tensors(*inputs, **tensors, **keywords) if tensors else enter(*inputs, **keywords)

        call.__doc__ = enter.__doc__
        return call

    def _run(self, /, *arguments: Any, **keywords: float | None) -> Any:
        schema, op = self._schema, self._schema.op
        inputs, written = arguments[: len(op.inputs)], schema.written
        out = tuple(inputs[written[i]] if i in written else None for i in range(len(op.outputs))) if written else None
        scalars = {self._names[word]: value for word, value in keywords.items() if value is not None}
        if len(arguments) > len(inputs):
            scalars |= {op.scalars[i].name: tensor.item() for i, tensor in schema.scalars(arguments, {}).items()}
        on_cpu = inputs and not inputs[0].is_cuda and all(tensor.is_cpu for tensor in inputs)
        outputs = (self.kernel.emulate if on_cpu else self.kernel)(*inputs, out=out, **scalars)
        return schema.pack(outputs if len(op.outputs) > 1 else (outputs,))

    def _fake(self, /, *arguments: Any, **keywords: float | None) -> Any:
        self._key_compiled_graphs()  # again, since each thread has its own settings, and a program may replace them
        return self._schema.empty_outputs(arguments[: len(self._schema.op.inputs)])

    def _key_compiled_graphs(self) -> None:
        """PyTorch's disk caches know an op by its name alone. This setting adds to their keys, for such a purpose."""
        config = torch._inductor.config
        if not self.name.endswith(self.digest):
            keys = config.unsafe_marked_cacheable_functions | {self.name: self.digest}
            config.unsafe_marked_cacheable_functions = dict(sorted(keys.items()))


def _as_tensor(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value
    if isinstance(value, torch.SymFloat):  # arithmetic is the one use of a float that torch.compile keeps variable
        return torch.ones((), dtype=torch.float64, device="cpu") * value
    return torch.scalar_tensor(value, dtype=torch.int64, device="cpu")
