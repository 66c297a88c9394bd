"""ferrule.Generator on token ids, against a loop on ONNX Runtime."""

import functools
import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ferrule
import language_models as models
import numpy as np
import onnx
import pytest
from language_models import CONTEXT, START, VOCABULARY, Reference, penalized, tokens
from onnx_models import parse
from standalone import call

ROOT = Path(__file__).parents[2]
DECODERS = ["optimum", "builder", "hybrid", "uncached"]
every_layout = pytest.mark.parametrize("layout", [*DECODERS, "encoder_decoder"])


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return functools.cache(lambda name: getattr(models, name)(tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="module")
def opened(folder_of):
    @functools.cache
    def open_both(layout):
        return ferrule.Generator(folder_of(layout)), Reference(folder_of(layout))

    return open_both


@pytest.fixture
def copy_of(folder_of, tmp_path):
    return lambda layout: Path(shutil.copytree(folder_of(layout), tmp_path / layout))


def configure(path, **settings):
    config = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(config | settings, indent=1))


def reusable(generator, prompt):
    packed = np.int32(prompt).tobytes()
    return max(ferrule._native.reusable_tokens(idle, packed) for idle in generator._idle)


@every_layout
def test_greedy_tokens_after_prompts_on_both_sides_of_a_chunk(opened, layout):
    generator, reference = opened(layout)
    assert (generator.vocabulary_size, generator.context_length) == (VOCABULARY, CONTEXT)
    for length in 1, 2, 37, 264, 265, 540:
        expected = reference.greedy(tokens(length), 8)
        assert list(generator.generate(tokens(length), 8)) == expected
    assert len(set(reference.greedy(tokens(37), 8))) > 2, "the model would hide a stale cache"


@every_layout
def test_a_used_cache_gives_the_tokens_of_a_fresh_one(opened, layout):
    generator, reference = opened(layout)
    first = tokens(30)
    continued = first + reference.greedy(first, 6) + tokens(5)
    diverging = first[:12] + tokens(280)
    for prompt in first, continued, continued, first[:20], diverging, first[:1], first[1:], first:
        assert list(generator.generate(prompt, 6)) == reference.greedy(prompt, 6)


@pytest.mark.parametrize(("layout", "rewound"), [("optimum", 12), ("builder", 12), ("hybrid", 0)])
def test_a_shared_prefix_is_not_computed_again(folder_of, layout, rewound):
    generator, prompt = ferrule.Generator(folder_of(layout)), tokens(30)
    answer = list(generator.generate(prompt, 6))
    assert reusable(generator, prompt + answer + tokens(3)) == 35
    assert reusable(generator, prompt[:12] + tokens(40)) == rewound


@every_layout
def test_calls_that_are_under_way_have_caches_of_their_own(opened, layout):
    generator, reference = opened(layout)
    prompts = [tokens(10) + tokens(length) for length in range(1, 7)]
    expected = [reference.greedy(prompt, 10) for prompt in prompts]
    in_turns = zip(*(generator.generate(prompt, 10) for prompt in prompts), strict=True)
    assert np.transpose(list(in_turns)).tolist() == expected
    with ThreadPoolExecutor(3) as pool:
        answers = pool.map(lambda prompt: list(generator.generate(prompt, 10)), prompts * 4)
        assert list(answers) == expected * 4


@every_layout
def test_a_cache_is_sound_after_ctrl_c(folder_of, opened, layout):
    generator, (_, reference) = ferrule.Generator(folder_of(layout)), opened(layout)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)

    def generate_for_ever(prompts):
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
        while True:
            prompts.append(tokens(10) + tokens(530, len(prompts)))
            list(generator.generate(prompts[-1], 4))

    try:
        for _ in range(4):
            prompts = [tokens(10)]
            with pytest.raises(KeyboardInterrupt):
                generate_for_ever(prompts)
            assert list(generator.generate(prompts[-1], 3)) == reference.greedy(prompts[-1], 3)
    finally:
        signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("layout", DECODERS)
def test_the_text_ends_with_the_context(opened, layout):
    generator, reference = opened(layout)
    for room in 3, 0:
        prompt = tokens(CONTEXT - room)
        assert list(generator.generate(prompt)) == reference.greedy(prompt, room + 1)
    with pytest.raises(ferrule.LimitExceeded, match=f"{CONTEXT + 1} tokens.*context is {CONTEXT}"):
        generator.generate(tokens(CONTEXT + 1))


