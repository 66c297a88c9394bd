"""ONNX Runtime's wider interface. Where it can, a test runs on ONNX Runtime too."""

import gzip
import queue

import ferrule
import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx_models import noise, parse

MODEL = parse(
    "g (float[n, 3] x, float[n, 3] h) => (float[n, 3] y, float[n, 3] z) "
    "{ y = Add(x, h) z = Neg(x) }"
).SerializeToString()
X, H = noise(2, 3), noise(3, 3)[:2]

both = pytest.mark.parametrize("engine", [ferrule, onnxruntime], ids=lambda engine: engine.__name__)


@both
def test_bound_outputs_come_in_the_order_of_binding(engine):
    session = engine.InferenceSession(MODEL)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_input("h", engine.OrtValue.ortvalue_from_numpy(H))
    binding.bind_output("z")
    binding.bind_output("y", "cpu")
    session.run_with_iobinding(binding, engine.RunOptions())
    assert_array_equal(binding.copy_outputs_to_cpu(), [-X, X + H])
    value = binding.get_outputs()[1]
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 3], "tensor(float)", 1)
    assert (value.device_name(), value.tensor_size_in_bytes()) == ("cpu", 24)


@both
def test_bound_memory_is_read_and_written_at_each_run(engine):
    session = engine.InferenceSession(MODEL)
    x, y = X.copy(), np.zeros_like(X)
    h = engine.OrtValue.ortvalue_from_numpy(H.copy())
    z = engine.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_ortvalue_input("h", h)
    binding.bind_output("y", "cpu", 0, 1, y.shape, y.ctypes.data)
    binding.bind_ortvalue_output("z", z)
    for step in range(3):
        x += 1
        h.update_inplace(H * step)
        session.run_with_iobinding(binding)
        assert_array_equal([y, z.numpy()], [x + H * step, -x])


def test_an_output_may_be_bound_to_an_input():
    session, state = ferrule.InferenceSession(MODEL), ferrule.OrtValue.ortvalue_from_numpy(H.copy())
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_input("h", state)
    binding.bind_ortvalue_output("y", state)
    for _ in range(2):
        session.run_with_iobinding(binding)
    assert_array_equal(state.numpy(), X + (X + H))


def test_a_wrong_binding_is_named():
    session = ferrule.InferenceSession(MODEL)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_cpu_input("h", H)
    with pytest.raises(ferrule.InvalidArgument, match="no output is bound"):
        session.run_with_iobinding(binding)
    with pytest.raises(ferrule.InvalidArgument, match='no output "w"'):
        binding.bind_output("w")
    with pytest.raises(ferrule.Unsupported, match="cuda"):
        binding.bind_output("y", "cuda")
    binding.bind_ortvalue_output("y", ferrule.OrtValue.ortvalue_from_numpy(noise(4, 3)))
    with pytest.raises(ferrule.InvalidArgument, match=r'"y" is float32\[2, 3\].*\[4, 3\]'):
        session.run_with_iobinding(binding)


@both
def test_values_and_callbacks(engine):
    options = engine.SessionOptions()
    options.intra_op_num_threads = 2
    options.add_free_dimension_override_by_name("n", 2)
    session = engine.InferenceSession(MODEL, options)
    assert session.get_inputs()[0].shape == [2, 3]
    feed = {name: engine.OrtValue.ortvalue_from_numpy(X) for name in "xh"}
    assert_array_equal(session.run_with_ort_values(["y"], feed)[0].numpy(), X + X)
    assert_array_equal(session.run(["y"], feed)[0], X + X)
    answers = queue.Queue()
    session.run_async(["z"], {"x": X, "h": H}, lambda *answer: answers.put(answer), "mine")
    (z,), data, error = answers.get(timeout=60)
    assert (z.tolist(), data, error) == ((-X).tolist(), "mine", "")


def test_any_array_or_dlpack_tensor_is_an_input():
    class Foreign:
        __dlpack__, __dlpack_device__ = H.T.copy().T.__dlpack__, H.__dlpack_device__

    read_only = np.broadcast_to(X[:1, ::-1], (2, 3))
    y = ferrule.InferenceSession(MODEL).run(["y"], {"x": read_only, "h": Foreign()})[0]
    assert_array_equal(y, read_only + H)


