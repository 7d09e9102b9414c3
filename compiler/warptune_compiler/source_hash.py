"""The digest that says whether a stored result still describes the code that we would generate.

Stored results hold these digests, so the text below is a stored format, and every word in it is written out here.
A new property of a launch joins the text only where it differs from its neutral value.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence

from .core.index import Apply, Atom, Index, Symbol
from .executable import Launch, Parameter

_COMMENT = re.compile(r"//.*\n")
_OPERATORS = {"div": "//", "mod": "%"}


def source_hash(prelude: str, code: str, launches: Sequence[Launch], workspaces: Sequence[Index]) -> str:
    """`code` still has placeholders for the user's names. Comments in the prelude do not count."""
    how = _tuple([_launch(launch) for launch in launches]) + _tuple([_index(size) for size in workspaces])
    return hashlib.sha256((_COMMENT.sub("", prelude) + code + how).encode()).hexdigest()


def _tuple(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def _launch(launch: Launch) -> str:
    parameters = _tuple([_parameter(parameter) for parameter in launch.parameters])
    return (
        f"Launch(name='{launch.name}', grid={_index(launch.grid)}, block={launch.block}, cluster={launch.cluster}, "
        f"shared_bytes={launch.shared_bytes}, parameters={parameters}, overlaps_previous={launch.overlaps_previous})"
    )


def _parameter(parameter: Parameter) -> str:
    value = "None" if parameter.value is None else _index(parameter.value)
    return (
        f"Parameter(kind='{parameter.kind}', ctype='{parameter.ctype}', position={parameter.position}, value={value})"
    )


def _index(index: Index) -> str:
    """Positive terms before negative ones, larger coefficients first, and the constant last."""
    text = ""
    for atoms, factor in sorted(index.folded.terms, key=lambda term: (not term[0], term[1] < 0, -abs(term[1]))):
        factors = [str(abs(factor))] if abs(factor) != 1 or not atoms else []
        sign = (" - " if factor < 0 else " + ") if text else ("-" if factor < 0 else "")
        text += sign + "*".join(factors + [_atom(atom) for atom in atoms])
    return text or "0"


def _atom(atom: Atom) -> str:
    if isinstance(atom, Symbol):
        return atom.name
    assert isinstance(atom, Apply)
    if atom.function not in _OPERATORS:
        return f"{atom.function}({', '.join(map(_index, atom.args))})"
    a, b = (_index(arg) if arg.is_constant or arg.atom else f"({_index(arg)})" for arg in atom.args)
    return f"({a} {_OPERATORS[atom.function]} {b})"
