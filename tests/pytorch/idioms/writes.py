"""Writes in place."""

import torch


def corners_of_boxes(d, rows):
    out = rows.clone()
    out[:, :2] -= rows[:, 1:3] / 2
    out[:, [0, 2]] *= 3
    out[..., 1].clamp_(0, 1)
    return out


def write_seen_through_a_view(d, image):
    y = image * 2
    flat, first = y.view(y.shape[0], -1), y[:, 0]
    before = first + 1
    flat[:, :: d.int(2, 5)] = 7
    y.transpose(2, 3)[:, :, -1].neg_()
    return first, before, flat


def shift_tokens_right(d, ids):
    out = ids.new_zeros(ids.shape)
    out[:, 1:] = ids[:, :-1].clone()
    out[:, 0] = 2
    return out.masked_fill_(out == 5, -1)


def interleaved_sines(d, seq):
    table = torch.zeros(seq.shape[1], 6)
    angles = torch.arange(seq.shape[1]).unsqueeze(1) * torch.exp(torch.arange(0, 6, 2) * -0.7)
    table[:, 0::2] = torch.sin(angles)
    table[:, 1::2] = torch.cos(angles)
    return seq[..., :1] + table


def regions_of_a_window_mask(d, image):
    regions = image.new_zeros(image.shape[2:])
    for i, rows in enumerate([slice(0, -3), slice(-3, -1), slice(-1, None)]):
        for j, columns in enumerate([slice(0, -2), slice(-2, None)]):
            regions[rows, columns] = 2 * i + j
    return image + regions


def cache_update(d, seq):
    cache = seq.new_ones(seq.shape[0], 40, seq.shape[2])
    at = torch.arange(seq.shape[1]) + d.int(0, 5)
    if d.pick(False, True):
        return cache.index_copy_(1, at, seq)
    cache[:, at] = seq
    return cache


def thresholds_in_place(d, image):
    y = image.clone()
    y[y < -1] = 0
    y[:, 0][y[:, 1] > 0] += 1
    return y.mul_(2).add_(image, alpha=-0.5).relu_()


def swap_channels(d, image):
    y = image.clone()
    y[:, [0, 2]] = y[:, [2, 0]]
    y[:, 1], y[:, 2] = y[:, 2], y[:, 1]
    return y


def running_state(d, rows):
    out = rows.clone()
    for i in range(1, 3):
        out[:, i] += 0.5 * out[:, i - 1]
    return out


def no_self_similarity(d, rows):
    gram = rows @ rows.T
    if d.pick(False, True):
        return gram.fill_diagonal_(-9.0)
    gram.diagonal().zero_()
    return gram


def writes_that_convert(d, ids, seq):
    out = torch.zeros_like(ids)
    out[:] = seq[..., 0] * 3
    out[:, ::2] += True
    return out, torch.empty_like(seq).copy_(ids[..., None])
