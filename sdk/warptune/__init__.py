"""Tuned CUDA kernels for fused reduce and elementwise ops.

with warptune.Client() as client:
    client.submit("rmsnorm.yaml").wait()
    rmsnorm = client.lookup("rmsnorm.yaml")
y, r = rmsnorm(x, g, eps=1e-5)
"""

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

from ._kernel import Kernel, compile, sample_schedules
from ._recording import record
from ._results import Result, WarptuneWarning
from ._sources.bundle import Bundle, load_bundle
from ._sources.client import Client
from ._sources.job import Job
from ._spec import Spec
from ._spec.decorator import op
from ._spec.op_file import read_ops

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
    "compile",
    "load_bundle",
    "op",
    "read_ops",
    "record",
    "sample_schedules",
]
