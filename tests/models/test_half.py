"""A language model that ONNX Runtime's own tool converted to float16."""

import ferrule
import numpy as np
import onnx
import onnxruntime
from onnxruntime.transformers.float16 import convert_float_to_float16
from optimum_exports import exported
from stored import error
from tokenizers import Tokenizer

TEXT = "The capital of France is Paris. It lies on the Seine, and is known for its museums and"


def logits(engine, path, ids):
    session = engine.InferenceSession(str(path))
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    feed["position_ids"] = np.arange(ids.size)[None]
    for past in session.get_inputs():
        if past.name not in feed:
            feed[past.name] = np.zeros((1, past.shape[1], 0, past.shape[3]), np.float32)
    return session.run(["logits"], feed)[0]


def test_smollm2_is_as_close_to_float32_as_onnx_runtime_is(tmp_path, monkeypatch):
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path / "cache"))
    folder = exported("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation")
    single, half = folder / "model.onnx", tmp_path / "half.onnx"
    onnx.save(convert_float_to_float16(onnx.load(single), keep_io_types=True), half)
    ids = np.array([Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT).ids])

    exact = logits(onnxruntime, single, ids)
    ours, theirs = (error(logits(engine, half, ids), exact) for engine in (ferrule, onnxruntime))
    assert ours <= 2 * theirs
