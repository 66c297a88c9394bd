import ml_dtypes
import numpy as np
import pytest
from layer_model import Model
from onnx import TensorProto, helper

SIZES = [{"n": 2, "h": 7, "w": 9}, {"n": 1, "h": 12, "w": 5}]
EXACT = {"rtol": 0, "atol": 0}


def type_number(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def quantized(m, *shape, scale=0.05, zero=121):
    return [m.input(*shape, dtype=np.uint8), m.floats(scale), m.constant(zero, np.uint8)]


def small_weights(m, *shape, channels):
    """Of 7 bits, as ONNX Runtime saturates sums of larger ones on some processors."""
    values = m.constant(m.rng.integers(-60, 60, shape), np.int8)
    scales = m.floats(m.rng.uniform(0.005, 0.02, channels))
    return [values, scales, m.constant(np.zeros(channels), np.int8)]


def test_quantize_and_dequantize():
    m = Model(25)
    x = m.input("h", 5, make=lambda shape, _: (m.random(shape) ** 3 * 40).round() / 4)
    narrow = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.float8_e4m3fn]
    for dtype in [np.uint8, np.int8, np.int16, *narrow]:
        zeros = np.zeros(5) if dtype is ml_dtypes.float8_e4m3fn else [0, 1, 1, 0, 1]
        parameters = [m.floats([0.5, 0.1, 2, 0.03, 1]), m.constant(zeros, dtype)]
        m.node("DequantizeLinear", m.node("QuantizeLinear", x, *parameters), *parameters)
    blocks = m.input("h", 2, make=lambda shape, _: m.rng.uniform(0.5, 2, shape))
    q = m.node("QuantizeLinear", x, blocks, block_size=3, output_dtype=TensorProto.INT4)
    m.node("DequantizeLinear", q, blocks, block_size=3)
    m.node("DequantizeLinear", m.integers("h", low=-9999, high=9999, dtype=np.int32), m.floats(0.3))
    m.check(*SIZES, against=m.standard(), **EXACT)


def test_integer_products_do_not_saturate():
    m = Model()
    x, y = m.input("n", "h", 70, dtype=np.uint8), m.weights(70, 19, dtype=np.int8)
    m.node("MatMulInteger", x, y, m.constant(3, np.uint8), m.weights(19, dtype=np.int8))
    m.node("MatMulInteger", m.input(70, dtype=np.int8), m.input("n", 70, "w", dtype=np.uint8))
    image, filters = m.input("n", 4, "h", "w", dtype=np.uint8), m.weights(6, 2, 3, 3, dtype=np.int8)
    zeros = [m.constant(200, np.uint8), m.constant(-7, np.int8)]
    m.node("ConvInteger", image, filters, *zeros, group=2, pads=[1, 0, 2, 1], strides=[2, 1])
    m.check(*SIZES, against=m.standard(), **EXACT)


def test_quantized_layers():
    m = Model(21)
    result = [m.floats(0.2), m.constant(130, np.uint8)]
    bias = m.constant(m.rng.integers(-5000, 5000, 6), np.int32)
    image, filters = quantized(m, "n", 4, "h", "w"), small_weights(m, 6, 2, 3, 3, channels=6)
    m.node("QLinearConv", *image, *filters, *result, bias, group=2, auto_pad="SAME_UPPER")
    rows, matrix = quantized(m, "h", 20), small_weights(m, 20, 6, channels=6)
    m.node("QLinearMatMul", *rows, *matrix, *result)
    m.node(
        "com.microsoft.QGemm", *rows, *small_weights(m, 6, 20, channels=6), bias, *result, transB=1
    )
    m.node("DynamicQuantizeLinear", m.input("h", "w"), results=3)
    m.node("DynamicQuantizeLinear", m.input("h", scale=0), results=3)
    m.check(*SIZES, **EXACT)


def test_microsoft_products_with_real_results():
    m = Model()
    rows, matrix, bias = (
        quantized(m, "n", "h", 20),
        small_weights(m, 20, 12, channels=12),
        m.weights(12),
    )
    m.node("com.microsoft.DynamicQuantizeMatMul", m.input("n", "h", 20), *matrix, bias)
    values, scales, zeros = zip(rows, matrix, strict=True)
    m.node("com.microsoft.MatMulIntegerToFloat", *values, *scales, *zeros, bias)
    m.node("com.microsoft.QAttention", *values, bias, *scales, "", *zeros, num_heads=2)
    m.check(*SIZES, atol=1e-3)


def test_quantized_embeddings():
    m = Model()
    ids, segments, mask = (m.integers("n", "h", high=high, dtype=np.int32) for high in (7, 2, 2))
    shapes = [(7, 10), (12, 10), (2, 10), (10,), (10,)]
    tables = [m.weights(*shape, dtype=np.uint8) for shape in shapes]
    scales = [m.floats(0.01 * i) for i in range(1, 6)]
    zeros = [m.constant(40 * i, np.uint8) for i in range(5)]
    operands = [ids, segments, *tables, mask, *scales, *zeros]
    m.node("com.microsoft.QEmbedLayerNormalization", *operands, results=2)
    m.check(*SIZES)