def test_stop_tokens_come_from_the_call_or_the_folder(opened, copy_of):
    generator, reference = opened("optimum")
    prompt = tokens(37)
    expected = reference.greedy(prompt, 8)
    stop = expected[-1]
    stopped = expected[: expected.index(stop)]
    assert list(generator.generate(np.array(prompt), 8, stop={np.int8(-1), stop})) == stopped
    assert list(generator.generate(prompt, 0)) == []
    folder = copy_of("optimum")
    configure(folder / "config.json", eos_token_id=expected[0])
    configure(folder / "generation_config.json", eos_token_id=[999, stop])
    generator = ferrule.Generator(folder)
    assert list(generator.generate(prompt, 8)) == stopped
    assert list(generator.generate(prompt, 8, stop=[])) == expected


def test_a_forced_first_token_as_in_bart(opened, copy_of):
    folder, (_, reference) = copy_of("encoder_decoder"), opened("encoder_decoder")
    settings = {"decoder_start_token_id": None, "bos_token_id": START, "forced_bos_token_id": 7}
    configure(folder / "config.json", **settings)
    expected = reference.greedy(tokens(9), 8, answer=[7])
    assert list(ferrule.Generator(folder).generate(tokens(9), 8)) == expected


def test_a_model_that_encodes_long_texts_another_way(tmp_path):
    folder = models.builder(tmp_path, short_context=300, original_max_position_embeddings=300)
    generator, reference, text = ferrule.Generator(folder), Reference(folder), tokens(600)
    for prompt in text[:100], text, text[:297], text[:20] + tokens(400), text[:300], text[:200]:
        assert list(generator.generate(prompt, 8)) == reference.greedy(prompt, 8)


# ---- Sampling.


def probabilities(logits, prompt, temperature, top_k, top_p=1, repetition_penalty=1):
    scores = penalized(logits.astype("f8"), prompt, repetition_penalty) / temperature
    order = np.argsort(-scores)[: top_k or None]
    shares = np.exp(scores[order]) / np.exp(scores[order]).sum()
    result = np.zeros(logits.size)
    result[order] = shares * (np.cumsum(shares) - shares < top_p)
    return result / result.sum()


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 0.7, "top_k": 0},
        {"temperature": 2, "top_k": 5},
        {"temperature": 0.8, "top_k": 0, "top_p": 0.5},
        {"temperature": 1.5, "top_k": 20, "top_p": 0.6, "repetition_penalty": 1.4},
    ],
)
def test_draws_follow_the_distribution(opened, settings):
    generator, reference = opened("builder")
    prompt, draws = tokens(120), 4000
    expected = draws * probabilities(reference.logits(prompt), prompt, **settings)
    drawn = [next(generator.generate(prompt, seed=seed, **settings)) for seed in range(draws)]
    counts = np.bincount(drawn, minlength=VOCABULARY)
    assert not counts[expected == 0].any()
    assert (abs(counts - expected) < 4.5 * np.sqrt(expected) + 2).all()


@pytest.mark.parametrize("layout", ["optimum", "encoder_decoder"])
def test_the_penalty_counts_the_decoders_tokens(opened, layout):
    generator, reference = opened(layout)
    expected = reference.greedy(tokens(90), 30, penalty=1.7)
    assert expected != reference.greedy(tokens(90), 30)
    assert list(generator.generate(tokens(90), 30, repetition_penalty=1.7)) == expected


