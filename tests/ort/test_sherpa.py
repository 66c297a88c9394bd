"""sherpa-onnx's own program speaks with a Piper voice, on the library that it ships and on ours."""

# ruff: noqa: RUF001 (phonetic letters)

import json
import shutil
import sysconfig
import wave
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
LEXICON = {
    "hello": "həlˈoʊ",
    "world": "wˈɜːld",
    "this": "ðˈɪs",
    "is": "ɪz",
    "compiled": "kəmpˈaɪld",
}


def write_voice(folder):
    """sherpa-onnx reads a voice's settings from the model's metadata."""
    config = json.loads(Path(hf_hub_download("rhasspy/piper-voices", f"{VOICE}.json")).read_text())
    model = onnx.load(hf_hub_download("rhasspy/piper-voices", VOICE))
    settings = {
        "model_type": "vits",
        "comment": "piper",
        "language": "English",
        "voice": config["espeak"]["voice"],
        "has_espeak": "1",
        "n_speakers": str(config["num_speakers"]),
        "sample_rate": str(config["audio"]["sample_rate"]),
    }
    onnx.helper.set_model_props(model, settings)
    onnx.save(model, folder / "voice.onnx")
    tokens = (f"{sign} {ids[0]}\n" for sign, ids in config["phoneme_id_map"].items())
    (folder / "tokens.txt").write_text("".join(tokens))
    words = (f"{word} {' '.join(signs)}\n" for word, signs in LEXICON.items())
    (folder / "lexicon.txt").write_text("".join(words))


def test_a_piper_voice_sounds_the_same(run, build, tmp_path):
    write_voice(tmp_path)
    installed = Path(sysconfig.get_path("scripts")) / "sherpa-onnx-offline-tts"

    def speak(program, **variables):
        files = ["model=voice.onnx", "tokens=tokens.txt", "lexicon=lexicon.txt"]
        flags = [f"--vits-{flag}" for flag in [*files, "noise-scale=0", "noise-scale-w=0"]]
        text = "Hello world. This world is compiled."
        run(program, *flags, "--output-filename=out.wav", text, **variables)
        with wave.open(str(tmp_path / "out.wav")) as sound:
            return np.frombuffer(sound.readframes(sound.getnframes()), np.int16).astype(int)

    expected = speak(installed)
    assert len(expected) > 22050
    assert np.abs(expected).max() > 3000

    # The program's RPATH comes before LD_LIBRARY_PATH, but finds nothing from another folder.
    moved = speak(shutil.copy(installed, tmp_path), LD_LIBRARY_PATH=build / "onnxruntime")
    np.testing.assert_allclose(moved, expected, rtol=0, atol=4)
    assert any((tmp_path / "cache").iterdir()), "Ferrule compiled nothing"

    preloaded = speak(installed, LD_PRELOAD=build / "onnxruntime/libonnxruntime.so.1")
    np.testing.assert_array_equal(preloaded, moved)
