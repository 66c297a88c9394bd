"""Models as Optimum exports them. The exporter has an environment of its own."""

import os
import subprocess
from pathlib import Path

OPTIMUM = os.environ.get("FERRULE_TEST_OPTIMUM", ".cache/optimum/bin/optimum-cli")


def exported(name, task):
    """The folder of a model's export with a cache, which is made once."""
    folder = Path(os.environ.get("FERRULE_TEST_MODELS", ".cache/models"), "optimum", name)
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        words = ["export", "onnx", "-m", name, "--task", f"{task}-with-past", partial]
        subprocess.run([OPTIMUM, *words], check=True)
        partial.rename(folder)
    return folder
