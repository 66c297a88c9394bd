"""Mixtures of experts."""

import re

import ferrule
import numpy as np
import pytest
from layer_model import Model
from onnx import numpy_helper

EXPERTS, OUTER, INNER = 5, 64, 96
SIZES = [{"n": n, "s": s, "rows": n * s} for n, s in [(1, 1), (1, 3), (2, 5), (1, 90)]]
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
GPT_OSS = {**SWIGLU, "activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.8}


def routed(m, dtype=np.float32):
    """The logits have many ties."""
    logits = m.input("rows", EXPERTS, dtype=dtype, make=lambda s, _: m.rng.integers(-4, 4, s) / 2)
    return [m.input("n", "s", OUTER, dtype=dtype), logits]


def layer(m, outputs, inputs, dtype=np.float32):
    weights = m.weights(EXPERTS, outputs, inputs, dtype=dtype, scale=inputs**-0.5)
    return [weights, m.weights(EXPERTS, outputs, dtype=dtype)]


def packed(m, bits, *shape):
    return m.weights(*shape[:-1], -(-shape[-1] * bits // 8), dtype=np.uint8)


def quantized(m, bits, block, zeros=False, dtype=np.float32, fused=2):
    """The operands of QMoE from fc1's weights to the zero points."""
    layers, points = [], []
    for outputs, inputs in (fused * INNER, OUTER), (OUTER, INNER):
        blocks = [EXPERTS, outputs, inputs // block] if block else [EXPERTS, outputs]
        scales = m.weights(*blocks, dtype=dtype, scale=0.3 / 2**bits)
        layers += [packed(m, bits, EXPERTS, outputs, inputs), scales]
        layers.append(m.weights(EXPERTS, outputs, dtype=dtype))
        points.append(packed(m, bits, *blocks) if zeros else "")
    return [*layers, "", "", "", *points, ""]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float16, 2e-3)])
def test_float_experts(dtype, tolerance):
    m = Model()
    x = routed(m, dtype)
    first, second = layer(m, INNER, OUTER, dtype), layer(m, OUTER, INNER, dtype)
    fused = layer(m, 2 * INNER, OUTER, dtype)
    m.node("com.microsoft.MoE", *x, *fused, *second, k=2, normalize_routing_weights=1, **GPT_OSS)
    m.node("com.microsoft.MoE", *x, first[0], "", second[0], k=3, activation_type="gelu")
    if dtype == np.float32:
        m.node("com.microsoft.MoE", *x, *first, *second, k=EXPERTS, activation_type="silu")
        older = [second[0], first[1], first[0], second[1]]
        m.node(
            "com.microsoft.MoE", m.input("rows", OUTER), x[1], *older, k=1, activation_type="relu"
        )
        given = [m.input(EXPERTS, 3, OUTER, scale=0.1), "", m.input(EXPERTS, OUTER, 3)]
        m.node("com.microsoft.MoE", *x, *given, k=2, activation_type="identity")
    m.check(*SIZES, {"n": 1, "s": 0, "rows": 0}, rtol=tolerance, atol=tolerance)


def test_quantized_experts():
    m = Model()
    x = routed(m)
    for bits, block, zeros in (4, 32, False), (4, 0, True), (8, 0, False), (2, 16, True):
        attributes = {"expert_weight_bits": bits, **({"block_size": block} if block else {})}
        m.node(
            "com.microsoft.QMoE",
            *x,
            *quantized(m, bits, block, zeros),
            k=2,
            **GPT_OSS,
            **attributes,
        )
    weighted = [*x, *quantized(m, 4, 16, True, fused=1), m.input("rows", EXPERTS)]
    for normalizes in 0, 1:
        attributes = {"activation_type": "relu", "normalize_routing_weights": normalizes}
        m.node("com.microsoft.QMoE", *weighted, k=3, block_size=16, **attributes)
    m.check(*SIZES, atol=1e-4)


def test_quantized_experts_at_lower_precision():
    m = Model()
    halves = [*routed(m, np.float16), *quantized(m, 4, 32, dtype=np.float16)]
    m.node("com.microsoft.QMoE", *halves, k=2, block_size=32, **GPT_OSS)
    m.check(*SIZES, rtol=4e-3, atol=4e-3)
    m = Model()  # a step of 1/127 of a block's largest input, in each of two layers
    operands = [*routed(m), *quantized(m, 4, 32)]
    m.node("com.microsoft.QMoE", *operands, k=2, block_size=32, accuracy_level=4, **GPT_OSS)
    m.check(*SIZES, rtol=0, atol=3e-2)


def test_gates_that_only_onnxruntimes_cuda_provider_has():
    m = Model()
    x, second = routed(m), layer(m, OUTER, INNER)
    gate, linear = layer(m, INNER, OUTER), layer(m, INNER, OUTER)
    value = {c.name: numpy_helper.to_array(c) for c in m.constants}
    both = [m.constant(np.hstack([value[g], value[u]])) for g, u in zip(gate, linear, strict=True)]

    def silu(g):
        return g / (1 + np.exp(-g))

    def gelu(g):
        return g / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (g + 0.044715 * g**3)))

    apart, joined = [*gate, *second, *linear], [*both, *second]
    late = {"swiglu_fusion": 2, "swiglu_limit": 0.5, "swiglu_limit_after_activation": 1}
    variants = [
        (apart, "silu", {}, lambda g, u: silu(g) * u),
        (apart, "swiglu", {"activation_beta": 1.0}, lambda g, u: silu(g) * (u + 1)),
        (joined, "swiglu", late, lambda g, u: np.minimum(silu(g), 0.5) * u.clip(-0.5, 0.5)),
        (joined, "geglu", {"swiglu_fusion": 2}, lambda g, u: gelu(g) * u),
        (apart[:4], "relu2", {}, lambda g, _: np.maximum(g, 0) ** 2),
    ]
    for operands, name, attributes, _ in variants:
        m.node("com.microsoft.MoE", *x, *operands, k=EXPERTS, activation_type=name, **attributes)

    def through(rows, weights, bias):
        return rows @ value[weights].swapaxes(1, 2) + value[bias][:, None]

    def expected(logits, x):
        shares = (np.exp(logits) / np.exp(logits).sum(1, keepdims=True)).T[..., None]
        g, u = (through(x.reshape(-1, OUTER), *part) for part in (gate, linear))
        mixes = [(shares * through(f(g, u), *second)).sum(0) for *_, f in variants]
        return [mix.reshape(x.shape).astype(np.float32) for mix in mixes]

    m.check(*SIZES[1:3], against=expected, atol=1e-4)


