"""Forms that the standard forbids, but that converters write and ONNX Runtime runs."""

import itertools

import ferrule
import numpy as np
import pytest
from onnx import helper
from onnx_models import (
    assert_matches_peer,
    check_nodes,
    noise,
    open_model,
    parse,
    session_of,
)

IMAGE = {"x": noise(2, 2, 5, 6)}


def test_withdrawn_operators():
    nodes = [
        "Affine<alpha=2.0, beta=-1.0>(x)",
        "Crop<border=[1, 0, 2, 1]>(x)",
        "Crop<border=[1, 2, 0, 0], scale=[2, 4]>(x)",
        "DynamicSlice(x, starts, ends, axes)",
        "ImageScaler<scale=0.5, bias=[1.0, -2.0]>(x)",
        "MeanVarianceNormalization(x)",
        "MeanVarianceNormalization<across_channels=1>(x)",
        "MeanVarianceNormalization<normalize_variance=0>(x)",
        "ParametricSoftplus<alpha=2.0, beta=0.5>(x)",
        "Scale<scale=3.0>(x)",
        "ScaledTanh<alpha=2.0, beta=0.5>(x)",
    ]
    check_nodes(nodes, IMAGE, opset=8, starts=[1, -4], ends=[99, -1], axes=[3, 2])


def test_lists_of_the_wrong_form():
    nodes = [
        "Unsqueeze(x, ends)",
        "Squeeze(y0, repeated)",
        "Compress<axis=1>(x, mask)",
        'Resize<nearest_mode="">(x, "", scales)',
    ]
    scales, mask = np.float32([[1, 1, 0.7, 2.5]]), [[False, True]]
    check_nodes(
        nodes, IMAGE, opset=17, ends=[0, 5], repeated=[0, -1, 5, 0], mask=mask, scales=scales
    )


@pytest.mark.parametrize("opset", [11, 19])
def test_pools_over_small_images(opset):
    window = "kernel_shape=[4, 2], strides=[3, 2]"
    nodes = [
        f"MaxPool<{window}>(x)",
        f"LpPool<{window}>(x)",
        f"AveragePool<{window}>(x)",
        f"AveragePool<{window}, count_include_pad=1>(x)",
        f"AveragePool<{window}, count_include_pad=1, pads=[0, 0, 1, 0]>(x)",
    ]
    feeds = [{"x": noise(1, 2, h, w)} for h, w in itertools.product([2, 3, 4, 8], [1, 2, 5])]
    check_nodes(nodes, *feeds, opset=opset)


def test_an_empty_operand_of_concat_may_have_any_other_sizes():
    body = "t = Neg(b) y = Concat<axis=1>(a, b) z = Concat<axis=1>(t, a, t)"
    shapes = [(2, 3, 4), (2, 1, 4)], [(1, 0, 1), (2, 3, 4)], [(2, 3, 4), (5, 0, 0)]
    all_empty = [(0, 3, 4), (0, 1, 4)], [(0, 3, 4), (0, 1, 7)], [(2, 3, 0), (0, 1, 5)]
    feeds = [{"a": noise(*a), "b": noise(*b)} for a, b in shapes + all_empty]
    model = open_model(body, feeds[0], "y, z")
    assert_matches_peer(model, *feeds)
    with pytest.raises(ferrule.InvalidArgument, match="joined tensors differ"):
        session_of(model).run(None, {"a": noise(2, 1, 3), "b": noise(3, 1, 2)})


def test_a_scalar_input_takes_any_shape():
    model = parse("g (float[n] x, int64 k) => (y, z) { y = Gather(x, k) z = Shape(k) }")
    indices = [1, [1], [2, 0], [[0], [2]], 2, np.zeros(0, np.int64)]
    assert_matches_peer(model, *({"x": noise(3), "k": k} for k in indices))


def test_a_scalar_input_that_must_be_a_list():
    model = parse("g (float[a, b] x, int64 k) => (y) { y = ReduceSum<keepdims=0>(x, k) }")
    assert_matches_peer(model, *({"x": noise(2, 3), "k": k} for k in ([1], [0, 1])))


def test_constants_and_weights_that_are_repeated():
    model = parse(
        """g (float[2] x) => (y) {
            c = Constant<value=float[2] {1, 2}>() t = Add(x, c)
            c = Constant<value=float[2] {5, 7}>()
            w = Constant<value=float[2] {3, 4}>() y = Sum(t, w, u, v) }""",
        w=noise(2),
        u=noise(2),
        v=noise(2),
    )
    model.graph.input.extend([helper.make_tensor_value_info("u", 1, [2])] * 2)
    model.graph.input.add(name="v")
    assert_matches_peer(model, {"x": noise(2)})
