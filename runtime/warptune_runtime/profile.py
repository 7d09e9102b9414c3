"""What a program will do on a GPU, counted with none: from its machine code and from sampled, emulated blocks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from warptune_compiler.core.targets import Target
from warptune_compiler.executable import Call, Program
from warptune_compiler.graph.op import Op, Sizes

from .counters import AccessCounts, LaunchCounters, count
from .errors import EmulationError
from .issued import issued_instructions
from .machine_code import disassemble, local_accesses, uses_f64, widest_load
from .nvrtc import compile_source

SAMPLES = 10
LARGE = 1 / 16  # of the op's largest tensor
BUSY_BYTES = 4_000_000


@dataclass(frozen=True)
class LaunchProfile:
    name: str
    blocks: int
    threads: int
    registers: int
    shared_bytes: int
    local_bytes: int  # stack and spills, plus the instructions that touch them
    moved_bytes: float
    issued: dict[str, float]  # instructions of all threads, by opcode


@dataclass(frozen=True)
class Profile:
    """`benchmarks/counters.py` has a legend."""

    kernels: list[LaunchProfile]
    elements: float  # of the largest tensor, as far as it is read
    least_bytes: float
    moved_bytes: float
    wide: float
    widest_tensor: float  # `wide`, for the best large tensor
    has_wide_loads: bool  # the machine code has loads as wide as the trace does
    coalesced: float
    sector_use: float
    bank_conflicts: int
    largest_input: float

    @property
    def launches(self) -> int:
        return len(self.kernels)

    @property
    def traffic(self) -> float:
        return self.moved_bytes / self.least_bytes if self.least_bytes else 1.0

    @property
    def registers(self) -> int:
        return max((kernel.registers for kernel in self.kernels), default=0)

    @property
    def local_bytes(self) -> int:
        return sum(kernel.local_bytes for kernel in self.kernels)

    @property
    def blocks(self) -> int:
        """Of the smallest launch that does much of the work."""
        busy = [kernel for kernel in self.kernels if kernel.moved_bytes >= min(BUSY_BYTES, self.moved_bytes / 4)]
        return min((kernel.blocks for kernel in busy or self.kernels), default=0)

    @property
    def opcodes(self) -> dict[str, float]:
        """Instructions for each element, the most frequent first."""
        total: Counter[str] = Counter()
        for kernel in self.kernels:
            total.update(kernel.issued)
        return {opcode: issued / max(self.elements, 1) for opcode, issued in total.most_common() if issued}

    @property
    def instructions(self) -> float:
        return sum(self.opcodes.values())

    @property
    def f64_instructions(self) -> float:
        return sum(issued for opcode, issued in self.opcodes.items() if uses_f64(opcode))


def profile_program(
    program: Program, op: Op, sizes: Sizes, target: Target, timeout: float | None = None, samples: int = SAMPLES
) -> Profile:
    """For the call that schedules are tuned for. `timeout` is the emulator's."""
    cubin = compile_source(program.source, program.arch, line_table=True)
    listings = disassemble(cubin.image)
    try:
        launches = count(program, op, Call.tuned(op, sizes), samples, timeout)
    except EmulationError as error:
        if error.kind != "too long":
            raise
        launches = count(program, op, Call.tuned(op, sizes), 1, timeout)
    if not launches:
        return Profile([], 0, 0, 0, 1, 1, True, 1, 1, 0, 0)
    tensors = launches[0].tensors

    def flows(
        numbers: Iterable[int], within: Sequence[LaunchCounters] = launches, stores: bool = True
    ) -> list[AccessCounts]:
        chosen = [launch.tensors[number] for number in numbers for launch in within]
        return [tensor.loads for tensor in chosen] + [tensor.stores for tensor in chosen if stores]

    def once(number: int) -> int:
        """The bytes of one pass over a tensor, and for an updated input one each way."""
        return tensors[number].nbytes * (2 if number in op.updates else 1)

    def moved(within: Sequence[LaunchCounters]) -> float:
        seen = [(_total("traffic", flows([number], within)), once(number)) for number in range(len(tensors))]
        return sum(min(traffic, nbytes) if nbytes < target.l2_bytes / 2 else traffic for traffic, nbytes in seen)

    least = [min(once(number), _total("used", flows([number]))) for number in range(len(op.inputs))]
    least += [tensor.nbytes for tensor in tensors[len(op.inputs) : len(op.tensors)]]
    large = [number for number, nbytes in enumerate(least) if nbytes >= LARGE * max(least)]
    vector = 16 // max(tensors[number].itemsize for number in large)

    def touched(number: int, nbytes: float) -> float:
        """An element that is read and then written counts once."""
        loaded = _total("used", flows([number], stores=False))
        return min(tensors[number].nbytes, max(loaded, nbytes - loaded)) if number in op.updates else nbytes

    def wide(numbers: Sequence[int]) -> float:
        accesses = [
            (nbytes, width >= vector * tensors[number].itemsize)
            for number in numbers
            for flow in flows([number])
            for width, nbytes in flow.by_width.items()
        ]
        return sum(nbytes for nbytes, is_wide in accesses if is_wide) / (sum(nbytes for nbytes, _ in accesses) or 1)

    def widest_traced(launch: LaunchCounters) -> int:
        return max((width for flow in flows(large, [launch], stores=False) for width in flow.by_width), default=0)

    def kernel(counters: LaunchCounters) -> LaunchProfile:
        name, launch = counters.name, next(launch for launch in program.launches if launch.name == counters.name)
        used, issued = cubin.resources[name], issued_instructions(listings[name], program.source, counters)
        local = used.stack_bytes + used.spill_bytes + local_accesses(listings[name].opcodes)
        by_threads = {opcode: 32 * by_warps for opcode, by_warps in issued.items()}
        shape = counters.blocks, launch.block, used.registers, launch.shared_bytes
        return LaunchProfile(name, *shape, local, moved([counters]), by_threads)

    return Profile(
        kernels=list(map(kernel, launches)),
        elements=max(touched(number, nbytes) / tensors[number].itemsize for number, nbytes in enumerate(least)),
        least_bytes=sum(least),
        moved_bytes=moved(launches),
        wide=wide(large),
        widest_tensor=max(wide([number]) for number in large),
        has_wide_loads=all(widest_load(listings[launch.name].opcodes) >= widest_traced(launch) for launch in launches),
        coalesced=min(_share("requested", "requested_sectors", flows([number])) for number in large),
        sector_use=min(_share("used", "sectors", flows(n, stores=False)) for n in (large, range(len(tensors)))),
        bank_conflicts=max(launch.bank_conflicts for launch in launches),
        largest_input=max(least[: len(op.inputs)], default=0),
    )


def _total(field: str, flows: Iterable[AccessCounts]) -> float:
    return sum(getattr(flow, field) for flow in flows)


def _share(part: str, whole: str, flows: Sequence[AccessCounts]) -> float:
    return _total(part, flows) / _total(whole, flows) if _total(whole, flows) else 1
