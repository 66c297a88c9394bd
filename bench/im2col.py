#!/usr/bin/env python3
"""Print, as Markdown, what it gains to run im2col as a strided copy and not as a Gather.

Both ways are the same ONNX node. When its indices are a constant, the compiler sees that they are
affine and makes a strided copy; when they are fed, it must gather. The whole model is three 3x3
convolutions, each written as Pad, that Gather and a MatMul, with a Relu after it.
"""

import argparse
import tempfile
from pathlib import Path

import ferrule
import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray
from onnx import numpy_helper

SIZES = [(3, 224), (16, 112), (64, 56), (128, 28), (256, 14)]  # channels, and the image's side
LAYERS = 3
ROUNDS = 2  # the two ways take turns, and each keeps its best


def window_indices(side: int) -> NDArray[np.int64]:
    """[3, 3, side, side]: where each tap of each window lies in a padded, flattened image."""
    rows = np.arange(3, dtype=np.int64)[:, None] + np.arange(side)
    return np.asarray(rows[:, None, :, None] * (side + 2) + rows[None, :, None, :])


def save_network(path: Path, channels: int, side: int, fed: bool) -> None:
    layers = " ".join(
        f"""p{k} = Pad(x{k}, pads)  f{k} = Reshape(p{k}, flat)  g{k} = Gather <axis = 1> (f{k}, at)
            c{k} = Reshape(g{k}, columns)  m{k} = MatMul(w, c{k})  r{k} = Relu(m{k})
            x{k + 1} = Reshape(r{k}, image)"""
        for k in range(LAYERS)
    )
    indices = f", int64[3, 3, {side}, {side}] at" if fed else ""
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 21]>
            net (float[{channels}, {side}, {side}] x0{indices}) => (x{LAYERS}) {{ {layers} }}"""
    )
    constants = {
        "pads": np.array([0, 1, 1, 0, 1, 1]),
        "flat": np.array([channels, -1]),
        "columns": np.array([9 * channels, -1]),
        "image": np.array([channels, side, side]),
        "w": np.random.default_rng(0).standard_normal((channels, 9 * channels), np.float32),
    }
    if not fed:
        constants["at"] = window_indices(side)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    onnx.save(model, path)


def milliseconds(results: list[ferrule.Implementation]) -> float:
    if not results[0].agrees:
        raise SystemExit(f"the result is wrong by {results[0].error}")
    return results[0].ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.15, help="for each figure")
    args = parser.parse_args()
    options = ferrule.SessionOptions(intra_op_num_threads=args.threads)

    def alone(channels: int, side: int, fed: bool) -> float:
        operands = ((channels, (side + 2) ** 2), window_indices(side))
        constants = [] if fed else [1]
        return milliseconds(
            ferrule.bench_op(
                "Gather",
                operands,
                {"axis": 1},
                constants=constants,
                sess_options=options,
                seconds=args.seconds,
            )
        )

    def whole(channels: int, side: int, fed: bool) -> float:
        image = np.random.default_rng(1).standard_normal((channels, side, side), np.float32)
        feed = {"x0": image} | ({"at": window_indices(side)} if fed else {})
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "net.onnx")
            save_network(path, channels, side, fed)
            return milliseconds(
                ferrule.bench_graph(path, feed, sess_options=options, seconds=args.seconds)
            )

    print("| Image | Gather | Strided copy | Gain | Model, gathering | Model, copying | Gain |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for channels, side in SIZES:
        cells = [f"{channels}x{side}x{side}"]
        for measure in (alone, whole):
            rounds = [
                [measure(channels, side, fed) for fed in (True, False)] for _ in range(ROUNDS)
            ]
            gathered, copied = np.min(rounds, axis=0)
            cells += [f"{gathered:.2f} ms", f"{copied:.2f} ms", f"{gathered / copied:.2f}x"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
