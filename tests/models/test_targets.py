"""Whole networks on an emulated ARM CPU and on OpenCL, against this CPU's results."""

import ferrule
import numpy as np
import pytest
from emulator import run_on_arm
from stored import assert_same, compile_to, folder_of

NAMES = ["resnet18", "mobilenet_v2", "inception_v3", "minilm", "gru_sb"]


@pytest.mark.parametrize("target", ["aarch64", "opencl"])
@pytest.mark.parametrize("name", NAMES)
def test_the_results_are_the_cpu_s(name, target, tmp_path):
    native = ferrule.InferenceSession(str(compile_to(tmp_path / "native.frl", name)))
    artifact = compile_to(tmp_path / "other.frl", name, "--target", target)
    feed = dict(np.load(folder_of(name) / "inputs_0.npz"))
    if target == "aarch64":
        outputs = run_on_arm(artifact, [feed[port.name] for port in native.get_inputs()])
    else:
        outputs = ferrule.InferenceSession(str(artifact)).run(None, feed)
    assert_same(outputs, native.run(None, feed))
