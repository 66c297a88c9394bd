"""Generated code under ASan and UBSan, with each of its buffers in an allocation of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def run_sanitized(tests, **environment):
    words = [sys.executable, HERE / "sanitized/run.py", "pytest", "-qsx", HERE / tests]
    return subprocess.run(words, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.sweep
@pytest.mark.parametrize("tests", ["test_onnx_cases.py", "sanitized/awkward_inputs.py"])
def test_no_stray_access(tests):
    done = run_sanitized(tests)
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_overrun_within_the_workspace_would_show():
    done = run_sanitized("test_onnx_cases.py::test_case[ceil_mode_pooling]", CFLAGS="-DSHORTFALL=1")
    assert "ERROR: AddressSanitizer" in done.stderr


def test_an_output_of_packed_elements_stays_within_its_bytes():
    done = run_sanitized("test_session.py::test_the_types_of_ml_dtypes[int4]")
    assert done.returncode == 0, done.stdout + done.stderr
