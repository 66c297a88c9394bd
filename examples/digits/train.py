#!/usr/bin/env python3
"""Train the digit classifier; write digits.onnx, and samples.txt with digits that it has not seen.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine
Learning Repository, 1998, CC BY 4.0), as scikit-learn ships it: 1,797 images of 8 by 8 pixels,
each from 0 to 16. The packages that this needs are in requirements/models.txt.
"""

from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import nn

HELD_OUT = 300
EPOCHS = 30
BATCH = 50


def block(inputs: int, outputs: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def train(images: torch.Tensor, labels: torch.Tensor) -> nn.Module:
    features = block(1, 16), block(16, 32), nn.MaxPool2d(2), block(32, 32), nn.MaxPool2d(2)
    network = nn.Sequential(*features, nn.Flatten(), nn.Dropout(0.2), nn.Linear(128, 10))
    optimizer = torch.optim.AdamW(network.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
        schedule.step()
    return nn.Sequential(network, nn.Softmax(1)).eval()


def main() -> None:
    torch.manual_seed(0)
    folder, digits = Path(__file__).parent, load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32)[:, None] / 16
    labels = torch.tensor(digits.target)
    model = train(images[HELD_OUT:], labels[HELD_OUT:])
    right = int((model(images[:HELD_OUT]).argmax(1) == labels[:HELD_OUT]).sum())
    print(f"{right} of {HELD_OUT} held-out digits are right")

    torch.onnx.export(
        model,
        (images[:1],),
        folder / "digits.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    lines = [
        "# Each line is a label, then 8 rows of 8 pixels: `a` is blank and `q` is full ink. From",
        '# "Optical Recognition of Handwritten Digits", E. Alpaydin and C. Kaynak, CC BY 4.0.',
    ]
    for label, pixels in zip(digits.target[10:20], digits.data[10:20], strict=True):
        lines.append(f"{label} " + "".join(chr(ord("a") + int(ink)) for ink in pixels))
    (folder / "samples.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
