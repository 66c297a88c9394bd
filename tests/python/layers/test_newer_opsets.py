"""What opsets 28 and 29 added, with open sizes and on data that the backend suite lacks."""

import ferrule
import numpy as np
import pytest
from layer_model import Model

SIZES = [{"n": 5, "s": 3}, {"n": 1, "s": 1}, {"n": 37, "s": 2}]


def test_gated_units_and_products():
    m = Model(29)
    x, gate = m.input("n", "s", 8), m.input("n", "s", 8, scale=3)
    m.node("SwiGLU", gate, x, alpha=0.6)
    m.node("GeGLU", gate, x, approximate="tanh")
    m.node("Gemm", x, m.weights(5, 8), m.input("s", 1), transB=1, alpha=0.5, beta=2.0)
    m.node("Gemm", x, m.input("s", 4), transA=1)
    tokens, experts = m.input("n", 8), m.integers("n", "s", high=6)
    m.node("GroupedMatMul", tokens, m.weights(7, 8, 20), experts, m.weights(7, 20))
    m.node("GroupedMatMul", tokens, m.input(6, 3, 8), experts, transB=1)
    m.node("MeanVarianceNormalization", x, axes=[0, -1], epsilon=0.3)
    m.check(*SIZES, against=m.standard())


def test_a_group_that_does_not_exist_fails_the_run():
    m = Model(29)
    m.node("GroupedMatMul", m.input(2, 3), m.weights(4, 3, 5), m.integers(2, 1, high=4))
    session = m.session()
    for group in (-1, 4):
        with pytest.raises(ferrule.Error, match="out of range"):
            session.run(None, m.feed() | {"input1": np.array([[0], [group]])})


def test_log_cum_sum_exp_over_a_wide_range():
    m = Model(29)
    x = m.input("s", "n", 2, scale=300)
    long = m.input(100_000, scale=0.1)
    m.node("LogCumSumExp", x, axis=1)
    m.node("LogCumSumExp", long)

    def exact(x, long):
        sums = [np.logaddexp.accumulate(v.astype(float), axis) for v, axis in [(x, 1), (long, 0)]]
        return [v.astype(np.float32) for v in sums]

    m.check(*SIZES, {"n": 0, "s": 2}, against=exact, rtol=1e-6)


def test_scatter_mean_does_not_overflow():
    m = Model(29)
    rows = m.integers("n", 1, low=-4, high=4)
    for dtype in (np.int8, np.int64, np.uint64):
        x, updates = m.input(4, "s", dtype=dtype), m.input("n", "s", dtype=dtype)
        m.node("ScatterND", x, rows, updates, reduction="mean")

    def exact(rows, *operands):
        for x, updates in zip(operands[::2], operands[1::2], strict=True):
            sums, counts = x.astype(object), np.ones((4, 1), object)
            np.add.at(sums, rows[:, 0], updates.astype(object))
            np.add.at(counts, rows[:, 0], 1)
            yield (sums // counts).astype(x.dtype)

    session = m.session()
    for sizes in SIZES:
        feed = m.feed(**sizes)
        for got, want in zip(session.run(None, feed), exact(*feed.values()), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_log_softmax_keeps_probabilities_near_one(target):
    def confident(shape, _):
        x = m.rng.standard_normal(shape)
        x[:, shape[1] // 2] += np.linspace(0, 60, shape[0])
        x[0, :2] = 5  # a tie
        return x

    def exact(x, transposed):
        def along_rows(x):
            shifted = np.float64(x) - x.max(1, keepdims=True)
            rest = np.sort(np.exp(shifted))[:, :-1].sum(1, keepdims=True)
            return np.float32(shifted - np.log1p(rest))

        return [along_rows(x), along_rows(transposed.T).T]

    m = Model(29, target)
    m.node("LogSoftmax", m.input(9, "n", make=confident))
    m.node("LogSoftmax", m.input("n", 9, make=lambda s, _: confident(s[::-1], _).T), axis=0)
    m.check({"n": 3}, {"n": 16}, {"n": 37}, against=exact, rtol=2e-5, atol=0)
