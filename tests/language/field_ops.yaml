# Ops from machine learning and science that the compiler was not designed around. `small` gives the sizes of the test.

adamw:
  inputs: {p: "f32[N]", g: "bf16[N]", m: "f32[N]", v: "f32[N]", step: "i64[]"}
  scalars: {lr: 0.001, b1: 0.9, b2: 0.999, eps: 1.0e-8, decay: 0.01}
  sizes: {N: [16777216]}
  small: {N: 1031}
  program: |
    m2 = b1 * m + (1 - b1) * f32(g)
    v2 = b2 * v + (1 - b2) * f32(g) ** 2
    t = f32(abs(step) + 1)
    p2 = p * (1 - lr * decay) - lr * (m2 / (1 - exp(t * -0.1))) / (sqrt(v2 / (1 - exp(t * -0.001))) + eps)
    half = bf16(p2)
  outputs: [p2, m2, v2, half]

lamb_trust_ratio:
  inputs: {p: "f32[R, C]", u: "f32[R, C]"}
  sizes: {R: 4096, C: 4096}
  small: {R: 37, C: 131}
  program: |
    wn = sqrt(sum(p * p))
    un = sqrt(sum(u * u))
    ratio = where((wn > 0) & (un > 0), wn / un, 1)
    q = p - 0.01 * ratio * u
  outputs: [q, ratio]

adafactor_moments:
  inputs: {g: "f32[R, C]", row: "f32[R]", column: "f32[C]"}
  sizes: {R: 4096, C: 11008}
  small: {R: 37, C: 131}
  program: |
    s = g * g + 1e-30
    r = 0.8 * row + 0.2 * mean(s, 1)
    c = 0.8 * column + 0.2 * mean(s, 0)
    u = g * rsqrt(r / mean(r))[:, None] * rsqrt(c)
    update = u / maximum(1, sqrt(mean(u * u)))
  outputs: [update, r, c]

