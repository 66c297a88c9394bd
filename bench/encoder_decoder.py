#!/usr/bin/env python3
"""Time greedy generation from Optimum's export of T5 or Whisper, beside ONNX Runtime.

Both engines run the same loop around two sessions: the encoder once, and then the merged decoder
for each token. The exit status is 1 if their tokens differ.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import ferrule
import numpy as np
import onnxruntime
from race import SETTLE_SECONDS, Feed

FILES = "encoder_model.onnx", "decoder_model_merged.onnx"


def first_cache(decoder: Any) -> Feed:
    """Optimum's dummy, whose length of 1 differs from the other sizes of the same names."""
    pasts = [port for port in decoder.get_inputs() if port.name.startswith("past_key_values")]
    return {past.name: np.zeros((1, past.shape[1], 1, past.shape[3]), "f") for past in pasts}


def generate(encoder: Any, decoder: Any, source: Feed, prompt: list[int], steps: int) -> list[int]:
    feed = {"encoder_hidden_states": encoder.run(None, source)[0], **first_cache(decoder)}
    if "attention_mask" in source:
        feed["encoder_attention_mask"] = source["attention_mask"]
    wanted = {port.name for port in decoder.get_inputs()}
    pasts = [port.name.replace("present", "past_key_values") for port in decoder.get_outputs()[1:]]
    tokens, fed = list(prompt), 0
    for step in range(steps):
        feed["input_ids"], feed["use_cache_branch"] = np.array([tokens[fed:]]), np.array([step > 0])
        feed["cache_position"], fed = np.arange(fed, len(tokens)), len(tokens)
        logits, *presents = decoder.run(None, {name: feed[name] for name in wanted})
        for name, value in zip(pasts, presents, strict=True):
            if step == 0 or ".decoder." in name:
                feed[name] = value
        tokens.append(int(logits[0, -1].argmax()))
    return tokens


def open_sessions(engine: Any, folder: Path, threads: int) -> tuple[Any, Any]:
    options = engine.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    encoder, decoder = (engine.InferenceSession(str(folder / name), options) for name in FILES)
    return encoder, decoder


def source_for(encoder: Any) -> Feed:
    """30 seconds of noise, or 32 random tokens."""
    random, port = np.random.default_rng(0), encoder.get_inputs()[0]
    if port.name == "input_features":
        return {port.name: random.normal(0, 0.5, (1, 80, 3000)).astype(np.float32)}
    ids = random.integers(100, 30000, (1, 32))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def race(args: argparse.Namespace, threads: int) -> bool:
    engines = [open_sessions(engine, args.folder, threads) for engine in (ferrule, onnxruntime)]
    source = source_for(engines[0][0])

    def turn(sessions: tuple[Any, Any]) -> tuple[float, list[int]]:
        time.sleep(SETTLE_SECONDS)
        start = time.perf_counter()
        tokens = generate(*sessions, source, [0], args.tokens)
        return time.perf_counter() - start, tokens

    ours, theirs = (turn(sessions)[1] for sessions in engines)
    rounds = [[turn(sessions)[0] for sessions in engines] for _ in range(args.rounds)]
    seconds = statistics.median(own for own, _ in rounds)
    speedup = statistics.median(peer / own for own, peer in rounds)
    print(f"threads {threads}: {seconds:.3f} s, {speedup:.2f}x ONNX Runtime")
    return ours == theirs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    agreements = [race(args, threads) for threads in args.threads]
    return int(not all(agreements))


if __name__ == "__main__":
    sys.exit(main())
