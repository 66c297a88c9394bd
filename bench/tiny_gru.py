#!/usr/bin/env python3
"""Print the latencies of the four tiny GRUs as a Markdown table, in microseconds.

They have 5 features, 10 hidden units and 3 steps, so what is measured is the cost of a call.
"From C" is `ferrule bench`, and "tuned" is the same with the records of `ferrule.tune`. Each figure
is a median over rounds in which the engines take turns.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import ferrule
import numpy as np
import race
import tuning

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


def from_c(path: Path, records: Path | str = "") -> Timer:
    flags = ["--threads", "1", "--seconds", str(race.BURST_SECONDS), "--json"]
    words = [tuning.PROGRAM, "bench", str(path), "--tuning", str(records), *flags]
    return lambda: float(json.loads(subprocess.check_output(words))["median_ms"]) * 1e3


def timers(folder: Path, work: Path, budget: float) -> dict[str, Timer]:
    columns = {}
    for name, file in IMPORTS.items():
        if (folder / file).exists():
            columns[f"{name}, from Python"] = from_python("ferrule", folder / file)
            columns[f"{name}, from C"] = from_c(folder / file)
            records = work / f"{name}.jsonl"
            ferrule.tune(folder / file, records, budget, threads=1)
            columns[f"{name}, tuned, from C"] = from_c(folder / file, records)
    columns["ONNX Runtime, from Python"] = from_python("onnxruntime", folder / "model.onnx")
    return columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, help="where models.py has written them")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--budget", type=float, default=20, help="seconds to tune each file for")
    args = parser.parse_args()
    for number, (name, description) in enumerate(MODELS.items()):
        with tempfile.TemporaryDirectory() as work:
            columns = timers(args.store / name, Path(work), args.budget)
            rounds = [[timer() for timer in columns.values()] for _ in range(args.rounds)]
        if number == 0:
            print(f"| GRU | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
        medians = (f"{statistics.median(times):.2f}" for times in zip(*rounds, strict=True))
        print(f"| {description} | {' | '.join(medians)} |", flush=True)


if __name__ == "__main__":
    main()
