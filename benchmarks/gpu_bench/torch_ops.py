"""Cache writes, routers, scans, sampling and block formats, as a PyTorch user would write them.

A formula returns its spec's outputs, and changes the inputs that its spec updates. Scalars have the spec's defaults.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .torch_graphs import delta_rule

FP8 = torch.float8_e4m3fn


def _fp8(x: Tensor) -> Tensor:
    return x.clamp(-448, 448).to(FP8)


def adamw(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> Any:
    lr, b1, b2, eps, decay, step = 1e-3, 0.9, 0.999, 1e-8, 0.01, 1
    m.lerp_(g.float(), 1 - b1)
    v.mul_(b2).addcmul_(g.float(), g.float(), value=1 - b2)
    p.mul_(1 - lr * decay).addcdiv_(m, (v / (1 - b2**step)).sqrt() + eps, value=-lr / (1 - b1**step))
    return ()


def chunk_cumsum(dt: Tensor, bias: Tensor, a: Tensor) -> Any:
    step = functional.softplus(dt.float() + bias)
    return step, (step * a).cumsum(1)


def dropout_add_norm(x: Tensor, res: Tensor, g: Tensor) -> Any:
    s = res.float() + functional.dropout(x.float(), 0.1)
    return (functional.rms_norm(s, g.shape, eps=1e-6) * g).to(x.dtype), s.to(x.dtype)


def expert_offsets(ids: Tensor, *, E: int) -> Any:
    # torch.bincount waits for the GPU, to size its result.
    known = (ids >= 0) & (ids < E)
    counts = ids.new_zeros(E, dtype=torch.int64).index_add_(0, torch.where(known, ids, 0), known.long())
    return counts, counts.cumsum(0) - counts


def gradient_e5m2(x: Tensor, scale: Tensor) -> Any:
    return (x.float() * scale).clamp(-57344, 57344).to(torch.float8_e5m2), x.abs().amax().float()


def haversine(lat: Tensor, lon: Tensor) -> Any:
    lat0, d = 0.9, lon - 0.1
    half_chord = (((lat - lat0) / 2).sin() ** 2 + math.cos(lat0) * lat.cos() * (d / 2).sin() ** 2).sqrt()
    north = math.cos(lat0) * lat.sin() - math.sin(lat0) * lat.cos() * d.cos()
    return 2 * half_chord.asin(), torch.atan2(d.sin() * lat.cos(), north)


def kv_cache_write(
    k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slot: Tensor, k_scale: Tensor, v_scale: Tensor
) -> Any:
    """PyTorch has no masked scatter, so this does not skip padding."""
    k_cache[slot] = _fp8(k.float() / k_scale)
    v_cache[slot] = _fp8(v.float() / v_scale)
    return ()


def moe_router(x: Tensor, *, K: int) -> Any:
    w, ids = x.softmax(-1).topk(K, -1)
    return w / w.sum(-1, keepdim=True), ids.int()


def mxfp8(x: Tensor) -> Any:
    v = x.unflatten(1, (-1, 32))
    e = ((v.abs().amax(-1).view(torch.int32) >> 23) - 8).clamp(min=0)
    q = _fp8(v * torch.exp2(127.0 - e[..., None]))
    return q.flatten(1), e.to(torch.uint8).view(torch.float8_e8m0fnu)


def _e2m1(v: Tensor) -> Tensor:
    """The codes count the midpoints passed. A tie goes to the even code."""
    size = v.abs()
    passed = [size > 0.25, size >= 0.75, size > 1.25, size >= 1.75, size > 2.5, size >= 3.5, size > 5]
    return sum(step.to(torch.uint8) for step in passed) | (v.signbit().to(torch.uint8) << 3)


def nvfp4(x: Tensor, outer: Tensor) -> Any:
    v = x.float().unflatten(1, (-1, 16))
    s = (v.abs().amax(-1) / 6 / outer).clamp(2**-6, 448).to(FP8)
    codes = _e2m1((v * (1 / outer / s.float())[..., None]).flatten(1))
    padded = functional.pad(s.view(torch.uint8), (0, 0, 0, -len(x) % 128))
    tiled = padded.view(-1, 4, 32, s.shape[1] // 4, 4).permute(0, 3, 2, 1, 4).flatten()
    return codes[:, ::2] | (codes[:, 1::2] << 4), tiled.view(FP8)


def running_total(x: Tensor) -> Any:
    return (x.cumsum(0),)


def sample(z: Tensor, temperature: Tensor, seed: Tensor, step: Tensor) -> Any:
    """One generator for the whole batch, since a seed for each request would take a loop."""
    t, v = temperature[:, None], z.float()
    return (torch.where(t < 1e-5, v, v / t - (-torch.rand_like(v).log()).log()).argmax(-1),)


def state_pool_update(pool: Tensor, slot: Tensor, q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor) -> Any:
    pool[slot], o = delta_rule(pool[slot], q, k, v, g, beta)
    return (o,)


def top_logprobs(z: Tensor) -> Any:
    best, tokens = z.float().topk(20, -1)
    return best - z.float().logsumexp(-1, keepdim=True), tokens
