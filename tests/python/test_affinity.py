"""The pool's threads run on the process's CPUs, even if the thread that starts them is pinned."""

import json
import os
import subprocess
import sys

import onnx
import pytest
from onnx_models import parse

CPUS = sorted(os.sched_getaffinity(0))
pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="this process has one CPU")

# Prints the calling thread's CPUs, and then each worker's.
PROGRAM = """
import ctypes, json, os, threading, time
from pathlib import Path

def work():
    import ferrule, numpy as np
    options = ferrule.SessionOptions()
    options.intra_op_num_threads = 2
    ferrule.InferenceSession("m.onnx", options).run(None, {"x": np.ones(1 << 20, "f")})
    time.sleep(0.2)  # a worker narrows its affinity for a moment, to leave the caller's core
    tasks = Path("/proc/self/task").iterdir()
    workers = [int(t.name) for t in tasks if (t / "comm").read_text() == "ferrule\\n"]
    print(json.dumps([sorted(os.sched_getaffinity(t)) for t in [0, *workers]]))

def pin():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
"""
OPENMP = "ctypes.CDLL('libgomp.so.1'); work()"
BOUND = {"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"}


@pytest.mark.parametrize(
    ("start", "environment", "workers"),
    [
        (OPENMP, BOUND, [CPUS]),
        ("threading.Thread(target=lambda: (pin(), work())).start()", {}, [CPUS]),
        (f"pin(); {OPENMP}", BOUND, []),
        (
            "threading.Thread(target=time.sleep, args=[9], daemon=True).start(); pin(); work()",
            {},
            [],
        ),
    ],
    ids=["by OpenMP", "one thread", "the process before OpenMP", "the main thread"],
)
def test_pinning(tmp_path, start, environment, workers):
    onnx.save(parse("g (float[n] x) => (y) { y = Exp(x) }"), tmp_path / "m.onnx")
    output = subprocess.check_output(
        [sys.executable, "-c", PROGRAM + start], cwd=tmp_path, env=os.environ | environment
    )
    assert json.loads(output) == [CPUS[:1], *workers]
