"""Classifies handwritten digits. The first run compiles the model; later ones find it cached."""

from pathlib import Path

import ferrule
import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).parent
FULL_INK = 16


def read_samples() -> tuple[list[int], NDArray[np.float32]]:
    """A line is a label, a space, and a letter for each pixel."""
    rows = [line.split() for line in (HERE / "samples.txt").open() if not line.startswith("#")]
    ink = [[(ord(letter) - ord("a")) / FULL_INK for letter in pixels] for _, pixels in rows]
    return [int(label) for label, _ in rows], np.array(ink, np.float32).reshape(-1, 1, 8, 8)


def main() -> None:
    labels, images = read_samples()
    session = ferrule.InferenceSession(HERE / "digits.onnx")
    (probabilities,) = session.run(None, {"image": images})
    for label, row in zip(labels, probabilities, strict=True):
        print(f"{label} is read as {row.argmax()} ({row.max():.0%})")


if __name__ == "__main__":
    main()
