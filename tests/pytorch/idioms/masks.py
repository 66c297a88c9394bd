"""Masks of padding, of missing values and of pixels."""

import math

import torch
from torch.nn import functional as F


def masked_mean(d, seq, mask):
    weights = mask.unsqueeze(-1).expand(seq.size()).float()
    return F.normalize((seq * weights).sum(1) / weights.sum(1).clamp(min=1e-9), dim=-1)


def masked_max(d, seq, mask):
    return seq.masked_fill(~mask[..., None], d.pick(-math.inf, -1e9)).max(1).values


def positions_from_padding(d, ids):
    kept = ids.ne(1).int()
    return (torch.cumsum(kept, 1).type_as(kept) * kept).long() + 1


def last_token(d, seq, lengths):
    return seq[torch.arange(seq.shape[0]), lengths - 1]


def after_the_first_stop(d, ids):
    stop = ids == d.int(0, 3)
    return ids.masked_fill(stop.cumsum(1) > 0, -100), stop.int().argmax(1), stop.any(1)


def masks_combined_in_place(d, ids, mask):
    kept = mask.clone()
    kept &= ids > 2
    kept |= ids == 0
    kept ^= ids > 8
    return kept, kept.all(-1)


def guarded_logarithm(d, rows):
    tiny = d.pick(1e-45, 1e-38, 1e-12)
    return torch.log(rows.relu() + tiny), torch.where(rows > 0, rows.sqrt(), 0.0)


def missing_values(d, rows):
    x = rows / (rows > -1)
    x = torch.where(rows == 0, math.nan, x)
    return torch.nan_to_num(x, 1.0, 2.0, -3.0), x.isfinite(), x.clamp(-2, 2).nanmean(1)


def partial_convolution(d, image):
    c, k = d.fixed(image.shape[1]), d.pick(3, 5)
    mask = (image[:, :1] > 1).float().expand_as(image)
    seen = F.conv2d(mask, d.constant(torch.ones(16, c, k, k)), padding=k // 2)
    y = F.conv2d(image * mask, d.weight(16, c, k, k), padding=k // 2)
    return y * (k * k / (seen + 1e-8)) * seen.clamp(0, 1), seen == 0


def game_of_life(d, image):
    alive = (image > 0).float().flatten(0, 1)[:, None]
    around = F.conv2d(F.pad(alive, (1,) * 4, "circular"), torch.ones(1, 1, 3, 3)) - alive
    return (around == 3) | ((around == 2) & alive.bool())


def erosion(d, image):
    mask, k = (image > -1).float(), d.pick(3, 5)
    return -F.max_pool2d(-mask, k, 1, k // 2), F.avg_pool2d(mask, k, 1, k // 2) > 0.71


def no_data_pixels(d, image):
    c = d.fixed(image.shape[1])
    missing = image[:, :1] > 1.5
    y = F.conv2d(image.masked_fill(missing, -9999.0), d.weight(16, c, 3, 3), padding=1)
    return y.masked_fill(F.max_pool2d(missing.float(), 3, 1, 1) > 0, 0)


def heatmap_peaks(d, image):
    return image * (F.max_pool2d(image, 3, 1, 1) == image)
