"""Checks the form of each field of a document, and gives it in its one clean spelling."""

from __future__ import annotations

import keyword
import math
import re
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from ..core.dtypes import DType
from ..graph.host_scalars import EXACT_IN_F32, rounding_as_float, unfit_for_i64
from ..language.faults import Fault, in_field, quote, suggest
from ..language.limits import MAX_COMBINATIONS, MAX_ELEMENTS, MAX_NESTING, MAX_SPEC_BYTES, MAX_TENSORS, check_limit
from .document import normal_text
from .names import identifier

KEYS = ("name", "inputs", "scalars", "sizes", "layouts", "math", "batch_invariant", "program", "updates", "outputs")

_EXAMPLES = {
    "inputs": 'inputs: {x: "f32[N]"}',
    "scalars": "scalars: {eps: 1.0e-6}",
    "sizes": "sizes: {H: 4096, T: [1, 64]}",
    "layouts": "layouts: {x: {strides: [2*H, 1], offset: 0}}",
    "program": "program: y = 2 * x",
    "outputs": "outputs: [y], or updates: [x] for an input that the program writes to",
}
_CALL_KEYWORDS = ("out", "stream", "options")
_NO_SEPARATOR = "write a number with no thousands separator"


def clean_document(document: object, overrides: object) -> dict[str, Any]:
    if not isinstance(document, Mapping):
        raise Fault(f"a spec is a mapping with inputs, a program and outputs, but this is {quote(document)}")
    _check_size(document)
    _check_keys(document, KEYS)
    clean: dict[str, Any] = {}
    for key in KEYS:
        with in_field(key):
            value = _CLEANERS[key](document[key]) if document.get(key) is not None else None
            if key == "sizes" and overrides is not None:
                _check_size(overrides)
                value = {**(value or {}), **_entries("sizes", overrides, _override)}
            if not value and (key in ("inputs", "program") or (key == "outputs" and "updates" not in clean)):
                raise Fault(f"the spec has no {key}", f"add, for example, {_EXAMPLES[key]}")
            if value:
                clean[key] = value
    _check_together(clean)
    return clean


def _check_size(document: object) -> None:
    """Measure by a walk that stops early: a Python object may share its parts, or hold itself."""
    size, stack = 0, [(document, 1)]
    while stack:
        value, depth = stack.pop()
        if isinstance(value, Mapping | list | tuple):
            check_limit(depth, MAX_NESTING, "the nesting is at least {} deep")
            size += len(value)
            if size <= MAX_SPEC_BYTES:
                items = [*value, *value.values()] if isinstance(value, Mapping) else value
                stack += [(item, depth + 1) for item in items]
        elif isinstance(value, str):
            size += len(value if len(value) > MAX_SPEC_BYTES else value.encode(errors="replace"))
        check_limit(size, MAX_SPEC_BYTES, "the spec has at least {} bytes")


def _check_keys(mapping: Mapping[Any, Any], valid: tuple[str, ...]) -> None:
    for key in mapping:
        if key not in valid:
            fault = Fault(f"unknown key {quote(key)}")
            fault.hint = suggest(key if isinstance(key, str) else "", valid, f"the keys are {', '.join(valid)}")
            raise fault


def _check_together(clean: dict[str, Any]) -> None:
    check_limit(len(clean["inputs"]) + len(clean.get("outputs", ())), MAX_TENSORS, "the op has {} tensors")
    with in_field("sizes"):
        lists = [len(value) for value in clean.get("sizes", {}).values() if isinstance(value, list)]
        check_limit(math.prod(lists), MAX_COMBINATIONS, "the sizes make {} combinations")
        check_limit(len(lists), MAX_TENSORS, "there are {} dynamic sizes")
    declared: dict[str, str] = {}
    for key in ("inputs", "scalars", "sizes"):
        for name in clean.get(key, ()):
            if identifier(name) in declared or (key == "scalars" and name in _CALL_KEYWORDS):
                with in_field(f"{key}.{name}"):
                    owner = declared.get(identifier(name))
                    taken = f"is already declared under {owner}" if owner else "is a keyword of every kernel call"
                    raise Fault(f"{quote(name)} {taken}", "choose another name")
            declared[identifier(name)] = key
    for name in clean.get("updates", ()):
        if name not in clean["inputs"]:
            with in_field("updates"):
                hint = suggest(name, clean["inputs"], "list a result under outputs")
                raise Fault(f"{quote(name)} is not an input, so it cannot be updated", hint)
    for name in clean.get("layouts", ()):
        if name not in clean["inputs"]:
            with in_field(f"layouts.{name}"):
                raise Fault(f"{quote(name)} is not an input", suggest(name, clean["inputs"], "outputs are contiguous"))


