"""Whatever a model calls its parts, that stays text: in C, in file names and on a terminal."""

import re
import subprocess

import ferrule
import numpy as np
import onnx
import pytest
import standalone
from onnx_models import assert_same, noise, parse

# Where any of this became code, the build would fail.
NASTY = (
    '*/ @ /* ??/" @ \\\n#error @\n" @ \\" %n%s%999999d {} $(error @) `@` @name@ '
    "\x1b[2J\x1b]0;\x07\x9b2J\r\x7f /../../escaped ??/\n\\"
)
X, INDEX, SHAPE = NASTY + "x", NASTY + "i", NASTY + "s"
CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def nasty_model(last="Relu"):
    """With a message for a bad index, and one for a bad size."""
    body = f"t = Gather(x, i) r = Reshape(t, s) y = {last}(r)"
    model = parse(f"g (float[n] x, int64[2] i, int64[1] s) => (float[m] y) {{ {body} }}")
    graph = model.graph
    for part in *graph.input, *graph.output, *graph.node, graph:
        part.name, part.doc_string = NASTY + part.name, NASTY
    for node in graph.node:
        for names in node.input, node.output:
            names[:] = [NASTY + name for name in names]
    for port in graph.input[0], graph.output[0]:
        port.type.tensor_type.shape.dim[0].dim_param += NASTY
    model.producer_name = model.producer_version = model.doc_string = model.domain = NASTY
    model.metadata_props.add(key=NASTY, value=NASTY)
    return model


def feed(indices=(2, 0), size=2):
    return {X: noise(3), INDEX: np.int64(indices), SHAPE: np.int64([size])}


EXPECTED = [np.maximum(noise(3)[[2, 0]], 0)]


def test_in_an_artifact(cache):
    session = ferrule.InferenceSession(nasty_model().SerializeToString())
    assert_same(session.run(None, feed()), EXPECTED)
    assert session.get_modelmeta().custom_metadata_map == {NASTY: NASTY}
    for bad in feed(indices=(3, 0)), feed(size=5):
        with pytest.raises(
            ferrule.Error, match=re.escape('??/" @ \\\n#error @\n" @ \\" %n%s%999999d')
        ):
            session.run(None, bad)
    assert not list(cache.parent.parent.rglob("escaped*"))


def test_in_emitted_c_and_dumps(command, tmp_path):
    onnx.save(nasty_model(), tmp_path / "model.onnx")
    command("compile", "model.onnx", "--emit", "c", "-o", "out", "--dump", "dump")
    standalone.make(tmp_path / "out", f"{standalone.STRICT} -O0 -trigraphs")
    assert_same(standalone.run_example(tmp_path / "out", list(feed().values())), EXPECTED)
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx", "out", "dump"}
    for path in tmp_path.rglob("*"):
        assert re.fullmatch(r"[\w.-]+", path.name, re.ASCII)
    for path in (tmp_path / "dump").iterdir():
        assert not CONTROLS.search(path.read_text())


@pytest.mark.parametrize(
    ("last", "words", "status"),
    [
        ("Relu", "compile model.onnx -o model.frl", 0),
        ("Relu", "run model.onnx --inputs good.npz", 0),
        ("Relu", "run model.onnx --inputs bad.npz", 1),
        ("Relu", "run model.onnx", 1),
        ("Relu", "inspect model.onnx", 0),
        ("Relu", "verify model.onnx --inputs good.npz", 0),
        ("Relu", "bench model.onnx --inputs good.npz --profile --runs 1", 0),
        ("Strange", "compile model.onnx -o model.frl", 1),
    ],
)
def test_on_a_terminal(program, tmp_path, last, words, status):
    onnx.save(nasty_model(last), tmp_path / "model.onnx")
    np.savez(tmp_path / "good.npz", **feed())
    np.savez(tmp_path / "bad.npz", **feed(indices=(3, 0)))
    done = subprocess.run([program, *words.split()], cwd=tmp_path, capture_output=True)
    assert done.returncode == status, done.stderr
    assert not CONTROLS.search((done.stdout + done.stderr).decode())
