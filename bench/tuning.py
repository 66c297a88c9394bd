#!/usr/bin/env python3
"""Tune models with `ferrule tune`, and race each against its untuned self, as a Markdown table.

The race is race.py's, and shares nothing with the tuner's own: each side has a process, and they
take turns. A model with several sets of inputs is tuned on the middle one; the others get rows of
their own, outside the mean. The error is the tuned model's, against ONNX Runtime.
The exit status is 1 if a search fails, or a tuned model is wrong.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import ferrule
import numpy as np
import race

MODELS = ["resnet18", "resnet50", "mobilenet_v2", "inception_v3", "minilm", "gru_256"]
HEADER = (
    "| Model | Input | Search | Candidates | Kernels changed | Untuned | Tuned | Speed-up | Error |"
)


def command(*words: object) -> None:
    """What it prints goes to standard error, so that standard output is only the table."""
    program = Path(ferrule.__file__).parents[2] / "ferrule"
    found = program if program.is_file() else shutil.which("ferrule")
    subprocess.run([str(found), *map(str, words)], stdout=sys.stderr, check=True)


def counts(records: Path) -> str:
    lines = [json.loads(line) for line in records.read_text().splitlines()]
    tried = {(r["workload"], r["strategy"], str(r.get("knobs"))) for r in lines if "strategy" in r}
    winners = {r["workload"]: "strategy" in r for r in lines if r["kind"] == "winner"}
    return f"{len(tried)} | {sum(winners.values())} of {len({r['workload'] for r in lines})}"


def compare(
    untuned: race.Engine, tuned: race.Engine, feed: race.Feed, rounds: int
) -> tuple[float, float, float]:
    """The two latencies, and the speed-up. Each side goes first in half of the rounds."""
    times = np.empty((rounds, 2))
    for turn in range(rounds):
        for side in (turn % 2, 1 - turn % 2):
            times[turn, side] = (untuned, tuned)[side].burst(feed)[0]
    before, after = np.median(times, axis=0)
    return before, after, float(np.median(times[:, 0] / times[:, 1]))


def tune_and_race(folder: Path, work: Path, args: argparse.Namespace) -> tuple[float, bool]:
    """Print the model's rows. Return its speed-up, and whether it is right."""
    model, records = folder / "model.onnx", args.records / f"{folder.name}.jsonl"
    sets = sorted(folder.glob("inputs_*.npz"))
    sets.insert(0, sets.pop(len(sets) // 2))
    threads = ["--threads", args.threads]
    start = time.monotonic()
    command("tune", model, "-o", records, "--budget", args.budget, "--inputs", sets[0], *threads)
    search = f"{time.monotonic() - start:.0f} s | {counts(records)}"
    artifacts = [work / "untuned.frl", work / "tuned.frl"]
    for artifact, tuning in zip(artifacts, ("", records), strict=True):
        command("compile", model, "-o", artifact, "--tuning", tuning)

    speedups: list[float] = []
    errors = []
    with ExitStack() as stack:
        untuned, tuned, peer = (
            stack.enter_context(closing(race.Engine(engine, path, args.threads)))
            for engine, path in [*(("ferrule", a) for a in artifacts), (race.REFERENCE, model)]
        )
        for inputs in sets:
            feed = dict(np.load(inputs))
            expected, _, got = (engine.burst(feed)[1] for engine in (peer, untuned, tuned))
            errors.append(np.linalg.norm(got - expected) / np.linalg.norm(expected))
            before, after, speedup = compare(untuned, tuned, feed, args.rounds)
            shape = "x".join(map(str, next(iter(feed.values())).shape))
            print(
                f"| {folder.name} | {shape} | {'not tuned for | |' if speedups else search} "
                f"| {before * 1e3:.3g} ms | {after * 1e3:.3g} ms | {speedup:.3f}x "
                f"| {errors[-1]:.0e} |",
                flush=True,
            )
            speedups.append(speedup)
    return speedups[0], all(error <= race.TOLERANCE for error in errors)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, help="where models.py has written them")
    parser.add_argument("names", nargs="*", metavar="NAME", default=MODELS)
    parser.add_argument("--budget", type=float, default=300, help="in seconds, for each model")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=16)
    parser.add_argument("--records", type=Path, help="a folder to keep them in, and resume from")
    args = parser.parse_intermixed_args()
    print(f"{HEADER}\n|---|---|{'--:|' * 7}", flush=True)
    speedups, failed = [], []
    with tempfile.TemporaryDirectory() as work:
        args.records = args.records or Path(work)
        args.records.mkdir(parents=True, exist_ok=True)
        for name in args.names:
            try:
                speedup, right = tune_and_race(args.store / name, Path(work), args)
            except subprocess.CalledProcessError:
                speedup, right = np.nan, False
            if right:
                speedups.append(speedup)
            else:
                failed.append(name)
    if speedups:
        print(f"\ngeometric mean {statistics.geometric_mean(speedups):.3f}x", end=", ")
        print(f"least {min(speedups):.3f}x")
    if failed:
        print(f"wrong, or did not run: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
