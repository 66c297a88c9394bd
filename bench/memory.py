#!/usr/bin/env python3
"""Measure the peak resident memory of a Python process that loads a model and runs it.

Ferrule loads an artifact, compiled with and without Winograd; ONNX Runtime loads the ONNX file.
"""

import argparse
import multiprocessing
import re
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from race import REFERENCE, open_model


def run_and_measure(engine: str, model: Path, inputs: Path) -> float:
    run = open_model(engine, model, threads=2)
    for _ in range(3):
        run(dict(np.load(inputs)))
    # The figure of getrusage would include what the parent held when it started this process.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def peak_megabytes(engine: str, model: Path, inputs: Path) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(run_and_measure, engine, model, inputs).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("names", nargs="+", metavar="NAME")
    parser.add_argument("--command", default="build/ferrule")
    args = parser.parse_args()
    print(f"{'MiB':16}{'ferrule':>10}{'no Winograd':>14}{REFERENCE:>14}")
    for name in args.names:
        model, inputs = args.store / name / "model.onnx", args.store / name / "inputs_0.npz"
        peaks = []
        with tempfile.TemporaryDirectory() as folder:
            artifact = Path(folder, "model.frl")
            for flags in ([], ["--no-winograd"]):
                words = [args.command, "compile", model, "-o", artifact, *flags]
                subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
                peaks.append(peak_megabytes("ferrule", artifact, inputs))
        theirs = peak_megabytes(REFERENCE, model, inputs)
        print(f"{name:16}{peaks[0]:10.0f}{peaks[1]:14.0f}{theirs:14.0f}", flush=True)


if __name__ == "__main__":
    main()
