"""Finds a spec's fault in the text as it was typed. The front end counts lines within the program."""

from __future__ import annotations

import re

import yaml

from warptune_compiler.errors import Problem
from warptune_compiler.frontend import MAX_SPEC_BYTES


def typed_line(text: str, problem: Problem) -> int | None:
    """The line of `text`, from 1, that the problem is about."""
    if problem.line is not None and problem.field != "program":
        return problem.line
    try:
        node = yaml.compose(text, yaml.SafeLoader) if len(text) <= MAX_SPEC_BYTES else None
    except (yaml.YAMLError, RecursionError, ValueError):
        return None
    line = None
    for part in re.split(r"[.\[\]]", problem.field):
        entries = node.value if isinstance(node, yaml.MappingNode) else []
        if found := [entry for entry in entries if entry[0].value == part]:
            key, node = found[-1]
            line = key.start_mark.line + 1
    if problem.line is None or line is None or node is None:
        return line
    if isinstance(node, yaml.SequenceNode) and problem.line <= len(node.value):
        return node.value[problem.line - 1].start_mark.line + 1
    return node.start_mark.line + 1 + problem.line * (getattr(node, "style", None) == "|")
