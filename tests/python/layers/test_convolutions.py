import ferrule
import numpy as np
import pytest
from layer_model import Model

SIZES = [{"n": 2, "h": 9, "w": 8}, {"n": 1, "h": 10, "w": 13}, {"n": 1, "h": 11, "w": 6}]


def test_conv():
    m = Model()
    x = m.input("n", 4, "h", "w")
    for pad in ("SAME_UPPER", "SAME_LOWER", "VALID"):
        m.node("Conv", x, m.weights(5, 4, 4, 1), m.weights(5), auto_pad=pad, strides=[2, 3])
    m.node("Conv", x, m.weights(6, 2, 3, 2), group=2, dilations=[2, 3], pads=[1, 0, 2, 3])
    m.node("Conv", m.input("n", 2, "h"), m.input(3, 2, 4), m.input(3), auto_pad="SAME_LOWER")
    m.node("Conv", m.input("n", 2, 3, "h", "w"), m.weights(3, 2, 2, 3, 2), strides=[1, 2, 1])
    m.check(*SIZES)


def test_conv_from_few_terms_to_planes():
    m = Model()
    line, image = m.input("n", 2, 700), m.input("n", 1, 27, 30)
    window = {"strides": [3], "dilations": [2], "pads": [5, 1]}
    m.node("Conv", line, m.weights(19, 2, 4), m.weights(19), **window)
    m.node("Conv", image, m.weights(25, 1, 2, 3), strides=[2, 1], pads=[0, 2, 1, 1])
    m.node("Conv", m.input("n", 5, "h", "w"), m.weights(9, 5, 1, 1), m.weights(9))
    m.check(*SIZES)


def test_conv_transpose():
    m = Model()
    x = m.input("n", 4, "h", "w")
    for kernel, attributes in [
        ((2, 2), {"strides": [2, 2]}),
        ((4, 3), {"strides": [2, 3], "pads": [1, 2, 1, 0], "output_padding": [1, 2], "group": 2}),
        ((3, 3), {"strides": [1, 2], "dilations": [2, 3], "pads": [5, 1, 0, 2]}),
        ((1, 2), {"strides": [3, 4], "dilations": [1, 2], "pads": [4, 0, 0, 5], "group": 4}),
        ((3, 4), {"strides": [2, 3], "auto_pad": "SAME_UPPER"}),
        ((3, 4), {"strides": [2, 3], "auto_pad": "SAME_LOWER"}),
    ]:
        bias = m.weights(3 * attributes.get("group", 1))
        m.node("ConvTranspose", x, m.weights(4, 3, *kernel), bias, **attributes)
    m.node("ConvTranspose", m.input("n", 2, "h"), m.input(2, 3, 16), strides=[8], pads=[4, 4])
    volume = m.input("n", 2, 2, 3, "w")
    m.node("ConvTranspose", volume, m.weights(2, 2, 2, 3, 2), strides=[2, 2, 1])
    fixed = m.input("n", 2, 4, 5)
    m.node("ConvTranspose", fixed, m.weights(2, 1, 3, 3), strides=[2, 2], output_shape=[8, 8])
    m.check(*SIZES)


def test_conv_transpose_to_few_channels():
    m = Model()
    x, w = m.input("n", 32, "h", "w"), m.weights(32, 3, 3, 4, scale=0.2)
    m.node(
        "ConvTranspose",
        x,
        w,
        m.weights(3),
        strides=[2, 2],
        pads=[1, 2, 0, 1],
        output_padding=[1, 0],
    )
    m.node("ConvTranspose", m.input("n", 40, "h"), m.weights(40, 2, 2), strides=[5], dilations=[3])
    m.check(*SIZES)


