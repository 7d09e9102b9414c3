"""Small PyTorch functions that reach each of the backend's rules, and their inputs."""

import torch
import torch.nn.functional as F


def floats(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype).requires_grad_()


def integers(high, *shape, low=0, dtype=torch.int64):
    return torch.randint(low, high, shape).to(dtype)


def functions(x, y):
    p, u = x.abs() + 0.5, torch.tanh(x) * 0.9
    terms = [p.log(), p.log2(), p.log10(), p.log1p(), p.sqrt(), p.rsqrt(), p.reciprocal(), p**y, 2**x, p**-1.5]
    terms += [x.exp(), x.exp2(), x.expm1(), x.sin(), x.cos(), u.tan(), x.sinh(), x.cosh(), x.erf(), x.erfc()]
    terms += [u.asin(), u.acos(), x.atan(), u.atanh(), x.asinh(), torch.atan2(x, y), torch.hypot(x, y)]
    return sum(term * (k + 1) for k, term in enumerate(terms))


def activations(x, y):
    a = F.gelu(x) + F.gelu(y, approximate="tanh") + F.silu(x) * F.softplus(y) + F.elu(x) + F.leaky_relu(y, 0.2)
    return a + F.hardswish(x) + x.clamp(-0.3, 0.7) + F.relu(y) + torch.lerp(x, y, 0.3), torch.sub(x, y, alpha=3.5)


def rounding(x, y):
    x = x * 4
    steps = x.floor() + 2 * x.ceil() + 3 * x.round() + 5 * x.trunc() + 7 * (x / 0 * 0).sign() + 11 * x.sign()
    quotients = torch.div(x, y, rounding_mode="floor") + 2 * torch.div(x, y, rounding_mode="trunc")
    return steps, quotients, x % 1.5, x.fmod(1.5), x.to(torch.int8), x.bool(), torch.addcdiv(x, x, y, value=0.3)


def whole_numbers(a, b, m):
    bits = (a & b) + (a | 5) + (a ^ b) + ~a + (a << 2) + (b >> 1)
    logic = torch.logical_xor(a, m) | (torch.logical_not(b - 1) & (a < 2.5))
    return bits, logic, a // b + a % b + a**2, a / b, (a * 1.5).sum(-1), m.sum(0), m + m, m.any(1), m.all(), a * m


def reductions(x):
    top, where = x.max(1)
    spread = x.var((0, 2)) + x.std(2, correction=0).mean(0)
    return top, where, spread, x.amin((1, 2), keepdim=True), x.argmin(), x.logsumexp(-1), x.max(), x[:, :1].sum(1)


def layouts(x, y):
    """`x` is channels-last, and the results keep eager's strides."""
    normed = F.group_norm(x, 2) * y[:, None, None]
    return normed, F.pixel_shuffle(x, 2) + 1, (x.transpose(0, 3) * 2).transpose(1, 2), x.flatten(1).softmax(-1)


def cuts(x):
    a, b, c = x.split([2, 4, 2], -1)
    pairs = torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2)
    joined = torch.cat([c * a, b.flip(-1), x[..., 3, None]], -1)
    return pairs * x, joined, F.pad(x * 2, (0, 0, 1, 2), value=-1.0), x[:, 1] * x[:, -1], x.roll(3, -1) + 1


def lookups(x, table, ids):
    h = x + F.embedding(ids, table)
    return h.gather(-1, (ids % 8)[..., None]), table[:, ids[0] % 8] * 2, h.topk(3).values.softmax(-1), h.cumsum(1)


def repeated_axes(x):
    index = torch.arange(x.shape[-1])
    return (x + x.transpose(-1, -2)).masked_fill(index[:, None] < index, float("-inf")).softmax(-1)


def regrouped(x):
    return ((x * 2).reshape(4, 6) + torch.arange(6)).sum(0), (x.t() + 1).reshape(6, 4).sin()


def zero_dimensions(x, s):
    return x * s, s.sum() * 2, (x.half() * s).float().mean(), torch.where(x > 0, 0.1, s.double())


def with_foreign_ops(x):
    h = x.exp()
    ordered = h.sort(-1).values
    waves = torch.fft.rfft(h).real.sum(-1, keepdim=True)
    return (ordered * h + waves) / h.sum(), torch.special.bessel_j0(h.detach()) * 2


PROGRAMS = {
    functions: lambda: (floats(3, 5), floats(5)),
    activations: lambda: (floats(3, 5), floats(3, 1)),
    rounding: lambda: (torch.randn(3, 5), torch.randn(3, 5)),
    whole_numbers: lambda: (
        integers(9, 3, 5, low=-9),
        integers(5, 5, low=1, dtype=torch.int32),
        torch.rand(3, 5) > 0.3,
    ),
    reductions: lambda: (floats(3, 4, 5),),
    layouts: lambda: (torch.randn(2, 3, 5, 4).permute(0, 3, 1, 2).requires_grad_(), floats(4)),
    cuts: lambda: (floats(2, 3, 8),),
    lookups: lambda: (floats(2, 3, 8), floats(11, 8), integers(11, 2, 3)),
    repeated_axes: lambda: (floats(2, 5, 5),),
    regrouped: lambda: (floats(6, 4),),
    zero_dimensions: lambda: (torch.randn(3, 5), torch.randn(())),
    with_foreign_ops: lambda: (floats(3, 6),),
}


def with_gradients(function, inputs):
    """The outputs, and then the gradients of a fixed weighted sum of them."""
    outputs = function(*inputs)
    outputs = list(outputs) if isinstance(outputs, tuple) else [outputs]
    wanted = [x for x in inputs if isinstance(x, torch.Tensor) and x.requires_grad]
    tracked = [y for y in outputs if y.requires_grad]
    weights = [torch.linspace(-1, 2, y.numel(), dtype=y.dtype, device=y.device).reshape(y.shape) for y in tracked]
    return outputs, list(torch.autograd.grad(tracked, wanted, weights)) if tracked else []


def assert_like_eager(compiled, function, inputs, tolerance=2e-5):
    (outputs, gradients), (expected, expected_gradients) = (with_gradients(f, inputs) for f in (compiled, function))
    torch.testing.assert_close(outputs + gradients, expected + expected_gradients, rtol=tolerance, atol=tolerance)
    for ours, theirs in zip(outputs, expected, strict=True):
        assert [a for a, b, n in zip(ours.stride(), theirs.stride(), ours.shape, strict=True) if a != b and n > 1] == []
