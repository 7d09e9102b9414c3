"""The 27 cases, as a PyTorch user would write them. An output that a fused operator does not give is None."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

EPS = 1e-6


def small_row_sum(x: Tensor) -> Any:
    return (x.sum(2, keepdim=True),)


def misaligned_add(a: Tensor, b: Tensor) -> Any:
    return (a[:, 3:] + b[:, 3:],)


def odd_width_add(a: Tensor, b: Tensor) -> Any:
    return (a + b,)


def full_sum(x: Tensor) -> Any:
    return (x.sum(),)


def column_sum(x: Tensor) -> Any:
    return (x.sum(0, dtype=torch.float32),)


def middle_axis_sum(x: Tensor) -> Any:
    return (x.sum(1, keepdim=True),)


def rmsnorm(x: Tensor, g: Tensor) -> Any:
    v = x.float()
    r = torch.rsqrt(v.pow(2).mean(-1, keepdim=True) + EPS)
    return (v * r).to(x.dtype) * g, r


def fused_rmsnorm(x: Tensor, g: Tensor) -> Any:
    return functional.rms_norm(x, g.shape, g, EPS), None


def softmax(x: Tensor) -> Any:
    return (torch.softmax(x, -1),)


def add_rmsnorm(x: Tensor, res: Tensor, g: Tensor) -> Any:
    total = x + res
    return rmsnorm(total, g)[0], total


def fused_add_rmsnorm(x: Tensor, res: Tensor, g: Tensor) -> Any:
    total = x + res
    return functional.rms_norm(total, g.shape, g, EPS), total


def cross_entropy(x: Tensor, lab: Tensor) -> Any:
    lse, ok = torch.logsumexp(x.float(), -1, keepdim=True), (lab != -100)[:, None]
    return torch.where(ok, lse - x.gather(-1, torch.where(ok, lab[:, None], 0)).float(), 0.0), lse


def fused_cross_entropy(x: Tensor, lab: Tensor) -> Any:
    return functional.cross_entropy(x, lab, reduction="none")[:, None], None


def silu_and_mul(x: Tensor) -> Any:
    a, b = x.chunk(2, -1)
    return (functional.silu(a) * b,)


def rope(q: Tensor, tab: Tensor, pos: Tensor) -> Any:
    c, s = tab[pos].float()[:, None, :].chunk(2, -1)
    a, b = q.float().chunk(2, -1)
    return (torch.cat([a * c - b * s, b * c + a * s], -1).to(q.dtype),)


def per_token_fp8(x: Tensor, ub: Tensor) -> Any:
    v = x.float()
    s = (torch.minimum(v.abs().amax(-1, keepdim=True), ub) / 448).clamp(min=1 / (448 * 512))
    return (v * s.reciprocal()).clamp(-448, 448).to(torch.float8_e4m3fn), s


def per_group_fp8(x: Tensor, *, K: int) -> Any:
    v = x.float().view(x.shape[0], -1, K)
    a = v.abs().amax(-1, keepdim=True).clamp(min=1e-10)
    q = (v * (448 / a)).clamp(-448, 448).to(torch.float8_e4m3fn)
    return q.view(x.shape), (a / 448).squeeze(-1).T.contiguous()


def layernorm_backward(dy: Tensor, x: Tensor, g: Tensor, mu: Tensor, r: Tensor) -> Any:
    n, d = (x.float() - mu) * r, dy.float()
    u = d * g.float()
    dx = r * (u - u.mean(-1, keepdim=True) - n * (u * n).mean(-1, keepdim=True))
    return dx.to(x.dtype), (d * n).sum(0), d.sum(0)


def fused_layernorm_backward(dy: Tensor, x: Tensor, g: Tensor, mu: Tensor, r: Tensor) -> Any:
    weight = g if x.is_cuda else g.float()  # the CPU kernel takes f32 statistics only with an f32 weight
    return torch.ops.aten.native_layer_norm_backward(dy, x, list(g.shape), mu, r, weight, weight, [True] * 3)


def batchnorm(x: Tensor, g: Tensor, b: Tensor) -> Any:
    s2, mu = torch.var_mean(x, (0, 2, 3), correction=0, keepdim=True)
    return (x - mu) * torch.rsqrt(s2 + EPS) * g + b, mu, s2


def fused_batchnorm(x: Tensor, g: Tensor, b: Tensor) -> Any:
    return functional.batch_norm(x, None, None, g.view(-1), b.view(-1), training=True, eps=EPS), None, None


def add_permute_relu(a: Tensor, b: Tensor) -> Any:
    return (torch.relu((a + b).permute(0, 2, 1)).contiguous(),)
