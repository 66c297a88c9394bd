"""How much memory a session takes, and when it gives it back."""

import ctypes
import os
import pickle
import resource
from pathlib import Path

import ferrule
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx_models import noise, parse, peer_of, session_of, session_with

W, V = noise(16, 512) / 9, noise(512, 16) / 9
LAYERS = parse("g (float[n, 16] x) => (y) { h = MatMul(x, w)  y = MatMul(h, v) }", w=W, v=V)

# From two integers, these ask for any amount: as an output, in between, and bit by bit.
GREEDY = {
    "output": "y = ConstantOfShape(n)",
    "workspace": """axis = Constant<value_int = 0>()  zeros = ConstantOfShape(n)
                    sums = CumSum(zeros, axis)  y = ReduceMax(sums)""",
    "loop": """first = Constant<value_int = 0>()  trips = Gather(n, first)
               go = Constant<value = bool {1}>()
               y = Loop(trips, go) <body = b (int64 i, bool c) => (bool d, float[100] row)
                   { d = Identity(c)  f = Cast<to = 1>(i)  size = Constant<value_ints = [100]>()
                     row = Expand(f, size) }>""",
}


def greedy(kind):
    return parse(f"g (int64[2] n) => (y) {{ {GREEDY[kind]} }}")


def resident_megabytes():
    ctypes.CDLL(None).malloc_trim(0)  # what malloc keeps for later is not ours
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def holdings():
    mappings = Path("/proc/self/maps").read_text().count("\n")
    return np.array([len(os.listdir("/proc/self/fd")), mappings, resident_megabytes()])


@pytest.mark.parametrize("target", ["native", "reference"])
@pytest.mark.parametrize("kind", GREEDY)
def test_an_oversized_input_is_refused(kind, target):
    """Had the terabytes been asked for, the error would be that memory ran out."""
    session = session_with(greedy(kind), target=target, memory_limit=1_000_000)
    with pytest.raises(ferrule.LimitExceeded, match="the workspace limit is 1000000"):
        session.run(None, {"n": [10**6, 10**6]})
    small = {"n": np.array([30, 20])}
    assert_allclose(session.run(None, small)[0], peer_of(greedy(kind)).run(None, small)[0])


@pytest.mark.parametrize("target", ["native", "reference"])
def test_the_command_refuses_an_oversized_input(command, tmp_path, target):
    onnx.save(greedy("output"), tmp_path / "m.onnx")
    words = ["run", "m.onnx", "--input", "n=n.npy", "--target", target, "--memory-limit", 10**6]
    np.save(tmp_path / "n.npy", [10**6, 10**6])
    assert "the workspace limit is 1000000" in command(*words, status=1)
    np.save(tmp_path / "n.npy", [30, 20])
    assert "float32[30, 20]" in command(*words)


def test_the_limit_survives_pickling_and_covers_copies_of_inputs():
    session = pickle.loads(pickle.dumps(session_with(LAYERS, memory_limit=1_000_000)))
    x = noise(1000, 16)
    assert_allclose(session.run(None, {"x": x[:9]})[0], x[:9] @ W @ V, atol=1e-3)
    with pytest.raises(ferrule.LimitExceeded, match="these inputs need at least 2"):
        session.run(None, {"x": x})
    with pytest.raises(ferrule.LimitExceeded, match='input "x" needs a copy of 64000000000'):
        session.run(None, {"x": np.broadcast_to(x[0], (10**9, 16))})
    with pytest.raises(ferrule.InvalidArgument, match="must be a number of bytes"):
        session_with(LAYERS, memory_limit=-1)


@pytest.mark.parametrize("way", ["trim", "no arena", "shrinkage"])
def test_the_workspace_can_be_given_back(way):
    """The run has 41 MB of workspace, and as much of output."""
    body = "h = MatMul(x, v)  g = MatMul(h, w)  t = Softmax<axis = 0>(g)  y = Neg(t)"
    model = parse(f"g (float[n, 512] x) => (y) {{ {body} }}", w=W, v=V)
    options, run_options = ferrule.SessionOptions(), ferrule.RunOptions()
    options.enable_cpu_mem_arena = way != "no arena"
    if way == "shrinkage":
        run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    session = pickle.loads(
        pickle.dumps(ferrule.InferenceSession(model.SerializeToString(), options))
    )
    feed = {"x": np.ones((20000, 512), np.float32)}
    before = resident_megabytes()
    for _ in range(2):
        assert_allclose(session.run(None, feed, run_options)[0][-1], -1 / 20000, rtol=1e-3)
        if way == "trim":
            assert resident_megabytes() - before > 70
            session.trim()
        assert resident_megabytes() - before < 5


def test_memory_stays_at_what_the_largest_size_needs():
    session, x = session_of(LAYERS), noise(4000, 16)
    before = resident_megabytes()
    for rows in range(4, 4001, 20):
        assert session.run(None, {"x": x[:rows]})[0].shape == (rows, 16)
    assert resident_megabytes() - before < 30  # the last needs 8, and all together 800


def test_memory_is_flat_over_many_runs():
    """Of two variants, with outputs that are copied and that are not, and with failures."""
    session = session_of(parse("g (float[n] x, float[n] z) => (y) { y = Add(x, z) }"))
    feeds = [{"x": noise(n), "z": noise(m)} for n, m in [(3, 3), (600, 1), (900, 900)]]
    feeds.append({"x": [1.0], "z": noise(4)[::2]})
    wrong, options = {"x": noise(2), "z": noise(3)}, ferrule.RunOptions()

    def run(times):
        for _ in range(times // 5):
            for feed in feeds:
                session.run(["y"], feed, options)
            with pytest.raises(ferrule.Error):
                session.run(None, wrong)
        return holdings()

    before = run(1000)
    assert list(run(100_000) - before <= [0, 2, 0.5]) == [True] * 3  # 32 bytes a run would be 3


@pytest.mark.parametrize("columns", [3, 300_000], ids=["copied", "mapped"])
def test_closed_sessions_give_everything_back(tmp_path, columns):
    text = f"g (float[n, {columns}] x, float[n, 1] z) => (y) {{ s = Add(x, z)  y = Mul(s, w) }}"
    onnx.save(parse(text, w=noise(columns)), tmp_path / "m.onnx")
    feed = {"x": noise(1, columns), "z": noise(1, 1)}

    def use(times):
        for _ in range(times):
            ferrule.InferenceSession(tmp_path / "m.onnx").run(None, feed)
        return holdings()

    before = use(20)
    assert list(use(1000) - before <= [0, 2, 0.5]) == [True] * 3
