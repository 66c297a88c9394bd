"""Seeded random ONNX graphs, made of the patterns that the passes rewrite and of near misses.

Each step takes a value, and adds to the graph or declines.
"""

from onnx import TensorProto, helper
from random_layers import (
    attention,
    gelu,
    gram,
    linear,
    norm,
    recurrent,
    requantize,
    upsample,
    whole_norm,
    window,
)
from random_onnx import (
    COUNT,
    FLAG,
    SYMBOLS,
    Graph,
    Value,
    each,
    fixed,
    product,
    with_size,
)

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL

# ---- Arithmetic.


def unary(g, x):
    op = g.pick("Relu", "Neg", "Abs", "Tanh", "Sigmoid", "Erf", "HardSwish", "LeakyRelu", "Gelu")
    g.like(x, op, exact=x.exact and op in ("Relu", "Neg", "Abs"))


def binary(g, x):
    y, op = g.partner(x), g.pick("Add", "Add", "Sub", "Mul", "Min", "Max")
    g.value(x.shape, op, *g.pick((x, y), (y, x)), exact=x.exact and y.exact and op != "Mul")


def scale(g, x):
    g.like(x, g.pick("Mul", "Div", "Add", "Sub"), g.constant(g.pick(1, -1, 2, 0.5, -0.7, 3)))


def select(g, x):
    if x.exact:
        test = g.node(g.pick("Less", "GreaterOrEqual", "Equal"), x, g.constant(g.pick(0, 0.5)))
        g.value(x.shape, "Where", test, g.partner(x), g.partner(x))


def mask_by_position(g, x):
    first, second = g.axis(x), g.axis(x)
    sides = []
    for axis in first, second:
        shape = g.ints([0] + [1] * (len(x.shape) - axis - 1))
        line = g.node("Reshape", g.positions(x, axis), shape)
        sides.append(g.node(g.pick("Add", "Sub", "Mul"), line, g.ints(g.pick(0, 1, 2, -1))))
    limit = g.pick(sides[1], g.size_of(x, second), g.ints(0), "count")
    keep = g.node(g.pick("Less", "LessOrEqual", "Greater", "GreaterOrEqual"), sides[0], limit)
    g.value(x.shape, "Where", keep, x, g.constant(-1), exact=x.exact)


def size_arithmetic(g, x):
    size = g.node("Sub", g.size_of(x, g.axis(x)), g.pick(g.ints(4), "count"))
    for _ in range(g.pick(1, 2, 3)):
        op = g.pick("Add", "Mul", "Div", "Mod", "Min", "Max")
        other = g.size_of(x, g.axis(x)) if op in ("Min", "Max") else g.ints(g.pick(-3, 2, 3))
        size = g.node(op, size, other)
        if g.chance(0.2):
            narrow = g.node("Cast", size, to=g.pick(TensorProto.UINT8, TensorProto.INT32, BOOL))
            size = g.node("Cast", narrow, to=INT64)
    g.like(x, "Add", g.node("Sin", g.node("Cast", size, to=FLOAT)))


def casts(g, x):
    if x.exact:
        y = g.node("Mul", x, g.constant(3))
        y = g.node("Cast", y, to=g.pick(INT64, TensorProto.INT32, BOOL, TensorProto.DOUBLE))
        y = g.node("Cast", y, to=g.pick(INT64, TensorProto.INT32, TensorProto.INT16, FLOAT))
        g.value(x.shape, "Cast", y, to=FLOAT, exact=True)


def reduce(g, x):
    axes = sorted({g.axis(x), g.axis(x)})
    if any(min(x.shape[axis]) == 0 for axis in axes):
        return
    keep = g.pick(0, 1, 1)
    shape = [fixed(1) if i in axes else s for i, s in enumerate(x.shape) if keep or i not in axes]
    op = g.pick("ReduceMean", "ReduceMax", "ReduceMin", "ReduceMean")
    y = g.value(shape, op, x, g.ints(axes), keepdims=keep, exact=x.exact and op != "ReduceMean")
    if keep and g.chance(0.5):
        g.like(x, "Sub", y)


def through_a_scalar(g, x):
    total = g.node("ReduceSum", g.node("Tanh", x), keepdims=0)
    mean = g.node("Div", total, g.constant(max(product(x.shape))))
    y = g.recent()
    g.value(y.shape, g.pick("Add", "Sub", "Mul", "Max"), *g.pick((y, mean), (mean, y)))


