"""A cubin's instructions, by nvdisasm."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass

from .errors import MachineError

MISSING = "reading machine code needs nvdisasm; install it with: pip install 'nvidia-cuda-nvdisasm>=13.2.51,<14'"

_SECTION = re.compile(r"^\s*\.section\s+\.text\.(\w+)", re.MULTILINE)
_LABEL = re.compile(r"([\w.$]+):")
_SOURCE_LINE = re.compile(r"\s*//## File .*, line (\d+)$")
_INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]{4,}\*/\s+(@!?\w+\s+)?([A-Z][\w.]*)([^`]*)(?:`\((.*?)\))?")
_USES_F64 = re.compile(r"D(ADD|MUL|FMA|SETP|MNMX)\b|.*\.(F64|RCP64H|RSQ64H)\b")


@dataclass(frozen=True)
class Instruction:
    opcode: str  # with its modifiers: `LDG.E.128`
    conditional: bool
    target: str | None  # the label of a branch or a call
    line: int  # of the kernel's source, outside any inlined helper; 0 if the cubin has no line table

    @property
    def mnemonic(self) -> str:
        return self.opcode.partition(".")[0]


@dataclass(frozen=True)
class Listing:
    """A kernel, followed by the subroutines that it calls."""

    instructions: list[Instruction]
    labels: dict[str, int]  # positions in `instructions`

    @property
    def opcodes(self) -> Counter[str]:
        return Counter(instruction.opcode for instruction in self.instructions)


def find_nvdisasm() -> str | None:
    package = importlib.util.find_spec("nvidia")
    wheels = [f"{folder}/cu13/bin" for folder in (package and package.submodule_search_locations) or ()]
    return shutil.which("nvdisasm", path=os.pathsep.join([*wheels, os.environ.get("PATH", "")]))


def disassemble(image: bytes) -> dict[str, Listing]:
    """By kernel name."""
    tool = find_nvdisasm()
    if tool is None:
        raise MachineError(MISSING)
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(image)
        file.flush()
        command = [tool, "--print-code", "--no-dataflow", "--print-line-info-inline", file.name]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise MachineError(f"{tool} cannot read the machine code (status {result.returncode}): {result.stderr[:500]}")
    _, *parts = _SECTION.split(result.stdout)
    return {name: _listing(text) for name, text in zip(parts[::2], parts[1::2], strict=True)}


def _listing(text: str) -> Listing:
    listing, line = Listing([], {}), 0
    for row in text.split("\n"):
        if found := _SOURCE_LINE.match(row):  # of several in a row, the last is the outermost
            line = int(found[1])
        elif found := _INSTRUCTION.match(row):
            guard, opcode, operands, target = found.groups()
            conditional = bool(guard) or (opcode.startswith("BRA") and "," in operands)
            listing.instructions.append(Instruction(opcode, conditional, target, line))
        elif found := _LABEL.fullmatch(row):
            listing.labels[found[1]] = len(listing.instructions)
    return listing


def opcodes(image: bytes) -> dict[str, Counter[str]]:
    """For each kernel, how often each instruction occurs, with its modifiers."""
    return {name: listing.opcodes for name, listing in disassemble(image).items()}


def local_accesses(counts: Counter[str]) -> int:
    return sum(count for opcode, count in counts.items() if opcode.split(".")[0] in ("LDL", "STL"))


def uses_f64(opcode: str) -> bool:
    return _USES_F64.match(opcode) is not None


def widest_load(counts: Counter[str]) -> int:
    """In bytes, of the loads from global memory, direct or into shared memory; 0 if there are none."""
    widths = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16}
    loads = [opcode.split(".") for opcode in counts if opcode.split(".")[0] in ("LDG", "LDGSTS")]
    return max((next((widths[part] for part in parts if part in widths), 4) for parts in loads), default=0)
