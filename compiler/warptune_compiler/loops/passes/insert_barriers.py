from __future__ import annotations

from dataclasses import dataclass, field, replace

from .. import ir


@dataclass
class _Effects:
    """Shared buffers that threads exchange data through, and those with copies still in flight."""

    reads: set[ir.Buffer] = field(default_factory=set)
    writes: set[ir.Buffer] = field(default_factory=set)
    copies: set[ir.Buffer] = field(default_factory=set)

    def include(self, other: _Effects) -> None:
        self.reads |= other.reads
        self.writes |= other.writes
        self.copies |= other.copies


def insert_barriers(kernel: ir.LoopKernel) -> ir.LoopKernel:
    """Put a barrier between a write of shared memory and a read, and between a read and the next write.

        for step:                          for step:
            s[tx] = ...                        barrier        # the last step's reads
            ... = s[j]             ->          s[tx] = ...
                                               barrier
                                               ... = s[j]

    Each goes as far out as it can, so never under a guard that only surrounds one of the two accesses.
    """
    shares = any(isinstance(stmt, ir.Store | ir.Copy) and stmt.buffer.shared for stmt in ir.walk(kernel.body))
    return replace(kernel, body=_insert(kernel.body, _Effects())) if shares else kernel


def _effects(stmt: ir.Stmt) -> _Effects:
    effects = _Effects()
    for inner in ir.walk((stmt,)):
        effects.reads.update(load.buffer for load in ir.loads(inner) if load.buffer.shared)
        for store in ir.stores(inner):
            if store.buffer.shared:
                effects.writes.add(store.buffer)
                if isinstance(store, ir.Copy) and store.value.buffer.scope is ir.Scope.GRID:
                    effects.copies.add(store.buffer)
    return effects


def _insert(body: ir.Body, pending: _Effects) -> ir.Body:
    result: list[ir.Stmt] = []
    for stmt in body:
        effects = _effects(stmt)
        if isinstance(stmt, ir.Barrier):
            _pass_barrier(pending, stmt.scope)
        elif stmt == ir.Signal("copy_wait"):
            pending.copies.clear()
        elif effects.reads & effects.writes and isinstance(stmt, ir.For | ir.If | ir.Block):
            stmt = _insert_within(stmt, pending)
        else:
            if effects.reads & pending.copies:
                result.append(ir.Signal("copy_wait"))
                pending.copies.clear()
            hazards = effects.reads & pending.writes | effects.writes & (pending.reads | pending.writes)
            if scopes := [buffer.scope for buffer in hazards if not buffer.private]:
                result.append(ir.Barrier(max(scopes)))
                _pass_barrier(pending, max(scopes))
            pending.include(effects)
        result.append(stmt)
    return tuple(result)


def _insert_within(stmt: ir.For | ir.If | ir.Block, pending: _Effects) -> ir.Stmt:
    before, skipped = _Effects(), _Effects()
    before.include(pending)
    skipped.include(pending)
    body = _insert(stmt.body, pending)
    if isinstance(stmt, ir.For):
        pending.include(before)
        body = _insert(body, pending)  # the next trip meets what this one left
    elif isinstance(stmt, ir.If):
        stmt = replace(stmt, otherwise=_insert(stmt.otherwise, skipped))
    if not isinstance(stmt, ir.Block):
        pending.include(skipped)
    return replace(stmt, body=body)


def _pass_barrier(pending: _Effects, scope: ir.Scope) -> None:
    pending.reads = {buffer for buffer in pending.reads if buffer.scope > scope}
    # A thread waits only for its own copies, so one that is still in flight needs a barrier after that wait.
    pending.writes = {buffer for buffer in pending.writes if buffer.scope > scope} | pending.copies
