"""The graphs of benchmarks/graphs/, as a PyTorch user would write them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def _norm_backward(x: Tensor, dy: Tensor, g: Tensor, r: Tensor, over: int) -> Any:
    n, d = x.float() * r, dy.float() * g
    return ((d - n * (d * n).mean(-1, keepdim=True)) * r).to(x.dtype), (dy.float() * n).sum(over)


def adaln_backward(x: Tensor, dy: Tensor, g: Tensor, r: Tensor) -> Any:
    return _norm_backward(x, dy, g, r, over=1)


def rmsnorm_backward_odd(x: Tensor, dy: Tensor, g: Tensor, r: Tensor) -> Any:
    return _norm_backward(x, dy, g, r, over=0)


def cast_transpose_fp8(x: Tensor, scale: Tensor) -> Any:
    q = (x.float() * scale).clamp(-448, 448).to(torch.float8_e4m3fn)
    return q, q.T.contiguous(), x.abs().amax()


def delta_rule(state: Tensor, q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
    s = state * g.exp()[..., None, None]
    d = (v - (s * k[..., None]).sum(-2)) * beta[..., None]
    s = s + k[..., None] * d[..., None, :]
    return s, (s * q[..., None]).sum(-2)


def delta_rule_step(state: Tensor, q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor) -> Any:
    qn, kn = (t * torch.rsqrt((t * t).sum(-1, keepdim=True) + 1e-6) for t in (q.float(), k.float()))
    s, o = delta_rule(state, qn, kn, v.float(), g, beta)
    return s, o.to(q.dtype)


def gpt2_layernorm_backward_bias(
    dy: Tensor, x: Tensor, mu: Tensor, r: Tensor, dres: Tensor, g: Tensor, keep: Tensor
) -> Any:
    d, n = dy.float(), (x.float() - mu) * r
    e = d * g.float()
    dx = dres + (r * (e - e.mean(2, keepdim=True) - n * (e * n).mean(2, keepdim=True))).to(x.dtype)
    dbranch = dx * (keep.to(x.dtype) * (1 / 0.9))
    return (d * n).sum((0, 1)).to(x.dtype), d.sum((0, 1)).to(x.dtype), dx, dbranch, dbranch.flatten(0, 1).sum(0)


def groupnorm_channels_last(x: Tensor) -> Any:
    s2, mu = torch.var_mean(x.float(), (1, 3), correction=0, keepdim=True)
    return (functional.silu((x - mu) * torch.rsqrt(s2 + 1e-5)).to(x.dtype),)


def image_to_planes(x: Tensor, centre: Tensor, spread: Tensor) -> Any:
    return (((x.float() / 255 - centre) / spread).half().permute(0, 3, 1, 2).contiguous(),)


def int4_pack(x: Tensor) -> Any:
    scale = x.float().abs().amax(-1, keepdim=True) / 7
    code = ((x / scale).round() + 8).to(torch.uint8)
    return code[:, ::2] | (code[:, 1::2] << 4), scale


def llama_loss_forward(labels: Tensor, logits: Tensor) -> Any:
    padded = functional.pad(labels, (0, 1), value=-100)
    target, v = padded[:, 1:].flatten(), logits.float().flatten(0, 1)
    valid, top = target != -100, v.amax(1, keepdim=True)
    log_sum = (v - top).exp().sum(1, keepdim=True).log()
    picked = (v - top - log_sum).gather(1, torch.where(valid, target, 0)[:, None])[:, 0]
    count = valid.sum().float()
    return padded, top, log_sum, count, torch.where(valid, -picked, 0.0).sum() / count


def _rmsnorm_backward(dy: Tensor, x: Tensor, r: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
    v, d = x.float(), (dy * g).float()
    dg = (dy * (v * r).to(x.dtype)).flatten(0, -2).sum(0)
    return dg, (d * r - (d * v).mean(-1, keepdim=True) * r**3 * v).to(x.dtype)


def llama_rmsnorm_backward(dq: Tensor, dk: Tensor, dv: Tensor, x: Tensor, r: Tensor, dres: Tensor, g: Tensor) -> Any:
    dg, dx = _rmsnorm_backward(dq + dk + dv, x, r, g)
    return dg, dres + dx


def mixtral_combine_backward(
    dy: Tensor, x: Tensor, r: Tensor, g: Tensor, weights: Tensor, order: Tensor, experts: Tensor
) -> Any:
    dg, dx = _rmsnorm_backward(dy, x, r, g)
    total = weights.sum(1, keepdim=True)
    share, d = weights / total, dx.float()[:, None]
    dexperts = (d * share[..., None]).to(x.dtype).flatten(0, 1)[order]
    dshare = (d * experts).sum(2)
    return dg, dx, dexperts, (dshare - (dshare * share).sum(1, keepdim=True)) / total


def pixel_shuffle(x: Tensor) -> Any:
    return (x.relu().permute(0, 1, 4, 2, 5, 3).contiguous(),)


def resnet_batchnorm_backward(da: Tensor, db: Tensor, y: Tensor, x: Tensor, mu: Tensor, r: Tensor, g: Tensor) -> Any:
    dsum, count = torch.where(y <= 0, 0, da + db), x.numel() // x.shape[-1]
    d, centred = dsum.float(), x.float() - mu
    total, moment = d.sum((0, 1, 2)), (d * centred).sum((0, 1, 2))
    dx = (d - centred * (moment / count * r * r) - total / count) * (r * g)
    return dsum, dx.to(x.dtype), (moment * r).to(x.dtype), total.to(x.dtype)


def rope_q_and_k(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
    half = q.shape[-1] // 2
    return tuple(t * cos + torch.cat([-t[..., half:], t[..., :half]], -1) * sin for t in (q, k))


def unit_vectors(x: Tensor) -> Any:
    return (x * torch.rsqrt((x * x).sum(-1, keepdim=True)),)


def vit_patches_layernorm(cls: Tensor, patches: Tensor, position: Tensor, g: Tensor, b: Tensor) -> Any:
    tokens = torch.cat([cls.expand(len(patches), -1, -1), patches.flatten(2).transpose(1, 2)], 1)
    v = (tokens + position).float()
    s2, mu = torch.var_mean(v, 2, correction=0, keepdim=True)
    r = torch.rsqrt(s2 + 1e-12)
    return tokens, ((v - mu) * r * g + b).to(cls.dtype), mu, r
