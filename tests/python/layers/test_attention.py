import numpy as np
from layer_model import Model

SIZES = [
    {"n": 2, "s": 5, "p": 3, "t": 8, "2n": 4, "3n+2": 8},
    {"n": 3, "s": 1, "p": 6, "t": 7, "2n": 6, "3n+2": 11},
    {"n": 1, "s": 19, "p": 0, "t": 19, "2n": 2, "3n+2": 5},
]


def keep_mask(m, *shape):
    """Never hides the first key, so that no row is empty."""

    def make(actual, _):
        return (m.rng.random(actual) < 0.6) | (np.arange(actual[-1]) == 0)

    return m.input(*shape, dtype=np.bool_, make=make)


def test_standard_attention():
    m = Model(24)
    q, k, v = m.input("n", 4, "s", 8), m.input("n", 2, "s", 8), m.input("n", 2, "s", 6)
    past = [m.input("n", 2, "p", 8), m.input("n", 2, "p", 6)]
    m.node("Attention", q, k, v, "", *past, is_causal=1, results=3)
    m.node("Attention", q, k, v, keep_mask(m, "n", 1, "s", "t"), *past, scale=0.7, results=3)
    for shown in range(4):
        attributes = {"softcap": 1.5 if shown else 0.0, "qk_matmul_output_mode": shown}
        m.node("Attention", q, k, v, m.input("s", "t"), *past, is_causal=1, results=4, **attributes)
    packed = [m.input("n", "s", 12), m.input("n", "t", 4), m.input("n", "t", 5)]
    counts = m.integers("n", low=1, high="t")
    m.node(
        "Attention",
        *packed,
        m.input("n", 1, "s", "s"),
        "",
        "",
        counts,
        q_num_heads=3,
        kv_num_heads=1,
    )
    m.check(*SIZES, against=m.standard())


def test_a_query_that_sees_no_key_stays_finite():
    m = Model(24)
    q, k, v = (m.input("n", 2, "s", 4) for _ in range(3))
    mask = m.input("s", "s", dtype=np.bool_, make=lambda shape, _: np.tri(*shape, -1))
    m.node("Attention", q, k, v, mask)
    m.check(*SIZES)


def test_windows_and_static_caches():
    """A count may be below the number of queries, or 0, so that some of them see no key."""
    m = Model(25)
    q, k, v = m.input("n", 4, "s", 8), m.input("n", 2, "t", 8), m.input("n", 2, "t", 6)
    past = [m.input("n", 2, "p", 8), m.input("n", 2, "p", 6)]
    cache = ["", "", m.integers("n", high="t")]
    holes = m.integers("n", 1, "s", "t", high=2, dtype=np.bool_)
    m.node("Attention", q, k, v, "", *cache, is_causal=1)
    m.node("Attention", q, k, v, holes, *cache, left_window_size=2, right_window_size=1)
    m.node("Attention", q, k, v, m.input(4, "s", "t"), *cache, is_causal=1, left_window_size=3)
    m.node("Attention", q, k, v, "", *past, is_causal=1, left_window_size=4, results=3)
    m.node("Attention", q, k, v, "", *past, right_window_size=2, results=3)
    m.node("Attention", q, k, v, holes, left_window_size=0, softcap=2.0, softmax_precision=11)
    m.check(*SIZES, {"n": 2, "s": 40, "p": 130, "t": 150}, against=m.standard())


def test_unused_keys_of_a_static_cache_may_hold_anything():
    m = Model(24)
    q, k, v = m.input(2, 2, "s", 4), m.input(2, 2, 9, 4), m.input(2, 2, 9, 4)
    counts = m.input(2, dtype=np.int64, make=lambda *_: [5, 7])
    m.node("Attention", q, k, v, "", "", "", counts, is_causal=1)
    m.node("Attention", q, k, v, m.input("s", 9), "", "", counts, softcap=3.0)
    feed = m.feed(s=3)
    feed[k][0, :, 5:], feed[k][1, :, 7:] = np.nan, np.inf
    for got, want in zip(m.session().run(None, feed), m.onnxruntime().run(None, feed), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, equal_nan=False)


def test_relatives_of_attention():
    m = Model(29)
    positions, tables = m.integers("n", "s", high=9), [m.weights(9, 2), m.weights(9, 2)]
    m.node("RotaryEmbedding", m.input("n", 3, "s", 4), *tables, positions, interleaved=1)
    m.node(
        "RotaryEmbedding",
        m.input("n", "s", 12),
        *tables,
        positions,
        num_heads=2,
        rotary_embedding_dim=4,
    )
    qkv = [m.input("n", "s", 12), m.input("n", "s", 6, scale=0.4), m.input("n", "s", 10)]
    gates = [
        m.input("n", 2, 3, 5),
        m.input("n", "s", 6, scale=0.1),
        m.input("n", "s", 2, scale=0.3),
    ]
    heads = {"q_num_heads": 4, "kv_num_heads": 2, "results": 2}
    m.node("LinearAttention", *qkv, *gates, **heads)
    m.node("LinearAttention", *qkv, update_rule="linear", **heads)
    operands = [m.input("n", 3, "s"), m.weights(3, 1, 4), m.weights(3), m.input("n", 3, 3)]
    m.node("CausalConvWithState", *operands, activation="silu", results=2)
    m.node("CausalConvWithState", *operands[:3], m.input("n", 3, 9), dilation=3, results=2)
    grouped = [qkv[1], qkv[1], qkv[0], "", m.input("n", "s", 4, scale=0.1), m.input("n", "s", 1)]
    m.node("LinearAttention", *grouped, q_num_heads=2, kv_num_heads=2, v_num_heads=4, results=3)
    m.check(*SIZES, against=m.standard())


