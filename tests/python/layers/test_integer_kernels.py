"""The CPU's 8-bit kernels against NumPy in int64. ONNX Runtime saturates on some processors."""

import itertools

import numpy as np
from layer_model import Model

EXACT = {"rtol": 0, "atol": 0}
SIGNS = list(itertools.product([np.uint8, np.int8], repeat=2))


def extreme(m, shape, dtype):
    """Mostly the ends of the range. The first row and column are all the end of most magnitude."""
    limits, values = np.iinfo(dtype), m.random(shape, dtype)
    largest = limits.min or limits.max
    values = np.where(
        m.rng.random(shape) < 0.6, m.rng.choice([limits.min, limits.max], shape), values
    )
    values[..., :1, :] = values[..., :1] = largest
    return values.astype(dtype)


class Products(Model):
    """Knows the exact result of each node."""

    def __init__(self, target=None):
        super().__init__(target=target)
        self.values, self.references = {}, []

    def operand(self, *shape, dtype, fixed=False):
        if not fixed:
            return self.input(*shape, dtype=dtype, make=lambda size, _: extreme(self, size, dtype))
        return self.fixed(extreme(self, shape, dtype), dtype)

    def fixed(self, value, dtype):
        name = self.constant(value, dtype)
        self.values[name] = np.asarray(value)
        return name

    def zero(self, dtype, *shape):
        return self.fixed(self.random(shape, dtype), dtype)

    def add(self, operator, reference, *operands, **attributes):
        self.node(operator, *operands, **attributes)
        self.references.append((reference, operands, attributes))

    def exact(self, *arrays):
        values = self.values | dict(zip(self.makers, arrays, strict=True))
        return [
            reference(*(values[x].astype(np.int64) for x in operands), **attributes).astype(
                np.int32
            )
            for reference, operands, attributes in self.references
        ]


def matmul(x, y, x_zero=0, y_zero=0):
    return (x - x_zero) @ (y - y_zero)