def _name(value: object) -> str:
    if isinstance(value, bool):
        raise Fault(f"{value} is not a name", "a YAML 1.1 reader turns on, off, yes and no into bools: quote the name")
    if not isinstance(value, str) or not value.strip().isidentifier():
        raise Fault(f"{quote(value)} is not a name", _name_hint(value))
    if keyword.iskeyword(identifier(value.strip())):
        raise Fault(f"{quote(value)} is a Python keyword, so a program cannot use it", f"write {value.strip()}_")
    return value.strip()


def _name_hint(value: object) -> str:
    if value is None:
        return "YAML reads null and ~ as nothing: quote the name"
    if isinstance(value, str) and re.fullmatch(r"\d{3}", value):
        return _NO_SEPARATOR
    if isinstance(value, str) and re.search("[:=]", value):
        return "write name: value, with a space after the colon"
    return "use letters, digits and _, and start with a letter"


def _entries(key: str, value: object, clean: Callable[[Any], Any]) -> dict[str, Any]:
    """A mapping by name. A list of such mappings, as in `- x: f32[N]`, will do."""
    parts = value if isinstance(value, list | tuple) else [value]
    entries: dict[str, Any] = {}
    for part in parts:
        if not isinstance(part, Mapping):
            raise Fault(f"expected a mapping from names to values, got {quote(part)}", f"write {_EXAMPLES[key]}")
        for written, item in part.items():
            name = _name(written)
            with in_field(f"{key}.{name}"):
                if name in entries:
                    raise Fault(f"repeated key {quote(name)}", "give it once")
                entries[name] = clean(item)
    return entries


def _label(value: object) -> str:
    if isinstance(value, Mapping | list | tuple) or (isinstance(value, int) and abs(value) > 10**100):
        raise Fault(f"the name must be text, not {quote(value)}", "put it in quotes")
    return re.sub("[\0\ud800-\udfff]", "\ufffd", str(value))


def _type(value: object) -> str:
    if not isinstance(value, str):
        raise Fault(f"expected a type, got {quote(value)}", "write it like bf16[T, H], or f32[] for one number")
    return " ".join(value.split())


def _number(value: object) -> float | None:
    if isinstance(value, str):
        value = re.sub(r"\.(?=inf|nan)", "", value.lower().replace("\u2212", "-"))
    try:
        return float(value) if isinstance(value, str | Real) and not isinstance(value, bool) else None
    except (ValueError, OverflowError):
        return None


def _scalar(value: object) -> float | str | dict[str, Any]:
    """A float scalar is its default alone, and an integer one a mapping."""
    if not isinstance(value, Mapping):
        return _float_default(value)
    _check_keys(value, ("type", "default"))
    kind = str(value.get("type", "f64")).strip().lower()
    if kind not in (*DType.I64.names, "int", *DType.F64.names, "float"):
        hint = "write i64 or f64; like a Python number, it takes the type of the tensors that it meets"
        raise Fault(f"a scalar cannot have the type {quote(value['type'])}", hint)
    if value.get("default") is None:
        raise Fault("the scalar has no default", f"write {{type: {kind}, default: 0}}")
    if kind in (*DType.F64.names, "float"):
        return _float_default(value["default"])
    return {"type": "i64", "default": _integer_default(value["default"])}


def _integer_default(value: object) -> int:
    if isinstance(value, str) and re.fullmatch(r"\s*[-+]?(\d{1,300}|0[xX][\da-fA-F]{1,300})\s*", value):
        value = int(value, 16 if "x" in value.lower() else 10)
    number = int(value) if isinstance(value, Integral) and not isinstance(value, bool) else _number(value)
    if number is None:
        raise Fault(f"a default must be a number, not {quote(value)}", "write it like 0 or -1")
    if why := unfit_for_i64(number):
        raise Fault(f"this scalar {why}")
    return int(number)


def _float_default(value: object) -> float | str:
    number = _number(value)
    if number is None:
        raise Fault(f"a default must be a number, not {quote(value)}", "write it like 0.5 or 1e-6")
    if isinstance(value, Integral) or (isinstance(value, str) and re.fullmatch(r"\s*[-+]?\d{1,300}\s*", value)):
        if rounding := rounding_as_float(int(value)):
            raise Fault(f"this scalar {rounding}")
        if abs(number) > EXACT_IN_F32:
            return int(value)  # kept an integer, to be refused if the program would round it
    return number if math.isfinite(number) else str(number)  # JSON has no infinity


