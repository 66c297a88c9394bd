"""Outputs that update inputs in place, and scatters that take over their operands' memory."""

import ctypes
import re

import ferrule
import numpy as np
import onnx
import pytest
from onnx_models import assert_same, check, noise, parse, peer_of, session_of, session_with
from standalone import call, make

STEPS = """g (float[rows, 4] table, int64[n, 1] at, float[n, 4] new, float[3] count)
        => (updated, before, counted) {
    before = ReduceSum<keepdims=0>(table)
    updated = ScatterND(table, at, new)
    turned = Gather(count, order)
    counted = Add(turned, one)
}"""


def steps_model():
    return parse(STEPS, order=np.int64([2, 0, 1]), one=np.float32(1))


def bind(session, feed, **state):
    """`state` names the input whose memory an output gets."""
    binding = session.io_binding()
    for name, value in feed.items():
        binding.bind_cpu_input(name, value)
    for port in session.get_outputs():
        if port.name in state:
            binding.bind_ortvalue_output(port.name, ferrule.OrtValue(feed[state[port.name]]))
        else:
            binding.bind_output(port.name)
    return binding


def steps_feed():
    at = np.int64([[4], [1]])
    return {"table": noise(6, 4), "at": at, "new": noise(2, 4), "count": noise(3)}


def test_bound_outputs_carry_state_from_run_to_run():
    session, peer, feed = session_of(steps_model()), peer_of(steps_model()), steps_feed()
    binding = bind(session, feed, updated="table", counted="count")
    for row in range(3):
        feed["at"][0] = row + 2
        expected = peer.run(None, feed)
        session.run_with_iobinding(binding)
        assert_same([feed["table"], binding.get_outputs()[1].numpy(), feed["count"]], expected)


def test_an_input_that_is_not_bound_as_state_is_left_alone():
    feed = steps_feed()
    assert_same(session_of(steps_model()).run(None, feed), peer_of(steps_model()).run(None, feed))
    assert_same(list(feed.values()), list(steps_feed().values()))


def test_an_input_that_is_read_after_its_update_keeps_its_old_value():
    text = """g (float[6, 4] table, int64[2, 1] at, float[2, 4] new) => (updated, change) {
        updated = ScatterND(table, at, new)
        change = Sub(updated, table)
    }"""
    session, feed = session_of(parse(text)), steps_feed()
    del feed["count"]
    expected = peer_of(parse(text)).run(None, feed)
    binding = bind(session, feed, updated="table")
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), expected)


def test_state_of_another_shape_is_refused():
    session = session_of(parse("g (float[a, b] x) => (y) { y = Transpose(x) }"))
    with pytest.raises(ferrule.InvalidArgument, match=r"\[3, 2\].*\[2, 3\]"):
        session.run_with_iobinding(bind(session, {"x": noise(2, 3)}, y="x"))


def test_standalone_state(command, tmp_path):
    text = """g (float[6, 4] table, int64[2, 1] at, float[2, 4] new) => (updated) {
        updated = ScatterND(table, at, new)
    }"""
    onnx.save(parse(text), tmp_path / "m.onnx")
    command("compile", "m.onnx", "--emit", "c", "-o", "net")
    assert re.search(r"out_updated.*state of in_table", (tmp_path / "net/net.h").read_text())
    (tmp_path / "step.c").write_text("""#include "net.h"
        int step(float *table, const int64_t *at, const float *rows) {
            static char room[1 << 16];
            net_context context = {.workspace = room, .workspace_size = sizeof room};
            return net_run(&context, table, at, rows, table);
        }""")
    make(tmp_path / "net", "CFLAGS=-fPIC")
    words = ["-shared", "-fPIC", "-Inet", "step.c", "net/libnet.a", "-lm", "-o", "step.so"]
    call("cc", *words, cwd=tmp_path)
    table, at, new, _ = steps_feed().values()
    expected = table.copy()
    expected[at[:, 0]] = new
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (table, at, new)]
    assert ctypes.CDLL(tmp_path / "step.so").step(*pointers) == 0
    np.testing.assert_array_equal(table, expected)


# ---- Loops.


def loop(name, statements, carried="y"):
    return f"""{name} = Loop(trips, "", x) <body = b (int64 i, bool go, y) => (on, next) {{
        on = Identity(go)
        at = Reshape(i, cell)
        row = Gather({carried}, at)
        flat = Squeeze(row, zero)
        new = Sin(flat)
        {statements}
    }}>"""


