#!/usr/bin/env python3
"""Time a text encoder as a service: one session, several callers, requests of mixed lengths.

Prints throughput and 99th-percentile latency beside ONNX Runtime's. The engines take turns, and
each figure is the median over the rounds.
"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from race import REFERENCE, SETTLE_SECONDS, Array, Feed, open_model

Run = Callable[[Feed], list[Array]]

# (callers, sequences in a request, longest sequence)
LOADS = [(1, 32, 128), (2, 1, 128), (8, 1, 128)]


def make_request(example: Feed, batch: int, longest: int, rng: np.random.Generator) -> Feed:
    """Sequences of random lengths, padded to the longest of them."""
    lengths = rng.integers(8, longest + 1, (batch, 1))
    if batch > 1:
        lengths[0] = longest
    mask = np.arange(lengths.max()) < lengths
    values = {"attention_mask": mask, "input_ids": rng.integers(1000, 20000, mask.shape) * mask}
    return {name: values.get(name, 0 * mask).astype(like.dtype) for name, like in example.items()}


def serve(run: Run, requests: list[Feed], callers: int) -> tuple[float, float]:
    """Requests a second, and the 99th percentile of their latency."""

    def latency(request: Feed) -> float:
        start = time.perf_counter()
        run(request)
        return time.perf_counter() - start

    time.sleep(SETTLE_SECONDS)
    with ThreadPoolExecutor(callers) as pool:
        start = time.perf_counter()
        latencies = list(pool.map(latency, requests))
        return len(requests) / (time.perf_counter() - start), float(np.percentile(latencies, 99))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a model's folder, as models.py writes it")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--sequences", type=int, default=128, help="in a round")
    args = parser.parse_args()
    example = dict(np.load(args.folder / "inputs_0.npz"))
    path = args.folder / "model.onnx"
    engines = [open_model(name, path, args.threads) for name in ("ferrule", REFERENCE)]
    rng = np.random.default_rng(0)
    for callers, batch, longest in LOADS:
        requests = [
            make_request(example, batch, longest, rng) for _ in range(args.sequences // batch)
        ]
        for run in engines:
            serve(run, requests[:callers], callers)
        rounds = np.array(
            [[serve(run, requests, callers) for run in engines] for _ in range(args.rounds)]
        )
        rate, slowest = np.median(rounds[:, 0], axis=0)
        more, longer = np.median(rounds[:, 0] / rounds[:, 1], axis=0)
        print(
            f"{callers} callers, batch {batch:2}: {rate:6.1f} requests/s "
            f"({more:.2f}x {REFERENCE}), "
            f"p99 {slowest * 1e3:6.1f} ms ({1 / longer:.2f}x)"
        )


if __name__ == "__main__":
    main()