def test_deform_conv():
    m = Model()
    x, offsets = m.input("n", 6, "h", "w"), m.input("n", 3 * 6 * 2, "h", "w", scale=2)
    operands = [m.weights(4, 3, 3, 2), offsets, m.weights(4), m.input("n", 3 * 6, "h", "w")]
    m.node("DeformConv", x, *operands, group=2, offset_group=3, pads=[1, 0, 1, 2], dilations=[1, 2])
    m.node(
        "DeformConv",
        m.input(1, 1, 5, 5),
        m.weights(2, 1, 2, 2),
        m.input(1, 8, 2, 4),
        strides=[2, 1],
    )
    m.check(*SIZES[:2])


def test_blocks_and_columns():
    m = Model()
    x = m.input("n", 18, "h", "w")
    for mode in ("DCR", "CRD"):
        spread = m.node("DepthToSpace", x, blocksize=3, mode=mode)
    m.node("SpaceToDepth", spread, blocksize=3)
    image = m.input(2, dtype=np.int64, make=lambda _, sizes: [sizes["h"], sizes["w"]])
    attributes = {"strides": [2, 3], "dilations": [3, 1], "pads": [1, 0, 2, 1]}
    m.node("Col2Im", m.input("n", 24, "windows"), image, m.constant([3, 4]), **attributes)
    m.node("Col2Im", m.input("n", 8, 5), m.constant([17]), m.constant([8]), strides=[2])
    m.check({**SIZES[0], "windows": 6}, {**SIZES[1], "windows": 16}, against=m.standard())


@pytest.mark.parametrize("shape", [("n", 3, "h", "w"), (2, 3, 9, 8)])
def test_pools(shape):
    m = Model()
    x = m.input(*shape)
    for attributes in [
        {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 1, 0, 1], "ceil_mode": 1},
        {"kernel_shape": [2, 3], "strides": [3, 2], "dilations": [2, 1], "ceil_mode": 1},
        {"kernel_shape": [4, 3], "strides": [2, 2], "auto_pad": "SAME_LOWER"},
    ]:
        m.node("MaxPool", x, results=2, storage_order=int("pads" in attributes), **attributes)
        m.node("AveragePool", x, **attributes)
        m.node("AveragePool", x, count_include_pad=1, **attributes)
    m.node("LpPool", x, p=3, kernel_shape=[2, 3], pads=[1, 0, 0, 1])
    for operator in ("GlobalAveragePool", "GlobalMaxPool"):
        m.node(operator, x)
    m.check(*SIZES)


def test_pools_of_ties_and_their_inverse():
    m = Model(21)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    levels = m.integers("n", 2, "h", "w", low=-3, high=0, dtype=np.int8)
    m.node("MaxPool", levels, results=2, pads=[1, 1, 1, 1], **window)
    x = m.input("n", 2, "h", "w")
    m.node("MaxUnpool", *m.node("MaxPool", x, results=2, **window), **window)
    m.node("GlobalLpPool", x, p=1)
    m.check({"n": 2, "h": 4, "w": 6})


@pytest.mark.parametrize(
    ("operator", "weights", "attributes", "cause"),
    [
        ("Conv", (2, 4, 3), {}, "weights must have rank 4"),
        ("Conv", (2, 4, 3, 3), {"strides": [0, 1]}, "stride"),
        ("Conv", (2, 4, 3, 3), {"pads": [0, -1, 0, 0]}, "negative"),
        ("Conv", (2, 4, 3, 3), {"kernel_shape": [2, 2]}, "kernel_shape"),
        ("Conv", (2, 3, 3, 3), {}, "channels"),
        ("ConvTranspose", (4, 2, 3, 3), {"group": 3}, "not a multiple of 3"),
        ("MaxPool", None, {}, "kernel_shape"),
        ("DepthToSpace", None, {"blocksize": 3}, "not a multiple of 9"),
    ],
)
def test_a_bad_node_is_named(operator, weights, attributes, cause):
    m = Model()
    operands = [m.input("n", 4, 8, 8)] + ([m.weights(*weights)] if weights else [])
    m.node(operator, *operands, **attributes)
    with pytest.raises(ferrule.Error, match=f"{operator}.*{cause}"):
        m.session()
