"""ONNX Runtime's attention over buffers that the past and the present share."""

import ferrule
import numpy as np
import onnxruntime
import pytest
from layer_model import Model, assert_close
from onnx import helper

MULTI_HEAD = "com.microsoft.MultiHeadAttention"
DECODER = "com.microsoft.DecoderMaskedMultiHeadAttention"
HALF = {"rtol": 4e-3, "atol": 4e-3}


def sizes(samples, beams, s, p, room):
    n = samples * beams
    return {"samples": samples, "beams": beams, "n": n, "s": s, "p": p, "t": p + s, "room": room}


STEPS = [sizes(2, 3, 1, 4, 9), sizes(1, 1, 1, 6, 7), sizes(1, 2, 1, 0, 3), sizes(1, 2, 1, 150, 160)]
PROMPTS = [sizes(1, 2, 5, 0, 8), sizes(2, 2, 3, 4, 7)]


def size_input(m, name):
    return m.input(1, dtype=np.int32, make=lambda _, sizes: sizes[name])


def with_scores(m, operator, *operands, dtype=np.float32, **attributes):
    results = m.node(operator, *operands, results=4, num_heads=2, **attributes)
    m.types[results[3]] = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def test_multi_head_attention():
    m = Model()
    qkv = [m.input("n", "s", 16) for _ in range(3)]
    buffers = [m.input("n", 2, "room", 8), m.input("n", 2, "room", 8), size_input(m, "p")]
    beams = m.integers("samples", "beams", "room", high="beams", dtype=np.int32)
    mask, bias = m.integers("n", "t", high=2, dtype=np.int32), m.input("n", 2, "s", "t")
    causal = {"unidirectional": 1, "mask_filter_value": -3.0}
    m.node(MULTI_HEAD, *qkv, "", "", "", *buffers, results=3, num_heads=2, **causal)
    with_scores(m, MULTI_HEAD, *qkv, m.weights(48), mask, bias, *buffers, beams, **causal)
    with_scores(m, MULTI_HEAD, *qkv, "", "", m.input(1, 1, "s", "t"), *buffers, beams, scale=0.2)
    with_scores(m, MULTI_HEAD, qkv[0], *buffers[:2], m.weights(48))
    growing = [m.input("n", 2, "p", 8), m.input("n", 2, "p", 8)]
    with_scores(m, MULTI_HEAD, *qkv, "", mask, "", *growing, **causal)
    more_keys = [m.input("n", "room", 16), m.input("n", "room", 6)]
    m.node(MULTI_HEAD, qkv[0], *more_keys, num_heads=2, unidirectional=1)
    m.check(*STEPS, *PROMPTS)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_decoder_masked_attention(dtype):
    m = Model()
    qkv = [m.input("n", 1, 16, dtype=dtype) for _ in range(3)]
    buffers = [*(m.input("n", 2, "room", 8, dtype=dtype) for _ in range(2)), size_input(m, "p")]
    beams = m.integers("samples", "beams", "room", high="beams", dtype=np.int32)
    mask = m.integers("n", "t", high=2, dtype=np.int32)
    bias, added = m.input("n", 2, 1, "t", dtype=dtype), m.weights(48, dtype=dtype)
    shared = {"past_present_share_buffer": 1, "mask_filter_value": -3.0}
    m.node(DECODER, *qkv, mask, bias, *buffers, "", "", added, results=3, num_heads=2, **shared)
    searching = [*qkv, mask, bias, *buffers, size_input(m, "beams"), beams]
    if dtype == np.float16:
        m.node(DECODER, *searching, results=3, num_heads=2, **shared)
    else:
        with_scores(m, DECODER, *searching, output_qk=1, **shared)
    m.node(DECODER, qkv[0], *buffers[:2], *[""] * 7, added, num_heads=2, scale=0.5)
    m.check(*STEPS, **(HALF if dtype == np.float16 else {}))


