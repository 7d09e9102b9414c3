"""How many instructions a launch issues: its machine code, weighted by how often emulated warps enter each scope.

The cubin's line table ties an instruction to a scope of the source. Emulated blocks have no data, so both sides of a
branch on data count. The subroutines that CUDA calls for rare arguments do not.
"""

from __future__ import annotations

import re
import statistics
from collections import defaultdict
from dataclasses import dataclass

from .counters import LaunchCounters
from .machine_code import Instruction, Listing

_RARE = re.compile(r"slowpath|mediumpath|_full$")
_LANES = re.compile(r"= (-?\d+); \w+ < (-?\d+);")
_ENDS_A_BLOCK = ("BRA", "BRX", "CALL", "EXIT", "RET")


@dataclass(frozen=True)
class _Runs:
    """How many times warps run one copy of a source line, and the body of the innermost rolled loop around it."""

    line: float
    loop: float
    copies: int = 1  # that unrolling makes


def issued_instructions(listing: Listing, source: str, launch: LaunchCounters) -> dict[str, float]:
    """Warp instructions over the whole grid, by opcode."""
    runs, once = _runs_by_line(source, launch), _Runs(launch.warps, launch.warps)
    blocks = _basic_blocks(listing, 0)
    loops = [
        (listing.labels[last.target], start, runs.get(last.line, once).loop)
        for start, (*_, last) in blocks.items()
        if last.mnemonic == "BRA" and last.target and listing.labels[last.target] <= start
    ]
    issued: dict[str, float] = defaultdict(float)
    for start, block in blocks.items():
        # The compiler moves instructions between scopes, so the block's majority decides, within what its loop allows.
        most = max((turns for first, last, turns in loops if first <= start <= last), default=launch.warps)
        times = min(statistics.median_high(runs.get(instruction.line, once).line for instruction in block), most)
        for instruction in _with_callee(listing, block):
            issued[instruction.opcode] += times
    return dict(issued)


def _runs_by_line(source: str, launch: LaunchCounters) -> dict[int, _Runs]:
    lines = source.split("\n")
    first = next(number for number, text in enumerate(lines, 1) if re.search(rf"\b{launch.name}\(", text))
    scopes, runs = [_Runs(launch.warps, launch.warps)], {}
    for number, text in enumerate(map(str.strip, lines[first:]), first + 1):
        if text.startswith("}"):
            scopes.pop()
        if not scopes:
            break
        runs[number] = outer = scopes[-1]
        if not text.endswith("{"):
            continue
        entered = launch.entries.get(number, 0) / outer.copies
        if lines[number - 2].strip() == "#pragma unroll" and (lanes := _LANES.search(text)):
            scopes.append(_Runs(outer.line, outer.loop, outer.copies * max(int(lanes[2]) - int(lanes[1]), 1)))
        elif text.startswith("for"):
            runs[number] = _Runs(entered, entered, outer.copies)
            scopes.append(runs[number])
        else:
            scopes.append(outer if text == "{" else _Runs(entered, outer.loop, outer.copies))
    return runs


def _basic_blocks(listing: Listing, entry: int) -> dict[int, list[Instruction]]:
    """Those that can be reached from `entry`, by position, without the handlers for diverged warps."""
    labelled, blocks, pending = set(listing.labels.values()), {}, [entry]
    while pending:
        start = end = pending.pop()
        if start in blocks or start >= len(listing.instructions):
            continue
        while listing.instructions[end].mnemonic not in _ENDS_A_BLOCK and end + 1 not in labelled:
            end += 1
        blocks[start], last = listing.instructions[start : end + 1], listing.instructions[end]
        if last.mnemonic == "BRA" and last.target and ".DIV" not in last.opcode:
            pending.append(listing.labels[last.target])
        if last.conditional or last.mnemonic not in ("BRA", "EXIT", "RET"):
            pending.append(end + 1)
    return blocks


def _with_callee(listing: Listing, block: list[Instruction]) -> list[Instruction]:
    last = block[-1]
    if last.mnemonic != "CALL" or last.target not in listing.labels:
        return block
    if _RARE.search(last.target):
        return block if last.conditional else []
    called = _basic_blocks(listing, listing.labels[last.target]).values()
    return block + [instruction for inner in called for instruction in _with_callee(listing, inner)]
