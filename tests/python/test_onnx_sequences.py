"""Random programs that edit a sequence in loops and branches, against ONNX Runtime.

For a longer search: python test_onnx_sequences.py FIRST_SEED COUNT [TARGET]
"""

import itertools
import random
import sys

import pytest
from onnx_models import arrays, assert_same, noise, parse, peer_of, session_with

CONSTANTS = {"go": True, "first": [0], "second": [1], "end": [-1]}
CONSTANTS |= {f"k{value}": value for value in range(4)}


class Program:
    """Writes statements. The sequence is never empty, and its elements vary as `variety` allows:
    not at all, along an axis, along two, or in rank too."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.variety = seed % 4
        self.axis = self.random.randrange(2)
        self.numbers = itertools.count()
        self.lines = []

    def name(self):
        return f"v{next(self.numbers)}"

    def add(self, operator, *operands):
        result = self.name()
        self.lines.append(f"{result} = {operator}({', '.join(operands)})")
        return result

    def number(self, indices):
        """An integer that is not negative, and may be a constant, an input or a loop's index."""
        return self.random.choice(["k0", "k1", "k3", "m", *indices, *indices])

    def position(self, sequence, indices, past_end=False):
        length = self.add("SequenceLength", sequence)
        limit = self.add("Add", length, "k1") if past_end else length
        if self.random.random() < 0.3:
            return self.random.choice(["k0", self.add("Neg", "k1")])
        position = self.add("Mod", self.number(indices), limit)
        if past_end or self.random.random() < 0.7:
            return position
        return self.add("Sub", position, length)

    def tensor(self, sequence, indices):
        if sequence and self.random.random() < 0.5:
            held = self.add("SequenceAt", sequence, self.position(sequence, indices))
            return self.add("Sin", held)
        value = self.add("Add", "x", self.add("Cast<to=1>", self.number(indices)))
        for axis in [[], [self.axis], [0, 1], [0, 1]][self.variety]:
            stop = self.add("Unsqueeze", self.add("Add", self.number(indices), "k1"), "first")
            value = self.add("Slice", value, "first", stop, ["first", "second"][axis])
        if self.variety == 3 and self.random.random() < 0.5:
            value = self.add("ReduceMax<keepdims=0>", value, "end")
        return value

    def graph(self, parameters, write):
        outer, self.lines = self.lines, []
        results = [self.add("Identity", result) for result in write()]
        text, self.lines = " ".join(self.lines), outer
        return f"g ({parameters}) => ({', '.join(results)}) {{ {text} }}"

    def loop(self, sequence, indices, depth):
        index, go, held = self.name(), self.name(), self.name()
        body = self.graph(
            f"int64 {index}, bool {go}, seq(float[]) {held}",
            lambda: [go, self.edits(held, [*indices, index], depth - 1)],
        )
        return self.add(f"Loop<body = {body}>", self.random.choice(["n", "k2"]), "go", sequence)

    def branch(self, sequence, indices, depth):
        odd = self.add("Cast<to=9>", self.add("Mod", self.number(indices), "k2"))
        yes, no = (self.graph("", lambda: [self.edits(sequence, indices, depth - 1)]) for _ in "12")
        return self.add(f"If<then_branch = {yes}, else_branch = {no}>", odd)

    def map(self, sequence, operator):
        element = self.name()
        body = self.graph(f"float[] {element}", lambda: [operator(element)])
        body = body.replace("=> (", "=> (float[] ", 1)
        return self.add(f"SequenceMap<body = {body}>", sequence)

    def edit(self, sequence, indices, depth):
        kind = self.random.randrange(8 if depth else 4)
        if kind >= 4:
            return (self.branch if kind == 4 else self.loop)(sequence, indices, depth)
        if kind == 3:
            return self.map(sequence, lambda element: self.add("Neg", element))
        element = self.tensor(sequence, indices)
        where = [self.position(sequence, indices, past_end=True)] if kind else []
        longer = self.add("SequenceInsert", sequence, element, *where)
        if kind < 2:
            return longer
        return self.add("SequenceErase", longer, self.position(longer, indices))

    def edits(self, sequence, indices, depth):
        for _ in range(self.random.randint(1, 2)):
            sequence = self.edit(sequence, indices, depth)
        return sequence

    def joins(self, sequence):
        """Each join that the variety allows."""
        if self.variety == 3:
            sequence = self.map(sequence, lambda element: self.add("Flatten<axis=0>", element))
            return [self.add("ConcatFromSequence<axis=1>", sequence)]
        if self.variety == 2:
            across = ["second", "first"][self.axis]
            sequence = self.map(sequence, lambda element: self.add("ReduceSum", element, across))
        forms = [f"axis={self.axis}"] + ["axis=1, new_axis=1"] * (self.variety == 0)
        return [self.add(f"ConcatFromSequence<{form}>", sequence) for form in forms]

    def model(self):
        start = [self.tensor(None, []) for _ in range(self.random.randint(1, 3))]
        sequence = self.edits(self.add("SequenceConstruct", *start), [], 2)
        one = self.add("SequenceAt", sequence, self.position(sequence, []))
        outputs = ", ".join([one, *self.joins(sequence)])
        header = f"g (float[a, b] x, int64 n, int64 m) => ({outputs})"
        return parse(f"{header} {{ {' '.join(self.lines)} }}", **CONSTANTS)


def compare(seed, target):
    model = Program(seed).model()
    session, peer = session_with(model, target=target), peer_of(model)
    for shape, n, m in [((3, 4), 3, 1), ((2, 1), 0, 2), ((5, 3), 1, 0)]:
        feed = arrays({"x": noise(*shape), "n": n, "m": m})
        assert_same(session.run(None, feed), peer.run(None, feed))


def test_evaluated():
    for seed in range(100):
        compare(seed, "reference")


@pytest.mark.parametrize("seed", [1, 3])
def test_compiled(seed):
    compare(seed, "native")


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    for number in range(first, first + count):
        print(number, flush=True)
        compare(number, sys.argv[3] if len(sys.argv) > 3 else "reference")
