"""The cases of the onnx package's backend suite, with their data as arrays."""

import dataclasses
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx_models import tensors


def as_array(value):
    """Sequences and absent optionals stay as they are."""
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def node_cases():
    """A case for each use of an operator. The package computes them, which takes seconds."""
    with warnings.catch_warnings(action="ignore"):  # some overflow on purpose
        cases = load_model_tests(kind="node")
    for case in cases:
        data_sets = [[list(map(as_array, side)) for side in pair] for pair in case.data_sets]
        yield dataclasses.replace(case, data_sets=data_sets)


def stored_cases():
    """The few cases of several nodes, which come as files."""
    for case in sorted(load_model_tests(kind="simple"), key=lambda case: case.name):
        folder = Path(case.model_dir)
        data_sets = [
            (tensors(data, "input"), tensors(data, "output"))
            for data in sorted(folder.glob("test_data_set_*"))
        ]
        yield dataclasses.replace(case, model=onnx.load(folder / "model.onnx"), data_sets=data_sets)


def feed_of(case):
    """The inputs of the first data set, by name."""
    names = [port.name for port in case.model.graph.input]
    return dict(zip(names, case.data_sets[0][0], strict=False))
