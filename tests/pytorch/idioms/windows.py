"""Convolutions, pools and other sliding windows."""

import torch
from torch.nn import functional as F


def patches_and_back(d, image):
    window = {"kernel_size": d.int(2, 3), "padding": 1, "stride": d.int(1, 2)}
    patches = F.unfold(image, **window)
    return F.fold(patches.relu(), image.shape[2:], **window)


def frames(d, seq):
    x = F.pad(seq, (0, 0, 2, 1)).unfold(1, d.int(2, 4), d.int(1, 3))
    return x.mean(-1), x[..., -1]


def pools_that_round_up(d, image):
    k, stride = d.int(2, 3), d.int(2, 3)
    mean = F.avg_pool2d(image, k, stride, 1, ceil_mode=True, count_include_pad=d.pick(False, True))
    return mean, F.max_pool2d(image, k, stride, d.int(0, 1), ceil_mode=True)


def pool_and_unpool(d, image):
    pooled, at = F.max_pool2d(image, 2, return_indices=True)
    return F.max_unpool2d(pooled, at, 2, output_size=image.shape[2:]), at


def same_padding_by_hand(d, image):
    c, k = d.fixed(image.shape[1]), d.int(2, 5)
    high, wide = ((-(-size // 2) - 1) * 2 + k - size for size in image.shape[2:])
    x = F.pad(image, (wide // 2, wide - wide // 2, high // 2, high - high // 2))
    return F.conv2d(x, d.weight(c * 2, 1, k, k), stride=2, groups=c)


def gated_causal_convolution(d, seq):
    c, gap = d.fixed(seq.shape[2]), d.int(1, 4)
    y = F.conv1d(
        seq.transpose(-1, -2), d.weight(6, c, 3), d.weight(6), padding=2 * gap, dilation=gap
    )
    return F.glu(y[..., : -2 * gap], 1)


def upsample_and_match(d, image):
    c, k = d.fixed(image.shape[1]), d.int(2, 4)
    y = F.conv_transpose2d(image[..., ::2, ::2], d.weight(c, 3, k, k), None, 2, d.int(0, 1), 1)
    high, wide = image.shape[2] - y.shape[2], image.shape[3] - y.shape[3]
    y = F.pad(y, (wide // 2, wide - wide // 2, high // 2, high - high // 2))
    return torch.cat([image, y], 1)


def filters_from_data(d, image):
    n, c, h, w = image.shape
    filters = image[:, :, :2, :2].reshape(n * c, 1, 2, 2)
    return F.conv2d(image.reshape(1, n * c, h, w), filters, groups=n * c)


def edges(d, image):
    x = image.sum(1, keepdim=True)
    sobel = torch.tensor([[1.0, 0, -1], [2, 0, -2], [1, 0, -1]])
    dx, dy = F.conv2d(x, torch.stack([sobel, sobel.T])[:, None], padding="same").unbind(1)
    return torch.hypot(dx, dy), torch.diff(x, dim=d.int(2, 3))


def spectrogram(d, seq):
    wave = F.pad(seq.flatten(1), (8, 8))
    window = d.pick(torch.hann_window, torch.hamming_window)(8)
    return torch.stft(wave, 8, d.int(2, 5), window=window, return_complex=True).abs()
