"""The log of rewrites, and the limit on them that bisects a wrong answer."""

import pickle

import ferrule
import numpy as np
import onnx
import pytest
from onnx_models import assert_same, noise, parse, peer_of, session_with

# Batch norm, padding, layouts, an affine gather, layer norm, attention and GELU, all written out.
LAYERS = """
g (float[n, 4, 3, 3] x) => (y) {
    padded = Pad (x, pads)
    ["stem"] c = Conv (padded, w)
    ["norm"] bn = BatchNormalization (c, scale, shift, mean, variance)
    picked = Gather <axis = 1> (bn, even)
    flat = Reshape (picked, rows)
    t = Transpose <perm = [0, 2, 1]> (flat)
    m = ReduceMean (t, last)
    centred = Sub (t, m)
    squares = Mul (centred, centred)
    spread = ReduceMean (squares, last)
    safe = Add (spread, epsilon)
    deviation = Sqrt (safe)
    h = Div (centred, deviation)
    q = MatMul (h, wq)
    k = MatMul (h, wk)
    v = MatMul (h, wv)
    kt = Transpose <perm = [0, 2, 1]> (k)
    s = MatMul (q, kt)
    scores = Div (s, two)
    p = Softmax (scores)
    a = MatMul (p, v)
    u = Div (a, root)
    e = Erf (u)
    gate = Add (e, one)
    gated = Mul (a, gate)
    y = Mul (half, gated)
}
"""


def layers():
    random = np.random.default_rng(1)
    shapes = {"w": (8, 4, 3, 3), "wq": (4, 4), "wk": (4, 4), "wv": (4, 4)}
    shapes |= dict.fromkeys(["scale", "shift", "mean"], (8,))
    constants = {name: random.normal(size=shape) for name, shape in shapes.items()}
    constants |= {"variance": random.uniform(1, 2, 8), "epsilon": 1e-5, "root": 2**0.5}
    constants |= {"two": 2, "one": 1, "half": 0.5}
    floats = {name: np.float32(value) for name, value in constants.items()}
    integers = {"pads": [0, 0, 1, 1] * 2, "even": [0, 2, 4, 6], "rows": [0, 4, 9], "last": [-1]}
    return parse(LAYERS, **floats, **integers)


def rewrites_of(command, folder, model, *flags):
    onnx.save(model, folder / "m.onnx")
    command("inspect", "m.onnx", "--dump", "dump", *flags)
    return [line.split("\t") for line in (folder / "dump/rewrites.txt").read_text().splitlines()]


def test_the_log_names_each_rewrite(command, tmp_path):
    rows = rewrites_of(command, tmp_path, layers())
    assert [row[0] for row in rows] == [str(i + 1) for i in range(len(rows))]
    assert all((tmp_path / f"dump/{row[1]}.ir").exists() for row in rows)
    assert {row[1][3:] for row in rows} == {
        *("tidy", "affine_gather", "find_gelu", "find_norms", "find_attention"),
        *("merge_projections", "layout", "fold_weights"),
    }
    described = [row[2:] for row in rows]
    assert ["fold_padding", "exact", 'node "stem" (Conv)'] in described
    assert ["fold_scale", "may round", 'node "norm" (BatchNormalization)'] in described


def test_a_limit_keeps_the_first_rewrites(command, tmp_path):
    rows = rewrites_of(command, tmp_path, layers())
    for limit in range(len(rows) + 2):
        assert rewrites_of(command, tmp_path, layers(), "--max-rewrites", limit) == rows[:limit]


@pytest.mark.usefixtures("cache")
@pytest.mark.sweep
def test_the_model_is_right_after_each_pass_and_within_it(command, tmp_path):
    """tests/c/test_rewrites.c tries every limit, on the evaluator."""
    model, feed = layers(), {"x": noise(2, 4, 3, 3)}
    expected = peer_of(model).run(None, feed)
    first_of_pass = {row[1]: row[0] for row in reversed(rewrites_of(command, tmp_path, model))}
    for limit in ["0", *first_of_pass.values()]:
        assert_same(session_with(model, max_rewrites=limit).run(None, feed), expected)


def test_each_limit_has_its_own_cache_entry(cache):
    model = parse("g (float[n] x) => (y) { y = Div (x, two) }", two=np.float32(2))
    sessions = [session_with(model, max_rewrites=limit) for limit in (0, 1, 0)]
    sessions += [session_with(model), pickle.loads(pickle.dumps(sessions[0]))]
    assert len(list(cache.glob("*.frl"))) == 3
    for session in sessions:
        assert session.run(None, {"x": np.float32([3])})[0] == 1.5


def test_a_name_stays_within_its_line(command, tmp_path):
    model = parse("g (float[n] x) => (y) { y = Div (x, two) }", two=np.float32(2))
    model.graph.node[0].name = "a\tb\n\x1b[2J%s"
    [row] = rewrites_of(command, tmp_path, model)
    assert row == ["1", "01-tidy", "divide_by_power_of_two", "exact", 'node "a?b??[2J%s" (Div)']


def test_bad_limits_are_refused(command, tmp_path):
    onnx.save(parse("g (float[n] x) => (y) { y = Neg (x) }"), tmp_path / "m.onnx")
    assert "--max-rewrites takes N" in command("compile", "m.onnx", "--max-rewrites", -1, status=2)
    command("compile", "m.onnx")
    assert "compiled already" in command("bench", "m.frl", "--max-rewrites", 0, status=1)
    with pytest.raises(ferrule.Error, match="must be a count"):
        ferrule.SessionOptions().add_session_config_entry("ferrule.max_rewrites", "-1")
