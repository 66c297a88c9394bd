"""Filters, which often keep no row or one."""

import torch
from torch.nn import functional as F


def _rare(d, scores):
    return scores > d.pick(0.5, 1.5, 2.0, 9.0)


def filter_then_project(d, rows):
    kept = rows[_rare(d, rows[:, 0])]
    return F.linear(kept, d.weight(5, d.fixed(rows.shape[1])), d.weight(5)).softmax(-1)


def filter_then_reduce(d, rows):
    kept = rows[_rare(d, rows[:, 1])]
    return kept.sum(0), kept.mean(0), kept.prod(0), (kept > 0).all(0), kept.logsumexp(0)


def filter_then_broadcast(d, rows):
    best = rows[rows[:, 0] == rows[:, 0].max()]
    return (best[:, None] - rows[None]).abs().sum(-1)


def filter_twice(d, rows):
    kept = rows[rows[:, 0] > 0]
    kept = kept[_rare(d, kept[:, 1])]
    return torch.cat([kept, rows[:1]]), kept.shape[0] + torch.zeros(1)


def filter_then_sort(d, rows):
    kept = rows[_rare(d, rows[:, 0])]
    return kept[:, 1].sort(descending=True).values, kept.cumsum(0), kept.flip(0)


def detections(d, rows):
    score, label = rows[:, 1:].max(1)
    at = torch.nonzero(_rare(d, score)).squeeze(1)
    return torch.cat([rows.index_select(0, at), score[at, None], label[at, None].float()], 1)


def coordinates_of_peaks(d, image):
    n, c, y, x = torch.where(image > d.pick(2.0, 2.75))
    return torch.stack([x, y], 1), image[n, c, y, x], image[n, :, y, x]


def select_by_mask(d, seq, mask):
    return seq.masked_select(mask[..., None] & _rare(d, seq)), seq[mask], mask.nonzero()


def unpad_and_pad_again(d, seq, mask):
    at = mask.flatten().nonzero().flatten()
    flat = seq.flatten(0, 1)
    out = torch.zeros_like(flat)
    out[at] = F.gelu(flat[at])
    return out.view_as(seq)


def experts(d, rows):
    c = d.fixed(rows.shape[1])
    chosen, out = F.one_hot(rows[:, :3].argmax(1), 3), torch.zeros_like(rows)
    for expert in range(2):
        (at,) = torch.where(chosen[:, expert])
        out.index_add_(0, at, rows[at] @ d.weight(c, c))
    return out


def write_through_a_filter(d, rows):
    out, kept = rows.clone(), _rare(d, rows[:, 0])
    out[kept] = out[kept] * 2 + 1
    return out


def splice_features(d, seq, mask):
    return seq.masked_scatter(mask[..., None].expand_as(seq), seq.flip(1) * 2)


def distinct_tokens(d, ids):
    return torch.unique(ids[:, : d.int(1, 6)], return_inverse=True, return_counts=True)


def collapse_repeats(d, ids):
    tokens = torch.unique_consecutive(ids[0] // 4)
    return tokens[tokens != 0]


def trim_to_the_longest(d, seq, lengths):
    return seq[:, : lengths.max()] * 2


def expand_by_durations(d, rows):
    durations = (rows[:, 0] * d.pick(0.5, 2)).clamp(min=0).long()
    return torch.repeat_interleave(rows, durations, dim=0)


def branch_on_data(d, rows):
    return torch.cond(rows.sum() > 0, lambda x: x.cos(), lambda x: x.flip(0) * 2, (rows,))
