"""Greedy generation from Optimum's merged decoders, fed as Optimum feeds them."""

import ferrule
import numpy as np
import onnxruntime
import pytest
from encoder_decoder import generate
from optimum_exports import exported
from tokenizers import Tokenizer

STEPS = 16


def t5_requests(folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    for text in "The house is wonderful.", "We would like a table for four, near the window.":
        ids = np.array([tokenizer.encode(f"translate English to German: {text}").ids])
        yield {"input_ids": ids, "attention_mask": np.ones_like(ids)}, [0]


def whisper_requests(folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    words = "<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"
    for length in 1, 4:
        features = np.random.default_rng(length).normal(0, 0.5, (1, 80, 3000)).astype("f")
        yield {"input_features": features}, [tokenizer.token_to_id(w) for w in words[:length]]


@pytest.mark.parametrize(
    ("name", "task", "requests"),
    [
        ("google-t5/t5-small", "text2text-generation", t5_requests),
        ("openai/whisper-tiny", "automatic-speech-recognition", whisper_requests),
    ],
    ids=["t5", "whisper"],
)
def test_the_tokens_are_onnx_runtimes_from_one_compile(name, task, requests, tmp_path, monkeypatch):
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path))
    folder = exported(name, task)
    files = folder / "encoder_model.onnx", folder / "decoder_model_merged.onnx"
    ours, theirs = ([e.InferenceSession(str(f)) for f in files] for e in (ferrule, onnxruntime))
    for request in requests(folder):
        assert generate(*ours, *request, STEPS) == generate(*theirs, *request, STEPS)
    assert len(list(tmp_path.glob("*.frl"))) == len(files)
