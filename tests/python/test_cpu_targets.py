"""Code for other processors than this one, under qemu-user."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from emulator import run_on_arm
from onnx_models import assert_same, noise, parse, peer_of
from test_onnx_cases import SAMPLED_MODELS, check_artifact


@pytest.mark.parametrize("model", SAMPLED_MODELS, ids=lambda path: path.parent.name)
def test_case_on_arm(model, command, tmp_path):
    command("compile", model, "--target", "aarch64", "-o", "m.frl")
    check_artifact(model, lambda feed: run_on_arm(tmp_path / "m.frl", list(feed.values())))


def test_arm_dot_products_are_exact_and_need_a_cpu_that_has_them(command, tmp_path):
    random = np.random.default_rng(0)
    x = random.integers(0, 256, (13, 70), np.uint8)
    w = random.integers(-128, 128, (70, 37), np.int8)
    text = "g (uint8[n, 70] x) => (y) { y = MatMulInteger(x, w, zero) }"
    onnx.save(parse(text, w=w, zero=np.uint8(9)), tmp_path / "m.onnx")
    command("compile", "m.onnx", "--target", "aarch64+dotprod")
    expected = (x.astype(np.int32) - 9) @ w.astype(np.int32)
    assert_same(run_on_arm(tmp_path / "m.frl", [x], "neoverse-n1"), [expected])
    with pytest.raises(RuntimeError, match="dotprod"):
        run_on_arm(tmp_path / "m.frl", [x], "cortex-a53")


NETWORK = """g (float[1, 16, 12, 12] x) => (y) {
    c = Conv<pads=[1, 1, 1, 1]>(x, k)
    t = Tanh(c)
    y = MatMul(t, w)
}"""


@pytest.fixture
def network(tmp_path):
    """Saves a model and its input, and returns the right outputs."""
    model = parse(NETWORK, k=noise(16, 16, 3, 3) / 200, w=noise(12, 20) / 10)
    x = noise(1, 16, 12, 12)
    onnx.save(model, tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", x=x)
    return peer_of(model).run(None, {"x": x})


@pytest.fixture
def on_x86(program, tmp_path):
    """Runs the command on a model of CPU, in which an instruction that it lacks is a fault."""

    def run(cpu, *words):
        words = ["qemu-x86_64", "-cpu", cpu, program, *words]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_the_best_variant_that_the_cpu_can_run_is_taken(network, command, on_x86, tmp_path):
    levels = ["x86-64-v3", "x86-64", "x86-64-v4"]
    command("compile", "m.onnx", *(f"--target={level}" for level in levels))
    # Sandy Bridge has AVX, but neither AVX2 nor FMA. Without XSAVE, the system cannot use them.
    best = {
        "core2duo": "x86-64",
        "SandyBridge": "x86-64",
        "Haswell,-xsave": "x86-64",
        "Haswell": "x86-64-v3",
    }
    for cpu, level in best.items():
        description = json.loads(on_x86(cpu, "inspect", "m.frl", "--json").stdout)
        assert description["target"] == level
        assert on_x86(cpu, "run", "m.frl", "--inputs", "in.npz", "-o", "y.npy").returncode == 0
        assert_same([np.load(tmp_path / "y.npy")], network)


def test_a_cpu_that_is_too_old_gets_an_error(network, command, on_x86):
    command("compile", "m.onnx", "--target", "x86-64-v4")
    done = on_x86("Haswell", "run", "m.frl", "--inputs", "in.npz")
    assert done.returncode == 1
    assert "avx512f" in done.stderr


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_each_compiler_builds_each_target(network, target, compiler, command, tmp_path):
    command("compile", "m.onnx", "--target", target, FERRULE_CC=compiler)
    command("run", "m.frl", "--inputs", "in.npz", "-o", "y.npy")
    assert_same([np.load(tmp_path / "y.npy")], network)


def test_the_kernels_need_no_has_builtin(network, command, tmp_path):
    """gcc 9 lacks it."""
    command("compile", "m.onnx", FERRULE_CC="gcc -U__has_builtin")
    command("run", "m.frl", "--inputs", "in.npz", "-o", "y.npy")
    assert_same([np.load(tmp_path / "y.npy")], network)


def test_clang_cross_compiles_for_arm(network, command, tmp_path):
    clang = "clang --target=aarch64-linux-gnu"
    command("compile", "m.onnx", "--target", "aarch64", FERRULE_CC=clang)
    assert_same(run_on_arm(tmp_path / "m.frl", [np.load(tmp_path / "in.npz")["x"]]), network)
