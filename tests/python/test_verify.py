"""`ferrule verify` finds faults that a stand-in C compiler puts into the generated code."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_models import noise, parse

FAULTY_CC = f"sh {Path(__file__).with_name('faulty_cc.sh')}"
WRONG_SIGMOID = r"s/= fr_sigmoid\((v[0-9]+)\)/= fr_tanh(\1)/"
NO_RELU = r"s/= fr_at_least\((v[0-9]+),.*/= \1;/"

NETWORK = """net (float[n, 8, 6, 6] x) => (y) {
    [conv1] a = Conv <pads = [1, 1, 1, 1]> (x, w1, bias)
    [relu] b = Relu(a)
    [conv2] c = Conv(b, w2)
    [norm] d = BatchNormalization(c, scale, bias, bias, scale)
    [skip] e = Add(d, b)
    [gate] f = Sigmoid(e)
    [root] g = Sqrt(f)
    [pool] h = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (g)
    [flat] i = Flatten(h)
    [head] y = Gemm(i, w3) }"""


@pytest.fixture(autouse=True)
def _network(tmp_path, monkeypatch, cache):
    monkeypatch.chdir(tmp_path)
    weights = {"w1": noise(8, 8, 3, 3) / 20, "w2": noise(8, 8, 1, 1) / 9, "w3": noise(72, 5)}
    onnx.save(parse(NETWORK, bias=noise(8) / 3, scale=abs(noise(8)) + 1, **weights), "m.onnx")


@pytest.fixture
def verify(program):
    """Returns the report and the message of a run that must fail."""

    def run(fault, *words, model="m.onnx"):
        environment = os.environ | {"FERRULE_CC": FAULTY_CC, "FAULT": fault}
        done = subprocess.run(
            [program, "verify", model, *words], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 1, done.stdout
        assert done.stderr.count("\n") == 1
        return done.stdout, done.stderr

    return run


def steps_in(report):
    return [line.split()[:2] for line in report.splitlines() if line.startswith("  ")]


@pytest.mark.parametrize("target", ["native", "generic"])
def test_a_fault_inside_a_fused_tail(verify, command, target):
    report, message = verify(WRONG_SIGMOID, "--target", target, "--shape", "x=2x8x6x6")
    assert 'output "y" differs' in message
    assert message.endswith('they first diverge at node "gate" (Sigmoid)\n')
    assert 'anywhere in the group: BatchNormalization "norm", Add "skip".' in report
    words = ["inspect", "m.onnx", "--json", "--target", target, "--shape", "x=2x8x6x6"]
    steps = json.loads(command(*words))["steps"]
    (step,) = (k for k, step in enumerate(steps) if 'node "gate" (Sigmoid)' in step["sources"])
    assert steps_in(report) == [[str(step), "matmul"]]


def test_a_fault_in_a_template_names_what_is_folded_into_it(verify):
    report, message = verify(r"s/(define X_ROW_STEP ..fr_index.)8\)/\17)/")
    assert 'diverge at node "norm" (BatchNormalization)' in message
    assert 'no value apart from it: Conv "conv2".' in report


def test_a_fault_that_only_the_whole_fusion_has(verify):
    """Cutting the group anywhere hides it, so the last node is named, and the doubt stated."""
    report, message = verify(r"/= fr_sigmoid\(v/{N;/fr_sqrt/s/fr_sigmoid/fr_tanh/}")
    assert 'diverge at node "root" (Sqrt)' in message
    assert 'anywhere in the group: BatchNormalization "norm", Add "skip", Sigmoid "gate"' in report


def test_the_first_of_two_faults_is_named(verify):
    report, message = verify(f"{WRONG_SIGMOID};{NO_RELU}")
    assert 'diverge at node "relu" (Relu)' in message
    assert len(steps_in(report)) == 1


def test_a_fault_in_one_part_of_a_concat(verify):
    text = """g (float[n, 9] x) => (y) { [left] a = Exp(x)  [middle] b = Sigmoid(x)
              [right] c = Abs(x)  d = Concat <axis = 1> (a, b, c)  y = Softmax(d) }"""
    onnx.save(parse(text), "m.onnx")
    report, message = verify(WRONG_SIGMOID)
    assert 'diverge at node "middle" (Sigmoid)' in message
    assert steps_in(report) == [["1", "loop"]]


def test_a_fault_in_a_loop_of_a_variant(verify):
    """The axis is an input, so the code is a variant for the value that it is fed."""
    text = """g (float[3, 9] x, int64 axis) => (y) { a = CumSum(x, axis)
        [repeat] b = Loop <body = step (i, go, s) => (more, t)
            { more = Identity(go)  [inner] t = Sigmoid(s) }> (trips, , a)
        y = Neg(b) }"""
    onnx.save(parse(text, trips=np.int64(2)), "m.onnx")
    report, message = verify(WRONG_SIGMOID)
    assert 'diverge at node "repeat" (Loop)' in message
    assert 'Sigmoid "inner"' in report


def test_tuning_records_decide_the_step_that_is_blamed(verify, command):
    words = ["bench", "--op", "m.onnx", "--runs", 1, "--json"]
    candidates = json.loads(command(*words, FERRULE_CC="cc -O0"))["implementations"]
    other = candidates[1]
    code = json.loads(command("inspect", "m.onnx", "--json"))
    record = {"version": 1, "kind": "winner", "target": f"{code['target']} {code['features']}"}
    record |= {"threads": 1, "workload": other["workload"], "strategy": other["implementation"]}
    Path("records").write_text(json.dumps(record) + "\n")
    usual, tuned = (
        next(s["implementation"] for s in steps if 'node "relu" (Relu)' in s["sources"])
        for steps in (code["steps"], other["profile"])
    )
    assert usual != tuned
    assert steps_in(verify(NO_RELU, "--tuning", "records")[0])[0][1] == tuned


def test_a_fault_between_steps_on_a_device(verify):
    text = """g (float[n, 9] x) => (y)
              { a = MatMul(x, w)  [host] b = Sigmoid(a)  y = MatMul(b, w) }"""
    onnx.save(parse(text, w=noise(9, 9) / 9), "m.onnx")
    report, message = verify(WRONG_SIGMOID, "--target", "opencl,native", "--on-cpu", "host")
    assert 'diverge at node "host" (Sigmoid)' in message
    assert steps_in(report) == [["2", "opencl"], ["3", "loop"]]  # the download is in doubt too


def test_an_artifact_is_verified_against_its_source(verify, command):
    command("compile", "m.onnx", FERRULE_CC="cc -O0")
    assert command("verify", "m.frl").startswith("against m.onnx\ny: ")

    image = bytearray(Path("m.frl").read_bytes())
    image[4096:4160] = np.full(16, 50, np.float32).tobytes()
    Path("m.frl").write_bytes(image)
    assert "its weights fail their checksum" in command("verify", "m.frl", status=1)
    command("compile", "m.onnx", FERRULE_CC="cc -O0")

    Path("m.onnx").write_bytes(Path("m.onnx").read_bytes() + b"\x32\x01a")
    assert '"m.onnx" is not the model that it came from' in command("verify", "m.frl", status=1)
    os.remove("m.onnx")
    assert "verify the model that it came from" in command("verify", "m.frl", status=1)