def test_forms_that_only_onnxruntimes_cuda_provider_has():
    """Each is compared with the same work in operators that its CPU provider has."""
    ours, theirs = Model(), Model()
    for m in ours, theirs:
        x, past = m.input("n", "s", 6), m.input(2, "n", 2, "room", 8)
        operands, length = [x, m.weights(6, 48, scale=0.4), m.weights(48)], size_input(m, "p")

    def step(operator, *operands, results=1, **attributes):
        return theirs.node(operator, *operands, results=results, hidden=range(3), **attributes)

    packed = step("Add", step("MatMul", *operands[:2]), operands[2])
    q, k, v = step("Split", packed, results=3, axis=2, num_outputs=3)
    buffers = [step("Gather", past, theirs.constant(i)) for i in range(2)]
    common = {"num_heads": 2, "unidirectional": 1}
    for turned in 0, 8, 4:
        rotary = {"do_rotary": int(turned > 0), "rotary_embedding_dim": turned % 8}
        attributes = {"results": 2, "past_present_share_buffer": 1, **common, **rotary}
        ours.node("com.microsoft.Attention", *operands, "", past, "", length, **attributes)
        qk = [q, k]
        if turned:
            angles = np.arange(200)[:, None] / 10000 ** (np.arange(0, turned, 2) / turned)
            tables = [
                step("Cast", length, to=7),
                *map(theirs.floats, (np.cos(angles), np.sin(angles))),
            ]
            attributes = {"num_heads": 2, "rotary_embedding_dim": turned}
            qk = [step("com.microsoft.RotaryEmbedding", x, *tables, **attributes) for x in qk]
        _, *presents = theirs.node(
            MULTI_HEAD, *qk, v, "", "", "", *buffers, length, results=3, hidden=(1, 2), **common
        )
        parts = [step("Unsqueeze", present, theirs.constant([0])) for present in presents]
        theirs.node("Concat", *parts, axis=0)
    ours.check(*STEPS, *PROMPTS, against=theirs.onnxruntime(), atol=1e-4)


def test_packed_query_of_a_decoder():
    ours, theirs = Model(), Model()
    for m in ours, theirs:
        x = m.input("n", 1, 48)
        rest = ["", "", m.input("n", 2, "room", 8), m.input("n", 2, "room", 8), size_input(m, "p")]
    parts = theirs.node("Split", x, results=3, hidden=range(3), axis=2, num_outputs=3)
    for m, qkv in (ours, [x, "", ""]), (theirs, parts):
        m.node(DECODER, *qkv, *rest, results=3, num_heads=2, past_present_share_buffer=1)
    ours.check(*STEPS, against=theirs.onnxruntime())


def test_lengths_and_beams_are_checked():
    m = Model()
    x, buffer = m.input(2, 1, 8), m.input(2, 2, 5, 4)
    length, beams = size_input(m, "p"), m.integers(1, 2, 5, high=2, dtype=np.int32)
    m.node(MULTI_HEAD, x, x, x, "", "", "", buffer, buffer, length, beams, results=3, num_heads=2)
    session = m.session()
    for feed, message in [
        (m.feed(p=5), "past_sequence_length is 5 and 1 tokens are new, but the buffer holds 5"),
        (m.feed(p=-1), "past_sequence_length is negative"),
        (m.feed(p=3) | {beams: np.full((1, 2, 5), 2, np.int32)}, "index"),
    ]:
        with pytest.raises(ferrule.Error, match=message):
            session.run(None, feed)


def test_sparse_attention():
    m = Model()
    layouts = np.tril(m.rng.random((2, 5, 5)) < 0.4) | np.eye(5, dtype=bool)
    starts = np.pad(layouts.sum(2).cumsum(1), [(0, 0), (1, 0)])
    columns = np.full((2, starts.max() + 1), -1)
    for row, layout in zip(columns, layouts, strict=True):
        row[: layout.sum()] = layout.nonzero()[1]
    qkv = [m.input("n", "s", heads * 16) for heads in (4, 2, 2)]
    buffers = [m.input("n", 2, 80, 16), m.input("n", 2, 80, 16)]
    lengths = m.input("n", dtype=np.int32, make=lambda _, sizes: sizes["lengths"])
    operands = [*qkv, *buffers, m.constant(starts, np.int32), m.constant(columns, np.int32)]
    total = size_input(m, "t")
    operands += [total, lengths, m.weights(80, 8), m.weights(80, 8)]
    attributes = {"num_heads": 4, "kv_num_heads": 2, "sparse_block_size": 16, "do_rotary": 1}
    output, *presents = m.node("com.microsoft.SparseAttention", *operands, results=3, **attributes)
    ours, theirs = m.session(), m.onnxruntime()

    def expected(feed, row):
        """ONNX Runtime insists on shared buffers, and is wrong if rows differ in length."""
        feed = {name: x[row : row + 1].copy() for name, x in feed.items()}
        feed[total] = feed[lengths]
        values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x) for name, x in feed.items()}
        binding = theirs.io_binding()
        for name, value in values.items():
            binding.bind_ortvalue_input(name, value)
        binding.bind_output(output)
        for present, buffer in zip(presents, buffers, strict=True):
            binding.bind_ortvalue_output(present, values[buffer])
        theirs.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()

    for s, ends in (70, [70, 70]), (1, [66, 35, 49]), (1, [80]):
        feed = m.feed(n=len(ends), s=s, t=max(ends), lengths=ends)
        results = ours.run(None, feed)
        for row, end in enumerate(ends):
            for got, want in zip(results, expected(feed, row), strict=True):
                used = np.s_[:, :end] if got.ndim == 4 else ...
                assert_close(got[row][used], want[0][used], 1e-4, 1e-5, f"row {row} of {ends}")
