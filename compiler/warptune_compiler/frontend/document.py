"""A spec file, as editors and shells save it, to a plain document."""

from __future__ import annotations

import json
import re
from typing import Any

from ..language.faults import Fault, Place, quote
from ..language.limits import MAX_NESTING, MAX_SPEC_BYTES, check_limit

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_MERGE = "<<"
_FENCE = re.compile(r"\A(\s*)```\w*\n(.*\n)```\s*\Z", re.S)  # as copied from Markdown


def read_document(data: bytes | str, origin: str) -> dict[str, Any]:
    """Read JSON or YAML. Only `parse_spec` checks the content."""
    try:
        size = len(data if isinstance(data, bytes) else data.encode(errors="replace"))
        check_limit(size, MAX_SPEC_BYTES, "the spec has {} bytes")
        text = normal_text(_decode(data) if isinstance(data, bytes) else data)
        text = _FENCE.sub(r"\1\n\2", text)
        document = _read_json(text) or _read_yaml(text)
        if document is None:
            raise Fault("the spec is empty", "it needs inputs, a program and outputs")
        if not isinstance(document, dict):
            raise Fault(f"a spec is a mapping with inputs, a program and outputs, but this is {quote(document)}")
        return document
    except Fault as fault:
        raise fault.report(origin) from None


def normal_text(text: str) -> str:
    """Drop what editors add unseen: a byte-order mark, carriage returns, DOS's end-of-file mark."""
    return re.sub("\r\r?\n|\r", "\n", text.lstrip("\ufeff").rstrip("\x1a"))


def _decode(data: bytes) -> str:
    encoding = json.detect_encoding(data).removesuffix("-sig")  # `normal_text` drops the mark
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        before = data[: error.start].decode(encoding, errors="replace")
        place = _place(data.decode(encoding, errors="replace"), len(before))
        message = f"the file is not valid {encoding.upper()} text (byte 0x{data[error.start]:02x})"
        raise Fault(message, "save it as UTF-8", place) from None


def _place(text: str, offset: int) -> Place:
    start = text.rfind("\n", 0, offset) + 1
    return Place(text[start:].partition("\n")[0], text.count("\n", 0, start) + 1, offset - start + 1)