def _whole(value: object) -> int:
    number = value if isinstance(value, Integral) and not isinstance(value, bool) else _number(value)
    if isinstance(value, str) and (power := re.fullmatch(r"\s*(\d{1,3}) ?\*\* ?(\d{1,3})\s*", value)):
        number = int(power[1]) ** int(power[2])
    if number is None or number % 1 or number < 0:
        hint = "write digits alone for a fixed size, or a list such as [1, 64] for a dynamic one"
        raise Fault(f"a size must be a whole number, 0 or more, not {quote(value)}", hint)
    check_limit(int(number), MAX_ELEMENTS, "the size is {}")
    return int(number)


def _size(value: object) -> int | list[int]:
    if not isinstance(value, list | tuple):
        return _whole(value)
    if not value:
        raise Fault("a dynamic size needs at least one value to be tuned at")
    for item in value[1:]:
        if isinstance(item, str) and re.fullmatch(r"0\d\d", item.strip()):
            raise Fault(f"{quote(item)} looks like the end of a number that a comma has split", _NO_SEPARATOR)
    return list(dict.fromkeys(map(_whole, value)))


def _override(value: object) -> int | list[int]:
    """Also as a command line gives it."""
    if isinstance(value, str) and ("," in value or "[" in value):
        value = [part for part in value.strip().removeprefix("[").removesuffix("]").split(",") if part.strip()]
    return _size(value)


def _dimension(value: object) -> int | str:
    if isinstance(value, str):
        return " ".join(value.split())
    if isinstance(value, bool) or not isinstance(value, Real) or value % 1:
        raise Fault(f"expected an integer or an expression of sizes, got {quote(value)}")
    check_limit(abs(whole := int(value)), MAX_ELEMENTS, "a stride or offset is {}")  # type: ignore[call-overload]
    return whole


def _layout(value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise Fault(f"expected strides and an offset, got {quote(value)}", f"write {_EXAMPLES['layouts']}")
    _check_keys(value, ("strides", "offset"))
    layout: dict[str, Any] = {}
    if (strides := value.get("strides")) is not None:
        if not isinstance(strides, list | tuple):
            raise Fault(f"strides must be a list, not {quote(strides)}")
        layout["strides"] = [_dimension(stride) for stride in strides]
    if value.get("offset") is not None:
        layout["offset"] = _dimension(value["offset"])
    return layout


def _math(value: object) -> str:
    mode = value.strip().lower() if isinstance(value, str) else ""
    if mode not in ("precise", "fast"):
        raise Fault(f"math must be precise or fast, not {quote(value)}", suggest(mode, ("precise", "fast")))
    return mode


def _flag(value: object) -> bool:
    word = str(value).strip().lower() if isinstance(value, bool | str) else ""
    if word not in ("true", "false", "yes", "no", "on", "off"):
        raise Fault(f"batch_invariant must be true or false, not {quote(value)}")
    return word in ("true", "yes", "on")


def _program(value: object) -> str:
    lines: Sequence[Any] = value if isinstance(value, list | tuple) else [value]
    for number, line in enumerate(lines, 1):
        if line is not None and not isinstance(line, str):
            hint = "YAML splits a line at ': ', so quote it, or use `program: |`" if isinstance(line, Mapping) else ""
            raise Fault(f"a program is text, but line {number} is {quote(line)}", hint)
    text = "\n".join(normal_text(line or "").removesuffix("\n") for line in lines)
    return text + "\n" if text.strip() else ""


def _names(key: str, value: object) -> list[str]:
    if isinstance(value, str):  # also as a Python tuple
        value = value.strip().removeprefix("(").removesuffix(")").rstrip().removesuffix(",").split(",")
    items = value if isinstance(value, list | tuple) else [value]
    if isinstance(value, Mapping):
        raise Fault(f"{key} is a list of names; their types follow from the program", f"write {key}: [y]")
    check_limit(len(items), MAX_TENSORS, "the op has at least {} tensors")
    outputs = [_name(item) for item in items]
    for position, name in enumerate(outputs):
        if name in outputs[:position]:
            hint = f"for a second copy, assign {name}2 = {name} and list that" if key == "outputs" else "list it once"
            raise Fault(f"{quote(name)} is listed twice", hint)
    return outputs


_CLEANERS: dict[str, Callable[[Any], Any]] = {
    "name": _label,
    "inputs": lambda value: _entries("inputs", value, _type),
    "scalars": lambda value: _entries("scalars", value, _scalar),
    "sizes": lambda value: _entries("sizes", value, _size),
    "layouts": lambda value: _entries("layouts", value, _layout),
    "math": _math,
    "batch_invariant": _flag,
    "program": _program,
    "updates": lambda value: _names("updates", value),
    "outputs": lambda value: _names("outputs", value),
}
