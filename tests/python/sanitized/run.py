"""Runs a Python module with all generated code under ASan and UBSan. Needs gcc; reads CFLAGS.

python tests/python/sanitized/run.py pytest -s tests/python/layers
python tests/python/sanitized/run.py test_random_onnx 0 400
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
FLAGS = "-O0 -Dalways_inline=unused -fsanitize=address,undefined -fno-sanitize-recover=all"

# The libraries must be in the process from its start, and would slow the compiler down.
START = f"""
import os, runpy, sys
del os.environ["LD_PRELOAD"], sys.argv[0]
sys.path.append({str(HERE.parent)!r})
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
"""


def library(name):
    return subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()


def main(words):
    with tempfile.TemporaryDirectory() as folder:
        guard = f"{folder}/guard.so"
        sources = [HERE / "guard.c", ROOT / "src/runtime/dtype.c"]
        flags = ["-D_GNU_SOURCE", f"-I{ROOT}/src", f"-I{ROOT}/include", "-shared", "-fPIC"]
        subprocess.run(["gcc", *flags, *sources, "-o", guard], check=True)
        settings = {
            "LD_PRELOAD": " ".join([library("libasan.so"), library("libubsan.so"), guard]),
            "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0",
            "FERRULE_CC": f"gcc {FLAGS} -include {HERE}/guard.h {os.environ.get('CFLAGS', '')}",
        }
        command = [sys.executable, "-c", START, *words]
        return subprocess.run(command, env=os.environ | settings).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
