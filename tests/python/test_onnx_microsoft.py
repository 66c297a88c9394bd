"""Corners where the kernels of ONNX Runtime define its own operators."""

import functools
import itertools

import numpy as np
import pytest
from onnx_models import check, check_nodes, noise

RANDOM = np.random.default_rng(0)


check_all = functools.partial(check_nodes, domain="com.microsoft.")


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_integer_product_has_the_type_and_columns_of_its_scales(dtype):
    scales = ['one, one, "", "", bias', 'row, one, "", "", bias', "row, row", "column, row"]
    check_all(
        [f"MatMulIntegerToFloat(a, b, {operands})" for operands in scales],
        {"a": RANDOM.integers(0, 99, (2, 4, 4), np.uint8)},
        b=RANDOM.integers(0, 60, (4, 4), np.int8),
        one=dtype(0.03),
        row=dtype([0.01, 0.02, 0.04, 0.07]),
        column=dtype([[0.05], [0.01], [0.02], [0.03]]),
        bias=dtype([1, 2, 3, 4]),
    )


def test_quantised_average_counts_the_overhang():
    nodes = [
        f"""QLinearAveragePool<kernel_shape=[3, 3], strides=[2, 3], pads=[0, {pad}, {pad}, 0],
            ceil_mode=1, count_include_pad={counted}>(x, scale, zero, result_scale, zero)"""
        for pad, counted in itertools.product([0, 1], repeat=2)
    ]
    feed = {"x": RANDOM.integers(0, 255, (1, 2, 6, 7), np.uint8)}
    check_all(
        nodes, feed, scale=np.float32(0.1), result_scale=np.float32(0.10371), zero=np.uint8(9)
    )


def test_causal_attention_with_left_padding():
    nodes = [
        f"{op}<num_heads=2, unidirectional=1, mask_filter_value={fill}>({operands}, mask)"
        for op, operands in [("Attention", "x, w, b"), ("MultiHeadAttention", 'x, x, x, ""')]
        for fill in ["-1e30", "-3.4028234e38"]
    ]
    feed = {"x": noise(2, 4, 4) / 3, "mask": np.int32([[0, 0, 1, 1], [0, 1, 1, 1]])}
    check_all(nodes, feed, w=noise(4, 12) / 9, b=noise(12) / 9)


def test_moments_of_a_simplified_norm():
    body = "y, mean, inverse, sum = com.microsoft.SkipSimplifiedLayerNormalization(x, x, scale)"
    check(body, {"x": noise(2, 3, 4)}, outputs="y, mean, inverse, sum", scale=noise(4))
