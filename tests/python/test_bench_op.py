"""`ferrule bench --op`, `ferrule.bench_op` and `ferrule.bench_graph`."""

import json

import ferrule
import numpy as np
import onnx
import pytest
from onnx_models import noise, parse
from test_verify import FAULTY_CC, WRONG_SIGMOID


@pytest.fixture(autouse=True)
def _quick_compiler(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FERRULE_CC", "cc -O0")


@pytest.fixture
def bench(command):
    def run(op, *words, **environment):
        words = ["bench", "--op", op, "--runs", 1, "--json", "--input-shapes", *words]
        return json.loads(command(*words, **environment))

    return run


def shapes(ports):
    return {port["name"]: (port["type"], port["shape"]) for port in ports}


def test_each_convolution_runs_its_own_kernel(bench):
    report = bench("Conv", "1x16x9x9,16x16x3x3,16", "--attr", "pads=1,0,1,0")
    assert list(shapes(report["constants"])) == ["x1", "x2"]
    assert shapes(report["outputs"]) == {"y": ("float32", [1, 16, 9, 7])}
    candidates = {candidate["implementation"]: candidate for candidate in report["implementations"]}
    kernels = {"direct": "direct", "winograd_4": "winograd_2x2", "winograd_6": "winograd_4x4"}
    for name, kernel in kernels.items():
        candidate = candidates[name]
        assert kernel in [step["implementation"] for step in candidate["profile"]]
        assert 0 < candidate["error"] < 1e-5
        assert 0 < candidate["kernel_ms"] < candidate["time_ms"]
    assert [candidate["default"] for candidate in candidates.values()].count(True) == 1


@pytest.mark.parametrize(
    ("words", "inputs", "outputs"),
    [
        ("Reshape 4x6 [3,-1]", ["x0"], [("float32", [3, 8])]),
        ("Resize 1x2x3x3 _ [1,1,2,1.5] --attr mode=linear", ["x0"], [("float32", [1, 2, 6, 4])]),
        ("Gather const:float16:9x2 int32:5=-9..8", ["x1"], [("float16", [5, 2])]),
        ("Split 7 --attr num_outputs=2", ["x0"], [("float32", [4]), ("float32", [3])]),
        ("Einsum 2x3,3x4 --attr equation=ij,jk->ki", ["x0", "x1"], [("float32", [4, 2])]),
        ("Unsqueeze@11 3 --attr axes=0", ["x0"], [("float32", [1, 3])]),
        ("com.microsoft.BiasGelu 2x8,8", ["x0"], [("float32", [2, 8])]),
    ],
)
def test_forms_of_operands_and_attributes(bench, words, inputs, outputs):
    report = bench(*words.split())
    assert list(shapes(report["inputs"])) == inputs
    assert list(shapes(report["outputs"]).values()) == outputs
    assert all(candidate["agrees"] for candidate in report["implementations"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("Relu", "shapes of the operator's inputs are not given"),
        ("Frob 3", "Frob"),
        ("Relu 3y4", 'operand 0 is "3y4"'),
        ("Relu 4=[1,2]", "has 2 values"),
        ("Relu const:4", "nothing to run"),
        ("MatMul 2x3,4x5", "differ"),
        ("Softmax 2x3 --attr axis=0.5", 'attribute "axis" is not an integer'),
        ("Elu 2x3 --attr alpha=much", 'attribute "alpha" is not a float'),
    ],
)
def test_a_slip_is_named(command, words, message):
    assert message in command("bench", "--op", *words.split(), status=1)


def test_a_wrong_implementation_is_shown_as_such(bench):
    report = bench("Sigmoid", "100", FERRULE_CC=FAULTY_CC, FAULT=WRONG_SIGMOID)
    (candidate,) = report["implementations"]
    assert not candidate["agrees"]
    assert candidate["error"] > 0.1


def test_constant_indices_make_a_gather_a_strided_copy():
    windows = np.arange(3)[:, None] + np.arange(30)
    ways = [
        ferrule.bench_op("Gather", [(4, 32), windows], {"axis": 1}, constants=constants, runs=1)
        for constants in (None, [])
    ]
    assert [way.steps[0].operators.split()[-1] for (way,) in ways] == ["strided", "gather"]
    assert all(way.error == 0 and way.ms > 0 for (way,) in ways)


def test_an_attribute_without_effect_is_a_warning():
    with pytest.warns(Warning, match='"alfa" has no effect'):
        ferrule.bench_op("Elu", [(8,)], {"alfa": 0.5}, runs=1)
    with pytest.raises(ferrule.InvalidArgument, match="operand 0"):
        ferrule.bench_op("Elu", [(-8,)])


def test_a_graph_varies_one_node_at_a_time():
    text = "g (float[1, 16, 8, 8] x) => (y) { a = Conv(x, w1)  y = Conv(a, w2) }"
    onnx.save(parse(text, w1=noise(16, 16, 1, 7), w2=noise(16, 16, 7, 1)), "m.onnx")
    usual, *others = ferrule.bench_graph("m.onnx", {"x": noise(1, 16, 8, 8)}, runs=1)
    assert usual.default
    assert len({other.workload for other in others}) == 2
    for other in others:
        pairs = zip(usual.steps, other.steps, strict=True)
        assert sum(a.implementation != b.implementation for a, b in pairs) == 1
        assert other.agrees
