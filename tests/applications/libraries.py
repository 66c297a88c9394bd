"""Runs libraries on the models of small_models.py, and prints their answers as JSON.

usage: [python -m ferrule] libraries.py FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from applications import count_runs

IDS = torch.tensor([[1, 7, 30, 9, 4], [0, 0, 1, 22, 5]])
TEXT = {"input_ids": IDS, "attention_mask": (IDS != 0).long()}
PICTURE = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)


def optimum_features(folder):
    from optimum.onnxruntime import ORTModelForFeatureExtraction

    models = (
        ORTModelForFeatureExtraction.from_pretrained(folder / "bert", use_io_binding=binds)
        for binds in (False, True)
    )
    return [model(**TEXT).last_hidden_state for model in models]


def generated(model_class, folder, **inputs):
    """Tokens and logits: greedily, and then by beam search with bound buffers."""
    options = {
        "min_new_tokens": 6,
        "max_new_tokens": 6,
        "output_logits": True,
        "return_dict_in_generate": True,
    }
    for beams in (1, 2):
        model = model_class.from_pretrained(folder, use_io_binding=beams > 1)
        result = model.generate(**inputs, **options, num_beams=beams)
        yield result["sequences"]
        yield torch.stack(result["logits"])


def optimum_causal(folder):
    from optimum.onnxruntime import ORTModelForCausalLM

    return generated(ORTModelForCausalLM, folder / "llama", **TEXT)


def optimum_seq2seq(folder):
    from optimum.onnxruntime import ORTModelForSeq2SeqLM

    return generated(ORTModelForSeq2SeqLM, folder / "t5", **TEXT)


def optimum_speech(folder):
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq

    sound = torch.randn(1, 80, 3000, generator=torch.Generator().manual_seed(0)) / 9
    return generated(ORTModelForSpeechSeq2Seq, folder / "whisper", input_features=sound)


def sentence_transformers(folder):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(folder / "bert"), backend="onnx")
    return [model.encode(["a small model runs here", "here", "a model"], batch_size=2)]


def insightface(folder):
    from insightface.model_zoo import get_model

    detector, embedder = (
        get_model(str(folder / f"{name}.onnx")) for name in ("detector", "embedder")
    )
    detector.prepare(-1, input_size=(128, 96), det_thresh=0.6)
    return [*detector.detect(PICTURE), embedder.get_feat(PICTURE)]


def rembg(folder):
    from rembg import new_session, remove

    session = new_session("u2net_custom", model_path=str(folder / "matte.onnx"))
    return [remove(PICTURE, session=session)]


def kokoro_onnx(folder):
    from kokoro_onnx import Kokoro

    session = onnxruntime.InferenceSession(str(folder / "voice.onnx"))
    speaker = Kokoro.from_session(session, str(folder / "voices.npz"))
    return [speaker.create("Good morning.", "plain", speed)[0] for speed in (1.0, 0.7)]


def ultralytics(folder):
    from ultralytics import YOLO

    model = YOLO(folder / "yolo.onnx", task="detect")
    return [
        model(PICTURE, imgsz=size, conf=1e-4, max_det=5, verbose=False)[0].boxes.data
        for size in (64, 96)
    ]


LIBRARIES = [
    optimum_features,
    optimum_causal,
    optimum_seq2seq,
    optimum_speech,
    sentence_transformers,
    insightface,
    rembg,
    kokoro_onnx,
    ultralytics,
]


def main(folder):
    session, answers = onnxruntime.InferenceSession, {}
    runs, bound_runs = count_runs(session), count_runs(session, "run_with_iobinding")
    for library in LIBRARIES:
        before = len(runs + bound_runs)
        arrays = [array.tolist() for array in library(Path(folder))]
        answers[library.__name__] = {"arrays": arrays, "runs": len(runs + bound_runs) - before}
    loaded = "onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()
    engine = session.__module__.split(".")[0]
    print(json.dumps({"answers": answers, "engine": engine, "onnxruntime_loaded": loaded}))


if __name__ == "__main__":
    main(*sys.argv[1:])
