"""The backward op of a spec."""

from __future__ import annotations

from collections.abc import Iterable

from warptune_compiler.core.errors import SpecError
from warptune_compiler.gradient import backward_document

from .spec import Spec, SpecLike


def grad(spec: SpecLike, wrt: str | Iterable[str] | None = None) -> Spec:
    """The backward op: an ordinary spec, which can be shown, tuned and stored.

    It takes `dy` for each float output `y`, then the forward inputs and outputs that it needs, under their own names.
    It gives `dx` for each input `x` in `wrt`, which is every float input by default.
    """
    forward = Spec.load(spec)
    names = [wrt] if isinstance(wrt, str) else list(wrt) if isinstance(wrt, Iterable) else wrt
    if names is not None and not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise SpecError(f'wrt is a list of names of inputs, as in ["x"], not {wrt!r:.60}')
    document = backward_document(forward.document, names, forward._origin)
    return Spec(document, origin=f"the gradient of {forward._origin or forward.name}")
