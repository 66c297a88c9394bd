"""The steps of random_steps.py that are layers of a network."""

import numpy as np
from random_onnx import EMPTY_FEED, SYMBOLS, Value, each, fixed, is_fixed, product, with_size

BATCH, LENGTH = SYMBOLS


def quantized(g, x):
    """x by way of integers."""
    dtype = g.pick(np.int8, np.uint8, np.uint8, np.int16, np.uint16)
    grid = g.constant(g.pick(1 / 4, 1 / 16, 1 / 128)), g.constant(g.pick(0, 3, 120), dtype)
    integers = g.node("QuantizeLinear", x, *grid)
    return g.value(x.shape, "DequantizeLinear", integers, *grid, exact=True)


def requantize(g, x):
    if x.exact:
        quantized(g, x)


def operands_of_product(g, x, shape, terms):
    if not x.exact or g.chance(0.6):
        return x, g.weight(*shape, terms=terms)
    axis = g.random.randrange(len(shape))
    each_of = g.pick((), (shape[axis],))
    scales = g.constant(g.numbers.uniform(0.005, 0.02, each_of) / terms**0.5)
    zeros = g.constant(g.numbers.integers(-3, 4, each_of), np.int8)
    integers = g.constant(g.numbers.integers(-128, 128, shape), np.int8)
    return quantized(g, x), g.node("DequantizeLinear", integers, scales, zeros, axis=axis)


def linear(g, x, columns=None):
    if not is_fixed(x.shape[-1]):
        return None
    terms, columns = x.shape[-1][0], columns or g.pick(1, 3, 8, 17, 24)
    operands = operands_of_product(g, x, (terms, columns), terms)
    y = g.value((*x.shape[:-1], fixed(columns)), "MatMul", *operands)
    for _ in range(g.pick(0, 1, 2)):
        y = g.like(y, g.pick("Add", "Sub", "Mul"), g.weight(g.pick(1, columns)))
    return y


def gram(g, x):
    rank = len(x.shape)
    if rank >= 2 and max(product(x.shape)) * max(x.shape[-2]) < 50_000:
        x = g.like(x, "Tanh")
        turned = g.transpose(x, [*range(rank - 2), rank - 1, rank - 2])
        y = g.value((*x.shape[:-1], x.shape[-2]), "MatMul", x, turned)
        g.like(y, "Div", g.constant(max(x.shape[-1])))


