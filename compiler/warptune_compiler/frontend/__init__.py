"""Spec text to terms. What the terms mean is the business of `language`.

document.py     bytes to a plain document
fields.py       the document's fields, checked and cleaned
signature.py    the inputs' types and layouts
source.py       the program's text to a syntax tree
interpreter.py  that tree to terms, with calls.py, shape_calls.py and library_calls.py for the functions
names.py, dialects.py, aliases.py   what NumPy and PyTorch mean by a word, and by an update in place
in_place.py     writes, and the inputs that they change
hints.py        what to write for a function that the language lacks
spec.py         all of these in turn
"""

from .document import read_document
from .spec import ParsedSpec, parse_spec

__all__ = ["ParsedSpec", "parse_spec", "read_document"]