def assert_read_in_place(m, products, command, folder):
    """Each product reads its stack as the file stores it, and no step gives a whole matrix."""
    (folder / "m.onnx").write_bytes(m.proto().SerializeToString())
    command("compile", "m.onnx", "-o", "m.frl")
    report = command("inspect", "m.frl")
    steps = re.findall(r"^ +\d+  (\w+) +\w+\[(.*?)\]", report, re.MULTILINE)
    assert [kind for kind, _ in steps if "matmul" in kind] == ["coded_matmul"] * products
    assert not [shape for _, shape in steps if str(OUTER) in shape and str(INNER) in shape]
    stored = sum(len(constant.raw_data) for constant in m.constants)
    assert 1000 * float(re.search(r"weights: (\S+) kB", report)[1]) < 1.02 * stored


def test_experts_stay_narrow_and_in_place(command, tmp_path):
    m = Model(opset=29)
    for dtype in np.float32, np.float16:
        layers = [*layer(m, INNER, OUTER, dtype), *layer(m, OUTER, INNER, dtype)]
        m.node("com.microsoft.MoE", *routed(m, dtype), *layers, k=2)
    for block in 32, 0:
        m.node(
            "com.microsoft.QMoE",
            *routed(m),
            *quantized(m, 4, block),
            k=2,
            block_size=block,
            **SWIGLU,
        )
    x, groups = m.input("rows", OUTER, dtype=np.float16), m.integers("rows", 2, high=EXPERTS)
    m.node("GroupedMatMul", x, layer(m, INNER, OUTER, np.float16)[0], groups, transB=1)
    assert_read_in_place(m, 9, command, tmp_path)


def test_experts_that_an_exporter_gathers(command, tmp_path):
    m = Model()

    def chosen(stack, *shape):
        return m.node("Gather", stack, m.integers(*shape, low=-EXPERTS, high=EXPERTS), hidden=[0])

    m.node("MatMul", m.input("n", "s", OUTER), chosen(layer(m, OUTER, INNER)[0]))
    m.node("MatMul", m.input("n", "s", OUTER), chosen(layer(m, OUTER, INNER)[0], "n"))
    halves = chosen(layer(m, INNER, OUTER, np.float16)[0], "rows", 2)
    halves = m.node("Transpose", halves, perm=[0, 1, 3, 2], hidden=[0])
    m.node("MatMul", m.input("rows", 1, 1, OUTER), m.node("Cast", halves, to=1, hidden=[0]))
    codes = m.weights(EXPERTS, OUTER, INNER, dtype=np.int8)
    scales = m.weights(EXPERTS, OUTER // 32, INNER, scale=0.001)
    stack = m.node("DequantizeLinear", codes, scales, axis=1, block_size=32, hidden=[0])
    m.node("MatMul", m.input("s", OUTER), chosen(stack, 3))
    m.check(*SIZES)
    assert_read_in_place(m, 4, command, tmp_path)


@pytest.mark.parametrize(
    ("attribute", "message"),
    [
        ({"use_sparse_mixer": 1}, "use_sparse_mixer is not supported"),
        ({"quant_type": "fp4"}, "quant_type"),
        ({"weights_prepacked": 1}, "weights_prepacked"),
        ({"expert_weight_bits": 3}, "2, 4 or 8 bits"),
        ({"swiglu_fusion": 0}, "either swiglu_fusion or fc3"),
        ({"k": 6}, "k is 6, but there are 5 experts"),
        ({"block_size": 16}, "scales"),
    ],
)
def test_refusals(attribute, message):
    m = Model()
    attributes = {"k": 2, "block_size": 32, **SWIGLU} | attribute
    m.node("com.microsoft.QMoE", *routed(m), *quantized(m, 4, 32), **attributes)
    with pytest.raises(ferrule.Error, match=message):
        m.session()
