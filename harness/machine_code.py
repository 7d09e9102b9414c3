"""A cubin's instructions, by nvdisasm."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter


def find_nvdisasm() -> str | None:
    package = importlib.util.find_spec("nvidia")
    wheels = [f"{folder}/cu13/bin" for folder in (package and package.submodule_search_locations) or ()]
    return shutil.which("nvdisasm", path=os.pathsep.join([*wheels, os.environ.get("PATH", "")]))


def opcodes(image: bytes) -> dict[str, Counter[str]]:
    """For each kernel, how often each instruction occurs, with its modifiers: `LDG.E.128`."""
    tool = find_nvdisasm()
    if tool is None:
        raise FileNotFoundError("nvdisasm is missing; install it with: pip install 'nvidia-cuda-nvdisasm>=13,<14'")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(image)
        file.flush()
        listing = subprocess.check_output([tool, "--print-code", "--no-dataflow", file.name], text=True)
    _, *parts = re.split(r"^\s*\.section\s+\.text\.(\w+)", listing, flags=re.MULTILINE)
    instruction = re.compile(r"/\*[0-9a-f]{4,}\*/\s+(?:@!?\w+\s+)?([A-Z][\w.]*)")
    return {name: Counter(instruction.findall(text)) for name, text in zip(parts[::2], parts[1::2], strict=True)}


def local_accesses(counts: Counter[str]) -> int:
    return sum(count for opcode, count in counts.items() if opcode.split(".")[0] in ("LDL", "STL"))


def widest_load(counts: Counter[str]) -> int:
    """In bytes, of the loads from global memory, direct or into shared memory; 0 if there are none."""
    widths = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16}
    loads = [opcode.split(".") for opcode in counts if opcode.split(".")[0] in ("LDG", "LDGSTS")]
    return max((next((widths[part] for part in parts if part in widths), 4) for parts in loads), default=0)
