"""Real layers on more threads than this machine may have cores."""

import time
from pathlib import Path

import numpy as np
import pytest
from ferrule import _native
from layer_model import Model
from waiting import wait_until

MOST = 7


@pytest.fixture(autouse=True)
def _large_pool():
    before = _native.resize_pool(MOST)
    yield
    _native.resize_pool(before)


def workers():
    tasks = Path("/proc/self/task").iterdir()
    return [task for task in tasks if (task / "comm").read_text() == "ferrule\n"]


def vision():
    m = Model()
    x = m.input("n", 3, 61, 61)
    x = m.node("Conv", x, m.weights(32, 3, 5, 5, scale=0.1), strides=[2, 2], pads=[2] * 4)
    x = m.node("Conv", m.node("Relu", x), m.weights(64, 32, 3, 3, scale=0.06), pads=[1] * 4)
    x = m.node("Conv", x, m.weights(64, 1, 3, 3, scale=0.3), group=64, pads=[1] * 4)
    x = m.node("Conv", x, m.weights(96, 64, 1, 1, scale=0.1))
    x = m.node("AveragePool", x, kernel_shape=[3, 3], strides=[2, 2])
    m.node("ReduceMean", x)
    features = m.node("Flatten", m.node("GlobalAveragePool", x))
    m.node("Softmax", m.node("Gemm", features, m.weights(96, 1000, scale=0.1)))
    return m


def language():
    m = Model(opset=23)
    x = m.input("n", 150, 128)
    q, k, v = (m.node("MatMul", x, m.weights(128, 128, scale=0.1)) for _ in range(3))
    x = m.node("Add", x, m.node("Attention", q, k, v, q_num_heads=4, kv_num_heads=4))
    x = m.node("LayerNormalization", x, m.weights(128), m.weights(128))
    x = m.node("Gelu", m.node("MatMul", x, m.weights(128, 1536, scale=0.1)))
    x = m.node("MatMul", x, m.weights(1536, 128, scale=0.03))
    m.node("ReduceSum", x, m.constant([0, 1]))
    return m


def speech():
    m = Model()
    x = m.input(12, "n", 96)
    w, r = m.weights(2, 1280, 96, scale=0.1), m.weights(2, 1280, 320, scale=0.05)
    m.node("LSTM", x, w, r, hidden_size=320, direction="bidirectional")
    m.node(
        "MatMulInteger", m.input("n", 60, 256, dtype=np.uint8), m.weights(256, 256, dtype=np.uint8)
    )
    return m


@pytest.mark.parametrize("network", [vision, language, speech])
def test_results_are_the_same_bits_at_any_thread_count(network):
    m = network()
    m.check({"n": 2}, rtol=1e-3, atol=1e-3)
    alone, *others = (m.session(threads) for threads in (1, 2, MOST))
    for feed in (m.feed(n=1), m.feed(n=5)):
        expected = [y.tobytes() for y in alone.run(None, feed)]
        for session in others * 2:
            assert [y.tobytes() for y in session.run(None, feed)] == expected
    assert len(workers()) >= MOST - 1


def product():
    m = Model()
    m.node("MatMul", m.input(600, 256, scale=1e30), m.weights(256, 512))
    return m


def test_an_idle_session_uses_no_cpu():
    """A worker that spins or ticks gains time on a core, or turns on it."""
    m = product()
    session = m.session()
    session.run(None, m.feed())

    def effort():
        statuses = [(task / "status").read_text().splitlines() for task in workers()]
        return [line for lines in statuses for line in lines if "ctxt_" in line or "State" in line]

    wait_until(lambda: not any("running" in line for line in effort()))
    before = effort()
    time.sleep(0.5)
    assert effort() == before != []


def test_denormal_weights_count_as_zero_on_every_thread():
    """That is why they cost no time. Taken at their value, they would give about 1e-9. One column
    is ordinary, since a tensor that is tiny throughout is meant to be so."""
    m = Model()
    w = m.random((256, 512)) * np.float32([1, *[1e-40] * 511])
    m.node("MatMul", m.input(600, 256, scale=1e30), m.constant(w))
    feed = m.feed()
    assert m.onnxruntime().run(None, feed)[0].all()
    for threads in (1, MOST):
        assert not m.session(threads).run(None, feed)[0][:, 1:].any()
    assert np.float32(1e-30) * np.float32(1e-10) > 0  # the caller's mode is back
