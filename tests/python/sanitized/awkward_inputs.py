"""Indices, sizes and divisors come from data. For any value of them, generated code and the
reference evaluator both refuse the run, or agree on its shapes and integers.

The models are one for each operator of the ONNX suite. test_sanitized.py runs these tests, under
sanitizers. FERRULE_TEST_EVERY_OPERATOR=1 gives empty tensors to all the operators, not only a few.
"""

import copy
import itertools
import os
import re

import ferrule
import numpy as np
import pytest
from onnx import TensorProto
from onnx_models import assert_same, open_model, run
from onnx_suite import feed_of, node_cases

# These take positions, sizes or counts as floats.
PLACING = ["GridSample", "RoiAlign", "DeformConv", "Resize", "Upsample", "Range", "OneHot", "Cast"]

# To these, an integer is a number like any other.
INDIFFERENT = "Add|Sub|Mul|Max|Min|Equal|Greater.*|Less.*|Bitwise.*|Where"


def takes_integers(model):
    integers = TensorProto.INT32, TensorProto.INT64, TensorProto.UINT32, TensorProto.UINT64
    return sum(port.type.tensor_type.elem_type in integers for port in model.graph.input)


def is_plain(model):
    """One operator of the default domain, on tensors of numbers."""
    ports = *model.graph.input, *model.graph.output
    types = {port.type.tensor_type.elem_type for port in ports}
    is_numeric = not types & {TensorProto.UNDEFINED, TensorProto.STRING}
    node, *others = model.graph.node
    return is_numeric and not others and not node.domain and node.op_type != "TfIdfVectorizer"


def case_of_each_operator():
    """The model with the most integer inputs, and then the most inputs; and its feed."""
    cases = [(case.model, feed_of(case)) for case in sorted(node_cases(), key=lambda c: c.name)]
    cases.sort(key=lambda case: (takes_integers(case[0]), len(case[0].graph.input)))
    return {model.graph.node[0].op_type: (model, feed) for model, feed in cases if is_plain(model)}


CASES = case_of_each_operator()
STEERED = [
    op
    for op, (model, _) in CASES.items()
    if op in PLACING or (takes_integers(model) and not re.fullmatch(INDIFFERENT, op))
]
EMPTIED = [
    "MaxPool",
    "LRN",
    "Softmax",
    "MatMul",
    "CumSum",
    "TopK",
    "ReduceSum",
    "Concat",
    "Transpose",
    "Pad",
]
if os.environ.get("FERRULE_TEST_EVERY_OPERATOR"):
    EMPTIED = list(CASES)


def awkward_values(dtype):
    if dtype.kind == "f":
        return [np.nan, np.inf, -np.inf, 0, -1, 6e4, *([-3e9, 3e9, 1e30] * (dtype.itemsize > 2))]
    if dtype.kind not in "iu":
        return []
    limits = np.iinfo(dtype)
    edges = [0, -1, -9, 9, 64, 2**31, -(2**32), 2**62, limits.min, limits.max]
    return [value for value in edges if limits.min <= value <= limits.max]


def awkward_feeds(feed):
    """With one input changed: its first element, its last, or all."""
    for name, array in feed.items():
        places = [0, -1, slice(None)][: array.size]
        for value, place in itertools.product(awkward_values(array.dtype), places):
            changed = array.copy()
            changed.reshape(-1)[place] = value
            yield f"{name}[{place}] = {value}", feed | {name: changed}


def empty_feeds(feed):
    """With no elements, but with axes as long as can be."""
    for rank in {array.ndim for array in feed.values()} - {0, 1}:
        for axis in range(rank):
            shape = [0 if k == axis else 2 ** min(30, 59 // (rank - 1)) for k in range(rank)]
            empty = {name: np.empty(shape, x.dtype) for name, x in feed.items() if x.ndim == rank}
            yield f"shape {shape}", feed | empty


def session_for(model, target):
    options = ferrule.SessionOptions()
    options.add_session_config_entry("ferrule.target", target)
    options.add_session_config_entry("ferrule.memory_limit", str(1 << 22))
    return ferrule.InferenceSession(model.SerializeToString(), options)


def outcome(session, feed):
    try:
        return session.run(None, feed)
    except ferrule.Error as error:
        return str(error)
    except ValueError as error:  # even an empty array has a limit on its sizes
        if "array is too big" not in str(error):
            raise
        return str(error)


def disagreement(got, wanted):
    refusals = [side for side in (got, wanted) if isinstance(side, str)]
    if refusals:
        is_settled = len(refusals) == 2 or "limit" in refusals[0]
        return None if is_settled else f"only one side refuses: {refusals[0]}"
    for x, y in zip(got, wanted, strict=True):
        if x.shape != y.shape:
            return f"shape {x.shape} for {y.shape}"
        if x.dtype.kind in "iub" and not np.array_equal(x, y):
            return f"{x.ravel()[:8]} for {y.ravel()[:8]}"
    return None


def assert_agree(model, feeds):
    compiled, reference = session_for(model, "native"), session_for(model, "reference")
    for change, feed in feeds:
        fault = disagreement(outcome(compiled, feed), outcome(reference, feed))
        assert not fault, f"{change}: {fault}"


@pytest.mark.parametrize("op", STEERED)
def test_values(op):
    model, feed = CASES[op]
    assert_agree(model, awkward_feeds(feed))


@pytest.mark.parametrize("op", EMPTIED)
def test_empty_tensors_with_enormous_axes(op):
    model, feed = copy.deepcopy(CASES[op])
    for port in model.graph.input:
        sizes = port.type.tensor_type.shape.dim
        for size in sizes if len(sizes) > 1 else []:
            size.Clear()
    assert_agree(model, empty_feeds(feed))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint8, np.uint64])
def test_integer_arithmetic_is_defined_everywhere(dtype):
    """A quotient or remainder by 0 is 0, an overflow wraps, and a long shift leaves nothing."""
    pairs = list(itertools.product([*awkward_values(np.dtype(dtype)), 1, 7, 8, 32], repeat=2))
    bits = np.iinfo(dtype).bits
    rules = {
        "Div": lambda a, b: b and abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
        "Mod": lambda a, b: b and a % b,
        "Mod<fmod=1>": lambda a, b: b and abs(a) % abs(b) * (-1 if a < 0 else 1),
    }
    if np.dtype(dtype).kind == "u":
        rules['BitShift<direction="LEFT">'] = lambda a, b: a << min(b, bits)
        rules['BitShift<direction="RIGHT">'] = lambda a, b: a >> min(b, bits)
    wrapped = [np.uint64([rule(*pair) % 2**64 for pair in pairs]) for rule in rules.values()]
    expected = [values.astype(dtype) for values in wrapped]
    feed = dict(zip("ab", np.array(pairs, dtype).T, strict=True))
    body = " ".join(f"y{k} = {op}(a, b)" for k, op in enumerate(rules))
    outputs = ", ".join(f"y{k}" for k in range(len(rules)))
    assert_same(run(open_model(body, feed, outputs), feed), expected)
    assert_same(run(open_model(body, {}, outputs, **feed), {}), expected)