def test_seeds_and_the_folders_own_settings(opened, copy_of):
    generator, reference = opened("optimum")
    prompt, settings = tokens(9), {"temperature": 1.5, "top_k": 30, "top_p": 0.9}

    def drawn(**more):
        return list(generator.generate(prompt, 20, **settings | more))

    assert drawn(seed=1) == drawn(seed=np.int64(1)) != drawn(seed=2)
    assert drawn() != drawn()
    greedy = reference.greedy(prompt, 20)
    assert drawn(top_k=1) == drawn(top_p=0) == drawn(temperature=1e-300) == greedy
    folder = copy_of("optimum")
    configure(folder / "generation_config.json", **settings)
    assert list(ferrule.Generator(folder).generate(prompt, 20)) == greedy
    configure(folder / "generation_config.json", do_sample=True)
    assert list(ferrule.Generator(folder).generate(prompt, 20, seed=1)) == drawn(seed=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ids": []}, "no tokens"),
        ({"ids": [1, VOCABULARY]}, f"token 1 of the prompt is {VOCABULARY}"),
        ({"ids": [-1]}, "is -1"),
        ({"ids": "text"}, "ids must be"),
        ({"ids": np.ones((1, 3), int)}, "ids must be"),
        ({"ids": [2**40]}, "ids must be"),
        ({"stop": ["\n"]}, "stop must be"),
        ({"max_tokens": -1}, "max_tokens"),
        ({"max_tokens": 2.5}, "max_tokens"),
        ({"temperature": float("nan")}, "temperature"),
        ({"temperature": "0.5"}, "temperature"),
        ({"top_k": -1}, "top_k"),
        ({"top_k": 0.9}, "top_k"),
        ({"top_p": 1.5}, "top_p"),
        ({"repetition_penalty": 0}, "repetition_penalty"),
        ({"seed": "x"}, "seed"),
    ],
)
def test_a_bad_argument_is_named_at_once(opened, arguments, message):
    with pytest.raises(ferrule.InvalidArgument, match=message):
        opened("optimum")[0].generate(**{"ids": [1]} | arguments)


# ---- Folders.


def test_variants_and_configurations_from_windows(opened, copy_of):
    folder, expected = copy_of("optimum"), opened("optimum")[1].greedy([1, 2], 4)
    config = folder / "config.json"
    config.write_text(config.read_text(), encoding="utf-8-sig", newline="\r\n")
    (folder / "onnx").mkdir()
    variant = (folder / "model.onnx").rename(folder / "onnx/model_q4.onnx")
    assert list(ferrule.Generator(folder).generate([1, 2], 4)) == expected
    (folder / "onnx/model_fp16.onnx").touch()
    with pytest.raises(ferrule.InvalidArgument, match=r"several.*model_fp16.onnx.*model_q4.onnx"):
        ferrule.Generator(folder)
    generator = ferrule.Generator(variant)
    assert generator.folder.samefile(folder)
    assert list(generator.generate([1, 2], 4)) == expected


@pytest.mark.parametrize(
    ("layout", "name", "contents", "message"),
    [
        ("optimum", "config.json", None, "neither genai_config.json nor config.json"),
        ("optimum", "model.onnx", None, "has no model.onnx"),
        ("optimum", "model.onnx", "version https://git-lfs", "model.onnx"),
        ("optimum", "config.json", '{"a":\n', "config.json.* line 2"),
        ("optimum", "generation_config.json", "[]", "generation_config.json.* not a JSON object"),
        ("optimum", "generation_config.json", '{"eos_token_id": ["x"]}', '"eos_token_id" is not'),
        ("builder", "model.onnx", None, "model.onnx"),
        ("builder", "genai_config.json", "{}", "model.decoder.filename"),
        ("encoder_decoder", "encoder_model.onnx", None, "encoder_model.onnx"),
    ],
)
def test_a_missing_or_damaged_file_is_named(copy_of, layout, name, contents, message):
    folder = copy_of(layout)
    if contents is None:
        (folder / name).unlink()
    else:
        (folder / name).write_text(contents)
    with pytest.raises(ferrule.Error, match=message):
        ferrule.Generator(folder)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("g (float[1, 3] pixels) => (logits) { logits = Neg(pixels) }", "does not take token ids"),
        ("g (int64[b, n] input_ids) => (y) { y = Neg(input_ids) }", 'no output "logits"'),
        (
            "g (int64[b, n] input_ids, float[9] x) => (logits) { logits = Gather(x, input_ids) }",
            'its input "x"',
        ),
    ],
)
def test_an_unknown_layout_is_refused(copy_of, graph, message):
    folder = copy_of("optimum")
    onnx.save(parse(graph), folder / "model.onnx")
    with pytest.raises(ferrule.Unsupported, match=f"unknown layout.*{message}"):
        ferrule.Generator(folder)


def test_the_c_example(program, folder_of, opened, tmp_path):
    built, example = program.parent, tmp_path / "generate"
    flags = f"-I{ROOT}/include", f"-L{built}", f"-Wl,-rpath,{built}", "-lferrule"
    call("cc", "-std=c11", "-Wall", "-Werror", ROOT / "examples/generate.c", *flags, "-o", example)
    printed = call(example, folder_of("builder"), "8", *map(str, tokens(5)))
    assert list(map(int, printed.split())) == opened("builder")[1].greedy(tokens(5), 8)
