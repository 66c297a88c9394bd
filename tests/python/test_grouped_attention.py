"""GroupQueryAttention beside ONNX Runtime's, over a prompt and the steps after it."""

import ferrule
import numpy as np
import pytest
from onnx_models import assert_same, noise, open_model, peer_of, session_with

HEADS, KEY_HEADS, WIDTH = 6, 2, 32
ANGLES = np.outer(np.arange(512), 0.7 ** np.arange(WIDTH // 2))
CONSTANTS = {
    "cos": np.float32(np.cos(ANGLES)),
    "sin": np.float32(np.sin(ANGLES)),
    "sinks": noise(HEADS),
}
SEPARATE = "q, k, v, past_k, past_v, last, total"
FORMS = [
    ("", SEPARATE),
    (", do_rotary=1, scale=0.3", 'qkv, "", "", past_k, past_v, last, total, cos, sin'),
    (", do_rotary=1, rotary_interleaved=1, local_window_size=37", f"{SEPARATE}, cos, sin"),
    (", softcap=2.0", f'{SEPARATE}, "", "", "", "", sinks'),
    (", smooth_softmax=1", f'{SEPARATE}, "", "", "", bias'),
]


def feed_of(past, lengths, tokens, dtype=np.float32):
    """`lengths` counts each row's tokens, with the new ones."""
    batch, total = len(lengths), max(lengths)
    widths = {"q": HEADS, "k": KEY_HEADS, "v": KEY_HEADS, "qkv": HEADS + 2 * KEY_HEADS}
    random = np.random.default_rng([total, tokens])
    feed = {name: random.normal(size=(batch, tokens, n * WIDTH)) for name, n in widths.items()}
    feed |= {"bias": random.normal(size=(batch, 1, tokens, total))}
    feed |= {"past_k": past[0], "past_v": past[1]}
    sizes = {"last": np.int32(lengths) - 1, "total": np.array(total, np.int32)}
    return {name: value.astype(dtype, copy=False) for name, value in feed.items()} | sizes


def empty_cache(batch, room, dtype=np.float32):
    return [np.zeros((batch, KEY_HEADS, room, WIDTH), dtype) for _ in "kv"]


def model_of(forms, dtype=np.float32):
    sizes = f"num_heads={HEADS}, kv_num_heads={KEY_HEADS}"
    outputs = [f"y{i}, k{i}, v{i}" for i in range(len(forms))]
    body = " ".join(
        f"{names} = com.microsoft.GroupQueryAttention<{sizes}{attributes}>({operands})"
        for names, (attributes, operands) in zip(outputs, forms, strict=True)
    )
    constants = {name: value.astype(dtype) for name, value in CONSTANTS.items() if name in body}
    feed = feed_of(empty_cache(1, 0), [1], 1, dtype)
    model = open_model(body, feed, ", ".join(outputs), **constants)
    for port in model.graph.input:
        sizes = port.type.tensor_type.shape.dim
        if port.name == "last":
            sizes[0].Clear()
        elif port.name not in ("bias", "total"):
            sizes[-1].dim_value = feed[port.name].shape[-1]
        if port.name.startswith("past"):
            sizes[1].dim_value = KEY_HEADS
    model.opset_import.add(domain="com.microsoft", version=1)
    return model


def follow(model, batch, steps, dtype=np.float32, room=0, **entries):
    """Each step is the rows' lengths and a number of new tokens. Both get the peer's past."""
    session, peer = session_with(model, **entries), peer_of(model)
    past = empty_cache(batch, room, dtype)
    for lengths, tokens in steps:
        feed = feed_of(past, lengths, tokens, dtype)
        outputs, expected = session.run(None, feed), peer.run(None, feed)
        yield lengths, outputs, expected
        past = expected[1:3]


def test_each_form_over_a_growing_cache(target):
    counts = [150, 1, 1, 2, 3, 4, 5, 100, 1]  # past a chunk of keys, and past the few queries
    steps = [([total], n) for total, n in zip(np.cumsum(counts), counts, strict=True)]
    for _, outputs, expected in follow(model_of(FORMS), 1, steps, target=target):
        assert_same(outputs, expected)


def test_rows_of_unlike_lengths():
    steps = [([140, 3, 129], 140), *(([140 + n, 3 + n, 129 + n], 1) for n in (1, 2))]
    for lengths, outputs, expected in follow(model_of(FORMS), 3, steps, target="native"):
        for row, n in enumerate(lengths):  # what is computed for padding has no meaning
            used = [[y[row, ..., :n, :] for y in results] for results in (outputs, expected)]
            assert_same(*used)


def test_a_cache_of_halves():
    steps = [([130], 130), ([131], 1), ([140], 9)]
    for _, outputs, expected in follow(model_of(FORMS[:1], np.float16), 1, steps, np.float16):
        assert_same(outputs, expected)


def test_a_sliding_cache():
    model = model_of([(", local_window_size=8, sliding_window_cache=1", SEPARATE)])
    steps = [([5], 5), *(([n], 1) for n in range(6, 30))]
    for _, outputs, expected in follow(model, 1, steps, room=12):
        assert_same(outputs[:1], expected[:1])


def test_a_bound_cache_is_updated_in_place_with_the_same_bits_on_any_threads():
    model = model_of(FORMS[1:2])
    peer, results = peer_of(model), []
    for threads in 1, 2:
        options = ferrule.SessionOptions(intra_op_num_threads=threads)
        session = ferrule.InferenceSession(model.SerializeToString(), options)
        cache, past = [c + np.nan for c in empty_cache(1, 500)], empty_cache(1, 0)
        for total, tokens in (400, 400), (401, 1), (403, 2):
            binding = session.io_binding()
            for name, value in feed_of(cache, [total], tokens).items():
                binding.bind_cpu_input(name, value)
            binding.bind_output("y0")
            for name, value in zip(["k0", "v0"], cache, strict=True):
                binding.bind_ortvalue_output(name, ferrule.OrtValue(value))
            session.run_with_iobinding(binding)
            y, *past = peer.run(None, feed_of(past, [total], tokens))
            results.append(binding.get_outputs()[0].numpy())
            assert_same([results[-1], *(c[:, :, :total] for c in cache)], [y, *past])
            assert all(np.isnan(c[:, :, total:]).all() for c in cache)
    for alone, shared in zip(results[:3], results[3:], strict=True):
        np.testing.assert_array_equal(alone, shared)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"last": np.int32([9])}, "out of range"), ({"total": np.array(9, np.int32)}, "past has 4")],
)
def test_lengths_past_the_cache_are_refused(change, message):
    session = session_with(model_of(FORMS[1:2]))
    with pytest.raises(ferrule.InvalidArgument, match=message):
        session.run(None, feed_of(empty_cache(1, 4), [5], 1) | change)