def in_another_type(g, x):
    """On quarters, whose sums and products no type rounds."""
    if x.exact:
        dtype = g.pick(TensorProto.FLOAT16, TensorProto.DOUBLE)
        quarters = g.node("Floor", g.node("Clip", x, g.constant(-4), g.constant(4)))
        y = g.node("Cast", g.node("Div", quarters, g.constant(4)), to=dtype)
        y = g.node(g.pick("Add", "Mul", "Max"), y, g.node(g.pick("Abs", "Neg", "Relu"), y))
        g.value(x.shape, "Cast", y, to=FLOAT, exact=True)


def along_axis(g, x):
    axis = g.axis(x)
    if x.exact and min(x.shape[axis]) > 0 and g.chance(0.5):
        best = g.node(g.pick("ArgMax", "ArgMin"), x, axis=axis, select_last_index=g.pick(0, 1))
        g.value(with_size(x.shape, axis, fixed(1)), "Cast", best, to=FLOAT, exact=True)
    elif g.chance(0.3):
        g.like(x, "CumSum", g.ints(axis), reverse=g.pick(0, 1), exclusive=g.pick(0, 1))
    else:
        g.like(x, g.pick("Softmax", "LogSoftmax"), axis=axis)


# ---- Views and copies.


def transpose(g, x):
    g.transpose(x, g.random.sample(range(len(x.shape)), len(x.shape)))


