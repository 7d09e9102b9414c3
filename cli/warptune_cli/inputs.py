"""From SPEC arguments to specs. An argument is a spec file, a folder, a Python file or a stored op's key."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import warptune
from warptune import ArgumentError, ServiceError, Spec, SpecError

from .connection import open_client

SPEC_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class NamedSpec:
    """`origin` is the file or key that gave the spec, or the error."""

    origin: str
    spec: Spec | SpecError


def read_specs(
    arguments: Sequence[str], sizes: Sequence[str] | None, server: str | None, db: str | None
) -> list[NamedSpec]:
    """A bad file does not hide the others. Among several specs, an override applies to those that have that size."""
    overrides = _overrides(sizes or ())
    if len(arguments) == 1 and not holds_several(arguments[0]):
        return [_attempt(arguments[0], _source(arguments[0], server, db), overrides)]
    found = [named for argument in arguments for named in _expand(argument, server, db)]
    declared = [named.spec.document.get("sizes", {}) if isinstance(named.spec, Spec) else None for named in found]
    for name in overrides:
        if None not in declared and not any(name in own for own in declared if own):
            raise ArgumentError(f"--size gives {name}, but no spec has that size")
    for position, (named, own) in enumerate(zip(found, declared, strict=True)):
        if changes := {name: value for name, value in overrides.items() if name in (own or ())}:
            found[position] = _attempt(named.origin, named.spec, changes)
    return found


def load_specs(arguments: Sequence[str], sizes: Sequence[str] | None, server: str | None, db: str | None) -> list[Spec]:
    """All of them, or an error that names each bad one."""
    found = [named.spec for named in read_specs(arguments, sizes, server, db)]
    if errors := [str(spec) for spec in found if isinstance(spec, SpecError)]:
        raise SpecError("\nerror: ".join(errors))
    return [spec for spec in found if isinstance(spec, Spec)]


def load_spec(argument: str, sizes: Sequence[str] | None, server: str | None, db: str | None) -> Spec:
    spec, *others = load_specs([argument], sizes, server, db)
    if others:
        raise ArgumentError(f"{argument} holds {len(others) + 1} ops, and this command takes one")
    return spec


def holds_several(argument: str) -> bool:
    """Whether it is a folder or a Python file, however many ops it has."""
    return os.path.isdir(os.path.expanduser(argument)) or argument.lower().endswith(".py")


def _overrides(sizes: Sequence[str]) -> dict[str, str]:
    overrides: dict[str, str] = {}
    for text in sizes:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise ArgumentError(f"--size takes NAME=VALUE, as in H=8192 or T=1,64, not {text[:60]!r}")
        if name in overrides:
            raise ArgumentError(f"--size gives {name} twice; for several values write {name}=1,64")
        overrides[name] = value
    return overrides


def _expand(argument: str, server: str | None, db: str | None) -> list[NamedSpec]:
    try:
        if not holds_several(argument):
            return [_attempt(argument, _source(argument, server, db), {})]
        if os.path.isdir(folder := os.path.expanduser(argument)):
            found = list(_in_folder(Path(folder)))
            nothing = f"the folder has no spec file ({', '.join(SPEC_SUFFIXES)})"
        else:
            found = [NamedSpec(argument, spec) for spec in warptune.read_ops(argument)]
            nothing = "the file has no @warptune.op; for `fuse` and `torch.compile`, warptune.record writes spec files"
        return found or [NamedSpec(argument, SpecError(f"{argument}: {nothing}"))]
    except SpecError as error:
        return [NamedSpec(argument, error)]


def _in_folder(folder: Path) -> Iterator[NamedSpec]:
    """Subfolders too, in order of name, without hidden files."""
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        yield NamedSpec(str(folder), SpecError(f"{folder}: cannot read the folder: {error.strerror}"))
        return
    for path in paths:
        if os.path.isdir(path):
            yield from () if path.is_symlink() else _in_folder(path)
        elif path.suffix.lower() in SPEC_SUFFIXES:
            named = _attempt(str(path), str(path), {})
            if isinstance(named.spec, Spec) and "name" not in named.spec.document:  # or all would be called "op"
                yield NamedSpec(str(path), Spec({"name": path.stem, **named.spec.document}, origin=str(path)))
            elif isinstance(named.spec, Spec) or not _is_other_json(path):
                yield named


def _is_other_json(path: Path) -> bool:
    """Such as a bundle or a model's configuration, kept beside the specs."""
    try:
        document = json.loads(path.read_bytes()) if path.suffix.lower() == ".json" else {"program": ""}
    except (OSError, ValueError, RecursionError):
        return False
    return not isinstance(document, dict) or document.keys().isdisjoint(("program", "inputs", "outputs"))


def _source(argument: str, server: str | None, db: str | None) -> str | Spec | SpecError:
    """A file wins over a key of the same spelling."""
    if os.path.lexists(argument) or not re.fullmatch("[0-9a-fA-F]{1,32}", argument):
        return argument
    with open_client(server, db) as client:
        try:
            op = client.op(argument)
            return Spec(client.op(op["op"], op["names"][0])["spec"], origin=argument)
        except ServiceError as error:
            if getattr(error, "status", None) == 404:
                return SpecError(f"{argument}: there is no such file, and no stored op has such a key")
            raise


def _attempt(origin: str, source: str | Spec | SpecError, sizes: dict[str, str]) -> NamedSpec:
    try:
        if isinstance(source, Spec):
            source = Spec(source.document, sizes, origin=origin)
        return NamedSpec(origin, Spec.load(source, sizes) if isinstance(source, str) else source)
    except SpecError as error:
        return NamedSpec(origin, error)
