"""`warptune.compare`: is a kernel right, and is it faster than the function that it would replace?

The reference is the op itself, widened to f64 and run like any other. So it needs neither the tuner nor SciPy, and on
a GPU it is quick at any size. It shares our compiler with the kernel; the user's function is the independent witness.
"""

from .comparison import compare

__all__ = ["compare"]