def reshape(g, x):
    """Joins a run of axes, which may be empty, and may split a factor off it."""
    first = g.axis(x)
    last = min(first + g.pick(0, 1, 2, 2, 3), len(x.shape))
    sizes = [g.size_of(x, axis) for axis in range(len(x.shape))]
    whole, joined = product(x.shape[first:last]), g.ints([1])
    for size in sizes[first:last]:
        joined = g.node("Mul", joined, size)
    parts = [(whole, joined)]
    factor = g.pick(2, 3, 4)
    if all(size % factor == 0 for size in whole):
        rest = each(lambda size: size // factor, whole), g.node("Div", joined, g.ints([factor]))
        parts = g.random.sample([rest, (fixed(factor), g.ints([factor]))], 2)
    shape = [*x.shape[:first], *(part[0] for part in parts), *x.shape[last:]]
    g.reshape(x, shape, [*sizes[:first], *(part[1] for part in parts), *sizes[last:]])


def narrow(g, x):
    axis, step = g.axis(x), g.pick(1, 1, 1, 2, 3, -1, -2)
    start = g.pick(0, 0, 1, 2) if step > 0 else g.pick(-1, 99)
    end = g.pick(99, 99, -1, 3, "count") if step > 0 else g.pick(-99, 0)
    ends = COUNT if end == "count" else fixed(end)
    size = each(lambda n, stop: len(range(n)[start:stop:step]), x.shape[axis], ends)
    stop = g.node("Unsqueeze", end, g.ints([0])) if end == "count" else g.ints([end])
    bounds = g.ints([start]), stop, g.ints([axis]), g.ints([step])
    if max(size) > 0:
        g.value(with_size(x.shape, axis, size), "Slice", x, *bounds, exact=x.exact)


def expand(g, x):
    axis, times = g.axis(x), g.pick(2, 3)
    factors = g.ints([times if i == axis else 1 for i in range(len(x.shape))])
    shape = with_size(x.shape, axis, product([x.shape[axis], fixed(times)]))
    g.value(shape, "Expand" if x.shape[axis] == fixed(1) else "Tile", x, factors, exact=x.exact)


def concat(g, x):
    axis = g.axis(x)
    rest = with_size(x.shape, axis, None)
    fitting = [
        y for y in g.values if len(y.shape) > axis and with_size(y.shape, axis, None) == rest
    ]
    parts = [x, *g.random.choices(fitting, k=g.pick(1, 2))]
    g.random.shuffle(parts)
    size = each(lambda *sizes: sum(sizes), *(part.shape[axis] for part in parts))
    exact = all(part.exact for part in parts)
    g.value(with_size(x.shape, axis, size), "Concat", *parts, axis=axis, exact=exact)


def split(g, x):
    axis, first = g.axis(x), g.pick(1, 2)
    if min(x.shape[axis]) >= first and max(x.shape[axis]) > first:
        rest = g.node("Sub", g.size_of(x, axis), g.ints(first))
        names = g.node(
            "Split", x, g.node("Concat", g.ints([first]), rest, axis=0), results=2, axis=axis
        )
        sizes = fixed(first), each(lambda n: n - first, x.shape[axis])
        for name, size in g.random.sample(list(zip(names, sizes, strict=True)), 2):
            g.value(with_size(x.shape, axis, size), "Identity", name, exact=x.exact)


def with_nothing(g, x):
    """A part whose size is known to be 0, joined to x or summed into it."""
    axis = g.axis(x)
    none = g.node("Slice", x, g.ints([0]), g.ints([0]), g.ints([axis]))
    none = g.node(g.pick("Identity", "Tanh"), none)
    if g.chance(0.6):
        g.value(x.shape, "Concat", *g.pick((x, none), (none, x, none)), axis=axis, exact=x.exact)
    else:
        g.like(x, "Add", g.node("ReduceSum", none, g.ints([axis])), exact=x.exact)


def triangle(g, x):
    if len(x.shape) >= 2:
        g.like(
            x, "Trilu", g.pick(g.ints(-1), g.ints(0), "count"), upper=g.pick(0, 1), exact=x.exact
        )


def compress(g, x):
    """A size that depends on data."""
    axis = g.axis(x)
    keep = g.node("Less", g.positions(x, axis), "count")
    shape = with_size(x.shape, axis, each(min, x.shape[axis], COUNT))
    if g.chance(0.5):
        g.value(shape, "Compress", x, keep, axis=axis, exact=x.exact)
    else:
        kept = g.node("Squeeze", g.node("NonZero", keep), g.ints([0]))
        g.value(shape, "Gather", x, kept, axis=axis, exact=x.exact)


def update_rows(g, x):
    if min(x.shape[0]) >= 2:
        rows = g.ints(g.pick([[1], [0]], [[-1], [0]]))
        y = g.value(with_size(x.shape, 0, fixed(2)), "GatherND", x, rows, exact=x.exact)
        how = g.pick("none", "add", "max")
        g.like(x, "ScatterND", rows, g.node("Neg", y), reduction=how, exact=x.exact)


def pad(g, x):
    axis, before, after = g.axis(x), g.pick(0, 1, 2, -1), g.pick(0, 1, 2, -1)
    mode = g.pick("constant", "constant", "edge", "reflect") if min(before, after) >= 0 else ""
    if min(x.shape[axis]) >= (0 if mode == "constant" else 3):
        shape = with_size(x.shape, axis, each(lambda n: n + before + after, x.shape[axis]))
        operands = g.ints([before, after]), g.constant(g.pick(0, 0, 1)), g.ints([axis])
        g.value(shape, "Pad", x, *operands, mode=mode or "constant", exact=x.exact)


def gather(g, x):
    axis = g.axis(x)
    size, least = x.shape[axis], min(x.shape[axis])
    if g.chance(0.3):
        last = g.node("Sub", g.size_of(x, axis), g.ints(1))
        sizes, indices = [size], g.node("Sub", last, g.positions(x, axis))
    elif least >= 3 and g.chance(0.5):
        stop = g.node("Sub", g.node("Squeeze", g.size_of(x, axis)), g.ints(2))
        starts = g.node("Range", g.ints(0), stop, g.ints(2))
        sizes = [fixed(3), each(lambda n: (n - 1) // 2, size)]
        indices = g.node("Add", starts, g.ints([[g.pick(0, 0, -1)], [1], [2]]))
    elif least > 0:
        shape = g.pick((), (1,), (2,), (3,), (2, 2))
        sizes, indices = map(fixed, shape), g.ints(g.numbers.integers(-least, least, shape))
    else:
        return
    shape = (*x.shape[:axis], *sizes, *x.shape[axis + 1 :])
    g.value(shape, "Gather", x, indices, axis=axis, exact=x.exact)


def by_data(g, x):
    """Indices that only the run knows."""
    axis = g.axis(x)
    if x.exact and min(product(x.shape)) > 0:
        count = g.random.randint(1, min(x.shape[axis]))
        _, best = g.node("TopK", x, g.ints([count]), results=2, axis=axis, largest=g.pick(0, 1))
        shape = with_size(x.shape, axis, fixed(count))
        y = g.value(shape, "GatherElements", x, best, axis=axis, exact=True)
        g.like(x, "ScatterElements", best, g.node("Neg", y), axis=axis, exact=True)


# ---- Control flow.


def grown_from(g, x):
    """Something new of x's shape."""
    g.values.append(x)
    grow(g, g.pick(0, 1, 2, 3))
    y = g.values[-1]
    if y.shape != x.shape:
        total = g.node("ReduceSum", g.node("Tanh", y), keepdims=0)
        y = g.like(x, "Add", g.node("Div", total, g.constant(max(product(y.shape)))))
    return y


def doubled(g, x):
    shape = with_size(x.shape, 0, product([x.shape[0], fixed(2)]))
    return g.value(shape, "Concat", x, x, axis=0)


def branch(g, x):
    if g.depth > 1:
        return
    axis, results = g.axis(x), []
    by_size = g.node("Greater", g.size_of(x, axis), g.ints(2)), each(lambda n: n > 2, x.shape[axis])
    condition, taken = g.pick(by_size, ("flag", FLAG))

    def side():
        y = grown_from(g, x)
        results.append(doubled(g, y) if g.chance(0.3) else y)
        return [(results[-1], FLOAT)]

    blocks = {"then_branch": g.block([], side), "else_branch": g.block([], side)}
    size = each(lambda t, yes, no: yes if t else no, taken, *(y.shape[0] for y in results))
    g.value(with_size(x.shape, 0, size), "If", condition, **blocks)


def loop(g, x):
    """Two carried values, which may swap; one that grows; and one that is stacked."""
    if g.depth > 1 or max(product(x.shape)) > 5000:
        return
    index, going, first, second, log = (g.name() for _ in range(5))
    limit, trips = g.pick((g.ints(3), fixed(3)), ("count", COUNT))
    stops = g.chance(0.3)
    trips = each(lambda n: min(n, 2), trips) if stops else trips

    def body():
        g.values.append(Value(second, x.shape))
        y = g.like(grown_from(g, Value(first, x.shape)), "Tanh")
        carried = g.pick((y, second), (second, y), (second, first), (y, y), (x, first))
        more = g.node("Less", index, g.ints(1)) if stops else going
        row = g.node("Add", g.pick(y, first, x), g.node("Cast", index, to=FLOAT))
        floats = *carried, g.node("Concat", log, y, axis=0), row
        return [(more, BOOL), *((value, FLOAT) for value in floats)]

    parameters = [(index, INT64, []), (going, BOOL, [])]
    block = g.block(parameters + [(name, FLOAT, None) for name in (first, second, log)], body)
    start = x, g.like(x, "Neg"), x
    names = g.node("Loop", limit, g.constant(True, bool), *start, results=4, body=block)
    longer = with_size(x.shape, 0, each(lambda n, t: n * (t + 1), x.shape[0], trips))
    results = list(zip(names, [x.shape, x.shape, longer, (trips, *x.shape)], strict=True))
    for name, shape in g.random.sample(results, 3):
        g.value(shape, "Identity", name)


def scan(g, x):
    """Along the first axis, from a state that is the mean of the rows."""
    if g.depth > 1 or len(x.shape) < 2 or min(x.shape[0]) == 0 or max(x.shape[0]) > 20:
        return
    state, row = (Value(g.name(), x.shape[1:]) for _ in range(2))

    def body():
        y = g.like(g.like(grown_from(g, row), "Add", state), "Tanh")
        return [(y, FLOAT), (g.pick(y, state, row), FLOAT)]

    block = g.block([(value.name, FLOAT, None) for value in (state, row)], body)
    for port in block.output:  # ONNX Runtime wants their ranks
        port.CopyFrom(helper.make_tensor_value_info(port.name, FLOAT, [None] * len(state.shape)))
    start = g.node("ReduceMean", x, g.ints([0]), keepdims=0)
    how = {"num_scan_inputs": 1, "scan_input_directions": [g.pick(0, 1)], "body": block}
    last, rows = g.node("Scan", start, x, results=2, **how)
    g.value(state.shape, "Identity", last)
    g.value(x.shape, "Identity", rows)


STEPS = [
    *(unary, binary, binary, binary, scale, select, mask_by_position, size_arithmetic, casts),
    *(reduce, along_axis, transpose, transpose, transpose, reshape, reshape, narrow, narrow),
    *(expand, concat, concat, pad, gather, gather, requantize, linear, linear, gram),
    *(window, window, window, upsample, by_data, norm, gelu, attention, attention, branch, loop),
    *(through_a_scalar, in_another_type, split, with_nothing, triangle, compress, update_rows),
    *(whole_norm, recurrent, scan),
]


def grow(g, steps):
    for _ in range(steps):
        g.pick(*STEPS)(g, g.recent())


def random_graph(seed):
    """A graph, and the names of its outputs."""
    g = Graph(seed)
    sizes = [*SYMBOLS, *map(fixed, (1, 2, 3, 4, 6, 8, 9, 17))]
    g.add_input(g.random.choices(sizes, [3, 3] + [1] * 8, k=g.pick(1, 2, 3, 3, 3, 4, 4)))
    while len(g.nodes) < 3 + seed % 60:
        grow(g, 1)
    return g, sorted({g.values[-1].name, g.recent().name, g.pick(*g.values).name})
