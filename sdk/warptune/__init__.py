"""Tuned CUDA kernels for fused reduce and elementwise ops.

with warptune.Client() as client:
    client.submit("rmsnorm.yaml").wait()
    rmsnorm = client.lookup("rmsnorm.yaml")
y, r = rmsnorm(x, g, eps=1e-5)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from warptune_compiler.core.errors import (
    ArgumentError,
    DeviceError,
    JobError,
    NotTunedError,
    ScheduleError,
    ServiceError,
    SpecError,
    WarptuneError,
)

from ._spec import Spec
from ._spec.decorator import op
from ._spec.op_file import read_ops

if TYPE_CHECKING:
    from ._compare import compare
    from ._fuse import fuse
    from ._inductor import inductor_pass
    from ._kernel import Kernel, compile, sample_schedules
    from ._recording import record
    from ._results import Result, WarptuneWarning
    from ._sources.bundle import Bundle, load_bundle
    from ._sources.client import Client
    from ._sources.job import Job
    from ._spec.gradient import grad

# These need the code generator or PyTorch, so each is imported when it is first used.
_MODULES = {
    "Kernel": "._kernel",
    "compile": "._kernel",
    "sample_schedules": "._kernel",
    "inductor_pass": "._inductor",
    "record": "._recording",
    "Result": "._results",
    "WarptuneWarning": "._results",
    "Bundle": "._sources.bundle",
    "load_bundle": "._sources.bundle",
    "Client": "._sources.client",
    "Job": "._sources.job",
    "compare": "._compare",
    "fuse": "._fuse",
    "grad": "._spec.gradient",
}

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "Bundle",
    "Client",
    "DeviceError",
    "Job",
    "JobError",
    "Kernel",
    "NotTunedError",
    "Result",
    "ScheduleError",
    "ServiceError",
    "Spec",
    "SpecError",
    "WarptuneError",
    "WarptuneWarning",
    "compare",
    "compile",
    "fuse",
    "grad",
    "inductor_pass",
    "load_bundle",
    "op",
    "read_ops",
    "record",
    "sample_schedules",
]


if not TYPE_CHECKING:  # a type checker would then accept any name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'warptune' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_MODULES[name], __name__), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
