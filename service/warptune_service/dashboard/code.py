"""Code as the pages show it: highlighted, as a spec file, and as a call through the SDK."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import pygments
import yaml
from markupsafe import Markup, escape
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from warptune_compiler.op import Op

from .rendering import file_stem

MOST_HIGHLIGHTED = 60_000  # characters; the lexers are slow, and nobody reads more


@functools.lru_cache(maxsize=64)
def highlight(text: str, language: str) -> Markup:
    if len(text) > MOST_HIGHLIGHTED:
        return escape(text)
    return Markup(pygments.highlight(text, get_lexer_by_name(language), HtmlFormatter(nowrap=True, classprefix="t-")))


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(list, _Dumper.represent_list)


def spec_text(document: Mapping[str, Any]) -> str:
    return yaml.dump(dict(document), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


def sdk_snippet(op: Op, origin: str, target: str) -> str:
    arguments = [tensor.name for tensor in op.inputs]
    kernel = "kernel"
    while kernel in arguments:
        kernel += "_"
    arguments += [f"{scalar.name}={scalar.default!r}" for scalar in op.scalars]
    return (
        "import warptune\n\n"
        f"with warptune.Client({origin!r}) as client:\n"
        f"    {kernel} = client.lookup('{file_stem(op.name)}.yaml', target={target!r})\n\n"
        f"{', '.join(tensor.name for tensor in op.outputs)} = {kernel}({', '.join(arguments)})\n"
    )
