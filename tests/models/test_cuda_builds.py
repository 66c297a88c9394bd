"""Each network builds for sm_80 and sm_90, and no kernel needs more than its registers."""

import re
import shutil

import pytest
import zoo
from stored import compile_to

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")

USAGE = re.compile(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads")


@pytest.mark.parametrize("name", zoo.MODELS)
def test_no_kernel_spills(name, tmp_path, monkeypatch):
    nvcc, report = tmp_path / "nvcc", tmp_path / "report"
    nvcc.write_text(f'#!/bin/sh\nexec nvcc -Xptxas=-v "$@" 2>> "{report}"\n')
    nvcc.chmod(0o755)
    monkeypatch.setenv("FERRULE_NVCC", str(nvcc))
    compile_to(tmp_path / "model.frl", name, "--target", "cuda", "--dump", tmp_path)

    kernels = (tmp_path / "device.cu").read_text().count("FR_KERNEL(FR_THREADS)")
    text = report.read_text()
    assert text.count("for 'sm_80'") == text.count("for 'sm_90'") == kernels > 0
    assert USAGE.findall(text) == [("0", "0", "0")] * (2 * kernels)
