"""Text to a syntax tree, within the limits. The tree is only ever read: nothing compiles or runs it."""

from __future__ import annotations

import ast
import re
import threading

from ..language.faults import Fault, Place
from ..language.limits import MAX_NESTING, MAX_NODES, MAX_STATEMENTS, check_limit
from . import names

_STRING = "|".join(
    rf"{quote}(?:\\.|(?!{quote}){character})*+(?:{quote})?"
    for quote, character in [('"""', "."), ("'''", "."), ('"', r"[^\n]"), ("'", r"[^\n]")]
)
_TOKEN = re.compile(rf"\#[^\n]*|\\\n|{_STRING}|[\w.]+|[^ \t]", re.S)
_BLOCK = re.compile(r"\s*(for|while|if|elif|else|def|class|try|with|match)\b.*:")
_SPACES = dict.fromkeys([0xA0, 0x202F, 0x3000, 0x0C, *range(0x2000, 0x200B)], " ")
_MAX_TOKENS = 10 * MAX_NODES

# Before Python 3.11.8, two threads in `ast.parse` could corrupt its depth counter.
_PARSER = threading.Lock()


class ProgramText:
    def __init__(self, text: str) -> None:
        self.lines = text.translate(_SPACES).split("\n")
        # No statement opens a block, so indentation means nothing.
        self._bare = [line.strip(" \t") for line in self.lines]

    def parse(self) -> list[ast.stmt]:
        text = "\n".join(self._bare)
        self._check_size(text)
        try:
            with _PARSER:
                return ast.parse(text).body
        except SyntaxError as error:
            raise self._syntax_fault(error) from None
        except (RecursionError, MemoryError):
            line = max(range(len(self.lines)), key=lambda number: len(self.lines[number]))
            depth = len(re.findall(r"\*\*|//|[-+*/%~&|^.\[(]", self.lines[line]))
            if depth <= MAX_NESTING:
                raise Fault("invalid syntax", "", self._place(line + 1, 0)) from None
            message = f"a chain of {depth:,} operations is nested too deep; the limit is {MAX_NESTING}"
            raise Fault(message, "split it into statements", self._place(line + 1, 0)) from None

    def place(self, node: ast.expr | ast.stmt) -> Place:
        line = self._bare[node.lineno - 1].encode()
        start = len(line[: node.col_offset].decode(errors="ignore"))
        end = len(line[: node.end_col_offset if node.end_lineno == node.lineno else None].decode(errors="ignore"))
        return self._place(node.lineno, start, end - start)

    def _place(self, line: int, column: int, length: int = 1) -> Place:
        text = self.lines[line - 1]
        return Place(text, line, len(text) - len(text.lstrip(" \t")) + column + 1, length)

    def _place_at(self, text: str, offset: int) -> Place:
        return self._place(text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset) - 1)

    def _check_size(self, text: str) -> None:
        """Python's parser takes a kilobyte a token, so it sees only what could be within the limits."""
        strange = re.search("[\0\r\ud800-\udfff]", text)
        if strange:
            message = f"the character U+{ord(strange[0]):04X} is not allowed"
            raise Fault(message, "remove it", self._place_at(text, strange.start()))
        depth = deepest = deepest_at = statements = tokens = 0
        started = False
        for match in _TOKEN.finditer(text):
            first = match[0][0]
            if first in "\"'" and re.search("[fF][rR]?$", text[max(match.start() - 2, 0) : match.start()]):
                # Python 3.11 takes quadratic time to parse one.
                raise Fault("an f-string is not allowed", "", self._place_at(text, match.start()))
            if first in "\n;":
                started = started and depth > 0
            elif first not in "#\\":
                statements, started, tokens = statements + (not started), True, tokens + 1
                depth = max(depth + (first in "([{") - (first in ")]}"), 0)
                if depth > deepest:
                    deepest, deepest_at = depth, match.start()
        try:
            check_limit(deepest, MAX_NESTING, "the nesting is {} deep", "split it into statements")
        except Fault as fault:
            fault.place = self._place_at(text, deepest_at)
            raise
        check_limit(statements, MAX_STATEMENTS, "the program has {} statements")
        if tokens > _MAX_TOKENS:
            raise Fault(f"the program has {tokens:,} tokens, too many for its graph; the limit is {MAX_NODES:,} nodes")

    def _syntax_fault(self, error: SyntaxError) -> Fault:
        line = min(error.lineno or 1, len(self.lines))
        for number, text in enumerate(self._bare[:line], 1):
            if block := _BLOCK.match(text):
                fault = names.refusal("control flow", block[1])
                fault.place = self._place(number, 0, len(block[1]))
                return fault
        column = min(max((error.offset or 1) - 1, 0), len(self._bare[line - 1]))
        folded = len(self.lines) <= 2 and len(re.findall(r"\w = ", self.lines[0])) > 1
        hint = "YAML joins lines into one unless they follow `program: |`" if folded else ""
        message = error.msg.partition("; use sys.")[0]
        return Fault(message if "syntax" in message else f"invalid syntax: {message}", hint, self._place(line, column))
