import itertools

import numpy as np
import pytest
from layer_model import Model
from onnx_models import assert_same, open_model, peer_of, run

SIZES = [{"n": 2, "h": 7, "w": 10}, {"n": 1, "h": 12, "w": 5}]
MAPPINGS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]


def resize(m, x, scales, mapping="half_pixel", **attributes):
    scales = m.floats([1, 1, *scales])
    m.node("Resize", x, "", scales, coordinate_transformation_mode=mapping, **attributes)


def test_resize_to_nearest():
    m = Model(18)
    x = m.input("n", 2, "h", "w")
    rules = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    for mapping, rule in itertools.product(["half_pixel", "asymmetric"], rules):
        resize(m, x, [2, 0.7], mapping, nearest_mode=rule)
    resize(m, x, [3, 1.5], "align_corners")
    resize(m, m.input("n", 1, "h", "w", dtype=np.uint8), [3, 2], "tf_half_pixel_for_nn")
    m.check(*SIZES)


def test_resize_with_filters():
    m = Model(18)
    x = m.input("n", 2, "h", "w")
    for mapping in MAPPINGS:
        resize(m, x, [2.3, 0.6], mapping, mode="linear")
    resize(m, x, [0.8, 2], mode="cubic")
    resize(m, x, [1.7, 0.5], mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1)
    resize(m, x, [0.3, 0.6], mode="linear", antialias=1)
    resize(m, x, [0.4, 1.5], mode="cubic", antialias=1)
    m.check(*SIZES)


def test_resize_of_integers_rounds_and_saturates_the_floats():
    """ONNX Runtime truncates integers. At these scales its floats are exact, ties and all."""
    body = """a = Resize<mode="linear">(x, , shrink) b = Resize<mode="cubic">(x, , half)
              c = Resize<mode="linear">(x, , same)"""
    scales = {"shrink": [1, 0.5, 2, 1], "half": [1, 1, 0.5, 1], "same": [1, 1, 1, 1]}
    constants = {name: np.float32(value) for name, value in scales.items()}
    x = np.random.default_rng(0).integers(0, 256, (1, 10, 38, 3), np.uint8)
    feeds = [{"x": x}, {"x": np.float32(x)}]
    ours, floats = (open_model(body, feed, "a, b, c", **constants) for feed in feeds)
    expected = [np.uint8(y.round().clip(0, 255)) for y in peer_of(floats).run(None, feeds[1])]
    assert_same(run(ours, feeds[0]), expected)


def test_resize_to_what_the_run_gives():
    m = Model(19)
    x = m.input("n", 2, "h", "w")
    sizes = m.integers(2, low=2, high=15)
    scales = m.input(2, make=lambda *_: m.rng.uniform(0.4, 2.5, 2))
    m.node("Resize", x, "", scales, axes=[3, 2], mode="linear")
    m.node("Resize", x, "", "", sizes, axes=[2, 3], mode="linear", antialias=1)
    for policy in ("not_larger", "not_smaller"):
        m.node(
            "Resize", x, "", "", sizes, axes=[2, 3], mode="linear", keep_aspect_ratio_policy=policy
        )
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    region = m.floats([0.2, -0.3, 0.9, 1.1])
    m.node("Resize", x, region, "", sizes, axes=[2, 3], mode="linear", **crop)
    m.check(*SIZES, *SIZES)


@pytest.mark.parametrize("opset", [7, 10])
def test_early_forms_of_resize(opset):
    m = Model(opset)
    x = m.input("n", 2, "h", "w")
    for mode in ("nearest", "linear"):
        if opset == 7:
            m.node("Upsample", x, scales=[1.0, 1.0, 2.0, 1.5], mode=mode)
        else:
            m.node("Resize", x, m.floats([1, 1, 0.6, 2.5]), mode=mode)
    m.check(*SIZES)


