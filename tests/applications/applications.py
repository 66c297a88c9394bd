"""Runs a library that uses onnxruntime, as its own documents do, and prints its answer as JSON.

usage: applications.py {onnxruntime,ferrule} APPLICATION [ARGUMENT]
"""

import json
import sys
from pathlib import Path


def rapidocr(page):
    from rapidocr import RapidOCR

    result = RapidOCR()(page)
    return {"text": result.txts, "boxes": result.boxes.tolist(), "scores": result.scores}


def silero_vad(speech):
    import numpy as np
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model, sounds = load_silero_vad(onnx=True), np.load(speech)
    return [
        get_speech_timestamps(torch.from_numpy(sounds[f"at_{rate}"]), model, sampling_rate=rate)
        for rate in (16000, 8000)
    ]


def fastembed(folder):
    from fastembed import TextEmbedding

    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = TextEmbedding(name, specific_model_path=folder, cache_dir=folder)
    sentences = Path(folder, "sentences.txt").read_text().splitlines()
    return [vector.tolist() for vector in model.embed(sentences, batch_size=3)]


def magika(folder):
    from magika import Magika

    results = Magika().identify_paths(sorted(Path(folder).iterdir()))
    return {"labels": [r.output.label for r in results], "scores": [r.score for r in results]}


def count_runs(session_class, method="run"):
    runs, run = [], getattr(session_class, method)

    def counted(*args, **kwargs):
        runs.append(None)
        return run(*args, **kwargs)

    setattr(session_class, method, counted)
    return runs


def main(engine, application, argument):
    runs = []
    if engine == "ferrule":
        import ferrule

        ferrule.patch_onnxruntime()
        runs = count_runs(ferrule.InferenceSession)
    answer = globals()[application](argument)
    loaded = "onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()
    print(json.dumps({"answer": answer, "ferrule_runs": len(runs), "onnxruntime_loaded": loaded}))


if __name__ == "__main__":
    main(*sys.argv[1:])