def test_options_that_would_change_results_are_refused():
    options, value = ferrule.SessionOptions(), ferrule.OrtValue.ortvalue_from_numpy(X)
    for call in [
        lambda: options.add_initializer("w", value),
        lambda: options.register_custom_ops_library("ops.so"),
        lambda: ferrule.RunOptions().add_active_adapter(None),
    ]:
        with pytest.raises(ferrule.Unsupported, match="other results"):
            call()
    options.optimized_model_filepath = "optimised.onnx"
    with pytest.warns(UserWarning, match="no optimised"):
        ferrule.InferenceSession(MODEL, options)


@both
def test_members_that_libraries_read(engine, tmp_path):
    (tmp_path / "m.onnx").write_bytes(MODEL)
    session = engine.InferenceSession(tmp_path / "m.onnx", providers=["CPUExecutionProvider"])
    assert (session._model_path, session._model_bytes) == (str(tmp_path / "m.onnx"), None)
    assert session._providers == ["CPUExecutionProvider"]
    assert session._provider_options == {"CPUExecutionProvider": {}}
    assert [port.name for port in session._inputs_meta + session._outputs_meta] == list("xhyz")
    assert (session._model_meta.graph_name, session._enable_fallback) == ("g", True)
    session = engine.InferenceSession(MODEL)
    assert (session._model_path, session._model_bytes) == (None, MODEL)


@both
def test_outputs_have_the_sizes_that_the_file_declares(engine):
    """A wrong one is reported too, and changes no result."""
    model = parse("""g (float[n, 2, h] x) => (float[n, 6] y, float[1, 7] z, float[?, ?, 3] t) {
        y = Flatten(x) z = Flatten<axis=2>(x) t = Neg(x) }""")
    for _ in range(2):  # the second is found in the cache
        session = engine.InferenceSession(model.SerializeToString())
        y, z, t = (port.shape for port in session.get_outputs())
        assert (y, z, t[1:]) == (["n", 6], [1, 7], [2, 3])
    assert session.run(["z"], {"x": noise(3, 2, 4)})[0].shape == (6, 4)


@both
def test_an_undeclared_shape_is_inferred_beside_a_default(engine):
    model = parse("g (float[n, 3] x, float[3] w) => (y) { y = Add(x, w) }", w=X[0])
    assert engine.InferenceSession(model.SerializeToString()).get_outputs()[0].shape == ["n", 3]


def test_bfloat16_crosses_dlpack():
    model = parse("g (bfloat16[n, 3] x) => (float[n, 3] y) { y = Cast<to=1>(x) }")
    session, x = ferrule.InferenceSession(model.SerializeToString()), X.astype(ml_dtypes.bfloat16)
    value = ferrule.OrtValue.ortvalue_from_numpy_with_onnx_type(
        x.view(np.uint16), onnx.TensorProto.BFLOAT16
    )

    class Foreign:
        __dlpack__, __dlpack_device__ = value.__dlpack__, value.__dlpack_device__

    for fed in (value, Foreign(), ferrule.OrtValue.from_dlpack(Foreign())):
        assert_array_equal(session.run(None, {"x": fed})[0], np.float32(x))


def test_an_ort_file_is_refused_by_name(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    onnxruntime.InferenceSession(MODEL, options)
    for source in (tmp_path / "m.ort", (tmp_path / "m.ort").read_bytes()):
        with pytest.raises(ferrule.Unsupported, match=r"\.ort format: give the \.onnx file"):
            ferrule.InferenceSession(source)


def test_other_sound_files_are_not_called_damaged():
    header = b'{"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}'
    for contents, name in [
        (gzip.compress(MODEL), "gzip"),
        (len(header).to_bytes(8, "little") + header + b"1", "safetensors"),
        (b"GGUF\3" + bytes(19), "GGUF"),
    ]:
        with pytest.raises(ferrule.Unsupported, match=name):
            ferrule.InferenceSession(contents)
