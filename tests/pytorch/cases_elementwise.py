"""Cases for test_operators.py, which says what each parameter is."""

import math

import torch
from torch.nn import functional as F

aten = torch.ops.aten


def each(names):
    return [getattr(aten, name) for name in names.split()]


TO_FLOAT = each(
    "sqrt exp expm1 log log1p erf sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh "
    "sigmoid reciprocal rsqrt log2 log10 exp2 erfc sinc deg2rad rad2deg logit"
)
SAME_TYPE = each("abs neg floor ceil round trunc square sign nan_to_num")
BINARY = each("add sub mul div maximum minimum rsub fmax fmin atan2 copysign xlogy")
DIVISIONS = each("fmod remainder floor_divide")
COMPARISONS = each("eq ne lt le gt ge")
CLASSES = each("isnan isinf isfinite isposinf isneginf signbit logical_not")
ACTIVATIONS = each(
    "relu relu6 leaky_relu hardsigmoid hardswish selu celu mish silu softshrink elu softplus "
    "log_sigmoid hardtanh hardshrink gelu rrelu"
)

ARITHMETIC = [
    lambda x, y, odd: [torch.hypot(x * 1e30, y * 1e30), torch.hypot(odd[:, None], odd)],
    lambda x, p, j: [
        torch.fake_quantize_per_tensor_affine(x, 0.1, 3, 0, 15),
        torch.fake_quantize_per_channel_affine(x, p[0] / 4, j, 2, -8, 7),
    ],
    lambda x, i, d: [f(v) for f in TO_FLOAT + SAME_TYPE for v in (x, i, d)],
    lambda odd: [f(odd) for f in [*SAME_TYPE, aten.frac, aten.exp, aten.sqrt, aten.tanh]],
    lambda h, g: [h.exp(), g.sigmoid(), h + g, h * 0.3, g / 7, h.abs(), h**2, g.floor(), h + h[0]],
    lambda x, y, i, j: [f(*pair) for f in BINARY for pair in ((x, y), (i, j), (j, x))],
    lambda odd: [f(odd[:, None], odd) for f in each("atan2 maximum fmin copysign logaddexp xlogy")],
    lambda x, y, i, j: [f(*p) for f in DIVISIONS for p in ((x, y), (i, j), (i, -3), (x, 0.7))],
    lambda odd: [f(odd[:, None], odd) for f in DIVISIONS],
    lambda x, y, i, j: [
        torch.div(*pair, rounding_mode=mode)
        for mode in ("trunc", "floor", None)
        for pair in ((x, y), (i, j), (i, 2), (i, 1.5))
    ],
    lambda x, y, i: [x.add(y, alpha=0.5), i.sub(3, alpha=2), torch.rsub(x, y, alpha=3), 2 - i],
    lambda x, p, i: [x**2, x**3, p**0.5, p**-1.5, 2**x, p**x, i**2, i**0, 2 ** i.abs(), i**2.0],
    lambda x, d: [x.round(decimals=1), (d * 100).round(decimals=-1), x.logit(0.2), x.frac()],
    lambda odd: odd.nan_to_num(1, 2, 3),
    lambda x, y, i, odd: [x.clamp(-0.5, 0.7), x.clamp(max=y), i.clamp(min=0.5), odd.clamp(-1, 1)],
    lambda x, y, i: [x.clamp(1, -1), i.clamp_min(0), x.clamp_max(y), torch.max(x, y), x.min(y)],
    lambda x, y, p: [x.addcmul(y, p, value=2), x.addcdiv(y, p), x.lerp(y, 0.8), x.lerp(y, p)],
    lambda x, y: [torch.logaddexp(x, y), x * math.inf, x + math.nan, x.clamp(min=-math.inf)],
    # Promotion: a number counts for less than a scalar tensor, and that for less than any other.
    lambda u, i, j, m: [u + i, u + u, u * 2, u + 2.5, j + i, u + j.to(torch.int8), m + m, m * m],
    lambda m, h, s, d, j: [m + 1, m * 2.5, h + s, h + d, j + s, j + s.long(), s + d[0, 0], j / j],
    lambda i: [i + 2**53 + 1, (i + 2**62) // 3, i.to(torch.int16) * 20000],
]

LOGIC = [
    lambda h, g: [
        [
            (v * 999 + 0.3).long(),
            (v * 999 + 0.7 - 0.2).T.floor().int(),
            v + 1e-4 == v,
            (v * 300 * 300).isinf(),
            (v / 9999 + 1).argmax(1),
            (v / 9999 + 1).argsort(stable=True, dim=1),
            ((v * 999) % 3).int(),
        ]
        for v in (h, g)
    ],
    lambda x, y, i, j, m: [
        f(*pair) for f in COMPARISONS for pair in ((x, y), (i, j), (i, 0.5), (i, 1), (m, i), (m, m))
    ],
    lambda odd, i: [f(v) for f in CLASSES for v in (odd, i)],
    lambda odd: [f(odd[:, None], odd) for f in COMPARISONS],
    lambda h, x, d, u, j: [h == h[0, 0].item(), x[0] > d[0, 0], u > j.to(torch.int8), h < h[0, 0]],
    lambda i, x: [i + 2**40 == 2**40 + 1, torch.full_like(x, 0.1) == 0.1],
    lambda x, odd: [x.isclose(x + 1e-5), odd.isclose(odd[:, None], 0.5, 0.1, equal_nan=True)],
    lambda i, j: [torch.isin(i, j), torch.isin(i, 2, invert=True), torch.isin(1, j)],
    lambda x, i, m: [f(i, v) for f in each("logical_and logical_or logical_xor") for v in (x, m)],
    lambda i, j, m, u: [~i, ~m, ~u, i & j, i | 5, i ^ j, m & m[0], m | (i > 0), m ^ True, m & i],
    lambda i, j: [f(i, j) for f in each("bitwise_and bitwise_or bitwise_xor")],
    lambda i, j: [i << 2, i >> 1, i.bitwise_left_shift(j.abs()), i.bitwise_right_shift(j.abs())],
    lambda m, x, i: [torch.where(m, *pair) for pair in ((x, i), (1, i), (i, 0.5), (1.5, 2))],
    lambda m, x, i, s: [x.masked_fill(m, -math.inf), i.masked_fill(m[0], 2.7), x.masked_fill(m, s)],
]

ACTIVATION = [
    lambda x, d: [f(v) for f in ACTIVATIONS for v in (x * 4, d * 20)],
    lambda h, g, i: [F.gelu(h), F.silu(g), F.relu(i), h.softmax(1), F.hardtanh(i, -2, 3)],
    lambda x: [F.leaky_relu(x, 0.3), F.elu(x, 0.5), F.celu(x, 2), F.softshrink(x, 0.2)],
    lambda x: [aten.elu(x, 2, 3, 0.5), F.softplus(x, 2, 1), F.hardtanh(x, -0.2, 0.4)],
    lambda x: [F.threshold(x, 0.1, 7), F.hardshrink(x, 1), F.gelu(x, approximate="tanh")],
    lambda x, y: [F.prelu(x, y[:3]), F.prelu(y, y[:1]), F.glu(x), F.glu(x, 0)],
    lambda x, s: [x.softmax(0), x.log_softmax(-1), x.softmax(1, dtype=torch.float64), s.softmax(0)],
    lambda x, m: aten._safe_softmax(x.masked_fill(m[:, :1], -math.inf), -1),
    lambda x: [F.dropout(x, 0.5, False), F.dropout(x, 0.0), aten.native_dropout(x, 0.5, False)],
    lambda image: [F.dropout2d(image, training=False), F.alpha_dropout(image)],
]

CREATE = [
    lambda: [
        f(rows, columns, k)
        for f in (torch.tril_indices, torch.triu_indices)
        for rows, columns, k in ((3, 3, 0), (2, 5, 1), (5, 2, -1), (3, 4, 6), (4, 3, -5))
    ],
    lambda: [
        torch.hamming_window(6),
        torch.hamming_window(5, False, 0.6, 0.4),
        torch.blackman_window(7),
    ],
    lambda x, i: [x.long(), x.bool(), i.half(), x.to(i), x.type_as(i), x.bfloat16(), x.clone()],
    lambda x, i: [x.mT.contiguous(), aten.copy(x, i), aten.fill(i, 2.5), x.to("cpu", torch.int8)],
    lambda x: x.to(torch.float8_e4m3fn).float(),
    lambda: [torch.zeros(2, 0), torch.ones((), dtype=torch.bool), torch.full((2, 3), 7)],
    lambda: [torch.scalar_tensor(2.5), torch.tensor([1, 2]), torch.empty(2, 3).fill_(2)],
    lambda: [torch.empty_strided((2, 3), (1, 2)).zero_(), torch.eye(3), torch.eye(2, 4).long()],
    lambda x, i: [torch.zeros_like(i), torch.ones_like(x, dtype=int), torch.full_like(i, 2.5)],
    lambda x, i: [x.new_zeros(2), i.new_ones(()), x.new_full((1, 2), 3), x.new_empty(2).fill_(1)],
    lambda x: [torch.empty_like(x).copy_(x[0]), aten.resize(x, (2, 5))],
    lambda: [torch.arange(5), torch.arange(7, -3, -2), torch.arange(0, 1, 0.1), torch.arange(2.5)],
    lambda: [torch.arange(3, 3), torch.arange(1, 9, dtype=torch.float16), torch.linspace(0, 1, 1)],
    lambda: [torch.linspace(-1, 2, 7), torch.linspace(0, 10, 4, dtype=torch.int64)],
    lambda: [torch.hann_window(8), torch.hann_window(5, False), torch.hann_window(1)],
    lambda: [torch.randperm(9).sort()[0], torch.rand(50).floor(), torch.randint(3, 4, (9,))],
    lambda x: [torch.rand_like(x) < 1, torch.randn_like(x).isfinite(), torch.randn(3).isfinite()],
]
