"""Each network builds for CUDA, and no kernel needs more than its registers."""

import shutil

import pytest
import zoo
from stored import compile_to

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")

STRICT = "-Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error"


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("name", zoo.MODELS)
def test_no_kernel_spills(name, architecture, tmp_path, monkeypatch):
    monkeypatch.setenv("FERRULE_NVCC", f"nvcc -arch={architecture} {STRICT}")
    compile_to(tmp_path / "model.frl", name, "--target", "cuda", "--dump", tmp_path)
    assert "FR_KERNEL(FR_THREADS)" in (tmp_path / "device.cu").read_text()
