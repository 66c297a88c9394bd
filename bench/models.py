#!/usr/bin/env python3
"""Write the models of zoo.py and trained.py, for the benchmark and for the tests.

Each gets STORE/NAME/model.onnx, and one inputs_K.npz per input shape. Those of zoo.py get a
model.pt2 too. A model that is there already is left alone.
"""

import argparse
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from samples import Writer


def writers() -> dict[str, Writer]:
    import trained
    import zoo  # brings in PyTorch, which is slow to load

    return zoo.MODELS | trained.MODELS


def fetch(name: str, store: Path) -> Path:
    """The model's folder, which appears only once it is complete."""
    folder = store / name
    if folder.exists():
        return folder
    store.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=store) as temporary, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporter has much to say
        draft = Path(temporary, name)
        draft.mkdir()
        feeds: list[dict[str, Any]] = writers()[name](draft / "model.onnx")
        for k, feed in enumerate(feeds):
            np.savez(draft / f"inputs_{k}.npz", **feed)
        return draft.rename(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=" ".join(writers()))
    args = parser.parse_args()
    if unknown := set(args.names) - set(writers()):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    for name in args.names or writers():
        print(fetch(name, args.store), flush=True)


if __name__ == "__main__":
    main()
