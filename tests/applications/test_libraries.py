"""Libraries under `python -m ferrule`, against themselves on ONNX Runtime, on small models.

They run in the exporter's environment, all in one process, since importing them takes the longest.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

HERE = Path(__file__).parent
PYTHON = Path(os.environ.get("FERRULE_TEST_OPTIMUM", ".cache/optimum/bin/optimum-cli")).with_name(
    "python"
)

# The absolute tolerance: boxes are in pixels, and a matte is rounded to 8 bits.
LIBRARIES = {
    "optimum_features": 1e-5,
    "optimum_causal": 1e-4,
    "optimum_seq2seq": 1e-4,
    "optimum_speech": 1e-4,
    "sentence_transformers": 1e-5,
    "insightface": 1e-4,
    "rembg": 1,
    "kokoro_onnx": 1e-5,
    "ultralytics": 1e-3,
}


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    offline = {
        "HF_HUB_OFFLINE": "1",
        "YOLO_OFFLINE": "1",
        "YOLO_AUTOINSTALL": "0",
        "ORT_DISABLE_TELEMETRY": "1",
    }
    homes = {"YOLO_CONFIG_DIR": folder, "U2NET_HOME": folder, "FERRULE_CACHE_DIR": folder / "cache"}

    def last_line(*words):
        done = subprocess.run(
            [PYTHON.absolute(), *words, folder],
            cwd=folder,
            env=os.environ | offline | homes,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()[-1]

    last_line(HERE / "small_models.py")
    return [
        json.loads(last_line(*words, HERE / "libraries.py")) for words in (["-m", "ferrule"], [])
    ]


@pytest.mark.parametrize("library", LIBRARIES)
def test_library(reports, library):
    engines = [(report["engine"], report["onnxruntime_loaded"]) for report in reports]
    assert engines == [("ferrule", False), ("onnxruntime", True)]
    got, expected = (report["answers"][library] for report in reports)
    assert got["runs"] == expected["runs"] > 0
    for ours, theirs in zip(got["arrays"], expected["arrays"], strict=True):
        assert np.ptp(theirs) > 10 * LIBRARIES[library]
        assert_allclose(ours, theirs, rtol=0, atol=LIBRARIES[library], strict=True)
