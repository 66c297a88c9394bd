"""Attention, fused and written out, under many kinds of mask."""

import math

import torch
from torch import nn
from torch.nn import functional as F


def _heads(d, seq, count, size=4):
    y = F.linear(seq, d.weight(count * size, d.fixed(seq.shape[2])))
    return y.view(seq.shape[0], seq.shape[1], count, size).transpose(1, 2)


def attention_with_a_fill(d, seq, mask):
    q, k, v = (_heads(d, seq, 2) for _ in range(3))
    fill = d.pick(-1e4, -1e9, -math.inf, torch.finfo(torch.float32).min)
    scores = (q @ k.transpose(-1, -2) / 2).masked_fill(~mask[:, None, None], fill)
    return (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)


def attention_with_an_added_mask(d, seq, mask):
    q, k, v = (_heads(d, seq, 3) for _ in range(3))
    added = (1.0 - mask[:, None, None].float()) * torch.finfo(torch.float32).min
    return torch.softmax(torch.einsum("bhid,bhjd->bhij", q, k) * 0.5 + added, -1) @ v


def fused_attention_with_padding(d, seq, mask):
    q, k, v = (_heads(d, seq, 2) for _ in range(3))
    t = seq.shape[1]
    seen = torch.ones(t, t, dtype=torch.bool).tril() & mask[:, None, None]
    return F.scaled_dot_product_attention(q, k, v, seen, scale=d.pick(None, 1.0))


def grouped_causal_attention(d, seq):
    q, k, v = _heads(d, seq, 4), _heads(d, seq, 2), _heads(d, seq, 2, 6)
    skip = d.int(0, 2)
    return F.scaled_dot_product_attention(q[:, :, skip:], k, v, is_causal=True, enable_gqa=True)


def sliding_attention_with_slopes(d, seq):
    q, k = _heads(d, seq, 2), _heads(d, seq, 2)
    at = torch.arange(seq.shape[1])
    gap = at[:, None] - at
    scores = 5 * torch.tanh(q @ k.transpose(-1, -2) / 5) - d.weight(2, 1, 1) * gap
    return torch.where((gap >= 0) & (gap < d.int(1, 4)), scores, -math.inf).softmax(-1) @ k


def attention_zeroed_afterwards(d, seq, mask):
    hidden = ~mask[:, None]
    weights = (
        (seq @ seq.transpose(-1, -2))
        .masked_fill(hidden, -math.inf)
        .softmax(-1)
        .masked_fill(hidden, 0.0)
    )
    return weights @ seq


def attention_to_a_memory(d, rows, other):
    memory = torch.cat([other, rows])
    return torch.softmax(rows @ memory.T, -1) @ memory, torch.softmax(rows @ other.T, -1) @ other


def multihead_layer(d, seq, mask):
    c = d.fixed(seq.shape[2])
    layer = d.layer(lambda: nn.MultiheadAttention(c, 1, batch_first=True, add_zero_attn=True))
    return layer(seq, seq, seq, key_padding_mask=~mask)


def rotary_positions(d, seq):
    q = _heads(d, seq, 2, 6)
    angles = torch.outer(torch.arange(seq.shape[1]).float(), 100 ** -(torch.arange(3) / 3))
    if d.pick(False, True):
        pairs = torch.view_as_complex(q.reshape(*q.shape[:-1], 3, 2))
        return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(3)
    angles = torch.cat([angles, angles], -1)
    return q * angles.cos() + torch.cat([-q[..., 3:], q[..., :3]], -1) * angles.sin()


def linear_attention(d, seq):
    q, k = F.elu(_heads(d, seq, 2)) + 1, F.elu(_heads(d, seq, 2)) + 1
    state = torch.einsum("bhtd,bte->bhtde", k, seq).cumsum(2)
    return torch.einsum("bhtd,bhtde->bhte", q, state) / (q * k.cumsum(2)).sum(-1, keepdim=True)
