#!/usr/bin/env python3
"""Tune models with `ferrule tune`, and race each against its untuned self, as a Markdown table.

The race shares nothing with the tuner's own. The two artifacts are called from Python in turns of a
few runs, and a speed-up is the median ratio of neighbouring turns. Both are compiled several times,
since an artifact's pages can fall well or badly; the range is that of the builds. A model with
several sets of inputs is tuned on the middle one; the others get rows of their own, outside the
mean. The error is the tuned model's, against ONNX Runtime.
The exit status is 1 if a search fails, or a tuned model is wrong.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import ferrule
import numpy as np
import race

BUILT = Path(ferrule.__file__).parents[2] / "ferrule"
PROGRAM = str(BUILT if BUILT.is_file() else shutil.which("ferrule"))
MODELS = ["resnet18", "resnet50", "mobilenet_v2", "inception_v3", "minilm", "gru_256"]
HEADER = (
    "Model | Input | Search | Candidates | Changed | Untuned | Tuned | Speed-up | Range | Error"
)
TURN_SECONDS = 0.02

Run = Callable[[race.Feed], list[race.Array]]


def command(*words: object) -> None:
    """What it prints goes to standard error, so that standard output is only the table."""
    subprocess.run([PROGRAM, *map(str, words)], stdout=sys.stderr, check=True)


def counts(records: Path) -> str:
    lines = [json.loads(line) for line in records.read_text().splitlines()]
    tried = {(r["workload"], r["strategy"], str(r.get("knobs"))) for r in lines if "strategy" in r}
    winners = {r["workload"]: "strategy" in r for r in lines if r["kind"] == "winner"}
    return f"{len(tried)} | {sum(winners.values())} of {len({r['workload'] for r in lines})}"


def take_turn(run: Run, feed: race.Feed) -> float:
    """The first run only wins the caches back from the other side."""
    run(feed)
    times: list[float] = []
    while len(times) < 3 or sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        run(feed)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def take_turns(untuned: Run, tuned: Run, feed: race.Feed, seconds: float) -> race.Array:
    """Pairs of latencies. Each side goes first in half of them."""
    pairs: list[tuple[float, float]] = []
    end = time.monotonic() + seconds
    while not pairs or time.monotonic() < end:
        times = [take_turn(run, feed) for run in (untuned, tuned, tuned, untuned)]
        pairs += [(times[0], times[1]), (times[3], times[2])]
    return np.array(pairs)


def build(model: Path, records: Path | str, artifact: Path, threads: int) -> Run:
    command("compile", model, "-o", artifact, "--tuning", records)
    os.sync()  # or the disk would be busy during the race
    return race.open_model("ferrule", artifact, threads)


def speedup_in(pairs: race.Array) -> float:
    return float(np.median(pairs[:, 0] / pairs[:, 1]))


def tune_and_race(folder: Path, work: Path, args: argparse.Namespace) -> tuple[float, bool]:
    """Print the model's rows. Return its speed-up, and whether it is right."""
    model, records = folder / "model.onnx", args.records / f"{folder.name}.jsonl"
    sets = sorted(folder.glob("inputs_*.npz"))
    sets.insert(0, sets.pop(len(sets) // 2))
    flags = ["--budget", args.budget, "--inputs", sets[0], "--threads", args.threads]
    start = time.monotonic()
    command("tune", model, "-o", records, *flags)
    search = f"{time.monotonic() - start:.0f} s | {counts(records)}"

    feeds = [dict(np.load(inputs)) for inputs in sets]
    builds = []
    for _ in range(args.builds):
        untuned = build(model, "", work / "untuned.frl", args.threads)
        tuned = build(model, records, work / "tuned.frl", args.threads)
        shares = [1] + [0.25] * (len(feeds) - 1)
        builds.append(
            [
                take_turns(untuned, tuned, feed, share * args.seconds / args.builds)
                for feed, share in zip(feeds, shares, strict=True)
            ]
        )

    peer = race.open_model(race.REFERENCE, model, 1)
    speedups: list[float] = []
    errors = []
    for feed, races in zip(feeds, zip(*builds, strict=True), strict=True):
        got, expected = tuned(feed)[0], peer(feed)[0]
        errors.append(np.linalg.norm(got - expected) / np.linalg.norm(expected))
        pairs, each = np.concatenate(races), [speedup_in(pairs) for pairs in races]
        before, after = np.median(pairs, axis=0) * 1e3
        shape = "x".join(map(str, next(iter(feed.values())).shape))
        print(
            f"| {folder.name} | {shape} | {'not tuned for | |' if speedups else search} "
            f"| {before:.3g} ms | {after:.3g} ms | {speedup_in(pairs):.3f}x "
            f"| {min(each):.3f} to {max(each):.3f} | {errors[-1]:.0e} |",
            flush=True,
        )
        speedups.append(speedup_in(pairs))
    return speedups[0], all(error <= race.TOLERANCE for error in errors)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, help="where models.py has written them")
    parser.add_argument("names", nargs="*", metavar="NAME", default=MODELS)
    parser.add_argument("--budget", type=float, default=300, help="in seconds, for each model")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=24, help="to race each model for")
    parser.add_argument("--builds", type=int, default=3)
    parser.add_argument("--records", type=Path, help="a folder to keep them in, and resume from")
    args = parser.parse_intermixed_args()
    print(f"| {HEADER} |\n|---|---|{'--:|' * 8}", flush=True)
    speedups, failed = [], []
    with tempfile.TemporaryDirectory() as work:
        args.records = args.records or Path(work)
        args.records.mkdir(parents=True, exist_ok=True)
        for name in args.names:
            try:
                speedup, right = tune_and_race(args.store / name, Path(work), args)
            except (subprocess.CalledProcessError, ferrule.Error) as error:
                print(error, file=sys.stderr)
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
