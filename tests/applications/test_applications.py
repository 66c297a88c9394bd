"""Real libraries on Ferrule, against themselves on ONNX Runtime. `make test-models` runs it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import ferrule
import models
import numpy as np
import pytest
import samples
import trained
from numpy.testing import assert_allclose
from PIL import Image

SCRIPT = Path(__file__).with_name("applications.py")
NOBODY = 65534
STORE = Path(os.environ.get("FERRULE_TEST_MODELS", ".cache/models"))


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path / "cache"))


def answer_of(engine, application, argument, **options):
    words = [sys.executable, SCRIPT, engine, application, argument]
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout.splitlines()[-1])
    assert (report["ferrule_runs"] > 0) == (engine == "ferrule")
    assert report["onnxruntime_loaded"] == (engine == "onnxruntime")
    return report["answer"]


def answers(application, argument):
    return [answer_of(engine, application, argument) for engine in ("ferrule", "onnxruntime")]


def test_rapidocr(tmp_path):
    lines = [sentence for sentence in samples.SENTENCES if len(sentence) < 55]
    page = (samples.printed(lines, 240, 800).transpose(1, 2, 0) + 1) * 127.5
    Image.fromarray(page.astype(np.uint8)).save(tmp_path / "page.png")
    got, expected = answers("rapidocr", tmp_path / "page.png")
    assert got["text"] == expected["text"] == lines
    assert got["boxes"] == expected["boxes"]
    assert_allclose(got["scores"], expected["scores"], atol=1e-4)


def test_silero_vad():
    got, expected = answers("silero_vad", models.fetch("silero_vad", STORE) / "speech.npz")
    assert got == expected
    assert all(len(spans) > 0 for spans in got)


def test_fastembed(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    shutil.copyfile(models.fetch("all_minilm", STORE) / "model.onnx", folder / "model.onnx")
    for name in ("config", "special_tokens_map", "tokenizer", "tokenizer_config"):
        source = trained.from_hub("sentence-transformers/all-MiniLM-L6-v2", f"{name}.json")
        shutil.copyfile(source, folder / f"{name}.json")
    (folder / "sentences.txt").write_text("\n".join(samples.SENTENCES))
    got, expected = answers("fastembed", folder)
    assert np.shape(got) == (len(samples.SENTENCES), 384)
    assert_allclose(got, expected, atol=1e-5)


def write_files(folder):
    folder.mkdir()
    for number, contents in enumerate(samples.files()):
        (folder / str(number)).write_bytes(contents)
    return folder


def test_magika(tmp_path):
    got, expected = answers("magika", write_files(tmp_path / "files"))
    assert got["labels"] == expected["labels"]
    assert {"python", "txt", "png", "zip"} < set(got["labels"])
    assert_allclose(got["scores"], expected["scores"], atol=1e-4)


def test_magika_from_a_store_as_another_user_with_no_compiler_and_no_home():
    """Only root can become another user, who must be able to read the checkout."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        files = write_files(folder / "files")
        expected = answer_of("ferrule", "magika", files)
        command = Path(ferrule.__file__).parents[2] / "ferrule"
        subprocess.run([command, "cache", "export", folder / "first"], check=True)
        environment = {
            "FERRULE_PREBUILT_DIR": str((folder / "first").rename(folder / "store")),
            "PATH": "/nowhere",
            "PYTHONPATH": str(Path(ferrule.__file__).parents[1]),
        }
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        assert (
            answer_of("ferrule", "magika", files, env=environment, cwd=folder, **user) == expected
        )