def window(g, x):
    if len(x.shape) not in (3, 4) or not is_fixed(x.shape[1]) or min(product(x.shape[2:])) == 0:
        sides = [g.pick(LENGTH, LENGTH, fixed(1), fixed(6), fixed(13)) for _ in range(2)]
        x = g.add_input([g.pick(BATCH, fixed(1)), fixed(g.pick(1, 3, 16, 35)), *sides])
    side, stride, channels = g.pick(1, 2, 3, 3, 5), g.pick(1, 1, 2), x.shape[1][0]
    spatial, dilation = len(x.shape) - 2, g.pick(1, 1, 1, 2)
    before = g.random.randrange(side)
    sizes = [each(lambda n: (n - 1) // stride + 1, size) for size in x.shape[2:]]
    how = {
        "kernel_shape": [side] * spatial,
        "strides": [stride] * spatial,
        "pads": [before] * spatial + [side - 1 - before] * spatial,
    }
    if g.chance(0.3):
        g.value((*x.shape[:2], *sizes), g.pick("MaxPool", "AveragePool"), x, **how)
        return
    how |= {"dilations": [dilation] * spatial, "pads": [dilation * pad for pad in how["pads"]]}
    groups = g.pick(1, 1, channels, 2 - channels % 2)
    filters = groups * g.pick(1, 2) if groups > 2 else groups * g.pick(1, 3, 16, 19, 40)
    shape = (filters, channels // groups, *[side] * spatial)
    operands = operands_of_product(g, x, shape, shape[1] * side**spatial)
    bias = [g.weight(filters)] * g.pick(0, 1)
    y = g.value((x.shape[0], fixed(filters), *sizes), "Conv", *operands, *bias, group=groups, **how)
    if g.chance(0.4):
        variance = g.constant(g.numbers.uniform(0.5, 2, filters))
        g.like(y, "BatchNormalization", *(g.weight(filters) for _ in range(3)), variance)


def upsample(g, x):
    if len(x.shape) not in (3, 4) or not is_fixed(x.shape[1]) or min(product(x.shape[2:])) == 0:
        return
    spatial, channels = len(x.shape) - 2, x.shape[1][0]
    shape = (*x.shape[:2], *(product([size, fixed(2)]) for size in x.shape[2:]))
    if g.chance(0.5):
        factors = g.constant([1, 1] + [2] * spatial)
        g.value(shape, "Resize", x, "", factors, mode=g.pick("nearest", "linear"))
        return
    side = g.pick(2, 3, 4)
    weights = g.weight(channels, channels, *[side] * spatial, terms=channels)
    pads = [side // 3] * spatial + [side // 4] * spatial
    g.value(shape, "ConvTranspose", x, weights, strides=[2] * spatial, pads=pads)


def norm(g, x):
    """Written out, and often over axes that make it something else."""
    rank = len(x.shape)
    axes = g.pick([rank - 1], [rank - 1], list(range(g.axis(x), rank)), [g.axis(x)])
    others = g.pick(axes, axes, axes, [g.axis(x)])
    if any(min(x.shape[axis]) == 0 for axis in axes + others):
        return
    if g.chance(0.7):
        x = g.like(x, "Sub", g.node("ReduceMean", x, g.ints(others)))
    variance = g.node("ReduceMean", g.node("Pow", x, g.constant(2)), g.ints(axes))
    deviation = g.node("Sqrt", g.node("Add", variance, g.constant(0.25)))
    g.like(x, *g.pick(("Div", deviation), ("Mul", g.node("Reciprocal", deviation))))


def whole_norm(g, x):
    if is_fixed(x.shape[-1]):
        scales = [g.weight(x.shape[-1][0]) for _ in range(g.pick(1, 2))]
        g.like(x, "LayerNormalization", *scales, epsilon=0.25)
    elif len(x.shape) >= 3 and is_fixed(x.shape[1]) and min(product(x.shape[2:])) > 0:
        g.like(
            x, "InstanceNormalization", *(g.weight(x.shape[1][0]) for _ in range(2)), epsilon=0.25
        )


def recurrent(g, x):
    is_empty = 0 in product(x.shape)[:EMPTY_FEED]  # ONNX Runtime would abort
    if len(x.shape) != 3 or not is_fixed(x.shape[2]) or max(x.shape[0]) > 20 or is_empty:
        x = g.add_input([g.pick(LENGTH, fixed(3)), g.pick(LENGTH, fixed(1)), fixed(5)])
    op, gates = g.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction, sides = g.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    hidden, width = g.pick(1, 4, 11), x.shape[2][0]
    weights = [g.weight(sides, gates * hidden, terms, terms=4 * terms) for terms in (width, hidden)]
    bias = [g.weight(sides, 2 * gates * hidden)] * g.pick(0, 1)
    how = {"linear_before_reset": g.pick(0, 1)} if op == "GRU" else {}
    shape = x.shape[0], fixed(sides), x.shape[1], fixed(hidden)
    g.value(shape, op, x, *weights, *bias, hidden_size=hidden, direction=direction, **how)


def gelu(g, x):
    curve = g.node("Erf", g.node("Div", x, g.constant(g.pick(2**0.5, 2**0.5, 1.5))))
    gate = g.node("Add", curve, g.constant(1))
    g.like(g.like(x, "Mul", g.constant(g.pick(0.5, 0.5, 0.25))), "Mul", gate)


def heads_of(g, x, heads, width, repeats=1):
    y = linear(g, x, heads * width)
    sizes = [g.size_of(y, 0), g.size_of(y, 1), g.ints([heads, width])]
    y = g.transpose(g.reshape(y, (*y.shape[:2], fixed(heads), fixed(width)), sizes), [0, 2, 1, 3])
    if repeats == 1:
        return y
    axis = g.pick(2, 2, 1, 0)  # only the first repeats each head in place
    factors = g.ints([repeats if i == axis else 1 for i in range(5)])
    repeated = g.node("Expand", g.node("Unsqueeze", y, g.ints([axis])), factors)
    sizes = [sizes[0], g.ints([heads * repeats]), sizes[1], g.ints([width])]
    return g.reshape(Value(repeated, ()), with_size(y.shape, 1, fixed(heads * repeats)), sizes)


def attention(g, x):
    if len(x.shape) != 3 or not is_fixed(x.shape[2]) or max(x.shape[1]) > 40:
        x = g.add_input([g.pick(fixed(1), *SYMBOLS), g.pick(fixed(9), *SYMBOLS), fixed(6)])
    x = g.like(x, "Tanh")
    heads, repeats, width = g.pick(1, 2), g.pick(1, 1, 2), g.pick(1, 4, 9)
    q = heads_of(g, x, heads * repeats, width)
    k, v = (heads_of(g, x, heads, width, repeats) for _ in range(2))
    turn = [0, 1, 3, 2]
    scores = g.value((*q.shape[:3], q.shape[2]), "MatMul", q, g.transpose(k, turn))
    scores = g.like(scores, "Mul", g.constant(0.25))
    visible = len(g.values)
    for _ in range(g.pick(0, 1, 2, 3)):
        mask = g.add_input([g.pick(size, fixed(1)) for size in scores.shape[g.axis(scores) :]])
        keep, low = g.node("Less", mask, g.constant(0.5)), g.constant(g.pick(-1e9, -1e35, -3))
        if g.chance(0.4):
            scores = g.value(scores.shape, "Where", keep, scores, low)
        elif g.chance(0.3):
            scores = g.transpose(scores, turn)
        else:
            scores = g.like(scores, g.pick("Add", "Add", "Sub"), mask)
    del g.values[visible:]  # the huge numbers would drown the errors of what follows
    axis = g.pick(3, 3, 2)
    weights = g.node("Softmax", scores, axis=axis)
    if g.chance(0.8 if axis == 2 else 0.1):
        weights = g.node("Transpose", weights, perm=turn)
    g.value(q.shape, "MatMul", weights, v)