LOOP_CONSTANTS = {"cell": np.int64([1, 1]), "zero": np.int64([0]), "far": np.int64([[-1]])}


def test_loops_that_write_rows():
    bodies = [
        "next = ScatterND(y, at, new)",
        "half = ScatterND(y, at, new) next = ScatterND(half, far, flat)",
        "half = ScatterND(y, at, new) next = Add(half, y)",
        "turned = Neg(y) half = ScatterND(y, at, new) next = Mul(half, turned)",
        "next = ScatterND(x, at, new)",
    ]
    body = " ".join(loop(f"y{k}", statements) for k, statements in enumerate(bodies))
    feeds = [{"x": noise(5, 3) / 3, "trips": np.int64(trips)} for trips in (4, 0, 1)]
    check(body, *feeds, outputs=", ".join(f"y{k}" for k in range(len(bodies))), **LOOP_CONSTANTS)


def test_a_loop_that_writes_a_row_needs_no_second_copy():
    body = loop("z", "next = ScatterND(y, at, new)")
    model = parse(f"g (float[n, 64] x, int64 trips) => (z) {{ {body} }}", **LOOP_CONSTANTS)
    feed = {"x": noise(4096, 64), "trips": np.array(3)}
    session = session_with(model, memory_limit=int(feed["x"].nbytes * 2.1))
    assert_same(session.run(None, feed), peer_of(model).run(None, feed))


# ---- Caches that grow.

DECODER = """g (float[1, n, 16] x, float[1, 2, past, 8] past_k, float[1, 2, past, 8] past_v)
        => (logits, present_k, present_v) {
    k = MatMul(x, wk) v = MatMul(x, wv)
    qs = Reshape(x, heads) ks = Reshape(k, heads) vs = Reshape(v, heads)
    qt = Transpose<perm=[0, 2, 1, 3]>(qs)
    kt = Transpose<perm=[0, 2, 1, 3]>(ks)
    vt = Transpose<perm=[0, 2, 1, 3]>(vs)
    present_k = Concat<axis=2>(past_k, kt)
    present_v = Concat<axis=2>(past_v, vt)
    keys = Transpose<perm=[0, 1, 3, 2]>(present_k)
    scores = MatMul(qt, keys)
    weights = Softmax(scores)
    mixed = MatMul(weights, present_v)
    turned = Transpose<perm=[0, 2, 1, 3]>(mixed)
    flat = Reshape(turned, rows)
    joined = Tanh(flat)
    logits = MatMul(joined, head)
}"""


CUT_HEAD = "last = Gather<axis=1>(joined, end) logits = MatMul(last, head)"


@pytest.mark.parametrize(
    "text",
    [DECODER, DECODER.replace("logits = MatMul(joined, head)", CUT_HEAD)],
    ids=["whole", "cut"],
)
def test_a_growing_cache_becomes_state_and_only_the_last_logits_are_kept(text):
    weights = {"wk": noise(16, 16) / 9, "wv": noise(16, 16).T / 9, "head": noise(16, 50) / 9}
    sizes = {"heads": [0, 0, 2, 8], "rows": [0, 0, 16], "end": [-1]}
    model = parse(text, **sizes, **weights)
    session, peer = session_with(model, state=1, last_logits=1), peer_of(model)
    cache = {name: np.full((1, 2, 20, 8), np.nan, np.float32) for name in ("past_k", "past_v")}
    length = 0
    for tokens in 7, 1, 12:
        x = noise(1, tokens, 16) / 3
        logits, *present = peer.run(
            None, {n: c[:, :, :length] for n, c in cache.items()} | {"x": x}
        )
        feed = cache | {"x": x, "past": np.zeros((length, 0), np.uint8)}
        binding = bind(session, feed, present_k="past_k", present_v="past_v")
        session.run_with_iobinding(binding)
        length += tokens
        assert_same([c[:, :, :length] for c in cache.values()], present)
        assert_same([binding.get_outputs()[0].numpy()], [logits[:, -1:]])
    with pytest.raises(ferrule.InvalidArgument, match="32 tokens do not fit"):
        session.run(None, feed | {"past": np.zeros((length, 0), np.uint8)})
