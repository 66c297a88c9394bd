#!/usr/bin/env python3
"""Print the latencies of the four tiny GRUs as a Markdown table, in microseconds.

They have 5 features, 10 hidden units and 3 steps, so what is measured is the cost of a call.
"From C" is `ferrule bench`. Each figure is a median over rounds in which the engines take turns.
"""

import argparse
import json
import shutil
import statistics
import subprocess
from collections.abc import Callable
from pathlib import Path

import ferrule
import numpy as np
import race

MODELS = {
    "gru_uni": "one layer",
    "gru_b": "one layer, both directions",
    "gru_s": "two layers",
    "gru_sb": "two layers, both directions",
}
IMPORTS = {"ONNX": "model.onnx", "PyTorch": "model.pt2"}

Timer = Callable[[], float]


def from_python(engine: str, path: Path) -> Timer:
    run, feed = race.open_model(engine, path, 1), dict(np.load(path.with_name("inputs_0.npz")))
    return lambda: race.time_burst(run, feed)[0] * 1e6


def from_c(path: Path) -> Timer:
    command = shutil.which("ferrule") or Path(ferrule.__file__).parents[2] / "ferrule"
    flags = ["--threads", "1", "--seconds", str(race.BURST_SECONDS), "--json"]
    words = [str(command), "bench", str(path), *flags]
    return lambda: float(json.loads(subprocess.check_output(words))["median_ms"]) * 1e3


def timers(folder: Path) -> dict[str, Timer]:
    columns = {}
    for name, file in IMPORTS.items():
        if (folder / file).exists():
            columns[f"{name}, from Python"] = from_python("ferrule", folder / file)
            columns[f"{name}, from C"] = from_c(folder / file)
    columns["ONNX Runtime, from Python"] = from_python("onnxruntime", folder / "model.onnx")
    return columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, help="where models.py has written them")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    for number, (name, description) in enumerate(MODELS.items()):
        columns = timers(args.store / name)
        if number == 0:
            print(f"| GRU | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
        rounds = [[timer() for timer in columns.values()] for _ in range(args.rounds)]
        medians = (f"{statistics.median(times):.2f}" for times in zip(*rounds, strict=True))
        print(f"| {description} | {' | '.join(medians)} |", flush=True)


if __name__ == "__main__":
    main()
