"""Classifies digits with Ray Data. The model is compiled here, and the workers need no compiler."""

from pathlib import Path
from typing import Any

import ferrule
import numpy as np
import ray
from numpy.typing import NDArray

Batch = dict[str, NDArray[Any]]
DIGITS = Path(__file__).with_name("digits")


class Classifier:
    def __init__(self, session: ferrule.InferenceSession) -> None:
        self.session = session

    def __call__(self, batch: Batch) -> Batch:
        (scores,) = self.session.run(None, {self.session.get_inputs()[0].name: batch["image"]})
        return {"row": batch["row"], "scores": scores}


def classify(session: ferrule.InferenceSession, images: NDArray[np.float32], workers: int) -> Any:
    rows = [{"row": row, "image": image} for row, image in enumerate(images)]
    return ray.data.from_items(rows, override_num_blocks=8 * workers).map_batches(
        Classifier,
        fn_constructor_args=[session],
        compute=ray.data.ActorPoolStrategy(size=workers),
        batch_size=16,
        num_cpus=1,
    )


def main() -> None:
    options = ferrule.SessionOptions(intra_op_num_threads=1)  # Ray gives each worker one core
    session = ferrule.InferenceSession(DIGITS / "digits.onnx", options)
    images = np.random.default_rng(0).random((256, 1, 8, 8), np.float32)
    for row in classify(session, images, workers=1).take(4):
        print(row["row"], row["scores"].argmax())


if __name__ == "__main__":
    main()
