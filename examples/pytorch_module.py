"""An RMSNorm module whose forward and backward passes are warptune kernels, under torch.compile.

It uses whatever the service at WARPTUNE_URL has tuned, and the default schedules otherwise.
With no GPU it traces the module, which runs no kernel.
"""

from pathlib import Path

import torch

import warptune

HERE = Path(__file__).parent


class RMSNorm(torch.nn.Module):
    def __init__(self, client: warptune.Client, width: int, eps: float = 1e-6) -> None:
        super().__init__()
        sizes = {"H": width, "T": [1, 64, 8192]}
        forward = client.lookup(warptune.Spec.load(HERE / "rmsnorm.yaml", sizes))
        backward = client.lookup(warptune.Spec.load(HERE / "rmsnorm_backward.yaml", sizes))
        # The backward spec takes dy, x, g and r, and gives dx and dg: those names are all the wiring there is.
        self.op = forward.as_torch_op(f"example::rmsnorm_{width}", backward=backward)
        self.weight = torch.nn.Parameter(torch.ones(width, dtype=torch.bfloat16))
        self.eps = eps

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y, _ = self.op(x.flatten(0, -2), self.weight, eps=self.eps)
        return y.view(x.shape)


def main() -> None:
    with warptune.Client() as client:
        norm = RMSNorm(client, 4096)
    x = torch.randn(2, 100, 4096, dtype=torch.bfloat16)
    if not torch.cuda.is_available():
        print(torch.export.export(norm, (x,)).graph_module.code)
        return
    norm, x = norm.cuda(), x.cuda().requires_grad_()
    y = torch.compile(norm, fullgraph=True)(x)
    y.float().square().mean().backward()
    torch.testing.assert_close(y, torch.nn.functional.rms_norm(x, (4096,), norm.weight, norm.eps))
    print(f"the output matches PyTorch's; the weight's gradient has norm {norm.weight.grad.norm():.4f}")


if __name__ == "__main__":
    main()
