#!/usr/bin/env python3
"""Print how the cost of compiling grows with a graph, as a Markdown table. Needs GNU time.

"Ferrule" is `ferrule compile --emit c`, which runs no C compiler. "In all" is `ferrule compile`:
the CPU seconds of all its processes, and the peak memory of the largest.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Graph:
    def __init__(self, size: int) -> None:
        self.size = size
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.rng = np.random.default_rng(0)

    def __call__(self, operator: str, *operands: str, **attributes: Any) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, operands, [name], **attributes))
        return name

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.array(value), f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def weights(self, *shape: int) -> str:
        return self.constant(self.rng.standard_normal(shape, np.float32) / 4)

    def is_full(self) -> bool:
        return len(self.nodes) >= self.size

    def stack(self, layer: Callable[[str], str], x: str = "x") -> list[str]:
        while not self.is_full():
            x = layer(x)
        return [x]

    def spread(self, branch: Callable[[], str]) -> list[str]:
        results = []
        while not self.is_full():
            results.append(branch())
        return results


def dense(g: Graph, x: str) -> str:
    return g("Add", g("MatMul", x, g.weights(16, 16)), g.weights(16))


def elementwise(g: Graph) -> list[str]:
    return g.stack(lambda x: g("Tanh", g("Add", g("Mul", x, g.weights(16)), x)))


def perceptron(g: Graph) -> list[str]:
    return g.stack(lambda x: g("Relu", dense(g, x)))


def residual(g: Graph) -> list[str]:
    def block(x: str) -> str:
        y = g("Conv", x, g.weights(16, 16, 3, 3), g.weights(16), pads=[1] * 4)
        return g("Relu", g("Add", g("Conv", g("Relu", y), g.weights(16, 16, 1, 1)), x))

    return g.stack(block)


def transformer(g: Graph) -> list[str]:
    def block(x: str) -> str:
        shape = g("Concat", g("Shape", x, end=3), g.constant([16]), axis=0)
        q, k, v = (g("Reshape", dense(g, x), shape) for _ in range(3))
        scores = g("Softmax", g("MatMul", q, g("Transpose", k, perm=[0, 1, 3, 2])))
        return g("LayerNormalization", g("Add", g("MatMul", scores, v), x), g.weights(16))

    return g.stack(block)


def branches(g: Graph) -> list[str]:
    return [g("Concat", *g.spread(lambda: dense(g, g("Tanh", dense(g, "x")))), axis=1)]


def outputs(g: Graph) -> list[str]:
    return g.spread(lambda: g("ReduceMax", g("Tanh", g("Add", g("Mul", "x", g.weights(16)), "x"))))


KINDS = {f.__name__: f for f in (elementwise, perceptron, residual, transformer, branches, outputs)}


def make_model(kind: str, size: int) -> onnx.ModelProto:
    g = Graph(size)
    results = [helper.make_empty_tensor_value_info(name) for name in KINDS[kind](g)]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 16, 16, 16])
    graph = helper.make_graph(g.nodes, kind, [x], results, g.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def cost(*words: str | Path) -> tuple[float, float]:
    """Return CPU seconds and MiB."""
    done = subprocess.run(["time", "-f", "%U %S %M", *words], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    user, system, kibibytes = map(float, done.stderr.split()[-3:])
    return user + system, kibibytes / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", default=list(KINDS))
    parser.add_argument("--nodes", type=int, nargs="+", default=[2000, 20000])
    parser.add_argument("--command", default="build/ferrule")
    args = parser.parse_args()
    print("| Graph | Nodes | Ferrule, s | MiB | In all, s | MiB |\n|---|--:|--:|--:|--:|--:|")
    for kind in args.kinds:
        for size in args.nodes:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "model.onnx")
                onnx.save(make_model(kind, size), path)
                compiling = args.command, "compile", path
                costs = cost(*compiling, "--emit", "c", "-o", Path(folder, "c")), cost(*compiling)
            cells = " | ".join(f"{seconds:.2f} | {memory:.0f}" for seconds, memory in costs)
            print(f"| {kind} | {size:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