def test_microsoft_attention():
    m = Model()
    x = m.input("n", "s", 6)
    operands = [x, m.weights(6, 24, scale=0.5), m.weights(24)]
    past = m.input(2, "n", 2, "p", 4)

    def ends_and_starts(_, sizes):
        return [sizes["t"] - 1] * sizes["n"] + list(range(sizes["n"]))

    masks = [
        "",
        m.integers("n", low=1, high="t", dtype=np.int32),
        m.input("2n", dtype=np.int32, make=ends_and_starts),
        m.integers("3n+2", low=1, high="t", dtype=np.int32),
        m.integers("n", "t", low=-1, high=3, dtype=np.int32),
        m.integers("n", "s", "t", high=2, dtype=np.int32),
        m.integers("n", 1, high=1, dtype=np.int32),
    ]
    for i, mask in enumerate(masks):
        attributes = {"num_heads": 2, "unidirectional": 1 - i % 2, "mask_filter_value": -5.0}
        m.node("com.microsoft.Attention", *operands, mask, past, results=2, **attributes)
    uneven = {"num_heads": 2, "qkv_hidden_sizes": [6, 6, 12], "scale": 0.3}
    m.node("com.microsoft.Attention", *operands, "", "", m.input(1, 2, "s", "s"), **uneven)
    m.check(*SIZES)


def test_microsoft_multi_head_attention():
    m = Model()
    operator = "com.microsoft.MultiHeadAttention"
    q, k, v = (m.input("n", "s", 8) for _ in range(3))
    past = [m.input("n", 2, "p", 4), m.input("n", 2, "p", 4)]
    mask = m.integers("n", "t", high=2, dtype=np.int32)
    attributes = {"num_heads": 2, "unidirectional": 1, "mask_filter_value": -5.0}
    m.node(operator, q, k, v, m.weights(24), mask, "", *past, results=3, **attributes)
    other = [m.input("n", "t", 8), m.input("n", "t", 6)]
    m.node(operator, q, *other, m.weights(22), "", m.input("n", 1, "s", "t"), num_heads=2)
    m.node(operator, q, m.input("n", 2, "t", 4), m.input("n", 2, "t", 4), num_heads=2)
    m.check(*SIZES)


def test_microsoft_layers():
    m = Model()
    x, gamma, beta = m.input("n", "s", 10), m.weights(10), m.weights(10)
    m.node("com.microsoft.Gelu", x)
    m.node("com.microsoft.BiasGelu", x, beta)
    m.node("com.microsoft.FastGelu", x, beta)
    m.node("com.microsoft.QuickGelu", x)
    m.node("com.microsoft.FusedMatMul", x, m.input("n", 3, 10), transB=1, alpha=0.5)
    m.node("com.microsoft.FusedMatMul", x, m.input("s", "n", 3), transA=1, transBatchA=1)
    sum_too = {"results": 4, "hidden": (1, 2), "epsilon": 0.1}
    m.node(
        "com.microsoft.SkipLayerNormalization", x, m.input("s", 10), gamma, beta, gamma, **sum_too
    )
    m.node("com.microsoft.SkipSimplifiedLayerNormalization", x, x, gamma, beta, **sum_too)
    ids, flags, mask = (m.integers("n", "s", high=high, dtype=np.int32) for high in (7, 2, 3))
    tables = [m.weights(7, 10), m.weights(20, 10), m.weights(2, 10), gamma, beta]
    positions = m.integers(1, "s", high=20, dtype=np.int32)
    m.node("com.microsoft.EmbedLayerNormalization", ids, flags, *tables, mask, results=3)
    m.node("com.microsoft.EmbedLayerNormalization", ids, "", *tables, "", positions, results=2)
    m.check(*SIZES)


def test_skip_layer_norm_gives_its_moments_under_a_large_mean():
    m = Model()
    x = m.input("n", "s", 32, make=lambda shape, _: 1000 + m.random(shape))
    m.node("com.microsoft.SkipLayerNormalization", x, x, m.floats(np.ones(32)), results=3)

    def expected(x):
        x = 2 * x.astype(np.float64)
        mean, inverse = x.mean(2, keepdims=True), 1 / x.std(2, keepdims=True)
        return [y.astype(np.float32) for y in ((x - mean) * inverse, mean, inverse)]

    m.check(*SIZES, against=expected, atol=1e-3)
