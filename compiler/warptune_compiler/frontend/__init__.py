"""Spec text to graph.

    document.py    bytes to a plain document
    fields.py      the document's fields, checked and cleaned
    signature.py   inputs, sizes and layouts
    interpreter.py the program's syntax tree to `terms`, through calls, elementwise, reductions and views
    identity.py    terms to the op's key
    expand.py      terms to the graph

Terms record what the program says, so the key is theirs. How they expand into the graph is free to change.
"""

from .document import read_document
from .infer import infer_sizes
from .limits import MAX_SPEC_BYTES, MAX_TRIALS
from .printing import format_graph
from .spec import ParsedSpec, parse_spec

__all__ = ["MAX_SPEC_BYTES", "MAX_TRIALS", "ParsedSpec", "format_graph", "infer_sizes", "parse_spec", "read_document"]
