"""A checked op spec, and the things that stand in for one."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping
from typing import Any

from warptune_compiler.core.errors import SpecError
from warptune_compiler.frontend import parse_spec, read_document
from warptune_compiler.language.limits import MAX_SPEC_BYTES


class Spec:
    """An op's inputs, sizes, program and outputs. `sizes` overrides the document's own."""

    def __init__(
        self, document: Mapping[str, Any], sizes: Mapping[str, Any] | None = None, *, origin: str | None = None
    ) -> None:
        parsed = parse_spec(document, sizes, origin)
        self._document, self._origin = parsed.document, origin
        self.op = parsed.op

    @staticmethod
    def load(path: SpecLike, sizes: Mapping[str, Any] | None = None) -> Spec:
        """Read a YAML or JSON file. A dict or a `Spec` will do too."""
        if isinstance(path, Spec):
            return Spec(path._document, sizes) if sizes else path
        if isinstance(path, Mapping):
            return Spec(path, sizes)
        if not isinstance(path, str | os.PathLike):
            raise SpecError(f"a spec is a Spec, a dict or a path, not {type(path).__name__}")
        origin = os.fsdecode(path)
        if "\n" in origin:
            raise SpecError("expected the path of a spec, but this is text; pass it to Spec.parse")
        try:
            with open(os.path.expanduser(origin), "rb") as file:
                data = file.read(MAX_SPEC_BYTES + 1)
                size = os.fstat(file.fileno()).st_size
        except (OSError, ValueError) as error:
            raise SpecError(f"{origin}: cannot read the spec: {getattr(error, 'strerror', error)}") from None
        if size > MAX_SPEC_BYTES:
            raise SpecError(f"{origin}: the spec is {size:,} bytes; the limit is {MAX_SPEC_BYTES:,} (256 KiB)")
        return Spec(read_document(data, origin), sizes, origin=origin)

    @staticmethod
    def parse(text: str | bytes, sizes: Mapping[str, Any] | None = None) -> Spec:
        """Read YAML or JSON text."""
        if not isinstance(text, str | bytes):
            raise SpecError(f"Spec.parse takes text, not {type(text).__name__}; Spec.load takes a dict or a path")
        return Spec(read_document(text, "spec"), sizes)

    @property
    def key(self) -> str:
        """The op's identity, which names, spellings, scalar defaults and listed dynamic sizes do not change."""
        return self.op.key

    @property
    def name(self) -> str:
        return self.op.name

    @property
    def document(self) -> dict[str, Any]:
        """The spec in its clean form, ready for JSON. The order of its inputs matters."""
        return copy.deepcopy(self._document)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and (self.key, self._document) == (other.key, other._document)

    def __hash__(self) -> int:
        return hash(self.key)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spec, (self._document,)

    def __repr__(self) -> str:
        return f"<Spec {self.name!r} {self.key}>"


SpecLike = Spec | Mapping[str, Any] | str | os.PathLike[str]
