"""Trained models against ONNX Runtime. `make test-models` runs these, and fetches the models."""

import json
import subprocess
from pathlib import Path

import ferrule
import numpy as np
import onnx
import onnxruntime
import pytest
from stored import COMMAND, TOLERANCE, assert_same, compile_to, error, folder_of


def feeds_of(name):
    feeds = [dict(np.load(path)) for path in sorted(folder_of(name).glob("inputs_*.npz"))]
    assert len(feeds) > 1
    return feeds


def open_with(engine, name):
    return engine.InferenceSession(str(folder_of(name) / "model.onnx"))


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def compile_once(tmp_path):
    """Compiles with the command and no flags. An artifact cannot compile again."""
    return lambda name: ferrule.InferenceSession(str(compile_to(tmp_path / f"{name}.frl", name)))


@pytest.mark.parametrize(
    "name",
    [
        "all_minilm",
        "timm_resnet18",
        "hf_resnet50",
        "magika",
        "ocr_detector",
        "ocr_classifier",
        "ocr_recognizer",
        "piper",
    ],
)
def test_outputs_match_at_several_sizes(name, compile_once):
    ours, theirs = compile_once(name), open_with(onnxruntime, name)
    for feed in feeds_of(name):
        assert_same(ours.run(None, feed), theirs.run(None, feed))


def test_open_sizes_fuse_as_fixed_ones_do(tmp_path):
    def fusions(*flags):
        artifact = compile_to(tmp_path / "minilm.frl", "all_minilm", *flags)
        report = json.loads(subprocess.check_output([COMMAND, "inspect", artifact, "--json"]))
        # At a fixed length, the view of the table of positions is a constant.
        return [step["operators"].replace(" strided", "") for step in report["steps"]]

    found = fusions()
    assert found == fusions(*(f"--shape={name}=3x50" for name in feeds_of("all_minilm")[0]))
    assert found.count("attention") == 6


@pytest.mark.parametrize("name", ["magika", "ocr_classifier"])
def test_unlikely_classes_match_too(name, compile_once):
    """These models are so sure that a wrong logit would hardly move the probabilities."""
    sessions = compile_once(name), open_with(onnxruntime, name)
    for feed in feeds_of(name):
        got, expected = (np.log(session.run(None, feed)[0] + 1e-20) for session in sessions)
        assert error(got, expected) <= TOLERANCE


@pytest.mark.parametrize("name", ["all_minilm_int8", "all_minilm_qdq"])
def test_quantized_minilm_is_within_quantization_noise(name, compile_once):
    """The noise is how far ONNX Runtime's quantised result lies from the float model's."""
    sessions = (
        compile_once(name),
        open_with(onnxruntime, name),
        open_with(onnxruntime, "all_minilm"),
    )
    for feed in feeds_of(name):
        got, expected, exact = (session.run(None, feed)[0] for session in sessions)
        noise = error(expected, exact)
        assert error(got, expected) <= noise
        assert error(got, exact) <= 1.25 * noise


