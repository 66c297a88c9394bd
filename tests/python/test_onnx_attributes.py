"""An attribute or operand is understood, is known to change nothing, or is refused by name."""

import ferrule
import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_models import assert_same, noise, open_model, peer_of, session_with
from onnx_suite import feed_of, node_cases

X = {"x": noise(1, 2, 4, 4)}


def refusal_of(model, feed):
    """Why the model cannot be run, or None. Some imports wait for the inputs."""
    try:
        session_with(model, target="reference").run(None, feed)
    except ferrule.Error as error:
        return str(error)
    return None


@pytest.fixture(scope="module")
def lone_nodes():
    """The models and feeds of the standard's cases that are one node, and that Ferrule runs."""
    cases = [case for case in node_cases() if len(case.model.graph.node) == 1]
    return [(c.model, feed_of(c)) for c in cases if not refusal_of(c.model, feed_of(c))]


def with_attributes(model, attributes):
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    copy.graph.node[0].attribute.extend(attributes)
    return copy


def unstated_defaults(model):
    (node,) = model.graph.node
    (opset,) = [entry.version for entry in model.opset_import if entry.domain == node.domain]
    stated = {attribute.name for attribute in node.attribute}
    attributes = onnx.defs.get_schema(node.op_type, opset, node.domain).attributes
    return [
        a.default_value for a in attributes.values() if a.default_value.name not in {"", *stated}
    ]


def test_no_default_is_refused_when_it_is_stated(lone_nodes):
    """An import function that reads an attribute on only some of its paths fails this."""
    assert len(lone_nodes) > 1000
    refusals = {refusal_of(with_attributes(m, unstated_defaults(m)), x) for m, x in lone_nodes}
    assert refusals == {None}


def test_every_operator_refuses_an_unknown_attribute(lone_nodes):
    for model, feed in lone_nodes:
        strange = with_attributes(model, [helper.make_attribute("strange", 0)])
        assert 'attribute "strange" is not supported' in refusal_of(strange, feed)


@pytest.mark.parametrize(
    ("opset", "body", "name"),
    [
        (13, "y = Squeeze<axes=[0]>(x)", "axes"),
        (18, "y = ReduceMean<axes=[1]>(x)", "axes"),
        (11, "y = Clip<min=0.0>(x)", "min"),
        (13, "y = Add<axis=1>(x, x)", "axis"),
        (13, "y = Relu<alpha=0.1>(x)", "alpha"),
        (13, "y = MaxPool<kernel_shape=[2, 2], legacy_pad=3>(x)", "legacy_pad"),
        (13, "y = com.microsoft.FastGelu<alpha=2.0>(x)", "alpha"),
        (13, "a, y = Split<axis=2, split=[1, 3]>(x)", "split"),
        (11, "y = ReduceSum(x, one)", "one"),
        (17, 'y = DFT(x, "", one)', "one"),
        (
            13,
            """c = Cast<to=9>(one) y = If(c) <
                then_branch = a () => (p) { p = Neg<twice=1>(x) },
                else_branch = b () => (q) { q = Neg(x) }>""",
            "twice",
        ),
    ],
)
def test_what_is_not_understood_is_named(opset, body, name):
    model = open_model(body, X, opset=opset, one=[1])
    assert f'"{name}" is not supported in opset' in refusal_of(model, X)


@pytest.mark.parametrize(
    ("opset", "body", "idle"),
    [
        (7, "y = Relu(x)", {"consumed_inputs": [1], "_output_shapes": "?", "__origin": "tool"}),
        (7, "y = Dropout(x)", {"is_test": 1, "ratio": 0.3}),
        (7, "y = Add(x, x)", {"broadcast": 1}),
        (9, "y = BatchNormalization(x, c, c, c, c)", {"spatial": 0, "momentum": 0.5}),
        (13, "y = BatchNormalization(x, c, c, c, c)", {"training_mode": 0}),
        (13, 'y = MaxPool<kernel_shape=[2, 2], auto_pad="VALID">(x)', {"pads": [1, 1, 1, 1]}),
        (13, "y = MaxPool<kernel_shape=[2, 2]>(x)", {"storage_order": 1}),
        (13, "y = ReduceSum(x, one)", {"noop_with_empty_axes": 1}),
        (13, "y, i = TopK(x, one)", {"sorted": 0}),
        (13, "y = com.microsoft.FusedMatMul(c, c)", {"transA": 0, "transBatchB": 0}),
        (21, "y = Cast<to=6>(x)", {"saturate": 0}),
    ],
)
def test_what_changes_nothing_is_accepted(opset, body, idle):
    model = open_model(body, X, opset=opset, one=[1], c=np.float32([2, 3]))
    noted = with_attributes(model, [helper.make_attribute(*item) for item in idle.items()])
    outputs = session_with(noted, target="reference").run(None, X)
    assert_same(outputs, peer_of(model).run(None, X))
