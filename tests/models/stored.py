"""The models that the benchmarks fetch, and how their results are compared."""

import os
import subprocess
from pathlib import Path

import ferrule
import models
import numpy as np

COMMAND = Path(ferrule.__file__).parents[2] / "ferrule"
TOLERANCE = 1e-4  # relative L2 error


def folder_of(name):
    return models.fetch(name, Path(os.environ.get("FERRULE_TEST_MODELS", ".cache/models")))


def error(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def assert_same(outputs, references, tolerance=TOLERANCE):
    for got, expected in zip(outputs, references, strict=True):
        assert error(got, expected) <= tolerance


def compile_to(artifact, name, *flags):
    source = folder_of(name) / "model.onnx"
    subprocess.run([COMMAND, "compile", source, "-o", artifact, *flags], check=True)
    return artifact