def test_grids():
    m = Model(20)
    x, grid = m.input("n", 3, "h", "w"), m.input("n", "w", 4, 2, scale=1.5)
    for mode, border in itertools.product(
        ["nearest", "linear", "cubic"], ["zeros", "border", "reflection"]
    ):
        m.node(
            "GridSample", x, grid, mode=mode, padding_mode=border, align_corners=len(m.nodes) % 2
        )
    m.node("GridSample", m.input("n", 2, 3, "h", "w"), m.input("n", 2, 3, 4, 3))
    size = m.input(4, dtype=np.int64, make=lambda _, s: [s["n"], 1, s["h"], s["w"]])
    for corners in (0, 1):
        m.node("AffineGrid", m.input("n", 2, 3), size, align_corners=corners)
    m.check(*SIZES, atol=1e-4)


def test_grids_over_many_channels():
    """An infinity at the edge must not leak to the points that lie outside."""

    def with_infinity(shape, _):
        image = m.random(shape)
        image[0, 0, 0, 0] = np.inf
        return image

    m = Model(20)
    x, grid = m.input("n", 11, "h", "w"), m.input("n", "w", 4, 2, scale=1.5)
    m.node("GridSample", m.input("n", 11, "h", "w", make=with_infinity), grid)
    m.node("GridSample", x, grid, mode="cubic", padding_mode="reflection")
    m.node("GridSample", m.input("n", 9, 3, "h", "w"), m.input("n", 2, 3, 4, 3))
    m.check(*SIZES, atol=1e-4)


def test_regions():
    def corners(shape, _):
        start = m.rng.uniform(-6, 14, (shape[0], 2))
        return np.hstack([start, start + m.rng.uniform(0, 20, start.shape)])

    def with_images(shape, sizes):
        return np.hstack([m.rng.integers(0, sizes["n"], (shape[0], 1)), corners(shape, sizes)])

    m = Model(16)
    x = m.input("n", 11, "h", "w")
    operands = (x, m.input("r", 4, make=corners), m.integers("r", high="n"))
    size = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    m.node("RoiAlign", *operands, **size)
    m.node("RoiAlign", *operands, mode="max", sampling_ratio=2, **size)
    m.node("RoiAlign", *operands, coordinate_transformation_mode="output_half_pixel", **size)
    m.node(
        "MaxRoiPool", x, m.input("r", 5, make=with_images), pooled_shape=[2, 3], spatial_scale=0.5
    )
    m.check({**SIZES[0], "r": 9}, {**SIZES[1], "r": 4})


def test_non_max_suppression():
    m = Model()
    boxes = m.input("n", "boxes", 4, make=lambda shape, _: m.rng.uniform(0, 1, shape))
    scores = m.input("n", 3, "boxes", make=lambda shape, _: m.random(shape).round(1))
    m.node(
        "NonMaxSuppression",
        boxes,
        scores,
        m.constant([2**63 - 1]),
        m.floats([0.2]),
        m.floats([0.5]),
    )
    m.node(
        "NonMaxSuppression",
        boxes,
        scores,
        m.integers(1, low=2, high=6),
        m.floats([0.1]),
        center_point_box=1,
    )
    m.node("NonMaxSuppression", boxes, scores, m.constant([5]), m.floats([0.5]), m.floats([99]))
    m.check({"n": 2, "boxes": 60}, {"n": 1, "boxes": 1}, {"n": 1, "boxes": 0})


def test_suppression_looks_further_down_where_the_best_boxes_overlap():
    """The first class ranks 300 copies of one box above all others, and the second below."""

    def boxes(shape, _):
        start = m.rng.uniform(0, 50, (*shape[:2], 2))
        start[:, :300] = 7
        return np.concatenate([start, start + 3], -1)

    def scores(shape, _):
        values = m.rng.uniform(0, 1, shape)
        values[:, :, :300] += np.array([[1], [-1]])
        return values

    m = Model()
    operands = m.input("n", "boxes", 4, make=boxes), m.input("n", 2, "boxes", make=scores)
    m.node("NonMaxSuppression", *operands, m.constant([6]), m.floats([0.3]))
    m.node("NonMaxSuppression", *operands, m.integers(1, low=-1, high=1), m.floats([0.3]))
    m.check({"n": 2, "boxes": 400}, {"n": 1, "boxes": 302})
