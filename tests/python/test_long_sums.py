"""The error of a long sum does not grow with its length, and threads do not change its bits."""

import math

import ferrule
import numpy as np
from onnx_models import parse

BODY = """
    mean = ReduceMean(x) pooled = GlobalAveragePool(x) norm = ReduceL2(x)
    tall = Reshape(x, columns) down = ReduceSum(tall, first)
    row = Reshape(x, flat) softmax = Softmax(row) scan = CumSum(row, last)
    layer = LayerNormalization(row, one)
    wide = Cast<to=11>(x) third = Div(wide, three) precise = ReduceSum(third)"""
OUTPUTS = "mean, pooled, norm, down, softmax, scan, layer, precise"


def session_with_threads(threads):
    model = parse(
        f"g (float[1, 2, h, w] x) => ({OUTPUTS}) {{ {BODY} }}",
        columns=[-1, 32],
        flat=[2, -1],
        first=[0],
        last=1,
        one=np.float32([1]),
        three=np.float64(3),
    )
    options = ferrule.SessionOptions()
    options.intra_op_num_threads = threads
    return ferrule.InferenceSession(model.SerializeToString(), options)


def exact(image):
    x = image.astype(np.float64)
    row = x.reshape(2, -1)
    centred = row - row.mean(1, keepdims=True)
    return [
        x.mean(),
        x.mean((2, 3), keepdims=True),
        np.linalg.norm(x),
        x.reshape(-1, 32).sum(0),
        np.exp(row) / np.exp(row).sum(1, keepdims=True),
        row.cumsum(1),
        centred / np.sqrt(row.var(1, keepdims=True) + 1e-5),
    ], math.fsum(x.ravel() / 3)


def test_sums_over_an_image_are_right_to_the_last_digits():
    x = np.float32(np.random.default_rng(0).integers(0, 256, (1, 2, 1080, 1920)) / 255)
    x[0, 1, 200:] = 0.7  # equal terms round the same way each time
    outputs = session_with_threads(1).run(None, {"x": x})
    singles, precise = exact(x)
    for name, got, wanted in zip(OUTPUTS.split(), outputs, singles, strict=False):
        assert abs(got - wanted).max() <= 5e-7 * abs(wanted).max(), name
    assert abs(outputs[-1] - precise) <= 3e-16 * precise
    for got, wanted in zip(session_with_threads(2).run(None, {"x": x}), outputs, strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_an_infinite_term_gives_an_infinite_sum():
    x = np.ones((1, 2, 64, 64), np.float32)
    x[0, 0, 3, 5] = np.inf
    mean, pooled, norm, *_, precise = session_with_threads(1).run(None, {"x": x})
    assert [mean, norm, precise, *pooled.flat] == [np.inf, np.inf, np.inf, np.inf, 1]
