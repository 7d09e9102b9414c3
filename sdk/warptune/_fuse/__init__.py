"""`@warptune.fuse`: a function on arrays, with a spec for each kind of call.

folding.py      the function's body for given constant arguments, with the branches that they decide gone
specialise.py   the spec for a call: which dimensions and numbers can stay variable
specs.py        the specs of one function, and which of them fits a call
function.py     the decorator, and the way from a call to its kernel
pytorch.py      calls that need a custom op: for autograd, tracing and CPU tensors
"""

from .function import fuse

__all__ = ["fuse"]
