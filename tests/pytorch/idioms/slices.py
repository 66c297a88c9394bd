"""Rolls, slices and odd sizes."""

import torch
from torch.nn import functional as F


def shifted_windows(d, image):
    size = d.int(2, 4)
    x = image.permute(0, 2, 3, 1)
    n, h, w, c = x.shape
    x = F.pad(x, (0, 0, 0, (size - w % size) % size, 0, (size - h % size) % size))
    x = torch.roll(x, (-(size // 2), -(size // 2)), (1, 2))
    x = x.reshape(n, x.shape[1] // size, size, x.shape[2] // size, size, c)
    return x.permute(0, 1, 3, 2, 4, 5).reshape(-1, size * size, c)


def roll_by_a_size(d, image):
    return image.roll(image.shape[3] // 2, 3), image.roll(d.int(-30, 30), 2)


def roll_flat(d, rows):
    return rows.roll(d.int(-9, 9)), rows.roll((1, -2), (0, 0))


def centre_crop(d, image):
    h, w = image.shape[2:]
    top, left = h // d.int(3, 5), (w - 1) // 3
    return image[..., top : h - top, left : left + w // 2]


def slices_past_the_ends(d, seq):
    k = d.int(2, 12)
    return seq[:, -k:], seq[:, k:], seq[:, : 2**40 : 3], seq[:, -(2**33) : -k]


def focus(d, image):
    x = F.pad(image, (0, image.shape[3] % 2, 0, image.shape[2] % 2))
    return torch.cat([x[..., i::2, j::2] for i in (0, 1) for j in (0, 1)], 1)


def uneven_chunks(d, seq):
    parts = seq.chunk(d.int(2, 4), -1)
    return torch.cat(parts[::-1], -1), seq.split(2, -1)[-1], torch.tensor_split(seq, [1, 3], 2)[1]


def relative_shift(d, seq):
    scores = seq @ seq.transpose(1, 2)
    n, t, _ = scores.shape
    padded = torch.cat([scores.new_zeros(n, t, 1), scores], -1)
    return padded.view(n, t + 1, t)[:, 1:].view_as(scores)


def padding_modes(d, image):
    mode = d.pick("reflect", "replicate", "circular")
    return F.pad(image, [d.int(0, 2) for _ in range(4)], mode), F.pad(
        image, (-1, 2, 1, -1), value=3
    )


def pad_to_a_multiple(d, seq):
    block = d.int(2, 7)
    x = F.pad(seq, (0, 0, 0, -seq.shape[1] % block), value=-1.0)
    return x.unflatten(1, (-1, block)).amax(2)


def repeats(d, seq):
    k = d.int(2, 3)
    return seq.repeat_interleave(k, d.int(1, 2)), seq.repeat(1, k, 1)[:, 1:], seq.tile(2)


def pixel_shuffles(d, image):
    x = image.repeat(1, 4, 1, 1)
    y = F.pixel_unshuffle(F.pixel_shuffle(x, 2).roll(1, 3), 2)
    return y.view_as(x)  # torch 2.13 wrongly leaves an empty tensor's shape as it was


def flips_and_turns(d, image):
    return torch.rot90(image, d.int(1, 3), (2, 3)), (image + image.flip(2, 3)) / 2


def diagonals(d, seq):
    gram = seq @ seq.mT
    return gram.diagonal(d.int(-2, 2), 1, 2), gram.triu(d.int(-2, 3)) - torch.diag_embed(
        seq[..., 0]
    )


def temporal_shift(d, seq):
    out = torch.zeros_like(seq)
    out[:, :-1, :1] = seq[:, 1:, :1]
    out[:, 1:, 1:2] = seq[:, :-1, 1:2]
    out[:, :, 2:] = seq[:, :, 2:]
    return out


def squeeze_whatever_is_one(d, rows):
    return rows.sum(1, keepdim=True).squeeze(1), rows[:1].squeeze(0), rows[None, :, :1].squeeze(-1)


def stacks(d, rows):
    a, b = rows[:, 0], rows[:, -1]
    return torch.column_stack([a, b]), torch.dstack([rows, -rows]), torch.atleast_2d(a)
