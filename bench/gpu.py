#!/usr/bin/env python3
"""Check and time Ferrule on a GPU beside PyTorch, on the zoo models that models.py has written.

Each result is compared with PyTorch's on the GPU, and with Ferrule's own on the CPU. All engines
take and return NumPy arrays, so all times include the copies. They take turns in short bursts, and
a speed-up is the median over rounds. PyTorch computes in float32, as Ferrule does, except as the
peer "tf32": that has PyTorch's default, which lets cuDNN round operands to TF32.
The exit status is 1 if a model does not run, or if its result is wrong.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import ferrule
import numpy as np
import torch
import zoo
from race import TOLERANCE, Array, Feed, time_burst

Run = Callable[[Feed], list[Array]]


def open_ferrule(folder: Path, target: str) -> Run:
    options = ferrule.SessionOptions()
    options.add_session_config_entry("ferrule.target", target)
    session = ferrule.InferenceSession(str(folder / "model.onnx"), options)
    return lambda feed: session.run(None, feed)


def open_peers(name: str, device: str, compiles: bool) -> dict[str, Run]:
    module = zoo.build(zoo.ARCHITECTURES[name]).module.to(device)

    def peer(forward: Callable[..., torch.Tensor], tf32: bool = False) -> Run:
        def run(feed: Feed) -> list[Array]:
            torch.backends.cudnn.allow_tf32 = tf32
            inputs = (torch.from_numpy(x).to(device) for x in feed.values())
            return [forward(*inputs).cpu().numpy()]

        return run

    peers = {"eager": peer(module), "tf32": peer(module, tf32=True)}
    if compiles:
        peers["compile"] = peer(torch.compile(module))
        peers["graphs"] = peer(torch.compile(module, mode="reduce-overhead"))
    return peers


def relative_error(got: Array, expected: Array) -> float:
    if got.shape != expected.shape:
        return np.inf
    return float(np.linalg.norm(got - expected) / np.linalg.norm(expected))


def race(ours: Run, peers: dict[str, Run], feed: Feed, rounds: int) -> str:
    """Ferrule's median time; then each peer's, with Ferrule's speed-up over it."""
    runs = [ours, *peers.values()]
    times = np.array([[time_burst(run, feed)[0] for run in runs] for _ in range(rounds)])
    ms, speedups = 1e3 * np.median(times, axis=0), np.median(times / times[:, :1], axis=0)
    cells = (f"{name} {ms[i]:7.3f} ms {speedups[i]:5.2f}x" for i, name in enumerate(peers, 1))
    return "  ".join([f"{ms[0]:7.3f} ms", *cells])


def check_and_time(folder: Path, args: argparse.Namespace) -> bool:
    """Print a row for each input shape, and return whether all were right."""
    ours, on_cpu = open_ferrule(folder, args.target), open_ferrule(folder, "native")
    peers = open_peers(folder.name, args.torch_device, args.compile)
    verdicts = []
    for inputs in sorted(folder.glob("inputs_*.npz")):
        feed = dict(np.load(inputs))
        got = ours(feed)[0]
        errors = [relative_error(got, other(feed)[0]) for other in (peers["eager"], on_cpu)]
        verdicts.append(all(error <= TOLERANCE for error in errors))
        shape = "x".join(map(str, next(iter(feed.values())).shape))
        row = f"{folder.name:17}{shape:13}error {errors[0]:.0e} torch, {errors[1]:.0e} CPU"
        print(row, race(ours, peers, feed, args.rounds) if args.rounds else "", flush=True)
    return bool(verdicts) and all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--target", default="cuda", choices=["cuda", "opencl"])
    parser.add_argument("--torch-device", default="cuda", help="cpu tries the script without a GPU")
    parser.add_argument(
        "--compile", action="store_true", help="time torch.compile too, and with CUDA graphs"
    )
    parser.add_argument("--rounds", type=int, default=7, help="0 only checks")
    args = parser.parse_intermixed_args()
    if unknown := set(args.names) - set(zoo.ARCHITECTURES):
        parser.error(f"not in the zoo: {', '.join(sorted(unknown))}")
    names = args.names or [name for name in zoo.ARCHITECTURES if (args.store / name).is_dir()]
    if not names:
        parser.error(f"{args.store} has no zoo model: models.py writes them")
    if args.torch_device != "cpu":
        if not torch.cuda.is_available():
            parser.error("PyTorch finds no GPU")
        print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name(args.torch_device)}")
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True

    failed = []
    for name in names:
        try:
            if not check_and_time(args.store / name, args):
                failed.append(name)
        except ferrule.Error as error:
            print(f"{name}: {error}", flush=True)
            failed.append(name)
    if failed:
        print(f"wrong, or did not run: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
