"""`--emit c` on models of real size, with each compiler, and for another architecture."""

from pathlib import Path

import ferrule
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from standalone import call, make, run_example

CASES = sorted(path.parent for path in Path(__file__).parents[1].glob("cases/*/model.onnx"))


def assert_runs_as_artifact(build, source, feeds, compiler, tmp_path):
    folder, artifact = tmp_path / "net", tmp_path / "net.frl"
    call(build / "ferrule", "compile", source, "-o", artifact)
    call(build / "ferrule", "compile", source, "--emit", "c", "-o", folder)
    make(folder, f"CC={compiler}")
    session = ferrule.InferenceSession(artifact)
    names = [port.name for port in session.get_inputs()]
    assert feeds
    for feed in feeds:
        outputs = run_example(folder, [feed[name] for name in names])
        for got, expected in zip(outputs, session.run(None, feed), strict=True):
            assert_array_equal(got, expected, strict=True)
    return folder / "example"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("name", ["gru_sb", "resnet18", "minilm"])
def test_a_benchmark_model(name, compiler, build, folder_of, tmp_path):
    feeds = [dict(np.load(path)) for path in folder_of(name).glob("inputs_*.npz")]
    source = folder_of(name) / "model.onnx"
    program = assert_runs_as_artifact(build, source, feeds, compiler, tmp_path)
    needed = [line for line in call("readelf", "-d", program).splitlines() if "NEEDED" in line]
    assert all("[libc.so" in line or "[libm.so" in line for line in needed)
    if name == "gru_sb":
        call("strip", program)
        assert program.stat().st_size < 60_000


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_an_awkward_model(case, build, tmp_path):
    source = case / "model.onnx"
    names = [port.name for port in ferrule.InferenceSession(source).get_inputs()]
    feeds = [
        {
            name: onnx.numpy_helper.to_array(onnx.load_tensor(folder / f"input_{i}.pb"))
            for i, name in enumerate(names)
        }
        for folder in case.glob("test_data_set_*")
    ]
    compiler = ["gcc", "clang"][CASES.index(case) % 2]
    assert_runs_as_artifact(build, source, feeds, compiler, tmp_path)


def test_silero_streams_on_aarch64(root, build, folder_of, tmp_path):
    source, compiler = folder_of("silero_vad") / "model.onnx", "aarch64-linux-gnu-gcc"
    folder, program = tmp_path / "silero", tmp_path / "vad"
    call(build / "ferrule", "compile", source, "--emit", "c", "--target", "aarch64", "-o", folder)
    make(folder, f"CC={compiler}", "libsilero.a")
    words = root / "examples/vad/vad.c", folder / "libsilero.a", "-lm", "-static"
    call(compiler, "-Wall", "-Wextra", "-Werror", f"-I{folder}", *words, "-o", program)
    sound = np.load(folder_of("silero_vad") / "speech.npz")["at_16000"]
    sound.tofile(tmp_path / "sound")
    with open(tmp_path / "sound") as stream:
        got = np.array(call("qemu-aarch64", program, stdin=stream).split(), float)

    peer, state, expected = onnxruntime.InferenceSession(source), np.zeros((2, 1, 128), "f"), []
    padded = np.pad(sound, (64, 0))
    for start in range(0, len(sound) - 511, 512):
        feed = {"input": padded[None, start : start + 576], "state": state, "sr": np.array(16000)}
        speech, state = peer.run(None, feed)
        expected.append(speech.item())
    assert min(expected) < 0.1 < 0.9 < max(expected)
    assert_allclose(got, expected, atol=1e-4)
