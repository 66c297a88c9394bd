"""ONNX Runtime's wider interface. Where it can, a test runs on ONNX Runtime too."""

import queue
import subprocess
import sys

import ferrule
import numpy as np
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
        lambda: options.add_external_initializers(["w"], [value]),
        lambda: options.register_custom_ops_library("ops.so"),
        lambda: ferrule.RunOptions().add_active_adapter(None),
    ]:
        with pytest.raises(ferrule.Unsupported, match="other results"):
            call()
    options.optimized_model_filepath = "optimised.onnx"
    with pytest.warns(UserWarning, match="no optimised"):
        ferrule.InferenceSession(MODEL, options)


PATCHING = """
import importlib.util, ferrule
ferrule.patch_onnxruntime()
ferrule.patch_onnxruntime()
import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, NoSuchFile
assert ort.InferenceSession is ferrule.InferenceSession and importlib.util.find_spec("onnxruntime")
assert tuple(map(int, ort.__version__.split("."))) > (1, 20)
try:
    ort.InferenceSession("/no/such/model.onnx")
except NoSuchFile:
    print("caught")
"""


@pytest.mark.parametrize("late", [False, True])
def test_patching_warns_only_if_it_comes_late(late):
    script = "import onnxruntime" * late + PATCHING
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "caught\n", done.stderr
    assert done.stderr.count("imported before") == late
