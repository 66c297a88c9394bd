"""Arithmetic on sizes, and on integers."""

import math

import torch
from torch.nn import functional as F


def hash_of_the_shape(d, image):
    key = torch.zeros((), dtype=torch.int64)
    for size in image.shape:
        key = key * 6364136223846793005 + size
    return key, key % d.int(3, 1000)


def hash_of_positions(d, ids):
    at = torch.arange(ids.shape[1], dtype=d.pick(torch.int32, torch.int64))
    key = at * 1103515245 + 12345
    return key % 97, (key * key) // 7, torch.fmod(key, 13)


def hash_of_bigrams(d, ids):
    key = (ids * 2654435761) ^ (ids.roll(1, 1) * 0x1E3779B97F4A7C15)
    return F.embedding(key % 11, d.weight(11, 3))


def divisions_of_negatives(d, ids):
    x, k = ids - 6, d.pick(-4, -3, 2, 5)
    return x // k, x % k, torch.div(x, k, rounding_mode="trunc"), x / k


def packed_bits(d, pixels):
    low, high = pixels & 15, pixels >> 4
    return (low << 4) | high, pixels + 200, (pixels.to(torch.int8) - 100).abs()


def scale_by_sizes(d, seq):
    t = seq.shape[1]
    return seq / t**0.5, seq * (t // 2 - 3), seq.sum(1) / (t + 1)


def lengths_after_strides(d, seq, lengths):
    for _ in range(d.int(1, 3)):
        seq = seq[:, ::2]
        lengths = torch.div(lengths - 1, 2, rounding_mode="floor") + 1
    return seq * (torch.arange(seq.shape[1]) < lengths[:, None])[..., None], lengths


def coordinate_grid(d, image):
    h, w = image.shape[2:]
    y, x = torch.meshgrid(torch.linspace(-1, 1, h), torch.arange(w) + 0.5, indexing="ij")
    return torch.cat([image, torch.stack([x, y]).expand(image.shape[0], -1, -1, -1)], 1)


def ranges(d, ids):
    t = ids.shape[1]
    return torch.arange(t - 1, -1, -d.int(1, 3)), torch.arange(0, t, 0.75), torch.arange(-t, t) // 3


def relative_buckets(d, ids):
    at = torch.arange(ids.shape[1])
    gap = at[None] - at[:, None]
    far = 2 + (torch.log(gap.abs().clamp(min=1).float() / 2) / math.log(11 / 2) * 2).long()
    bucket = (gap > 0).long() * 4 + torch.where(gap.abs() < 2, gap.abs(), far.clamp(max=3))
    return F.embedding(bucket, d.weight(8, 2)).permute(2, 0, 1)


def unravel_the_peak(d, image):
    at = image.flatten(2).argmax(-1)
    return torch.stack([at % image.shape[3], at // image.shape[3]], -1)


def mixed_types(d, ids, mask):
    return ids * 0.5 + mask, mask + mask, mask.sum(1) - ids.int().amax(1), ids**2, mask.cumsum(1)


def roundings(d, rows):
    x = rows * 4
    return x.round(), x.long(), x % -1.5, x // 0.75, x.frac(), x.sign() * x.abs().floor()


def fake_quantisation(d, rows):
    steps = (rows / 0.125).round().clamp(-8, 7)
    return steps.to(torch.int8), torch.fake_quantize_per_tensor_affine(rows, 0.125, 3, 0, 15)


def photograph(d, pixels):
    x = pixels.permute(0, 3, 1, 2).flip(1).float() / 255
    x = (x - d.weight(3, 1, 1)) / 0.25
    return F.conv2d(x, d.weight(5, 3, 3, 3), stride=d.int(1, 2), padding=1)