def test_quantized_resnet_is_within_quantization_noise(compile_once):
    """ONNX Runtime is held to its exact kernels: its usual ones saturate without VNNI."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    path = str(folder_of("hf_resnet50_qdq") / "model.onnx")
    sessions = (
        compile_once("hf_resnet50_qdq"),
        onnxruntime.InferenceSession(path, options),
        open_with(onnxruntime, "hf_resnet50"),
    )
    for feed in feeds_of("hf_resnet50_qdq"):
        got, expected, exact = (session.run(None, feed)[0] for session in sessions)
        assert error(got, expected) <= 0.5 * error(expected, exact)


def first_layer_of(name):
    model = onnx.load(folder_of(name) / "model.onnx")
    model.graph.output[0].name = "/encoder/layer.0/output/LayerNorm/Add_1_output_0"
    return model.SerializeToString()


@pytest.mark.parametrize("name", ["all_minilm_int8", "all_minilm_qdq"])
def test_one_quantized_layer_is_far_within_the_noise(name):
    """Over six layers, one value that rounds the other way grows into half of the noise."""
    engines = [(ferrule, name), (onnxruntime, name), (onnxruntime, "all_minilm")]
    sessions = [engine.InferenceSession(first_layer_of(model)) for engine, model in engines]
    for feed in feeds_of(name):
        got, expected, exact = (session.run(None, feed)[0] for session in sessions)
        assert error(got, expected) <= 0.2 * error(expected, exact)


def stream_speech(session, sounds, rate):
    """The probability of speech in each 32 ms, and the last state."""
    step, context = 512 * rate.item() // 16000, 64 * rate.item() // 16000
    state, probabilities = np.zeros((2, len(sounds), 128), np.float32), []
    for start in range(context, sounds.shape[1] - step, step):
        chunk = np.ascontiguousarray(sounds[:, start - context : start + step])
        probability, state = session.run(None, {"input": chunk, "state": state, "sr": rate})
        probabilities.append(probability)
    return np.concatenate(probabilities, axis=1), state


def test_silero_vad_streams_from_one_artifact(compile_once):
    ours, theirs = compile_once("silero_vad"), open_with(onnxruntime, "silero_vad")
    speech = np.load(folder_of("silero_vad") / "speech.npz")
    for rate, batch in [(16000, 1), (8000, 1), (16000, 5), (8000, 2)]:
        sounds = np.stack([np.roll(speech[f"at_{rate}"], 999 * k) for k in range(batch)])
        expected = stream_speech(theirs, sounds, np.array(rate))
        assert expected[0].min() < 0.1 < 0.9 < expected[0].max()
        assert_same(stream_speech(ours, sounds, np.array(rate)), expected)
        assert_same(stream_speech(ours, sounds, np.array([rate])), expected)


def generate(session, prompt, count):
    """Greedy tokens, and the logits that chose them."""
    feed, tokens, scores = dict(prompt), [], []
    for _ in range(count):
        logits, *present = session.run(None, feed)
        scores.append(logits[0, -1])
        tokens.append(int(scores[-1].argmax()))
        length = present[0].shape[2]
        feed |= zip([name for name in prompt if name.startswith("past.")], present, strict=True)
        feed["input_ids"], feed["position_ids"] = np.array([tokens[-1:]]), np.array([[length]])
        feed["attention_mask"] = np.ones((1, length + 1), np.int64)
    return tokens, scores


def test_distilgpt2_generates_with_its_cache(compile_once):
    prompt = feeds_of("distilgpt2")[0]
    tokens, scores = generate(compile_once("distilgpt2"), prompt, 20)
    expected_tokens, expected_scores = generate(open_with(onnxruntime, "distilgpt2"), prompt, 20)
    assert tokens == expected_tokens
    assert_same(scores, expected_scores)


def private_memory():
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["RssAnon"].split()[0]) * 1024


def test_a_stream_of_lengths_compiles_once_and_memory_stays(monkeypatch):
    """MiniLM has 512 positions, so the 1,000 shapes are 500 lengths at two batch sizes."""
    random = np.random.default_rng(0)

    def feed_of(shape):
        ids = random.integers(1000, 30000, shape)
        return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}

    longest, streaming = open_with(ferrule, "all_minilm"), open_with(ferrule, "all_minilm")
    monkeypatch.setenv("FERRULE_CC", "false")
    start = private_memory()
    longest.run(None, feed_of((2, 500)))
    needed = private_memory() - start

    start, kept = private_memory(), []
    for k, shape in enumerate((batch, length) for length in range(1, 501) for batch in (1, 2)):
        feed = feed_of(shape)
        outputs = streaming.run(None, feed)
        if k % 199 == 0:
            kept.append((feed, outputs))
    held = sum(outputs[0].nbytes for _, outputs in kept)
    assert private_memory() - start - held <= 1.25 * needed + 2**23

    reference = open_with(onnxruntime, "all_minilm")
    for feed, outputs in kept:
        assert_same(outputs, reference.run(None, feed))
