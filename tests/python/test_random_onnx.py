"""Random ONNX graphs: generated code against unoptimised ONNX Runtime and the reference evaluator.

For a longer search: python tests/python/test_random_onnx.py FIRST_SEED COUNT
"""

import os
import sys
import tempfile
from unittest import mock

import ferrule
import numpy as np
import onnx
import pytest
from onnx_models import peer_of, session_of
from random_onnx import EMPTY_FEED, FEEDS, feed_of, model_of
from random_steps import random_graph
from sweeps import sampled

GRAPHS_IN_A_MODEL = 10
GRAPHS_IN_A_SEARCH, OPTIMISED_EVERY = 40, 40
QUICK_COMPILER = "clang -O0 -Dalways_inline=unused"


def difference(got, wanted):
    if got.shape != wanted.shape:
        return f"shape {got.shape} for {wanted.shape}"
    error = np.abs(got - wanted).max(initial=0)
    is_close = error <= 2e-4 * np.abs(wanted).max(initial=1)
    return None if is_close else f"an error of {error}"


def fault_of(graphs, outputs):
    """What is wrong with these outputs of the graphs, or None."""
    model = model_of(graphs, outputs)
    try:
        compiled, peer = session_of(model), peer_of(model)
        with mock.patch.dict(os.environ, FERRULE_TARGET="reference"):
            reference = session_of(model)
        for k in range(FEEDS):
            feed = feed_of(graphs, k)
            results = compiled.run(None, feed)
            # ONNX Runtime refuses many empty tensors, and loses the shape of others.
            judges = {"the evaluator": reference} | ({} if k == EMPTY_FEED else {"the peer": peer})
            for judge, session in judges.items():
                for name, got, wanted in zip(
                    outputs, results, session.run(None, feed), strict=True
                ):
                    if fault := difference(got, wanted):
                        return f"{name} in feed {k} has {fault}, by {judge}"
    except ferrule.Error as error:
        return str(error)
    return None


def names_in(node):
    """Those that it reads, in its nested graphs too."""
    nested = (inner for attribute in node.attribute for inner in attribute.g.node)
    return set(node.input).union(*map(names_in, nested))


def keep_only(g, outputs):
    needed, kept = set(outputs), []
    for node in reversed(g.nodes):
        if needed.intersection(node.output):
            needed |= names_in(node)
            kept.insert(0, node)
    g.nodes = kept
    g.weights = [weight for weight in g.weights if weight.name in needed]


def shrunk(seed):
    """A report on the earliest value of the graph that goes wrong, with only what it needs."""
    whole, outputs = random_graph(seed)
    for names in [*([value.name] for value in whole.values), outputs]:
        g, _ = random_graph(seed)
        keep_only(g, names)
        if fault := fault_of([g], names):
            return f"seed {seed}: {fault}\n{onnx.printer.to_text(model_of([g], names))}"
    return f"seed {seed} fails only with its dead nodes"


def failures(seeds):
    made = [random_graph(seed) for seed in seeds]
    fault = fault_of([g for g, _ in made], [name for _, names in made for name in names])
    if not fault:
        return []
    alone = [seed for seed, (g, names) in zip(seeds, made, strict=True) if fault_of([g], names)]
    return [shrunk(seed) for seed in alone] or [f"seeds {seeds} together: {fault}"]


@pytest.mark.parametrize("first", sampled(range(0, 30, GRAPHS_IN_A_MODEL), quick=[0]))
def test_random_graphs(first):
    found = failures(range(first, first + GRAPHS_IN_A_MODEL))
    assert not found, "\n".join(found)


def search(first, count):
    """The C compiler takes most of the time, and ten times as much when it optimises. So it does
    that for one model in OPTIMISED_EVERY, unless FERRULE_CC is set."""
    failed = 0
    for start in range(first, first + count, GRAPHS_IN_A_SEARCH):
        is_optimised = start // GRAPHS_IN_A_SEARCH % OPTIMISED_EVERY == 0
        compiler = os.environ.get("FERRULE_CC", "cc" if is_optimised else QUICK_COMPILER)
        seeds = range(start, min(start + GRAPHS_IN_A_SEARCH, first + count))
        with (
            tempfile.TemporaryDirectory() as cache,
            mock.patch.dict(os.environ, FERRULE_CACHE_DIR=cache, FERRULE_CC=compiler),
        ):
            found = failures(seeds)
        failed += len(found)
        summary = f"seeds {start} to {seeds[-1]} with {compiler}: {len(found)} failed"
        print(*found, summary, sep="\n", flush=True)
    print(f"{count} graphs, {failed} failed")
    return failed


if __name__ == "__main__":
    sys.exit(search(*map(int, sys.argv[1:])) > 0)