def test_quantized_lstm_is_within_quantization_noise():
    m = Model()
    w, r = (m.constant(m.rng.integers(-60, 60, (1, rows, 16)), np.int8) for rows in (3, 4))
    parameters = [
        m.floats(m.rng.uniform(0.01, 0.02, (1, 16))),
        m.constant(np.zeros((1, 16)), np.int8),
    ]
    operands = [
        m.input("h", "n", 3),
        w,
        r,
        m.weights(1, 32),
        "",
        "",
        "",
        "",
        *parameters,
        *parameters,
    ]
    m.node("com.microsoft.DynamicQuantizeLSTM", *operands, hidden_size=4, results=2)
    m.check(*SIZES, atol=0.02)


def test_microsoft_operators_are_within_one_step():
    m = Model()
    x, y = quantized(m, "n", 3, "h", "w"), quantized(m, "n", 3, "h", "w", scale=0.02, zero=90)
    result, unit = (
        [m.floats(0.07), m.constant(100, np.uint8)],
        [m.floats(1 / 256), m.constant(0, np.uint8)],
    )
    m.node("com.microsoft.QLinearAdd", *x, *y, *result)
    m.node("com.microsoft.QLinearMul", *x, *y, *result)
    m.node("com.microsoft.QLinearLeakyRelu", *x, *result, alpha=0.3)
    m.node("com.microsoft.QLinearSigmoid", *x, *unit)
    m.node("com.microsoft.QLinearSoftmax", *x, *unit, axis=-1, opset=13)
    m.node("com.microsoft.QLinearConcat", *result, *x, *y, axis=1)
    m.node("com.microsoft.QLinearWhere", m.integers("w", high=2, dtype=np.bool_), *x, *y, *result)
    m.node("com.microsoft.QLinearGlobalAveragePool", *y, *result, channels_last=1)
    m.node("com.microsoft.QLinearAveragePool", *x, *result, kernel_shape=[2, 3], pads=[1, 1, 0, 1])
    m.check(*SIZES, rtol=0, atol=1)


SMALL_FLOATS = [
    "8_e4m3fn",
    "8_e4m3fnuz",
    "8_e5m2",
    "8_e5m2fnuz",
    "6_e2m3fn",
    "6_e3m2fn",
    "4_e2m1fn",
]


@pytest.mark.parametrize("name", [f"float{kind}" for kind in SMALL_FLOATS])
def test_every_small_float_and_every_tie(name):
    dtype = getattr(ml_dtypes, name)
    limits = ml_dtypes.finfo(dtype)
    codes = np.arange(2**limits.bits, dtype=np.uint8).view(dtype)
    values = codes.astype(np.float32)
    ordered = np.sort(values[np.isfinite(values)])
    ties = (ordered[1:] + ordered[:-1]) / 2
    beyond = ordered[-1] * np.array([1.02, 1.04, 1.07, 1.08, -3, np.inf], np.float32)
    x = np.concatenate([values, ties, np.nextafter(ties, 1e9), np.nextafter(ties, -1e9), beyond])

    m = Model(28)
    m.node("Cast", m.input("codes", dtype=dtype), to=TensorProto.FLOAT)
    source = m.input("x")
    for saturate in (0, 1):
        m.node("Cast", source, to=type_number(dtype), saturate=saturate)
    decoded, plain, saturated = m.session().run(None, {"input0": codes, "input1": x})
    np.testing.assert_array_equal(decoded, values)
    for got, want in [(plain, x), (saturated, np.clip(x, ordered[0], ordered[-1]))]:
        got, want = got.astype(np.float32), want.astype(dtype).astype(np.float32)
        np.testing.assert_array_equal(got, want)
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


def test_floats_round_to_narrow_integers():
    m = Model(25)
    x = m.input(161, make=lambda *_: np.linspace(-20, 20, 161))
    for to in (TensorProto.INT4, TensorProto.UINT4, TensorProto.INT2, TensorProto.UINT2):
        m.node("Cast", m.node("Cast", x, to=to, hidden=[0]), to=TensorProto.INT32)
    m.check()


def test_powers_of_two():
    m = Model(25)
    x = m.input(
        "w",
        make=lambda shape, _: (
            2.0 ** m.rng.integers(-120, 120, shape) * m.rng.choice([1, 1.25, 1.5], shape)
        ),
    )
    for mode in ("up", "down", "nearest"):
        m.node(
            "Cast",
            m.node("Cast", x, to=TensorProto.FLOAT8E8M0, round_mode=mode),
            to=TensorProto.FLOAT,
        )
    m.check({"w": 99}, against=m.standard(), **EXACT)
