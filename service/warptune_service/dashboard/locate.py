"""Finds a spec's fault in the text as it was typed. The front end counts lines within the program."""

from __future__ import annotations

import re

import yaml

from warptune_compiler.core.errors import Problem
from warptune_compiler.language.limits import MAX_SPEC_BYTES

_PLACE = re.compile(r"\A(spec, )?(program )?line \d+, column \d+: |\Aspec: ")


def locate(text: str, problem: Problem, report: str) -> tuple[int | None, str]:
    """The line of `text` at fault, from 1, and the report without its own line number, which may count otherwise."""
    line = _typed_line(text, problem)
    return line, _PLACE.sub("", report) if line else report


def _typed_line(text: str, problem: Problem) -> int | None:
    if problem.line is not None and problem.field != "program":
        return problem.line
    try:
        node = yaml.compose(text, yaml.SafeLoader) if len(text) <= MAX_SPEC_BYTES else None
    except (yaml.YAMLError, RecursionError, ValueError):
        return None
    line = None
    for part in re.split(r"[.\[\]]", problem.field):
        if found := [entry for entry in _entries(node) if entry[0].value == part]:
            key, node = found[-1]
            line = key.start_mark.line + 1
    if problem.line is None:
        # A key that is unknown or malformed is no field of its own, but the message quotes it.
        complaint = problem.message.partition("; hint:")[0]
        return next((key.start_mark.line + 1 for key, _ in _entries(node) if repr(key.value) in complaint), line)
    if line is None or node is None:
        return line
    if isinstance(node, yaml.SequenceNode) and problem.line <= len(node.value):
        return int(node.value[problem.line - 1].start_mark.line) + 1
    return int(node.start_mark.line) + 1 + problem.line * (getattr(node, "style", None) == "|")


def _entries(node: yaml.Node | None) -> list[tuple[yaml.Node, yaml.Node]]:
    return node.value if isinstance(node, yaml.MappingNode) else []
