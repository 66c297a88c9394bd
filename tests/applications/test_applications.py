"""Real libraries on Ferrule, against themselves on ONNX Runtime. `make test-models` runs it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import models
import numpy as np
import pytest
import samples
import trained
from numpy.testing import assert_allclose
from PIL import Image

SCRIPT = Path(__file__).with_name("applications.py")
STORE = Path(os.environ.get("FERRULE_TEST_MODELS", ".cache/models"))


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path / "cache"))


def answer_of(engine, application, argument, script=SCRIPT, **options):
    words = [sys.executable, script, engine, application, argument]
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
