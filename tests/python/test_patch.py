"""`patch_onnxruntime()` beside an installed ONNX Runtime's tools, and `python -m ferrule`."""

import os
import subprocess
import sys

import ferrule
import onnx
import pytest
from onnx_models import noise, parse


def python(*words, **options):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, **options)


PATCHING = """
import importlib.util, ferrule
ferrule.patch_onnxruntime()
ferrule.patch_onnxruntime()
import onnxruntime as ort, onnxruntime.datasets
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, NoSuchFile
from onnxruntime.capi._pybind_state import quantize_matmul_4bits
assert ort.InferenceSession is ferrule.InferenceSession and importlib.util.find_spec("onnxruntime")
assert ort.capi.onnxruntime_pybind11_state.InferenceSession is ferrule.InferenceSession
assert tuple(map(int, ort.__version__.split("."))) > (1, 20) and ort.datasets.get_example
try:
    ort.InferenceSession("/no/such/model.onnx")
except NoSuchFile:
    print("caught")
"""


@pytest.mark.parametrize("late", [False, True])
def test_patching_warns_only_if_it_comes_late(late):
    done = python("-c", "import onnxruntime.datasets" * late + PATCHING)
    assert done.stdout == "caught\n", done.stderr
    assert done.stderr.count("imported before") == late


QUANTIZING = """
import sys, numpy as np, onnxruntime
from onnxruntime.quantization import CalibrationDataReader, quantize_static

class Reader(CalibrationDataReader):
    feeds = ({"x": np.float32([[k, -2, 3, 0.5]])} for k in range(9))

    def get_next(self):
        return next(self.feeds, None)

quantize_static("m.onnx", sys.argv[1], Reader())
print("onnxruntime_pybind11_state" in open("/proc/self/maps").read())
"""


@pytest.mark.sweep
def test_the_quantiser_calibrates_on_ferrule(tmp_path):
    model = parse(
        "g (float[n, 4] x) => (float[n, 3] y) { y = MatMul(x, w) }", w=noise(4, 3).round()
    )
    del model.opset_import[1:]
    onnx.save(model, tmp_path / "m.onnx")
    environment = os.environ | {"PYTHONPATH": os.path.dirname(ferrule.__path__[0])}
    for name, words, is_loaded in [("ours", ["-m", "ferrule"], False), ("theirs", [], True)]:
        done = python(*words, "-c", QUANTIZING, name, cwd=tmp_path, env=environment)
        assert done.stdout == f"{is_loaded}\n", done.stderr
    assert onnx.load(tmp_path / "ours").graph == onnx.load(tmp_path / "theirs").graph


PROGRAM = """
import multiprocessing, subprocess, sys
import neighbour, sitecustomize

def engine():
    from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
    return InferenceSession.__module__.split(".")[0]

if __name__ == "__main__":
    print(sys.argv[1:], sys.flags.optimize, "numpy" in sys.modules, sitecustomize.OWNER, engine())
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(engine), flush=True)
    code = "import onnxruntime; print(onnxruntime.Error.__module__)"
    subprocess.run([sys.executable, "-c", code], cwd="/")
    sys.exit(7)
"""


def test_a_program_and_its_children_run_patched(tmp_path):
    """The package is found only through the working folder, which the children do not share."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("OWNER = 'user'")
    (tmp_path / "neighbour.py").touch()
    (tmp_path / "program.py").write_text(PROGRAM)
    done = python(
        *["-O", "-m", "ferrule", tmp_path / "program.py", "-m", "two words"],
        cwd=os.path.dirname(ferrule.__path__[0]),
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
    )
    expected = ["['-m', 'two words'] 1 False user ferrule", "ferrule", "ferrule._errors"]
    assert (done.stdout.splitlines(), done.returncode) == (expected, 7), done.stderr


def test_a_program_is_never_run_unpatched():
    assert python("-m", "ferrule", "-I", "-c", "print(1)").stderr.startswith("usage:")
    done = python("-Em", "ferrule", "-c", "print(1)", cwd=os.path.dirname(ferrule.__path__[0]))
    assert (done.stdout, done.returncode) == ("", 1)
    assert "patch_onnxruntime" in done.stderr
