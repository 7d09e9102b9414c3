"""Each pass on small kernels: what it changes, and what it must leave alone."""

import itertools
import textwrap

import pytest

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.errors import CompilerBug
from warptune_compiler.core.index import ZERO, Symbol, Var, as_index
from warptune_compiler.loops import ir
from warptune_compiler.loops.passes import (
    collapse_axes,
    insert_barriers,
    pack_buffers,
    share_indices,
    simplify,
    strip_offsets,
    unroll,
    vectorize,
    verify,
)
from warptune_compiler.loops.text import format_kernel

F32 = DType.F32
BX, TX = Var("bx", 512), Var("tx", 8)
VARS = {name: Var(name, 4) for name in "ijkm"}
bx, tx = BX.index, TX.index
i, j, k, m = (var.index for var in VARS.values())
n = Symbol("n", 0, 1000).index
X, Y = (ir.Buffer(name, F32, ir.Scope.GRID) for name in "xy")
T, S = ir.Buffer("t", F32, ir.Scope.THREAD), ir.Buffer("s", F32, ir.Scope.BLOCK)
ONE = ir.Literal(1.0, F32)


def indices(*values):
    return tuple(map(as_index, values))


def alloc(buffer, *shape):
    return ir.Alloc(buffer, indices(*shape))


def put(buffer, *index, value=ONE):
    return ir.Store(buffer, indices(*index), value)


def get(buffer, *index):
    return ir.Let(ir.Ref("v", F32), ir.Load(buffer, indices(*index)))


def loop(var, *body, kind="serial"):
    var = VARS.get(var, var)
    return ir.For(var, var.extent, body, kind)


def format_body(body):
    lines = format_kernel(ir.LoopKernel("k", BX, TX, body)).splitlines(keepends=True)[1:]
    return "".join(line.removeprefix("    ") for line in lines) if body else ""


def after(run, *body):
    return format_body(run(ir.LoopKernel("k", BX, TX, body)).body)


def text(block):
    return textwrap.dedent(block).lstrip("\n")


def unchanged(run, *body):
    return after(run, *body) == format_body(body)


