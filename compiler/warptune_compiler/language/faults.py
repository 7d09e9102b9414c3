"""Errors in a spec: raised where the cause is known, and given their place on the way out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..core.errors import Problem, SpecError

_WIDTH = 100


@dataclass(frozen=True)
class Place:
    """`length` characters of `text`, which is line number `line`. Lines and columns count from 1."""

    text: str
    line: int
    column: int
    length: int = 1


class Fault(Exception):
    def __init__(self, message: str, hint: str = "", place: Place | None = None) -> None:
        super().__init__(message)
        self.message, self.hint, self.place = message, hint, place
        self.field = ""

    def report(self, origin: str | None) -> SpecError:
        place = self.place
        position = f"line {place.line}, column {place.column}" if place else ""
        where = ", ".join(filter(None, [origin, f"{self.field} {position}".strip()]))
        lines = [f"{where}: {self.message}" if where else self.message, *(_underline(place) if place else [])]
        if self.hint:
            lines.append(f"hint: {self.hint}")
        message = _printable(f"{self.message}; hint: {self.hint}" if self.hint else self.message)
        line, column = (place.line, place.column) if place else (None, None)
        problem = Problem(_printable(self.field) or "spec", message, line, column)
        return SpecError("\n".join(map(_printable, lines)), (problem,))


@contextmanager
def in_field(field: str) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        fault.field = fault.field or shorten(field)
        raise


def shorten(text: str, width: int = 60) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def quote(value: object) -> str:
    """A user's value in a message: short, whatever its size."""
    if isinstance(value, str):
        return repr(shorten(value))
    if value is None:
        return "nothing"
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**24):
        return str(value)
    kinds = {dict: "a mapping", list: "a list", tuple: "a list", int: "a huge integer"}
    return kinds.get(type(value), f"a value of type {type(value).__name__}")


def suggest(word: str, valid: Iterable[str], otherwise: str = "") -> str:
    """A hint that names the nearest valid word."""
    import difflib  # only a failing spec pays for it

    by_lower = {name.lower(): name for name in sorted(valid) if len(name) <= 60}
    close = difflib.get_close_matches(word[:60].lower(), list(by_lower)[:2000], n=1, cutoff=0.6)
    return f"did you mean {by_lower[close[0]]!r}?" if close else otherwise


def suggest_spelling(word: str, valid: Iterable[str], otherwise: str = "") -> str:
    """The same for the language's own words, where a near one may mean something else: only a slip of the hand."""
    slips = [name for name in valid if _is_slip(word[:60].lower(), name.lower())]
    return suggest(word, slips, otherwise)


def _is_slip(typed: str, meant: str) -> bool:
    """Whether they differ by a wrong, missing or extra letter, or by two swapped ones. Another digit is no slip."""
    if len(typed) < 3 or sorted(filter(str.isdigit, typed)) != sorted(filter(str.isdigit, meant)):
        return False
    same = next((k for k in range(len(typed)) if typed[k] != meant[k : k + 1]), len(typed))
    a, b = typed[same:], meant[same:]
    return a[1:] in (b, b[1:]) or a == b[1:] or a == b[1::-1] + b[2:]


def _underline(place: Place) -> list[str]:
    indent = len(place.text) - len(place.text.lstrip())
    start = min(max(indent, place.column - 1 - _WIDTH // 2 if len(place.text) > _WIDTH else 0), place.column - 1)
    shown = place.text[start : start + _WIDTH].rstrip()
    offset = place.column - 1 - start
    return (
        [f"    {shown}", "    " + " " * offset + "^" * max(min(place.length, len(shown) - offset), 1)] if shown else []
    )


def _printable(text: str) -> str:
    """Control characters would act on a terminal, and lone surrogates cannot be encoded."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)
