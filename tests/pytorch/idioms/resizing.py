"""Resizing and sampling images."""

from torch.nn import functional as F


def nearest_by_an_odd_scale(d, image):
    scale = d.pick(0.3, 0.7, 1.1, 1.7, 2.3, 1 / 3), d.pick(0.6, 0.9, 1.3, 3.0)
    return F.interpolate(image, scale_factor=scale, mode=d.pick("nearest", "nearest-exact"))


def smooth_by_an_odd_scale(d, image):
    return F.interpolate(
        image,
        scale_factor=d.pick(0.35, 0.7, 1.05, 1.4, 2.6),
        mode=d.pick("bilinear", "bicubic"),
        align_corners=d.pick(False, True),
        recompute_scale_factor=d.pick(None, True),
    )


def pyramid(d, image):
    coarse = F.max_pool2d(image, 3, 2, 1)
    return image + F.interpolate(coarse, size=image.shape[-2:], mode=d.pick("nearest", "bilinear"))


def thumbnail(d, image):
    size = d.int(1, 9), d.int(1, 9)
    if size[1] == 1:  # at a width of 1, torch 2.13 wrongly repeats the first row
        size = size[::-1]
    return F.interpolate(image, size, mode=d.pick("bilinear", "bicubic"), antialias=True)


def stretch_in_time(d, seq):
    x = seq.transpose(1, 2)
    return F.interpolate(
        x, seq.shape[1] * 3 // 2 + 1, mode="linear", align_corners=d.pick(False, True)
    )


def adaptive_pools(d, image):
    size = d.int(1, 6), d.int(1, 4)
    return F.adaptive_avg_pool2d(image, size), F.adaptive_max_pool2d(image, 1)


def warp_by_a_flow(d, image):
    grid = image[:, :2].permute(0, 2, 3, 1) * 0.75
    border = d.pick("zeros", "border", "reflection")
    return F.grid_sample(image, grid, d.pick("bilinear", "bicubic"), border, d.pick(False, True))
