"""Serve with no tuning service and no compile at start-up.

    warptune tune examples/add_rmsnorm.yaml                         # where there is a GPU of the same model
    warptune bundle -o kernels.json examples/add_rmsnorm.yaml       # keep this file with the code
    WARPTUNE_CACHE_DIR=cache warptune warm kernels.json             # when the image is built; needs no GPU
    WARPTUNE_CACHE_DIR=cache python examples/offline_deployment.py kernels.json

With no GPU it stops once it has the kernel.
"""

import sys
from pathlib import Path

import torch

import warptune


def main(bundle: str) -> None:
    # strict: a deployment that lacks its tuned kernel should fail at once, not run slowly.
    kernel = warptune.load_bundle(bundle).lookup(Path(__file__).with_name("add_rmsnorm.yaml"), strict=True)
    print(f"{kernel}, fingerprint {kernel.fingerprint}")
    if not torch.cuda.is_available():
        return

    x, residual = (torch.randn(16, 4096, dtype=torch.bfloat16, device="cuda") for _ in range(2))
    weight = torch.ones(4096, dtype=torch.bfloat16, device="cuda")
    kernel.warmup(x, residual, weight, out=(x, residual))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernel(x, residual, weight, out=(x, residual))
    expected = x + residual
    graph.replay()
    torch.testing.assert_close(residual, expected)
    print("replayed in place from a CUDA graph")


if __name__ == "__main__":
    main(*sys.argv[1:])
