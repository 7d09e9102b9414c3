from __future__ import annotations

from dataclasses import replace

from ...core.coordinates import flatten
from ...core.dtypes import DType
from ...core.index import ZERO, Index, const, product, step
from ...graph.reducers import pairwise
from .. import ir
from ..builder import LoopBuilder, read

SERIAL_PARTIALS = 4  # up to this many, reading them all should beat a second butterfly; not measured


def lower_reductions(kernel: ir.LoopKernel) -> ir.LoopKernel:
    """Turn each all-reduce into shuffles within a warp, and shared partials between warps and blocks.

                                      s[r] += shuffle_xor(s[r], 1) ... 16
        all_reduce sum(s[r])    ->    if tx % 32 == 0: partial[tx // 32] = s[r]
                                      s[r] = partial[0] + partial[1] + ...

    In a cluster a warp writes its partial into every block, so that no block is needed after the barrier.
    """
    loops = [stmt.body for stmt in ir.walk(kernel.body) if isinstance(stmt, ir.For)]
    repeats = any(_meets_in_a_cluster(stmt) for body in loops for stmt in ir.walk(body))
    count, started = 0, repeats

    def change(stmt: ir.Stmt) -> ir.Body:
        nonlocal count, started
        if not isinstance(stmt, ir.AllReduce):
            return (stmt,)
        count += 1
        code = LoopBuilder(f"r{count}_")
        in_warp = max(1, min(stmt.team.size, ir.WARP // stmt.team.stride))
        with code.loops(stmt.loops):
            _butterfly(code, stmt, in_warp)
        if stmt.scope is ir.Scope.CLUSTER and not started:
            started = True
            code.add(ir.Signal("cluster_wait"))
        if stmt.scope > ir.Scope.WARP:
            (_between_warps_in_order if stmt.pieces else _between_warps)(code, stmt, in_warp)
        return code.body

    body = ir.expand(kernel.body, change)
    if repeats:  # the wait for all blocks to start must happen once
        body = (ir.Signal("cluster_wait"), *body)
    return replace(kernel, body=(ir.Signal("cluster_arrive"), *body) if started else body)


def _meets_in_a_cluster(stmt: ir.Stmt) -> bool:
    return isinstance(stmt, ir.AllReduce) and stmt.scope is ir.Scope.CLUSTER


def _butterfly(code: LoopBuilder, stmt: ir.AllReduce, threads: int) -> None:
    for distance in (1 << bit for bit in range(threads.bit_length() - 1)):
        mask = ir.Literal(distance * stmt.team.stride, DType.I32)
        for reducer, buffers in stmt.states:
            own = read(buffers, (stmt.slot,))
            other = [code.call("shuffle_xor", value.dtype, value, mask) for value in own]
            code.assign(buffers, (stmt.slot,), reducer.combine(code, own, other))


def _between_warps(code: LoopBuilder, stmt: ir.AllReduce, in_warp: int) -> None:
    team, slot = stmt.team, (stmt.slot,)
    warps = team.size // in_warp
    parts = warps * team.cluster
    turn = flatten([loop.var.index for loop in stmt.loops], [loop.stop for loop in stmt.loops])

    def cell(part: Index, number: Index = team.number) -> ir.Indices:
        # Neighbouring threads get neighbouring cells, which keeps them in different banks.
        return (turn, number, part) if team.stride == 1 else (turn, part, number)

    partials = {}
    for buffer in (buffer for _, buffers in stmt.states for buffer in buffers):
        partials[buffer] = ir.Buffer(code.name("partial"), buffer.dtype, stmt.scope)
        shape = (product(loop.stop for loop in stmt.loops), *cell(const(parts), const(team.count))[1:])
        code.add(ir.Alloc(partials[buffer], shape))

    place, own_part = team.member % in_warp, team.rank * warps + team.member // in_warp
    with code.loop("peer", -(-team.cluster // in_warp), tagged=True) as peer:
        rank = peer * in_warp + place
        with code.when(team.cluster - 1 - rank), code.loops(stmt.loops):
            for buffer, partial in partials.items():
                code.add(ir.Store(partial, cell(own_part), ir.Load(buffer, slot), rank if team.cluster > 1 else None))

    readers = 1 if parts <= SERIAL_PARTIALS else min(in_warp, 1 << (parts - 1).bit_length())
    # The first warp of a team holds member 0, and shuffles need all of it.
    with code.when(ZERO if stmt.everyone else in_warp - 1 - team.member), code.loops(stmt.loops):
        for reducer, buffers in stmt.states:
            code.assign(buffers, slot, list(map(code.literal, reducer.identity, reducer.dtypes)))
        with code.nest(lambda body: ir.Block(body, budget=32)), code.loop("part", -(-parts // readers)) as trip:
            part = trip * readers + team.member % readers
            with code.when(parts - 1 - part):
                for reducer, buffers in stmt.states:
                    other: list[ir.Expr] = [code.let(ir.Load(partials[buffer], cell(part))) for buffer in buffers]
                    code.assign(buffers, slot, reducer.combine(code, read(buffers, slot), other))
        _butterfly(code, stmt, readers)


def _between_warps_in_order(code: LoopBuilder, stmt: ir.AllReduce, in_warp: int) -> None:
    """Partials lie in the order of their columns. Each reader takes a subtree, and a butterfly does the rest."""
    team, slot = stmt.team, (stmt.slot,)
    warps = team.size // in_warp
    parts = warps * team.cluster
    count = parts * stmt.pieces
    padded = 1 << (count - 1).bit_length()
    readers = 1 if count <= SERIAL_PARTIALS else min(in_warp, padded)
    each = padded // readers
    skew = int(
        team.stride == 1 and readers > 1 and each > 1
    )  # a gap after each subtree keeps readers in their own banks
    turn = flatten([loop.var.index for loop in stmt.loops], [loop.stop for loop in stmt.loops])

    def cell(place: Index, number: Index = team.number) -> ir.Indices:
        return (turn, number, place) if team.stride == 1 else (turn, place, number)

    firsts = stmt.states[:: stmt.pieces]
    partials = [ir.Buffer(code.name("partial"), reducer.dtype, stmt.scope) for reducer, _ in firsts]
    for partial in partials:
        shape = cell(const(readers * (each + skew)), const(team.count))[1:]
        code.add(ir.Alloc(partial, (product(loop.stop for loop in stmt.loops), *shape)))

    with code.loop("peer", -(-team.cluster // in_warp), tagged=True) as peer:
        rank = peer * in_warp + team.member % in_warp
        with code.when(team.cluster - 1 - rank), code.loops(stmt.loops):
            for number, (_, (buffer,)) in enumerate(stmt.states):
                place = number % stmt.pieces * parts + team.rank * warps + team.member // in_warp
                at, value = cell(place + place // each * skew), ir.Load(buffer, slot)
                code.add(ir.Store(partials[number // stmt.pieces], at, value, rank if team.cluster > 1 else None))

    reader = team.member % readers
    with code.when(ZERO if stmt.everyone else in_warp - 1 - team.member), code.loops(stmt.loops):
        for (reducer, buffers), partial in zip(firsts, partials, strict=True):
            terms: list[list[ir.Expr]] = []
            for offset in range(min(each, count)):
                exists = count - 1 - reader * each - offset
                term: ir.Expr = ir.Load(
                    partial, cell(reader * (each + skew) + offset), (exists,) if exists.lo < 0 else ()
                )
                if exists.lo < 0 and reducer.identity[0]:  # a load that its guard stops gives 0
                    flag = ir.IndexValue(step(exists), DType.BOOL)
                    term = ir.Operation("where", term.dtype, (flag, code.let(term), code.literal(1, term.dtype)))
                terms.append([code.let(term)])
            code.assign(buffers, slot, pairwise(code, reducer, terms))
        _butterfly(code, replace(stmt, states=firsts), readers)
