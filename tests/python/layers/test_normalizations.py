import math

import ml_dtypes
import numpy as np
import pytest
from layer_model import Model

SIZES = [{"n": 2, "h": 5, "w": 7}, {"n": 1, "h": 3, "w": 19}]


def test_normalizations():
    m = Model(23)
    x = m.input("n", 6, "h", "w", scale=3)
    scale, bias, mean = (m.weights(6) for _ in range(3))
    variance = m.floats(np.linspace(0.1, 2, 6))
    m.node("BatchNormalization", x, scale, bias, mean, variance, epsilon=0.1)
    m.node("InstanceNormalization", x, scale, bias, epsilon=0.1)
    m.node("GroupNormalization", x, scale, bias, num_groups=2, epsilon=0.1)
    m.node("LayerNormalization", x, m.input("h", "w"), m.input("h", "w"), axis=2, results=3)
    m.node("RMSNormalization", x, m.input("w"), epsilon=0.1)
    m.node("SimplifiedLayerNormalization", x, m.input("w"), epsilon=0.1)
    m.node("LpNormalization", x, p=1, axis=1)
    m.node("LpNormalization", x)
    m.node("MeanVarianceNormalization", x)
    m.node("LRN", x, size=3, alpha=0.5, beta=0.6, bias=1.5)
    m.check(*SIZES)


def test_group_norm_of_opset_18_scales_each_group():
    m = Model(18)
    m.node("GroupNormalization", m.input("n", 6, "w"), m.input(2), m.input(2), num_groups=2)

    def expected(x, scale, bias):
        rows = x.reshape(len(x), 2, -1)
        rows = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 1e-5)
        return [(rows * scale[:, None] + bias[:, None]).reshape(x.shape)]

    m.check(*SIZES, against=expected)


@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_family(opset):
    m = Model(opset)
    x = m.input("n", "h", "w", scale=40)
    for operator in ("Softmax", "LogSoftmax", "Hardmax"):
        m.node(operator, x)
        m.node(operator, x, axis=1 if opset == 13 else -1)
    m.check(*SIZES)


def test_activations():
    m = Model(24)
    x = m.input("h", "w", make=lambda shape, _: 3 * m.random(shape) ** 3)
    for operator in ("Relu", "HardSwish", "Softsign", "Softplus", "Mish", "Selu", "Shrink", "Gelu"):
        m.node(operator, x)
    for operator in ("LeakyRelu", "Elu", "Celu", "ThresholdedRelu", "Swish", "HardSigmoid"):
        m.node(operator, x, alpha=0.7)
    m.node("Selu", x, alpha=0.7, gamma=2.0)
    m.node("Shrink", x, lambd=1.5, bias=0.25)
    m.node("Gelu", x, approximate="tanh")
    m.node("PRelu", x, m.input("w"))
    m.check(*SIZES)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(np.float16, 1e-3), (ml_dtypes.bfloat16, 8e-3), (np.float64, 1e-12)]
)
def test_each_float_type_keeps_its_precision(dtype, tolerance):
    m = Model()
    x = m.input("h", "w", dtype=dtype, scale=2)
    far = m.input("h", "w", dtype=dtype, make=lambda shape, _: 3000 + m.random(shape, scale=300))
    m.node("Gelu", x)
    m.node("Gelu", x, approximate="tanh")
    m.node("Softmax", x)
    m.node("LayerNormalization", far, m.constant([1], dtype), epsilon=0.5)

    def expected(x, far):
        x, far = x.astype(np.float64), far.astype(np.float64)
        results = [
            x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
            x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
            np.exp(x) / np.exp(x).sum(1, keepdims=True),
            (far - far.mean(1, keepdims=True)) / np.sqrt(far.var(1, keepdims=True) + 0.5),
        ]
        return [y.astype(dtype) for y in results]

    m.check(*SIZES, against=expected, rtol=tolerance, atol=tolerance / 100)


def test_gemm_det_and_losses():
    m = Model(21)
    a, b = m.input("h", "n"), m.input("w", "h")
    m.node("Gemm", a, b, m.input("n", 1), transA=1, transB=1, alpha=0.5, beta=-2.0)
    m.node("Det", m.input("n", "h", "h"))
    m.node("Det", m.input(2, 3, 3, make=lambda *_: [np.eye(3)[[1, 0, 2]], np.ones((3, 3))]))
    scores, targets = m.input("n", 4, "w"), m.integers("n", "w", high=4)
    for total in ("mean", "sum", "none"):
        operands = (scores, targets, m.floats([1, 2, 3, 5]))
        m.node("SoftmaxCrossEntropyLoss", *operands, reduction=total, ignore_index=2, results=2)
        m.node("NegativeLogLikelihoodLoss", scores, targets, reduction=total)
    m.check(*SIZES)


def test_dropout_in_training_mode():
    m = Model()
    m.node("Dropout", m.input("n"), m.floats(0.25), m.constant(True), results=2, seed=1)
    feed = m.feed(n=20000)
    y, kept = m.session().run(None, feed)
    assert abs(kept.mean() - 0.75) < 0.02
    np.testing.assert_allclose(y, feed["input0"] * kept / 0.75, rtol=1e-6)
