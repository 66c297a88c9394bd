"""Language models as ONNX Runtime GenAI's builder writes them."""

import os
import subprocess
import sys
from pathlib import Path


def built(name, precision):
    """The folder of a model's export, which is made once."""
    store = Path(os.environ.get("FERRULE_TEST_MODELS", ".cache/models"), "builder")
    folder = store / name / precision
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        words = ["-m", name, "-p", precision, "-e", "cpu", "-o", partial, "-c", store / "downloads"]
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
        options = ["--extra_options", "hf_token=false", "prune_lm_head=true"]
        subprocess.run([*builder, *words, *options], check=True)
        partial.rename(folder)
    return folder