int4_dequantize:
  inputs: {packed: "i32[K, N]", scale: "f16[K // 16, N]", zero: "u8[K // 16, N]"}
  sizes: {K: 512, N: 4096}
  small: {K: 32, N: 37}
  program: |
    q = (packed[:, None, :] >> i32(4 * arange(8))[:, None]) & 15
    w = (f16(q.reshape(K // 16, 128, N)) - f16(zero)[:, None]) * scale[:, None]
    w = w.reshape(8 * K, N)
  outputs: [w]

nf4_dequantize:
  inputs: {packed: "u8[B, 32]", peak: "f32[B]", code: "f32[16]"}
  sizes: {B: [262144]}
  small: {B: 37}
  program: |
    nibbles = stack([packed >> 4, packed & 15], -1).reshape(B, 64)
    w = bf16(code[nibbles] * peak[:, None])
  outputs: [w]

int8_asymmetric_quantize:
  inputs: {x: "f16[T, H]"}
  sizes: {T: [1, 4096], H: 5120}
  small: {T: 7, H: 131}
  program: |
    low = f32(min(x, 1, keepdims=True))
    scale = maximum(f32(max(x, 1, keepdims=True)) - low, 1e-5) / 255
    zero = i32(rint(-low / scale))
    q = u8(clip(i32(rint(x / scale)) + zero, 0, 255))
  outputs: [q, scale, zero]

block_fp8_weights:
  inputs: {w: "bf16[M*B, N*B]"}
  sizes: {M: 56, N: 16, B: 128}
  small: {M: 3, N: 5, B: 12}
  program: |
    tiles = f32(w).reshape(M, B, N, B)
    scale = maximum(max(abs(tiles), (1, 3), keepdims=True), 1e-4) / 448
    q = fp8(tiles / scale).reshape(M * B, N * B)
    scale = scale[:, 0, :, 0]
  outputs: [q, scale]

pack_sign_bits:
  inputs: {x: "f32[T, 8*W]"}
  sizes: {T: [8192], W: 128}
  small: {T: 7, W: 17}
  program: |
    bits = u8(sum(i32(x > 0).reshape(T, W, 8) << i32(arange(8)), -1))
  outputs: [bits]

embedding_layernorm:
  inputs: {ids: "i64[B, S]", words: "f16[V, H]", places: "f16[P, H]", w: "f16[H]", b: "f16[H]"}
  sizes: {B: [32], S: [512], V: 30522, P: 512, H: 768}
  small: {B: 3, S: 7, V: 11, P: 512, H: 131}
  program: |
    e = f32(words[ids]) + f32(places[:S])
    y = f16((e - mean(e, -1, keepdims=True)) * rsqrt(var(e, -1, keepdims=True) + 1e-12) * w + b)
  outputs: [y]

embedding_bag:
  inputs: {table: "f32[V, D]", ids: "i32[B, L]"}
  sizes: {V: 1000000, D: 64, B: [4096], L: 40}
  small: {V: 11, D: 33, B: 7, L: 13}
  program: |
    kept = (ids >= 0)[..., None]
    y = sum(where(kept, table[ids], 0), 1) / maximum(sum(kept, 1), 1)
  outputs: [y]

masked_mean_pool:
  inputs: {h: "bf16[B, S, H]", mask: "bool[B, S]"}
  sizes: {B: [64], S: [512], H: 1024}
  small: {B: 3, S: 17, H: 131}
  program: |
    pooled = sum(f32(h) * mask[..., None], 1) / maximum(sum(mask, 1, keepdims=True), 1)
    y = pooled / maximum(sqrt(sum(pooled ** 2, -1, keepdims=True)), 1e-12)
  outputs: [y]

alibi_window_softmax:
  inputs: {s: "f16[B, A, Q, K]", slope: "f32[A]", length: "i32[B]"}
  sizes: {B: [4], A: 16, Q: [1024], K: [1024]}
  small: {B: 2, A: 3, Q: 7, K: 37}
  program: |
    gap = arange(Q)[:, None] + (K - Q) - arange(K)
    seen = (gap >= 0) & (gap < 256) & (arange(K) >= length[:, None, None, None])
    p = f16(softmax(where(seen, f32(s) * 0.125 - slope[:, None, None] * gap, -inf), -1))
  outputs: [p]

merge_attention_splits:
  inputs: {o: "f32[P, T, A, D]", lse: "f32[P, T, A]"}
  sizes: {P: [8], T: [256], A: 32, D: 128}
  small: {P: 5, T: 3, A: 3, D: 37}
  program: |
    total = logsumexp(lse, 0)
    y = bf16(sum(exp(lse - total)[..., None] * o, 0))
  outputs: [y, total]

decode_attention:
  inputs: {q: "bf16[B, G, R, D]", k: "bf16[B, S, G, D]", v: "bf16[B, S, G, D]"}
  sizes: {B: [16], G: 8, R: 4, D: 128, S: [2048]}
  small: {B: 2, G: 2, R: 3, D: 17, S: 37}
  program: |
    scores = sum(f32(q)[:, None] * k[:, :, :, None], -1) * D ** -0.5
    y = sum(softmax(scores, 1)[..., None] * v[:, :, :, None], 1)
  outputs: [y]

top2_router:
  inputs: {logits: "f32[T, E]"}
  sizes: {T: [16384], E: 64}
  small: {T: 37, E: 13}
  program: |
    p = softmax(logits, -1)
    first = argmax(logits, -1, keepdims=True)
    second = argmax(where(arange(E) == first, -inf, logits), -1, keepdims=True)
    experts = concatenate([first, second], -1)
    weights = take_along_axis(p, experts, -1)
    weights = weights / sum(weights, -1, keepdims=True)
    balance = E * sum(mean(p, 0) * mean(f32(arange(E) == first), 0))
  outputs: [experts, weights, balance]

smoothed_loss:
  inputs: {z: "bf16[T, V]", label: "i64[T]"}
  sizes: {T: [4096], V: 32003}
  small: {T: 9, V: 131}
  program: |
    logp = log_softmax(f32(z), -1)
    valid = label >= 0
    each = -0.9 * logp[arange(T), label] - 0.1 * mean(logp, -1)
    loss = sum(where(valid, each, 0)) / sum(valid)
    accuracy = mean(argmax(z, -1) == label)
    entropy = -sum(exp(logp) * logp, -1)
  outputs: [loss, accuracy, entropy]

min_p_sampling:
  inputs: {z: "f32[B, V]", noise: "f32[B, V]", temperature: "f32[B]", seen: "bool[B, V]"}
  sizes: {B: [1, 64], V: 151936}
  small: {B: 5, V: 1031}
  program: |
    z = where(seen, where(z > 0, z / 1.25, z * 1.25), z) / temperature[:, None]
    token = i32(argmax(where(z >= max(z, -1, keepdims=True) - 3, z + noise, -inf), -1))
  outputs: [token]

focal_dice_loss:
  inputs: {z: "f32[N, C, H, W]", label: "u8[N, H, W]"}
  sizes: {N: [8], C: 21, H: 256, W: 256}
  small: {N: 3, C: 5, H: 7, W: 9}
  program: |
    p = softmax(z, 1)
    hit = label[:, None] == arange(C)[:, None, None]
    dice = 1 - 2 * sum(p * hit, (0, 2, 3)) / (sum(p + hit, (0, 2, 3)) + 1)
    focal = mean(-sum(where(hit, (1 - p) ** 2 * log(p), 0), 1))
  outputs: [dice, focal]

lstm_cell:
  inputs: {gates: "f16[B, 4*H]", bias: "f16[4*H]", c: "f32[B, H]"}
  sizes: {B: [256], H: 1024}
  small: {B: 7, H: 37}
  program: |
    z = (f32(gates) + bias).reshape(B, 4, H)
    i, f, g, o = z[:, 0], z[:, 1], z[:, 2], z[:, 3]
    c2 = sigmoid(f) * c + sigmoid(i) * tanh(g)
    h = f16(sigmoid(o) * tanh(c2))
  outputs: [h, c2]

state_space_step:
  inputs: {h: "f32[B, D, N]", x: "bf16[B, D]", dt: "bf16[B, D]", a: "f32[D, N]", b: "bf16[B, N]", c: "bf16[B, N]"}
  sizes: {B: [64], D: 5120, N: 16}
  small: {B: 3, D: 37, N: 16}
  program: |
    step = log1p(exp(f32(dt)))[..., None]
    h2 = h * exp(-step * exp(a)) + step * b[:, None] * x[..., None]
    y = bf16(sum(h2 * c[:, None], -1) * silu(f32(x)))
  outputs: [y, h2]

causal_convolution:
  inputs: {x: "bf16[B, D, L]", past: "bf16[B, D, 3]", w: "f32[D, 4]"}
  sizes: {B: [8], D: 2048, L: [2048]}
  small: {B: 2, D: 5, L: 131}
  program: |
    p = concatenate([past, x], -1)
    y = bf16(silu(p[..., :L] * w[:, 0:1] + p[..., 1:L+1] * w[:, 1:2] + p[..., 2:L+2] * w[:, 2:3] + p[..., 3:] * w[:, 3:]))
    state = p[..., -3:]
  outputs: [y, state]

max_pool:
  inputs: {x: "f16[N, C, 2*H, 2*W]"}
  sizes: {N: [32], C: 64, H: 56, W: 56}
  small: {N: 2, C: 3, H: 5, W: 9}
  program: |
    windows = x.reshape(N, C, H, 2, W, 2).transpose(0, 1, 2, 4, 3, 5).reshape(N, C, H, W, 4)
    y = max(windows, -1)
    at = u8(argmax(windows, -1))
  outputs: [y, at]

patchify_image:
  inputs: {image: "u8[N, H*P, W*P, 3]", centre: "f32[3]", spread: "f32[3]"}
  sizes: {N: [64], H: 16, W: 16, P: 14}
  small: {N: 2, H: 3, W: 2, P: 7}
  program: |
    v = (image[..., ::-1] / 255 - centre) / spread
    y = bf16(v.reshape(N, H, P, W, P, 3).transpose(0, 1, 3, 5, 2, 4).reshape(N, H * W, -1))
  outputs: [y]

bilinear_resize:
  inputs: {x: "f32[C, H, W]"}
  sizes: {C: [96], H: 270, W: 480}
  small: {C: 3, H: 7, W: 11}
  program: |
    u = clip((arange(2 * H) + 0.5) * 0.5 - 0.5, 0, H - 1)[:, None]
    v = clip((arange(2 * W) + 0.5) * 0.5 - 0.5, 0, W - 1)
    i, j = (arange(2 * H)[:, None] - 1) // 2, (arange(2 * W) - 1) // 2
    i, j = maximum(i, 0), maximum(j, 0)
    i2, j2, a, b = minimum(i + 1, H - 1), minimum(j + 1, W - 1), u - i, v - j
    y = (1 - a) * ((1 - b) * x[:, i, j] + b * x[:, i, j2]) + a * ((1 - b) * x[:, i2, j] + b * x[:, i2, j2])
  outputs: [y]

global_response_norm:
  inputs: {x: "bf16[N, H, W, C]", gain: "f32[C]"}
  sizes: {N: [64], H: 28, W: 28, C: 768}
  small: {N: 3, H: 5, W: 7, C: 37}
  program: |
    g = sqrt(sum(f32(x) ** 2, (1, 2), keepdims=True))
    y = bf16(gain * x * g / (mean(g, -1, keepdims=True) + 1e-6) + x)
  outputs: [y]

box_overlap:
  inputs: {a: "f32[N, 4]", b: "f32[M, 4]"}
  sizes: {N: [100000], M: [64]}
  small: {N: 131, M: 9}
  program: |
    side = maximum(minimum(a[:, None, 2:], b[:, 2:]) - maximum(a[:, None, :2], b[:, :2]), 0)
    both = prod(side, -1)
    iou = both / (abs(prod(a[:, 2:] - a[:, :2], -1))[:, None] + abs(prod(b[:, 2:] - b[:, :2], -1)) + 1e-6)
    best = max(iou, 1)
    anchor = argmax(iou, 0)
  outputs: [iou, best, anchor]

sinkhorn:
  inputs: {cost: "f32[N, M]"}
  sizes: {N: 2048, M: 3000}
  small: {N: 37, M: 45}
  program: |
    f = -logsumexp(-cost, 1, keepdims=True)
    g = -logsumexp(f - cost, 0)
    f = -logsumexp(g - cost, 1, keepdims=True)
    g = -logsumexp(f - cost, 0)
    plan = exp(f + g - cost)
  outputs: [plan]

viterbi_step:
  inputs: {score: "f32[B, S]", move: "f32[S, S]", emit: "f32[B, S]"}
  sizes: {B: [512], S: 96}
  small: {B: 5, S: 37}
  program: |
    paths = score[:, :, None] + move
    best = max(paths, 1) + emit
    back = i32(argmax(paths, 1))
  outputs: [best, back]

gaussian_mixture:
  inputs: {x: "f32[N, D]", mu: "f32[K, D]", log_sigma: "f32[K, D]", log_weight: "f32[K]"}
  sizes: {N: [100000], D: 16, K: 32}
  small: {N: 131, D: 5, K: 7}
  program: |
    z = (x[:, None] - mu) * exp(-log_sigma)
    joint = log_weight - sum(0.5 * z * z + log_sigma, -1) - 0.9189385 * D
    share = softmax(joint, 1)
    centres = sum(share[..., None] * x[:, None], 0) / sum(share, 0)[:, None]
    likelihood = sum(logsumexp(joint, 1))
  outputs: [share, centres, likelihood]

gravity:
  inputs: {position: "f64[N, 3]", mass: "f64[N]"}
  sizes: {N: [8192]}
  small: {N: 67}
  program: |
    d = position - position[:, None]
    inverse = rsqrt(sum(d * d, -1) + 0.01)
    force = sum(d * (mass * inverse ** 3)[..., None], 1)
    energy = -sum(where(arange(N)[:, None] < arange(N), mass[:, None] * mass * inverse, 0))
  outputs: [force, energy]

lennard_jones:
  inputs: {x: "f32[N, 3]", neighbour: "i32[N, K]"}
  scalars: {box: 8.0}
  sizes: {N: [262144], K: 64}
  small: {N: 37, K: 13}
  program: |
    d = x[:, None] - x[neighbour]
    d = d - box * rint(d / box)
    r2 = sum(d * d, -1, keepdims=True) + 0.5
    s6 = r2 ** -3
    force = sum(where(r2 < 6.25, 24 * s6 * (2 * s6 - 1) / r2 * d, 0), 1)
  outputs: [force]

jacobi_3d:
  inputs: {u: "f64[X, Y, Z]", f: "f64[X, Y, Z]"}
  sizes: {X: 258, Y: 258, Z: 258}
  small: {X: 7, Y: 9, Z: 37}
  program: |
    sides = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    new = (sides + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] - f[1:-1, 1:-1, 1:-1]) / 6
    residual = max(abs(new - u[1:-1, 1:-1, 1:-1]))
  outputs: [new, residual]

game_of_life:
  inputs: {cells: "bool[H, W]"}
  sizes: {H: [4096], W: [4096]}
  small: {H: 17, W: 37}
  program: |
    c = u8(cells)
    rows = c + concatenate([c[1:], c[:1]], 0) + concatenate([c[-1:], c[:-1]], 0)
    n = rows + concatenate([rows[:, 1:], rows[:, :1]], 1) + concatenate([rows[:, -1:], rows[:, :-1]], 1)
    alive = (n == 3) | (cells & (n == 4))
    count = sum(alive)
    still = all(alive == cells)
  outputs: [alive, count, still]

lattice_boltzmann:
  inputs: {f: "f32[9, H, W]", e: "f32[9, 2]", w: "f32[9]"}
  sizes: {H: 1024, W: 2048}
  small: {H: 7, W: 37}
  program: |
    rho = sum(f, 0)
    u = sum(f[:, None] * e[:, :, None, None], 0) / rho
    eu = sum(e[:, :, None, None] * u, 1)
    g = f + 1.25 * (w[:, None, None] * rho * (1 + 3 * eu + 4.5 * eu ** 2 - 1.5 * sum(u * u, 0)) - f)
  outputs: [g, rho, u]

sparse_residual:
  inputs: {values: "f64[N, K]", columns: "i32[N, K]", x: "f64[N]", b: "f64[N]"}
  sizes: {N: [1000000], K: 27}
  small: {N: 131, K: 27}
  program: |
    r = b - sum(values * x[columns], 1)
    norm = sqrt(sum(r * r))
  outputs: [r, norm]

histogram_and_moments:
  inputs: {x: "f32[N, C]"}
  sizes: {N: [1000000], C: 12}
  small: {N: 1031, C: 3}
  program: |
    counts = sum(i32(floor(x * 4))[..., None] + 8 == arange(16), 0)
    z = (x - mean(x, 0)) / std(x, 0, ddof=1)
    skew = mean(z ** 3, 0)
    kurtosis = mean(z ** 4, 0) - 3
    broken = any(isnan(x) | isinf(x), 0)
  outputs: [counts, skew, kurtosis, broken]

hash_features:
  inputs: {key: "i64[N, F]"}
  sizes: {N: [65536], F: 26}
  small: {N: 37, F: 26}
  program: |
    h = (key ^ (key >> 30)) * -4658895280553007687 + arange(F)
    h = (h ^ (h >> 27)) * -7723592293110705685
    bucket = i32(h % 1000003)
    sketch = min(~h, 1)
  outputs: [bucket, sketch]

fourier_features:
  inputs: {t: "f32[B]"}
  sizes: {B: [4096], D: 160}
  small: {B: 7, D: 37}
  math: fast
  program: |
    angle = t[:, None] * exp2(-13.25 * arange(D) / D)
    y = f16(concatenate([cos(angle), sin(angle)], -1))
  outputs: [y]
