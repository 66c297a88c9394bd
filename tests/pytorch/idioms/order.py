"""Sorting, and the best few."""

import math

import torch


def top_k_filter(d, rows):
    least = rows.topk(d.int(1, 3)).values[..., -1, None]
    return rows.masked_fill(rows < least, -math.inf).log_softmax(-1)


def nucleus_filter(d, rows):
    ordered = rows.sort(descending=True).values
    dropped = ordered.relu().cumsum(-1) > 2
    dropped[..., 1:] = dropped[..., :-1].clone()
    dropped[..., 0] = False
    return ordered.masked_fill(dropped, -math.inf)


def shuffle_and_restore(d, seq):
    order = (seq[..., 0] + torch.arange(seq.shape[1]) / 1024).argsort(1)
    kept = seq.gather(1, order[:, : (seq.shape[1] + 1) // 2, None].expand(-1, -1, seq.shape[2]))
    return kept, order.argsort(1)


def nearest_neighbours(d, rows, other):
    squares = (rows**2).sum(1, keepdim=True) - 2 * rows @ other.T + (other**2).sum(1)
    return squares.topk(2, largest=False).values, squares.argmin(1), torch.cdist(rows, other)


def stable_order(d, ids):
    return torch.sort(ids, dim=d.int(0, 1), descending=d.pick(False, True), stable=True)


def medians(d, seq):
    return seq.median(1).values, seq.kthvalue(2, -1).values, seq.median()


def running_extremes(d, seq):
    return seq.cummax(1).values - seq, seq.logcumsumexp(d.int(1, 2))


def overlaps_of_boxes(d, rows, other):
    low = torch.max(rows[:, None, :2], other[:, :2])
    high = torch.min(rows[:, None, 1:3] + 2, other[:, 1:3] + 2)
    return (high - low).clamp(min=0).prod(2)


def pairs_above_the_diagonal(d, rows):
    c = rows.shape[1]
    i, j = torch.triu_indices(c, c, d.int(0, 1))
    return (rows[:, :, None] * rows[:, None])[:, i, j]