class TestStripOffsets:
    def test_works_term_by_term(self):
        assert after(strip_offsets, alloc(S, 4096), put(S, bx * 8 + tx), loop("j", get(S, bx * 8 + j))) == text("""
            alloc s[4096]: f32 @ block
            s[tx] = 1.0
            for j in range(4):
                v = s[j]
        """)

    def test_thread_terms_leave_local_but_not_shared_buffers(self):
        index = bx * 32 + tx * 4 + j
        assert "t[j] =" in after(strip_offsets, alloc(T, 16384), loop("j", put(T, index)))
        assert "s[4*tx + j] =" in after(strip_offsets, alloc(S, 16384), loop("j", put(S, index)))

    def test_follows_names_derived_from_the_owner(self):
        row = Var("row", 256)
        named = ir.Let(row, ir.IndexValue(bx // 2, DType.I64))
        assert "s[0, tx]" in after(strip_offsets, named, alloc(S, 256, 8), put(S, row.index, tx))

    def test_keeps_terms_that_differ_between_accesses(self):
        assert unchanged(strip_offsets, alloc(S, 8192), put(S, bx * 8 + tx), get(S, bx * 16 + tx))
        assert unchanged(strip_offsets, alloc(T, 64), loop("j", put(T, tx * j)))

    def test_leaves_global_and_cluster_memory_alone(self):
        cluster = ir.Buffer("c", F32, ir.Scope.CLUSTER)
        assert unchanged(strip_offsets, alloc(cluster, 512), put(cluster, bx), put(Y, bx * 8 + tx))


class TestCollapseAxes:
    def test_two_axis_form(self):
        body = loop("j", alloc(T, 12, 4), loop("i", put(T, i * 3, j)), loop("k", get(T, k, j)))
        assert after(collapse_axes, body) == text("""
            for j in range(4):
                alloc t[12, 4]: f32 @ thread
                for i in range(4):
                    t[3*i, 0] = 1.0
                for k in range(4):
                    v = t[k, 0]
        """)

    def test_flat_form(self):
        result = after(
            collapse_axes, loop("j", alloc(T, n * 4), loop("i", put(T, i * n + j)), loop("k", get(T, k * n + j)))
        )
        assert "t[i*n] = 1.0" in result
        assert "v = t[k*n]" in result

    def test_an_accumulator_that_outlives_the_loop_keeps_its_axis(self):
        assert unchanged(collapse_axes, alloc(T, 4), loop("i", loop("j", put(T, j, value=ir.Load(T, (j,))))))

    @pytest.mark.parametrize("order", list(itertools.permutations([i, k, m])))
    def test_different_indices_never_collapse_in_any_order(self, order):
        first, second, third = order
        assert unchanged(
            collapse_axes, loop("i", loop("k", loop("m", alloc(T, 4), put(T, first), get(T, second), get(T, third))))
        )

    def test_sibling_loops_that_reuse_a_name_are_different_variables(self):
        assert unchanged(collapse_axes, alloc(T, 4), loop("j", put(T, j)), loop("j", get(T, j)))

    def test_shared_memory_keeps_thread_terms(self):
        assert "s[0, tx]" in after(collapse_axes, loop("j", alloc(S, 4, 8), put(S, j, tx), get(S, j, tx)))
        assert unchanged(collapse_axes, loop("j", alloc(S, 32), put(S, j * tx), get(S, j * tx)))

    def test_a_load_in_a_condition_counts(self):
        choice = ir.Operation("where", F32, (ir.Load(T, (k,)), ONE, ONE))
        assert unchanged(collapse_axes, loop("j", loop("k", alloc(T, 4), put(T, j), put(Y, 0, value=choice))))


class TestPackBuffers:
    def test_closes_holes(self):
        assert after(pack_buffers, alloc(T, 512, 1024), loop("j", loop("k", put(T, 0, j * 128 + k)))) == text("""
            alloc t[16]: f32 @ thread
            for j in range(4):
                for k in range(4):
                    t[4*j + k] = 1.0
        """)

    def test_does_not_renumber_overlapping_terms(self):
        result = after(pack_buffers, alloc(T, 100), loop("j", loop("k", put(T, j * 3 + k))))
        assert "alloc t[13]" in result
        assert "t[3*j + k]" in result

    def test_one_wide_access_keeps_the_numbering_for_all(self):
        result = after(pack_buffers, alloc(S, 100), loop("j", put(S, j * 4)), get(S, tx))
        assert "s[4*j]" in result
        assert "s[tx]" in result

    def test_pads_the_first_axis_and_drops_unused_buffers(self):
        result = after(pack_buffers, alloc(T, 9), ir.Alloc(S, indices(4, 8), pad=1), loop("j", put(S, j, tx)))
        assert result.startswith("alloc s[36]")
        assert "s[9*j + tx]" in result


class TestUnroll:
    def test_a_loop_from_two_to_five(self):
        var = Var("i", 5, lo=2)
        assert after(unroll, loop(var, put(Y, var.index), kind="tagged")) == "y[2] = 1.0\ny[3] = 1.0\ny[4] = 1.0\n"

    @pytest.mark.parametrize(("budget", "loops_left"), [(0, 2), (7, 2), (8, 1), (31, 1), (32, 0)])
    def test_trips_times_stores_must_fit_the_budget_innermost_first(self, budget, loops_left):
        nest = loop("i", loop("j", put(X, i * 4 + j), put(Y, i * 4 + j)))
        assert after(unroll, ir.Block((nest,), budget)).count("for ") == loops_left

    @pytest.mark.parametrize(("trips", "rolled"), [(50, False), (51, True)])
    @pytest.mark.parametrize("kind", ["serial", "tagged"])
    def test_at_most_fifty_trips(self, trips, rolled, kind):
        var = Var("i", trips)
        assert ("for " in after(unroll, ir.Block((loop(var, put(Y, var.index), kind=kind),), 512))) == rolled

    def test_costs_do_not_leak_between_siblings(self):
        heavy = loop("i", *(put(X, i + step) for step in range(8)))
        assert after(unroll, ir.Block((heavy, loop("j", put(Y, j))), 8)).count("for ") == 1

    def test_a_dynamic_inner_loop_keeps_its_parent_rolled(self):
        inner = ir.For(Var("d", 1000), n, (put(Y, i),))
        assert unchanged(unroll, ir.Block((loop("i", inner),), 512))

    def test_a_block_sets_the_budget_for_its_subtree_only(self):
        result = after(unroll, ir.Block((ir.Block((loop("i", put(X, i)),), 0), loop("j", put(Y, j))), 32))
        assert "for i" in result
        assert "for j" not in result

    def test_copies_bind_their_names_apart(self):
        assert after(unroll, loop("i", get(X, i), kind="tagged")).count("block:\n    v = x[") == 4


class TestVectorize:
    LANE = Var("lane", 4)

    def copy(self, length, source=ZERO, anchor=None):
        column = Var("c", length)
        body = (get(X, source + column.index), put(Y, (anchor or ZERO) + column.index, value=ir.Ref("v", F32)))
        return after(vectorize, ir.Lanes(self.LANE, column, tx * 4, as_index(length), body, anchor=anchor))

    def test_aligned_accesses_become_wide(self):
        assert self.copy(32) == text("""
            block:
                alloc x_vec1[4]: f32 @ thread
                x_vec1[0 :+ 4] = x[4*tx :+ 4]
                alloc y_vec2[4]: f32 @ thread
                for lane in lanes(4):
                    v = x_vec1[lane]
                    y_vec2[lane] = v
                y[4*tx :+ 4] = y_vec2[0 :+ 4]
        """)

    def test_an_odd_length_gets_a_scalar_remainder(self):
        wide, scalar = self.copy(30).split("else:")
        assert ":+ 4" in wide
        assert "4*tx + lane < 30" in scalar
        assert ":+" not in scalar

    def test_a_run_time_shift_aligns_rows_of_any_pitch(self):
        result = self.copy(n, source=bx * n, anchor=bx * n)
        assert "shift = " in result
        assert "x[bx*n + shift + 4*tx :+ 4]" in result.replace("4*tx + bx*n + shift", "bx*n + shift + 4*tx")
        assert "min(" in result  # the head is clamped to the row

    def test_a_tensor_at_another_phase_is_narrowed(self):
        assert "x[4*tx + 2 :+ 2]" in self.copy(32, source=as_index(2))
        assert "v = x[4*tx + lane + 1]" in self.copy(32, source=as_index(1))
        assert "v = x[" in self.copy(n, source=bx * (n + 1), anchor=bx * n).split("else:")[0]


class TestBarriers:
    def test_between_a_write_and_a_read_and_across_trips(self):
        assert after(insert_barriers, loop("i", put(S, tx), get(S, 0))) == text("""
            for i in range(4):
                barrier @ block
                s[tx] = 1.0
                barrier @ block
                v = s[0]
        """)

    def test_never_under_a_guard(self):
        result = after(insert_barriers, ir.If((-tx,), (put(S, 0),)), ir.If((tx - 3,), (get(S, 0),)))
        assert "\nbarrier @ block\nif" in result

    def test_a_barrier_before_its_wait_does_not_publish_a_copy(self):
        late = ir.Buffer("late", F32, ir.Scope.BLOCK)
        copy = ir.Copy(late, indices(tx * 4), ir.Load(X, indices(tx * 4)), 4)
        result = after(insert_barriers, put(S, tx), copy, get(S, 0), get(late, 0))
        assert result.endswith("barrier @ block\nv = s[0]\ncopy_wait()\nbarrier @ block\nv = late[0]\n")

    def test_private_cells_need_none(self):
        private = ir.Buffer("p", F32, ir.Scope.BLOCK, private=True)
        assert unchanged(insert_barriers, put(private, tx), get(private, tx))

    def test_verify_refuses_a_divergent_barrier_and_an_unbound_variable(self):
        with pytest.raises(CompilerBug, match="only some threads"):
            after(verify, ir.If((tx - 3,), (ir.Barrier(ir.Scope.BLOCK),)))
        with pytest.raises(CompilerBug, match="j is not bound"):
            after(verify, put(Y, j))


def test_simplify_drops_only_decided_guards():
    body = [ir.If((condition,), (put(Y, number),)) for number, condition in enumerate([7 - tx, 6 - tx, tx - 8])]
    assert after(simplify, *body) == "y[0] = 1.0\nif tx < 7:\n    y[1] = 1.0\n"


def test_a_quotient_is_named_once():
    assert after(share_indices, put(X, bx // 7), put(Y, bx // 7 * 2)).count("//") == 1
