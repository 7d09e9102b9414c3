"""Code as the pages show it: highlighted, as files to download, and as a call through the SDK."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import pygments
from markupsafe import Markup, escape
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from warptune import wire
from warptune_compiler.executable import COMPILE_OPTIONS
from warptune_compiler.graph.op import Op
from warptune_compiler.language.spec_text import spec_text

from . import formats
from .compiled import Explained
from .rendering import file_stem

MOST_HIGHLIGHTED = 60_000  # characters; the lexers are slow, and nobody reads more


@functools.lru_cache(maxsize=64)
def highlight(text: str, language: str) -> Markup:
    if len(text) > MOST_HIGHLIGHTED:
        return escape(text)
    return Markup(pygments.highlight(text, get_lexer_by_name(language), HtmlFormatter(nowrap=True, classprefix="t-")))


def sdk_snippet(op: Op, document: Mapping[str, Any], origin: str, target: str, needs_token: bool) -> str:
    """A program that runs from an empty folder, since it holds its spec."""
    arguments = [tensor.name for tensor in op.inputs]
    kernel = "kernel"
    while kernel in arguments:
        kernel += "_"
    arguments += [f"{scalar.name}={scalar.default!r}" for scalar in op.scalars]
    text = spec_text(document).replace("\\", "\\\\").replace('"""', r"\"\"\"")
    results = f"{', '.join(tensor.name for tensor in op.outputs)} = " if op.outputs else ""
    changes = f"  # changes {', '.join(op.inputs[k].name for k in op.updates)} in place" if op.updates else ""
    token = "  # reads your token from WARPTUNE_TOKEN" if needs_token else ""
    return (
        "import warptune\n\n"
        f'spec = warptune.Spec.parse("""\\\n{text}""")\n'
        f"with warptune.Client({origin!r}) as client:{token}\n"
        f"    {kernel} = client.lookup(spec, target={target!r})\n\n"
        "# Then, with your CuPy or PyTorch arrays:\n"
        f"# {results}{kernel}({', '.join(arguments)}){changes}\n"
    )


def source_file(detail: wire.OpDetail, result: wire.ResultReply, explained: Explained) -> str:
    """The CUDA, under a comment that says what it is for and how to launch it."""
    sizes = f"at {formats.sizes(result.sizes)}" if result.sizes else "at its fixed sizes"
    stale = ", but for code that an earlier release generated" if result.stale else ""
    lines = [
        f"{file_stem(detail.name)} (op {detail.op}) for {result.target} {sizes}: {result.evidence}{stale}.",
        "It holds for these sizes and the spec's layouts, in aligned allocations. The SDK handles other calls.",
        f"Compile with {' '.join(COMPILE_OPTIONS)}.",
        "Launch in order on one stream, as <<<blocks, threads, shared bytes>>>:",
        *(f"    {line}" for line in explained.launches),
    ]
    return "".join(f"// {line}\n" for line in lines) + "\n" + explained.prelude + explained.code
