"""More than 2 GiB of external weights, against NumPy. Needs 5 GB of disk and of memory."""

import shutil

import ferrule
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx_models import noise, parse

ROWS, COLUMNS = 140_000, 4096  # 2.3 GB, so that offsets within one tensor pass 2³¹ too


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path / "cache"))
    yield tmp_path
    shutil.rmtree(tmp_path)


def save_beside(path, model, **shapes):
    """Adds weights of those shapes, one after another in one file, and returns them mapped."""
    data, weights = path.with_suffix(".data"), {}
    with open(data, "wb") as file:
        for name, (rows, columns) in shapes.items():
            tensor = model.graph.initializer.add(name=name, dims=(rows, columns), data_type=1)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            offset, block = file.tell(), noise(1000, columns) / 100
            for key, value in [("location", data.name), ("offset", offset)]:
                tensor.external_data.add(key=key, value=str(value))
            tensor.external_data.add(key="length", value=str(4 * rows * columns))
            for start in range(0, rows, len(block)):
                np.roll(block, start // len(block))[: rows - start].tofile(file)
            weights[name] = np.memmap(data, np.float32, "r", offset, (rows, columns))
    path.write_bytes(model.SerializeToString())
    return weights


def test_a_large_table_and_the_weights_behind_it(folder):
    model = parse("g (int64[n] i) => (y) { x = Gather(table, i)  y = MatMul(x, w) }")
    weights = save_beside(folder / "m.onnx", model, table=(ROWS, COLUMNS), w=(COLUMNS, 512))
    i = np.array([0, 1, 131_071, 131_072, ROWS - 1])
    for _ in ("compiled", "cached"):
        (y,) = ferrule.InferenceSession(folder / "m.onnx").run(None, {"i": i})
        assert_allclose(y, weights["table"][i] @ weights["w"], atol=1e-5)


def test_a_large_product(folder):
    model = parse(f"g (float[n, {COLUMNS}] x) => (y) {{ y = Gemm<transB = 1>(x, w) }}")
    weights = save_beside(folder / "m.onnx", model, w=(ROWS, COLUMNS))
    x = noise(2, COLUMNS)
    (y,) = ferrule.InferenceSession(folder / "m.onnx").run(None, {"x": x})
    assert_allclose(y, x @ weights["w"].T, atol=1e-3)
