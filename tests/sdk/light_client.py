"""What warptune-client must do, run by the Python of an environment that has nothing else, on the stand-in driver."""

import itertools
import sys

import numpy as np

import warptune
from harness import standin
from harness.arrays import BASE, MIB, Interfaced
from tests.sdk.fake_service import FakeService, entry
from tests.sdk.specs import AXPY, EXAMPLES
from warptune_compiler.core.targets import TARGETS
from warptune_runtime import nvrtc


def calls_and_emulates():
    x, w, y = Interfaced(BASE, (4, 64), stream=7), Interfaced(BASE + MIB, (64,)), Interfaced(BASE + 2 * MIB, (4, 64))
    with FakeService(entry(AXPY)).client() as client:
        kernel = client.lookup(AXPY, strict=True)
    assert kernel.evidence == "estimated"
    for _ in range(3):
        kernel(x, w, out=y, stream=8)
    assert [launch.stream for launch in standin.Recorder().launches()] == [8] * 3
    assert (kernel.emulate(np.ones((4, 64), "f4"), np.ones(64, "f4")) == 3).all()
    assert "axpy" in kernel.export().header

    wide = warptune.Spec.load(EXAMPLES / "rmsnorm.yaml", {"T": 512, "H": 262144})
    clustered = next(s for s in warptune.sample_schedules(wide, 12) if "cluster" in s["kernels"][0]["strategy"])
    shapes = [((512, 262144), "<V2"), ((262144,), "<V2"), ((512, 262144), "<V2"), ((512, 1), "<f4")]
    arrays = [Interfaced(BASE + (i << 36), *facts) for i, facts in enumerate(shapes)]
    warptune.compile(wide, clustered)(*arrays[:2], out=arrays[2:])
    assert standin.Recorder().launches()[-1].cluster > 1


def compiles_every_example():
    targets = itertools.cycle(TARGETS[name] for name in ("h100-sxm", "a100-80gb", "h200", "l4"))
    for path, target in zip(sorted(EXAMPLES.glob("*.yaml")), targets, strict=False):
        assert nvrtc.compile_source(warptune.compile(path, target=target.name).source, target.arch).resources, path


if __name__ == "__main__":
    globals()[sys.argv[1]]()
