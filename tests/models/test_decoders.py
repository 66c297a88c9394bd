"""A trained language model: its greedy tokens, what narrow weights cost it, and its memory."""

import re
import subprocess
import sys
from pydoc_data.topics import topics

import ferrule
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from builder_exports import built
from optimum_exports import exported
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
HEAD_SIZE, CACHE_BYTES_A_TOKEN = 64, 30 * 2 * 3 * 64 * 4


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(NAME)


@pytest.fixture(scope="module")
def passages(tokenizer):
    """2,000 tokens of Python's manual."""
    titles = "execmodel", "objects", "exceptions", "naming"
    return [tokenizer.encode(" ".join(topics[title].split()) * 2)[:500] for title in titles]


def test_float32_gives_the_greedy_tokens_of_transformers(tokenizer):
    prompt = tokenizer.encode("Once upon a time, in a village by the sea,")
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    expected = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=64)
    for folder in exported(NAME, "text-generation"), built(NAME, "fp32"):
        tokens = ferrule.Generator(folder).generate(prompt, 64, temperature=0, stop=())
        assert [*prompt, *tokens] == expected[0].tolist()


def perplexity(session, passages):
    losses = []
    for passage in passages:
        ids = np.array([passage])
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        known["position_ids"] = np.arange(ids.size)[None]
        feed = {
            port.name: known.get(port.name, np.zeros((1, 3, 0, HEAD_SIZE), np.float32))
            for port in session.get_inputs()
        }
        logits = torch.from_numpy(session.run(["logits"], feed)[0][0, :-1])
        losses.append(torch.nn.functional.cross_entropy(logits, torch.tensor(passage[1:])))
    return float(np.exp(np.mean(losses)))


def with_all_logits(path):
    """The builder cuts them to the last token."""
    model = onnx.load(path)
    nodes = {node.name: node for node in model.graph.node}
    head = next(node for node in model.graph.node if node.output == ["logits"])
    head.input[0] = nodes["/lm_head/prune/Gather"].input[0]
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_param = "sequence_length"
    del model.graph.value_info[:]
    return model.SerializeToString()


def test_perplexity_with_4_bit_weights(passages):
    model = with_all_logits(built(NAME, "int4") / "model.onnx")
    ours, theirs = (perplexity(e.InferenceSession(model), passages) for e in (ferrule, onnxruntime))
    options = ferrule.SessionOptions()
    options.add_session_config_entry("ferrule.weights", "int4")
    single = exported(NAME, "text-generation") / "model.onnx"
    narrowed = perplexity(ferrule.InferenceSession(single, options), passages)
    print(f"the builder's file: {ours:.2f}, in ONNX Runtime {theirs:.2f}; narrowed: {narrowed:.2f}")
    assert ours == pytest.approx(theirs, rel=0.01)
    assert narrowed <= theirs


GENERATE = """import ferrule, sys
list(ferrule.Generator(sys.argv[1]).generate(range(100, 1124), 32, stop=()))
print(open("/proc/self/status").read())"""


@pytest.mark.parametrize("precision", ["int4", "fp32"])
def test_memory_is_the_weights_and_the_cache_in_use(precision):
    folder = built(NAME, precision)
    ferrule.Generator(folder)
    status = subprocess.check_output([sys.executable, "-c", GENERATE, folder], text=True)
    peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024
    needed = (folder / "model.onnx.data").stat().st_size + 1056 * CACHE_BYTES_A_TOKEN
    print(f"{peak / 1e6:.0f} MB, of which {needed / 1e6:.0f} are weights and cache")
    assert peak <= needed + 100e6
