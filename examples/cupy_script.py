"""Write an op in Python, tune it on the service at WARPTUNE_URL, and call it on CuPy arrays.

Start `warptune serve` first. With no GPU the same CUDA source runs in the emulator.
"""

# The op's body is in the spec language, whose names Python does not know.
# ruff: noqa: F821

import sys

import cupy
import numpy as np

import warptune


@warptune.op(sizes={"N": [4096], "D": 96})
def distance(points: "f32[N, D]", centre: "f32[D]", radius=1.0):
    offset = points - centre
    return sqrt(sum(offset * offset, -1)) / radius


def has_gpu() -> bool:
    try:
        return cupy.cuda.runtime.getDeviceCount() > 0
    except cupy.cuda.runtime.CUDARuntimeError:
        return False


def main(trials: int = 20) -> None:
    with warptune.Client() as client:
        client.submit(distance, trials=trials).wait(timeout=600)
        kernel = client.lookup(distance, strict=True)

    random = np.random.default_rng(0)
    points, centre = random.random((1000, 96), np.float32), random.random(96, np.float32)
    if has_gpu():
        found = kernel(cupy.asarray(points), cupy.asarray(centre), radius=2.0).get()
    else:
        found = kernel.emulate(points, centre, radius=2.0)
    np.testing.assert_allclose(found, np.linalg.norm(points - centre, axis=-1) / 2, rtol=1e-5)
    print(f"{kernel} matches NumPy")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
