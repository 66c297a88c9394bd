"""The com.microsoft operators of hybrid decoders."""

import ferrule
import numpy as np
import pytest
from layer_model import Model

SIZES = [{"n": 2, "s": 7}, {"n": 3, "s": 1}, {"n": 1, "s": 21}]
TYPES = pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float16, 4e-3)])


@TYPES
def test_linear_attention(dtype, tolerance):
    m = Model()

    def between(low, high, width):
        return m.input("n", "s", width, dtype=dtype, make=lambda s, _: m.rng.uniform(low, high, s))

    for rule, q_heads, k_heads, heads, decays, rates, scale in [
        ("gated_delta", 2, 2, 4, 4, 4, 1.0),
        ("gated", 4, 1, 2, 2 * 6, 2, 0.0),
        ("delta", 1, 2, 4, 4, 1, 0.3),
        ("linear", 2, 2, 2, 2, 2, 0.0),
    ]:
        qkv = [between(-0.5, 0.5, width) for width in (q_heads * 6, k_heads * 6, heads * 5)]
        state = "" if rule == "delta" else m.input("n", heads, 6, 5, dtype=dtype)
        operands = [*qkv, state, between(-1, 0, decays), between(0, 1, rates)]
        attributes = {"q_num_heads": q_heads, "kv_num_heads": heads, "update_rule": rule}
        m.node("com.microsoft.LinearAttention", *operands, results=2, scale=scale, **attributes)
    m.check(*SIZES, rtol=tolerance, atol=tolerance)


@TYPES
def test_convolutions_and_gates(dtype, tolerance):
    m = Model()

    def data(*shape, scale=1.0):
        return m.input(*shape, dtype=dtype, scale=scale)

    conv = "com.microsoft.CausalConvWithState"
    w, bias = m.weights(6, 1, 4, dtype=dtype), m.weights(6, dtype=dtype)
    m.node(conv, data("n", 6, "s"), w, bias, data("n", 6, 3), results=2, activation="silu", ndim=1)
    m.node(conv, data("n", 6, "s"), w, results=2, dilation=2, state_window=0)
    last = {"results": 2, "channels_last": 1, "dilation": 3}
    m.node(conv, data("n", "s", 2, 3), w, "", data("n", 9, 2, 3), **last)
    x, y, gate = data("n", "s", 12), data("n", "s", 12), data("n", "s", 12, scale=40)
    m.node("com.microsoft.LinearAttentionGate", gate, m.weights(12), m.weights(12), y, results=2)
    m.node("com.microsoft.LinearAttentionGate", x, m.weights(12), m.weights(12))
    m.node("com.microsoft.GatedRMSNorm", data("n", "s", 12, scale=0.003), bias, y)
    m.node("com.microsoft.GatedRMSNorm", x, bias, gate, activation="sigmoid", epsilon=0.5)
    m.node("com.microsoft.GatedAdd", x, y, data("n", "s", 1))

    rotary = "com.microsoft.MRotaryEmbedding"
    tables = [m.integers(3, "n", "s", high=30), *(m.weights(30, 8, dtype=dtype) for _ in range(2))]
    m.node(rotary, data("n", "s", 32), *tables, mrope_section=[2, 1, 5], num_heads=2, interleaved=1)
    m.node(rotary, data("n", 3, "s", 16), *tables, mrope_section=[5, 2, 1], mrope_layout=1)
    partial = {"num_heads": 2, "rotary_embedding_dim": 16, "scale": 0.5, "mrope_layout": 1}
    m.node(rotary, data("n", "s", 48), *tables, mrope_section=[1, 3, 4], **partial)
    m.check(*SIZES, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("attribute", ["state_window", "ndim", "state_length"])
def test_refusals(attribute):
    m = Model()
    operands = [m.input(1, 6, 5), m.weights(6, 1, 4)]
    m.node("com.microsoft.CausalConvWithState", *operands, results=2, **{attribute: 2})
    with pytest.raises(ferrule.Error, match=f"{attribute} is not supported"):
        m.session()