def _read_json(text: str) -> Any:
    """YAML misreads some JSON (tabs, surrogate pairs), so JSON has the first try. None if it is not JSON."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, value in pairs:
            if key in mapping:
                raise _repeated(key, None)
            mapping[key] = value
        return mapping

    try:
        return json.loads(text, object_pairs_hook=unique, strict=False)
    except (ValueError, RecursionError):
        return None


def _repeated(key: str, place: Place | None) -> Fault:
    return Fault(f"repeated key {quote(key)}", f"give {quote(key)} once: merge the two, or rename one", place)


def _read_yaml(text: str) -> Any:
    import yaml

    # Text copied from a web page has no-break spaces where YAML needs plain ones.
    text = re.sub(r"(?m)^[ \xa0]+|(?<=:)\xa0", lambda match: " " * len(match[0]), text)
    text = re.sub(r"(?m)^[ \t]+$", "", text)
    strange = re.search("[^\t\n -~\xa0-\u2027\u202a-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]", text)
    if strange:
        raise Fault(f"the spec holds the character U+{ord(strange[0]):04X}", "remove it", _place(text, strange.start()))
    reader = _YamlReader(text.split("\n"))
    try:
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            reader.take(event)
    except yaml.MarkedYAMLError as error:
        # An unindented statement or an open quote is only noticed further on, so point at where it starts.
        late = "expected ':'" in str(error.problem) or "end of stream" in str(error.problem)
        place = reader.place(error.context_mark if late and error.context_mark else error.problem_mark)
        problem = " ".join(filter(None, [error.problem, error.context]))
        if "nesting depth" in problem:  # libyaml looks ahead, and so meets its own limit before we meet ours
            raise Fault(f"the nesting is at least 1,000 deep; the limit is {MAX_NESTING}", "", place) from None
        raise Fault(f"not valid YAML or JSON: {problem}", _yaml_hint(place, text), place) from None
    except (yaml.YAMLError, ValueError) as error:
        raise Fault(f"not valid YAML or JSON: {error}") from None
    return reader.document


def _yaml_hint(place: Place, text: str) -> str:
    if re.search(r"(?m)^ *(//|/\*)", text):
        return "JSON has no comments, and YAML's start with #"
    if re.match(r" *\t", place.text):
        return "indent with spaces, not tabs"
    if re.search(r":\s+[\w.]{1,30}\[[^\]]{0,200}\]\s*[,}]", place.text):
        return 'inside { }, put a type in quotes: {x: "f32[N]"}'
    if " = " in place.text:
        return "write `program: |`, with the statements indented alike on the lines below it"
    return ""


class _YamlReader:
    """Builds from YAML's events, to bound depth and aliases as they come and to keep `no` and `on` as text."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self.document: Any = None
        self.size = 0  # with aliases expanded
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.open: list[tuple[Any, int, list[tuple[Any, Any]]]] = []  # start event, size so far, (item, mark)s

    def place(self, mark: Any) -> Place:
        line = min(mark.line, len(self.lines) - 1)
        return Place(self.lines[line], line + 1, mark.column + 1)

    def take(self, event: Any) -> None:
        try:
            self._take(type(event).__name__, event)
        except Fault as fault:
            fault.place = fault.place or self.place(event.start_mark)
            raise

    def _take(self, kind: str, event: Any) -> None:
        tag = getattr(event, "tag", None)
        if tag and tag.removeprefix("tag:yaml.org,2002:") not in ("str", "int", "float", "seq", "map", "!"):
            raise Fault(f"the YAML tag {quote(tag)} is not allowed", "a spec holds only text, numbers, lists and maps")
        if kind in ("MappingStartEvent", "SequenceStartEvent"):
            self.open.append((event, self.size, []))
            self.size += 1
            check_limit(len(self.open), MAX_NESTING, "the nesting is at least {} deep")
        elif kind in ("MappingEndEvent", "SequenceEndEvent"):
            start, before, items = self.open.pop()
            self._add(self._mapping(items) if kind == "MappingEndEvent" else [item for item, _ in items], start, before)
        elif kind == "ScalarEvent":
            if not event.style and self._in_brackets() and event.value.count("(") > event.value.count(")"):
                message = f"inside [ ], YAML ends an item at each comma, which leaves {quote(event.value)}"
                raise Fault(message, "put the item in quotes, or use `program: |`")
            before, self.size = self.size, self.size + max(len(event.value), 1)
            self._add(event.value if event.style or self._at_key() else _plain(event.value), event, before)
        elif kind == "AliasEvent":
            if event.anchor not in self.anchors:
                raise Fault(f"the alias {quote('*' + event.anchor)} names no finished anchor")
            value, size = self.anchors[event.anchor]
            before, self.size = self.size, self.size + size
            check_limit(self.size, MAX_SPEC_BYTES, "with its aliases expanded, the spec has at least {} bytes")
            self._add(value, event, before)

    def _in_brackets(self) -> bool:
        return bool(self.open) and type(self.open[-1][0]).__name__[0] == "S" and self.open[-1][0].flow_style

    def _at_key(self) -> bool:
        return bool(self.open) and type(self.open[-1][0]).__name__[0] == "M" and len(self.open[-1][2]) % 2 == 0

    def _add(self, value: Any, event: Any, before: int) -> None:
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - before
        if self.open:
            self.open[-1][2].append((value, event.start_mark))
        elif self.document is None:
            self.document = value
        elif value is not None:
            raise Fault("the file holds a second YAML document", "give each spec a file", self.place(event.start_mark))

    def _mapping(self, items: list[tuple[Any, Any]]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        seen = set()
        for (key, mark), (value, _) in zip(items[::2], items[1::2], strict=True):
            if not isinstance(key, str):
                raise Fault(f"a key must be a name, not {quote(key)}", "", self.place(mark))
            if key in seen:
                raise _repeated(key, self.place(mark))
            seen.add(key)
            parents = value if isinstance(value, list) else [value]
            if key == _MERGE and all(isinstance(parent, dict) for parent in parents):
                for parent in parents:
                    mapping.update({name: item for name, item in parent.items() if name not in mapping})
            else:
                mapping[key] = value
        return mapping


def _plain(text: str) -> Any:
    """Other numbers stay text, since only their field knows whether `1.10` is a label or `010` is ten."""
    if text in ("", "~", "null"):
        return None
    return int(text) if _INTEGER.fullmatch(text) else text
