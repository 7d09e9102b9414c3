"""Ways to make a `Spec`: from a document, or from a Python function."""

from .spec import Spec, SpecLike

__all__ = ["Spec", "SpecLike"]
