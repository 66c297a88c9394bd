"""Makes small models with random weights for libraries.py, in the exporter's environment.

usage: small_models.py FOLDER
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import torch
import transformers as hf
from optimum.exporters.onnx import onnx_export_from_model
from torch import nn

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "small", "model", "runs", "here"]
SIZES = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


def transformers_models(folder):
    shared = SIZES | {"intermediate_size": 24, "initializer_range": 0.4}
    t5 = hf.T5Config(50, 16, 8, 24, num_layers=1, num_heads=2, decoder_start_token_id=0)
    t5.tie_word_embeddings = False
    stack = {"layers": 1, "attention_heads": 2, "ffn_dim": 24}
    stacks = {f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in stack.items()}
    whisper = hf.WhisperConfig(
        50,
        d_model=16,
        init_std=0.4,
        decoder_start_token_id=1,
        begin_suppress_tokens=None,
        **TOKENS,
        **stacks,
    )
    llama = hf.LlamaConfig(**shared, num_key_value_heads=1)
    for name, model, task in [
        ("bert", hf.BertModel(hf.BertConfig(**shared)), "feature-extraction"),
        ("llama", hf.LlamaForCausalLM(llama), "text-generation-with-past"),
        ("t5", hf.T5ForConditionalGeneration(t5), "text2text-generation-with-past"),
        (
            "whisper",
            hf.WhisperForConditionalGeneration(whisper),
            "automatic-speech-recognition-with-past",
        ),
    ]:
        onnx_export_from_model(model.eval(), folder / name, task=task, do_validation=False)
    (folder / "vocab.txt").write_text("\n".join(WORDS))
    hf.BertTokenizerFast(str(folder / "vocab.txt")).save_pretrained(folder / "bert")


class FaceDetector(nn.Module):
    """Scores, boxes and five landmarks for two anchors at each of three strides, as SCRFD gives."""

    def __init__(self):
        super().__init__()
        self.heads = nn.ModuleList(nn.Conv2d(3, 30, stride, stride) for stride in (8, 16, 32))

    def forward(self, image):
        maps = [head(image).permute(0, 2, 3, 1).reshape(-1, 15) for head in self.heads]
        parts = [(m[:, :1].sigmoid(), m[:, 1:5].abs() + 1, m[:, 5:]) for m in maps]
        return tuple(level[kind] for kind in range(3) for level in parts)


class Voice(nn.Module):
    """Kokoro's interface: the length of the sound depends on the tokens and the speed."""

    def __init__(self):
        super().__init__()
        self.sounds = nn.Embedding(200, 256)

    def forward(self, tokens, style, speed):
        durations = ((tokens[0] % 3 + 2) / speed).round().long()
        return (self.sounds(tokens[0]) * style).repeat_interleave(durations, 0).sin().flatten()


def other_models(folder):
    def export(model, name, *inputs, **options):
        torch.onnx.export(model.eval(), inputs, folder / f"{name}.onnx", dynamo=False, **options)

    sides = {"input_names": ["image"], "dynamic_axes": {"image": {2: "h", 3: "w"}}}
    export(FaceDetector(), "detector", torch.rand(1, 3, 64, 64), **sides)
    embedder = nn.Sequential(nn.Conv2d(3, 4, 16, 16), nn.PReLU(4), nn.Flatten(), nn.Linear(196, 8))
    export(embedder, "embedder", torch.rand(1, 3, 112, 112))
    matte = nn.Sequential(
        nn.Conv2d(3, 4, 3, 2, 1),
        nn.ReLU(),
        nn.Upsample(scale_factor=2),
        nn.Conv2d(4, 1, 1),
        nn.Sigmoid(),
    )
    export(matte, "matte", torch.rand(1, 3, 320, 320))
    export(
        Voice(),
        "voice",
        torch.ones(1, 5, dtype=torch.int64),
        torch.rand(1, 256),
        torch.ones(1),
        input_names=["tokens", "style", "speed"],
        dynamic_axes={"tokens": {1: "length"}},
    )
    np.savez(folder / "voices.npz", plain=torch.rand(510, 1, 256).numpy())


def yolo(folder):
    """The layout is the library's own. Its norms are first fitted to noise, or all scores tie."""
    from ultralytics import YOLO

    layout = {
        "nc": 3,
        "backbone": [
            *([-1, 1, "Conv", [8, 3, 2]] for _ in range(3)),
            [-1, 1, "C2f", [16]],
            [-1, 1, "SPPF", [16, 5]],
        ],
        "head": [[[4], 1, "Detect", ["nc"]]],
    }
    (folder / "yolo.yaml").write_text(json.dumps(layout))
    model = YOLO(folder / "yolo.yaml", task="detect")
    for norm in model.model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = 1
    model.model.train()(torch.rand(2, 3, 64, 64))
    shutil.move(
        model.export(format="onnx", imgsz=64, dynamic=True, simplify=False), folder / "yolo.onnx"
    )


if __name__ == "__main__":
    for make in (transformers_models, other_models, yolo):
        torch.manual_seed(0)
        make(Path(sys.argv[1]))
