from __future__ import annotations

from .. import ir
from .buffers import drop_common_terms, fixed_variables


def strip_offsets(kernel: ir.LoopKernel) -> ir.LoopKernel:
    """Subtract the terms that only say which block or thread owns a buffer (after FreeTensor's simplex buffers).

        alloc s[N] @ block                alloc s[N] @ block
        s[8*bx + tx] = ...        ->      s[tx] = ...
        ... = s[8*bx + j]                 ... = s[j]

    Legal because each owner has its own copy, in which such a term is one constant. Block terms go from shared memory;
    block and thread terms from a thread's buffers. A cluster's buffer keeps all, since its blocks write to each other.
    """
    fixed = {
        ir.Scope.BLOCK: fixed_variables(kernel, kernel.block),
        ir.Scope.THREAD: fixed_variables(kernel, kernel.block, kernel.thread),
    }
    return drop_common_terms(kernel, lambda buffer, used: used <= fixed.get(buffer.scope, set()))
