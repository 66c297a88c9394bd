"""Greedy generation from Optimum's merged decoders, fed as Optimum feeds them."""

import ferrule
import numpy as np
import onnxruntime
import pytest
from optimum_exports import exported
from tokenizers import Tokenizer

STEPS = 16


def first_cache(decoder):
    """Optimum's dummy, whose length of 1 differs from the other sizes of the same names."""
    pasts = [port for port in decoder.get_inputs() if port.name.startswith("past_key_values")]
    return {past.name: np.zeros((1, past.shape[1], 1, past.shape[3]), "f") for past in pasts}


def generate(encoder, decoder, source, prompt):
    feed = {"encoder_hidden_states": encoder.run(None, source)[0], **first_cache(decoder)}
    if "attention_mask" in source:
        feed["encoder_attention_mask"] = source["attention_mask"]
    wanted = {port.name for port in decoder.get_inputs()}
    tokens, fed = list(prompt), 0
    for step in range(STEPS):
        feed["input_ids"], feed["use_cache_branch"] = np.array([tokens[fed:]]), np.array([step > 0])
        feed["cache_position"], fed = np.arange(fed, len(tokens)), len(tokens)
        logits, *presents = decoder.run(None, {name: feed[name] for name in wanted})
        for port, value in zip(decoder.get_outputs()[1:], presents, strict=True):
            if step == 0 or ".decoder." in port.name:
                feed[port.name.replace("present", "past_key_values")] = value
        tokens.append(int(logits[0, -1].argmax()))
    return tokens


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
        assert generate(*ours, *request) == generate(*theirs, *request)
    assert len(list(tmp_path.glob("*.frl"))) == len(files)
