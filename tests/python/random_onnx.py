"""What random ONNX graphs are built with. random_steps.py has the patterns that go into them.

A graph runs on several feeds, and the generator knows every size in each: a size is a tuple with
an entry for each feed. So every graph is valid, though the compiler sees only symbols.
"""

import math
import random
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper

FEEDS = 4
EMPTY_FEED = 3  # the one in which tensors have no elements
SYMBOLS = {(2, 1, 7, 0): "n", (5, 1, 17, 3): "m"}
COUNT = (2, 1, 3, 0)  # the values of the input "count"
FLAG = (True, False, False, True)  # and of the input "flag"
MAX_RANK = 5
MAX_ELEMENTS = 60_000


def fixed(size):
    return (size,) * FEEDS


def each(function, *sizes):
    return tuple(function(*column) for column in zip(*sizes, strict=True))


def product(sizes):
    return each(lambda *column: math.prod(column), fixed(1), *sizes)


def is_fixed(size):
    return len(set(size)) == 1


def with_size(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


@dataclass(frozen=True)
class Value:
    """Always float32. It is `exact` if no rounding went into it, so that a step function agrees."""

    name: str
    shape: tuple
    exact: bool = False


class Graph:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.prefix = f"g{seed}_"
        self.named = 0
        self.depth = 0
        self.nodes, self.weights, self.inputs, self.values = [], [], [], []
        self.feeds = [{} for _ in range(FEEDS)]
        self.shared = {}

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def axis(self, x):
        return self.random.randrange(len(x.shape))

    def name(self):
        self.named += 1
        return f"{self.prefix}{self.named}"

    def constant(self, value, dtype=np.float32):
        name = self.name()
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def ints(self, value):
        return self.constant(value, np.int64)

    def weight(self, *shape, terms=1):
        """Often one that is in use already."""
        if (shape, terms) not in self.shared or self.chance(0.7):
            values = self.numbers.standard_normal(shape) / math.sqrt(terms)
            self.shared[shape, terms] = self.constant(values)
        return self.shared[shape, terms]

    def node(self, op, *operands, results=1, **attributes):
        names = [self.name() for _ in range(results)]
        inputs = [getattr(operand, "name", operand) for operand in operands]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names[0] if results == 1 else names

    def value(self, shape, op, *operands, exact=False, **attributes):
        made = Value(self.node(op, *operands, **attributes), tuple(shape), exact)
        if 0 < len(shape) <= MAX_RANK and max(product(shape)) <= MAX_ELEMENTS:
            self.values.append(made)
        return made

    def like(self, x, op, *operands, **attributes):
        return self.value(x.shape, op, x, *operands, **attributes)

    def add_input(self, shape):
        name = self.name()
        declared = [size[0] if is_fixed(size) else SYMBOLS.get(size) for size in shape]
        if self.chance(0.15):  # sizes that only the run finds to be equal to others
            declared = [size[0] if is_fixed(size) else None for size in shape]
        self.inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, declared))
        for k, feed in enumerate(self.feeds):
            sizes = [size[k] for size in shape]
            feed[name] = np.asarray(self.numbers.integers(-16, 17, sizes) / 8, np.float32)
        self.values.append(Value(name, tuple(shape), True))
        return self.values[-1]

    def size_of(self, x, axis):
        """As a vector of one element."""
        if is_fixed(x.shape[axis]) and self.chance(0.7):
            return self.ints([x.shape[axis][0]])
        return self.node("Gather", self.node("Shape", x), self.ints([axis]))

    def positions(self, x, axis):
        size = self.node("Squeeze", self.size_of(x, axis))
        return self.node("Range", self.ints(0), size, self.ints(1))

    def reshape(self, x, shape, sizes):
        target = self.node("Concat", *sizes, axis=0)
        return self.value(shape, "Reshape", x, target, allowzero=1, exact=x.exact)

    def transpose(self, x, order):
        return self.value([x.shape[i] for i in order], "Transpose", x, perm=order, exact=x.exact)

    def recent(self):
        return self.values[-1] if self.chance(0.6) else self.pick(*self.values[-6:])

    def partner(self, x):
        """A value that broadcasts to x: one that exists, a new input or a constant."""
        fitting = [
            y
            for y in self.values
            if len(y.shape) <= len(x.shape)
            and all(b in (a, fixed(1)) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))
        ]
        if fitting and self.chance(0.5):
            return self.pick(*fitting)
        kept = x.shape[self.pick(0, 0, self.axis(x), len(x.shape)) :]
        if self.chance(0.4) and kept:
            return self.add_input([self.pick(size, size, fixed(1)) for size in kept])
        sizes = [size[0] if is_fixed(size) and self.chance(0.5) else 1 for size in kept]
        return Value(self.weight(*sizes), tuple(map(fixed, sizes)))

    def block(self, parameters, build):
        """A nested graph, whose results are the (name, type) pairs that `build` returns."""
        outer = self.nodes, self.values
        self.nodes, self.values = [], list(self.values)
        self.depth += 1
        results = [(self.node("Identity", name), dtype) for name, dtype in build()]
        ports = [
            [helper.make_tensor_value_info(name, dtype, shape) for name, dtype, shape in side]
            for side in (parameters, [(name, dtype, None) for name, dtype in results])
        ]
        graph = helper.make_graph(self.nodes, self.name(), *ports)
        self.depth -= 1
        self.nodes, self.values = outer
        return graph


def model_of(graphs, outputs):
    """One model that holds the graphs side by side, since compiling has a fixed cost."""
    shared = [
        helper.make_tensor_value_info("count", TensorProto.INT64, []),
        helper.make_tensor_value_info("flag", TensorProto.BOOL, []),
    ]
    graph = helper.make_graph(
        [node for g in graphs for node in g.nodes],
        "random",
        shared + [value for g in graphs for value in g.inputs],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [weight for g in graphs for weight in g.weights],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def feed_of(graphs, k):
    feed = {"count": np.array(COUNT[k], np.int64), "flag": np.array(FLAG[k])}
    return feed | {name: array for g in graphs for name, array in g.feeds[k].items()}