def conv(x, w, x_zero=0, w_zero=0, group=1, pads=(0,) * 4, strides=(1, 1), dilations=(1, 1)):
    x = np.pad(x - x_zero, [(0, 0), (0, 0), pads[::2], pads[1::2]])
    w = w - np.reshape(w_zero, (-1, 1, 1, 1))
    spans = (np.array(w.shape[2:]) - 1) * dilations + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, (2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
    groups = zip(np.split(windows, group, 1), np.split(w, group), strict=True)
    return np.concatenate([np.einsum("nchwij,ocij->nohw", *pair) for pair in groups], 1)


def test_matmul(target):
    m = Products(target)
    for (left, right), (depth, columns) in zip(
        SIGNS, [(7, 65), (64, 17), (33, 1), (2, 48)], strict=True
    ):
        x, y = m.operand("m", depth, dtype=left), m.operand(depth, columns, dtype=right, fixed=True)
        m.add("MatMulInteger", matmul, x, y, m.zero(left), m.zero(right, columns))
    x, y = m.operand("m", 4501, dtype=np.uint8), m.operand(4501, 70, dtype=np.int8, fixed=True)
    m.add("MatMulInteger", matmul, x, y)
    m.check(*({"m": rows} for rows in (0, 1, 2, 5, 6, 7, 12, 13, 50)), against=m.exact, **EXACT)
    m.check_threads({"m": 50})


def test_matmul_of_activations(target):
    m = Products(target)
    x, y = m.operand("n", "m", "k", dtype=np.int8), m.operand("n", "k", "c", dtype=np.uint8)
    zeros = m.input("n", "m", 1, dtype=np.int8), m.input(dtype=np.uint8)
    m.add("MatMulInteger", matmul, x, y, *zeros)
    m.add(
        "MatMulInteger",
        matmul,
        m.operand(3, 5, dtype=np.uint8, fixed=True),
        m.operand("n", 5, 9, dtype=np.uint8),
    )
    sizes = [(1, 1, 1, 1), (2, 7, 9, 67), (3, 13, 64, 16), (1, 2, 0, 3), (1, 3, 5000, 5)]
    m.check(*(dict(zip("nmkc", size, strict=True)) for size in sizes), against=m.exact, **EXACT)


def test_conv(target):
    m = Products(target)

    def add(signs, channels, outputs, taps, zeros=2, **attributes):
        x = m.operand("n", channels * attributes.get("group", 1), "h", "w", dtype=signs[0])
        w = m.operand(outputs, channels, *taps, dtype=signs[1], fixed=True)
        points = [m.zero(signs[0]), m.zero(signs[1], outputs)][:zeros]
        m.add("ConvInteger", conv, x, w, *points, **attributes)

    add(SIGNS[1], 40, 33, (3, 3), zeros=0, pads=[1, 1, 1, 1])
    add(SIGNS[3], 3, 17, (5, 3), pads=[2, 0, 1, 1], strides=[2, 2])
    add(SIGNS[0], 5, 12, (2, 3), group=3, pads=[0, 2, 1, 0], dilations=[2, 1])
    add(SIGNS[2], 19, 70, (1, 1), zeros=1)
    add(SIGNS[0], 1, 36, (3, 3), group=18, pads=[1, 1, 1, 1], strides=[1, 2])
    m.check({"n": 1, "h": 3, "w": 3}, {"n": 2, "h": 9, "w": 14}, against=m.exact, **EXACT)


def test_a_depthwise_window_too_large_for_floats():
    m = Products()
    x = m.input(1, 2, 19, 18, dtype=np.uint8, make=lambda shape, _: np.full(shape, 255))
    m.add("ConvInteger", conv, x, m.fixed(np.full((2, 1, 17, 17), 255), np.uint8), group=2)
    m.check(against=m.exact, **EXACT)


def test_pools_of_bytes():
    m = Model()
    for dtype in (np.uint8, np.int8):
        x = m.input("n", 19, "h", "w", dtype=dtype)
        m.node("MaxPool", x, kernel_shape=[3, 3], pads=[1, 1, 1, 1], strides=[2, 2])
    m.check({"n": 2, "h": 9, "w": 6}, **EXACT)


def test_dynamic_quantization(target):
    m = Model(target=target)
    m.node("DynamicQuantizeLinear", m.input("n"), results=3)
    sizes = [{"n": n} for n in (1, 3, 16, 63, 64, 65, 257, 200_001)]
    m.check(*sizes, against=m.standard(), **EXACT)
    m.check_threads(sizes[-1])


def test_dynamic_quantization_finds_an_extreme_anywhere():
    m = Model()
    name = m.input("n")
    m.node("DynamicQuantizeLinear", name, results=3)
    session = m.session()
    for place, value in itertools.product(range(150), [510, -510, np.inf]):
        x = np.zeros(150, np.float32)
        x[place] = value
        assert session.run(None, {name: x})[1] == abs(value) / 255


def test_products_between_quantize_and_dequantize(target):
    """Scales are powers of two, so the floats of the reference are exact too."""
    m = Model(21, target)

    def rounded(x, scale, zero, dtype=np.uint8):
        parameters = m.floats(scale), m.constant(zero, dtype)
        q = m.node("QuantizeLinear", x, *parameters, hidden=[0])
        return m.node("DequantizeLinear", q, *parameters)

    def weights(*shape, axis):
        scales = m.floats(2.0 ** m.rng.integers(-9, -6, shape[axis]))
        zeros = m.constant(m.rng.integers(-9, 9, shape[axis]), np.int8)
        values = m.weights(*shape, dtype=np.int8)
        return m.node("DequantizeLinear", values, scales, zeros, axis=axis, hidden=[0])

    x = rounded(m.input("n", 6, "h", 5), 2**-5, 100)
    bias = m.floats(m.rng.integers(-99, 99, 6) / 64)
    y = rounded(
        m.node("Conv", x, weights(6, 6, 3, 3, axis=0), bias, pads=[1] * 4, hidden=[0]),
        2**-3,
        -7,
        np.int8,
    )
    y = rounded(m.node("Relu", m.node("Add", y, x, hidden=[0]), hidden=[0]), 2**-4, 0)
    y = rounded(m.node("Conv", y, weights(6, 1, 1, 3, axis=0), group=6, hidden=[0]), 2**-3, 128)
    y = rounded(m.node("Reshape", y, m.constant([-1, 18]), hidden=[0]), 2**-3, 128)
    m.node("Gemm", y, weights(21, 18, axis=0), transB=1)
    m.node("MatMul", y, weights(18, 4, axis=0))  # scales along the terms cannot leave the sum
    m.check({"n": 1, "h": 1}, {"n": 3, "h": 7}, against=m.standard(), **EXACT)
