"""Models on OpenCL, and split between it and the CPU."""

import json

import ferrule
import numpy as np
import onnx
import pytest
from onnx_models import assert_same, noise, open_model, parse, peer_of
from test_onnx_cases import SAMPLED_MODELS, check_artifact


@pytest.fixture
def split(command, tmp_path):
    """Compiles a model for OpenCL. Returns a session, and the steps as `inspect` lists them."""

    def compile_model(model, *flags):
        onnx.save(model, tmp_path / "m.onnx")
        command("compile", "m.onnx", "--target", "opencl,native", *flags)
        steps = json.loads(command("inspect", "m.frl", "--json"))["steps"]
        return ferrule.InferenceSession(str(tmp_path / "m.frl")), steps

    return compile_model


def route(steps):
    """Where the work goes, with a run of steps on one side as one word."""
    words = [
        step["implementation"] if step["implementation"].endswith("load") else step["device"]
        for step in steps
    ]
    return " ".join(word for i, word in enumerate(words) if words[i - 1 : i] != [word])


@pytest.mark.parametrize("model", SAMPLED_MODELS, ids=lambda path: path.parent.name)
def test_case_on_opencl(model, split):
    session, _ = split(onnx.load(model))
    if model.parent.name == "slice_bound_past_2_31":  # a device's indices have 32 bits
        with pytest.raises(ferrule.LimitExceeded, match="2178000000 elements"):
            check_artifact(model, lambda feed: session.run(None, feed))
        session, _ = split(
            onnx.load(model), "--on-cpu=Expand", "--on-cpu=Slice", "--on-cpu=Reshape"
        )
    check_artifact(model, lambda feed: session.run(None, feed))


def test_a_dynamic_model_crosses_only_for_what_the_device_lacks(split):
    """The number of rows that reach the second product depends on the data."""
    text = """g (float[n, 24] x) => (y) {
        h = MatMul(x, w)
        t = Tanh(h)
        score = ReduceSum<keepdims=0>(t, last)
        wanted = Greater(score, zero)
        rows = NonZero(wanted)
        flat = Squeeze(rows, first)
        kept = Gather(t, flat)
        y = MatMul(kept, v)
    }"""
    constants = {"w": noise(24, 40) / 20, "v": noise(40, 7) / 20, "zero": np.float32(0)}
    model = parse(text, last=[1], first=[0], **constants)
    session, steps = split(model)
    assert route(steps) == "upload opencl download cpu upload opencl download"
    assert sum(step["implementation"].endswith("load") for step in steps) == 4
    for x in noise(70, 24), noise(3, 24), np.zeros((2, 24), np.float32), noise(200, 24):
        assert_same(session.run(None, {"x": x}), peer_of(model).run(None, {"x": x}))


ATTENTION = """g (float[1, 2, n, 8] q, float[1, 2, 8, n] k, float[1, 2, n, 8] v) => (y) {
    s = MatMul(q, k)
    p = Softmax(s)
    y = MatMul(p, v)
}"""


@pytest.mark.parametrize(
    ("pins", "expected"),
    [
        (["Softmax"], "upload opencl download cpu upload opencl download"),
        (["scores"], "upload cpu upload opencl download"),
        (["MatMul"], "cpu"),
        (["scores", "p", "y"], "cpu"),
    ],
)
def test_pins_hold_inside_a_layer_that_would_be_fused(pins, expected, split):
    model = parse(ATTENTION)
    model.graph.node[0].name = "scores"
    session, steps = split(model, *(f"--on-cpu={pin}" for pin in pins))
    assert route(steps) == expected
    feed = {"q": noise(1, 2, 9, 8) / 9, "k": noise(1, 2, 8, 9), "v": noise(1, 2, 9, 8)}
    assert_same(session.run(None, feed), peer_of(model).run(None, feed))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target=opencl", "--on-cpu=Soft"], 'cannot keep "Soft" on the CPU'),
        (["--target=opencl,cuda"], "one device and one CPU"),
        (["--target=opencl,"], 'unknown target ""'),
        (["--target=cuda", "--emit=c", "-o", "out"], "C sources are for a CPU"),
    ],
)
def test_what_cannot_be_placed_is_refused(flags, message, command, tmp_path):
    onnx.save(parse(ATTENTION), tmp_path / "m.onnx")
    assert message in command("compile", "m.onnx", *flags, status=1)
    assert not (tmp_path / "out").exists()


def test_the_host_can_be_another_cpu(command, tmp_path):
    onnx.save(parse(ATTENTION), tmp_path / "m.onnx")
    command("compile", "m.onnx", "--target", "opencl,aarch64", "--on-cpu", "Softmax")
    description = json.loads(command("inspect", "m.frl", "--json"))
    assert (description["target"], description["architecture"]) == ("opencl,aarch64", "aarch64")


def test_an_index_out_of_range_fails_as_on_the_cpu(split):
    good = {"x": noise(5, 3), "i": np.array([4, -5, 0])}
    bad = good | {"i": np.array([4, 1 << 32, 0])}
    model = open_model("g = Gather(x, i) y = Exp(g)", good)
    session, steps = split(model)
    assert route(steps) == "upload opencl download"
    errors = []
    for each in session, ferrule.InferenceSession(model.SerializeToString()):
        with pytest.raises(ferrule.Error, match="an index is out of range") as caught:
            each.run(None, bad)
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]
    assert_same(session.run(None, good), peer_of(model).run(None, good))
