"""Half precision, with outliers."""

import torch
from torch.nn import functional as F


def _with_outliers(d, x):
    return torch.where(x.abs() > 1.5, x * 256, x).to(d.pick(torch.half, torch.half, torch.bfloat16))


def half_rms_norm(d, seq):
    x = _with_outliers(d, seq)
    wide = x.float()
    y = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)
    return d.weight(d.fixed(seq.shape[2])).to(x.dtype) * y.to(x.dtype)


def half_norms(d, seq):
    x = _with_outliers(d, seq)
    return F.layer_norm(x, [d.fixed(seq.shape[2])]), x.norm(dim=-1), x.mean(1)


def half_attention(d, seq, mask):
    x = seq.half()
    scores = (x * 16) @ x.transpose(-1, -2)
    scores = scores.masked_fill(~mask[:, None], torch.finfo(torch.half).min)
    return F.softmax(scores, -1, dtype=torch.float32).half() @ x


def half_activations(d, rows):
    x = _with_outliers(d, rows)
    return F.gelu(x, approximate=d.pick("none", "tanh")), x * torch.sigmoid(x), x.log_softmax(-1)


def half_overflow_clamped(d, rows):
    x = (rows * 40000).half()
    return x.isinf(), x.clamp(-64504, 64504), (rows * 1e-7).half().float() * 1e7


def half_positions(d, ids):
    at = (ids * 683).half()
    return at.long(), (at + 1).long(), at.cumsum(1)


def half_convolution(d, image):
    x = _with_outliers(d, image).abs()
    filters = d.weight(8, d.fixed(image.shape[1]), 3, 3).abs().to(x.dtype)
    return F.adaptive_avg_pool2d(F.conv2d(x, filters, padding=1), 1)
