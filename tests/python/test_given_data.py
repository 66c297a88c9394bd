"""External data that is not beside the model: in another folder, in memory, or as arrays."""

import pickle

import ferrule
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx_models import noise, parse

FOLDER = "session.model_external_initializers_file_folder_path"
X, W = noise(2, 3).round(), noise(3, 4).round()
GRAPH = "g (float[n, 3] x) => (float[n, 4] y) { y = MatMul(x, w) }"


def save(folder, w, graph=GRAPH, location="w.bin"):
    """The bytes of the model, which are the same for any weights."""
    folder.mkdir()
    onnx.save(
        parse(graph, w=w),
        folder / "m.onnx",
        save_as_external_data=True,
        location=location,
        size_threshold=0,
    )
    return (folder / "m.onnx").read_bytes()


def by_folder(engine, folder, w):
    options = engine.SessionOptions()
    options.add_session_config_entry(FOLDER, str(folder))
    return options


def by_file(engine, folder, w):
    options, data = engine.SessionOptions(), (folder / "w.bin").read_bytes()
    options.add_external_initializers_from_files_in_memory(["w.bin"], [data], [len(data)])
    KEPT.append(data)
    return options


def by_array(engine, folder, w):
    options, value = engine.SessionOptions(), engine.OrtValue.ortvalue_from_numpy(w)
    options.add_external_initializers(["w"], [value])
    KEPT.append(value)
    return options


KEPT = []  # ONNX Runtime does not hold on to what it is given
each_way = pytest.mark.parametrize("give", [by_folder, by_file, by_array])


@each_way
@pytest.mark.parametrize("engine", [ferrule, onnxruntime], ids=lambda engine: engine.__name__)
def test_one_model_with_two_sets_of_weights(engine, give, tmp_path):
    for name, w in [("first", W), ("second", W + 1)]:
        model, options = save(tmp_path / name, w), give(engine, tmp_path / name, w)
        for source in (model, str(tmp_path / "first" / "m.onnx")):
            assert_array_equal(
                engine.InferenceSession(source, options).run(None, {"x": X})[0], X @ w
            )


@each_way
def test_a_variant_is_compiled_after_pickling(give, tmp_path, monkeypatch):
    graph = "g (float[n, 3] x, int64[1] axis) => (y) { p = MatMul(x, w) y = Unsqueeze(p, axis) }"
    model = save(tmp_path / "data", W, graph)
    monkeypatch.chdir(tmp_path)
    options = give(ferrule, (tmp_path / "data").relative_to(tmp_path), W)
    options.add_session_config_entry("ferrule.target", "reference")
    session = pickle.loads(pickle.dumps(ferrule.InferenceSession(model, options)))
    monkeypatch.chdir("/")
    assert_array_equal(session.run(None, {"x": X, "axis": [1]})[0], (X @ W)[:, None], strict=True)


def test_data_stays_within_the_folder_given(tmp_path):
    model = onnx.load_from_string(save(tmp_path / "data", W))
    model.graph.initializer[0].external_data[0].value = "../w.bin"
    (tmp_path / "data" / "inner").mkdir()
    options = by_folder(ferrule, tmp_path / "data" / "inner", W)
    with pytest.raises(ferrule.InvalidModel, match="outside"):
        ferrule.InferenceSession(model.SerializeToString(), options)


def test_wrong_data_is_named(tmp_path):
    model = save(tmp_path / "data", W)
    for name, w, message in [
        ("v", W, 'no dense initializer "v"'),
        ("w", W.T, '"w".*another type or shape'),
        ("w", np.float64(W), "another type"),
    ]:
        options = ferrule.SessionOptions()
        options.add_external_initializers([name], [w])
        with pytest.raises(ferrule.InvalidArgument, match=message):
            ferrule.InferenceSession(model, options)
    with pytest.raises(ferrule.InvalidArgument, match='"w" is given twice'):
        options.add_external_initializers(["w"], [W])
    options = ferrule.SessionOptions()
    with pytest.raises(ferrule.InvalidArgument, match="has 4 bytes, not 5"):
        options.add_external_initializers_from_files_in_memory(["w.bin"], [b"1234"], [5])
    options.add_external_initializers_from_files_in_memory(["./w.bin"], [W.tobytes()], [8])
    with pytest.raises(ferrule.InvalidModel, match="past the end"):
        ferrule.InferenceSession(model, options)
