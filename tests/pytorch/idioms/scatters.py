"""Gathers and scatters."""

import torch
from torch.nn import functional as F


def votes(d, ids):
    counts = torch.zeros(12, 3)
    ones = torch.ones_like(ids, dtype=torch.float32)
    return counts.index_put_((ids, ids.roll(1, 1) % 3), ones, accumulate=True)


def histograms(d, ids):
    counts = ids.new_zeros(ids.shape[0], 12).scatter_add_(1, ids, torch.ones_like(ids))
    return counts, torch.bincount(ids.flatten(), minlength=d.pick(0, 12))


def pool_by_segment(d, seq, ids):
    at = (ids % 4)[..., None].expand_as(seq)
    start = seq.new_ones(seq.shape[0], 5, seq.shape[2])
    kind = d.pick("amax", "amin", "sum", "prod", "mean")
    return start.scatter_reduce(1, at, seq, kind, include_self=d.pick(True, False))


def smoothed_labels(d, ids):
    return torch.full((*ids.shape, 12), 0.01).scatter_(2, ids[..., None], 0.89)


def indices_apart(d, image):
    at = d.constant(torch.tensor([[0, -1], [2, 1]]))
    return image[:, at, :, at[0]], image[..., at[0], :], image[-1, at, None, -1]


def repetition_penalty(d, ids):
    logits = d.weight(1, 12).expand(ids.shape[0], -1)
    seen = logits.gather(1, ids)
    return logits.scatter(1, ids, torch.where(seen < 0, seen * 1.3, seen / 1.3))


def reverse_within_lengths(d, seq, lengths):
    at = torch.arange(seq.shape[1])[None]
    at = torch.where(at < lengths[:, None], lengths[:, None] - 1 - at, at)
    return torch.take_along_dim(seq, at[..., None], 1)


def token_losses(d, seq, ids, mask):
    labels = (ids % 3).masked_fill(~mask, -100)
    return F.cross_entropy(seq.transpose(-1, -2), labels, reduction=d.pick("none", "sum", "mean"))


def bags_of_words(d, ids):
    return F.embedding_bag(ids, d.weight(12, 5), mode=d.pick("sum", "mean", "max"))


def piecewise_table(d, rows):
    edges = d.constant(torch.tensor([-1.0, -0.25, 0.0, 0.5, 2.0]))
    return d.weight(6)[torch.bucketize(rows, edges, right=d.pick(False, True))]
