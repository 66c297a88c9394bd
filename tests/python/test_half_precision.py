"""16-bit floats are carried in float32 from node to node, in generated code and the evaluator."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx_models import assert_same, noise, parse, peer_of, session_of, session_with

X = np.float16([[300, -47, 0.1], [1e-4, 999, -2]])
ENGINES = pytest.mark.parametrize("engine", ["native", "reference"])


def run(model, engine, feed):
    return session_with(model, target=engine).run(None, feed)


@ENGINES
def test_squares_do_not_overflow_on_their_way(engine):
    body = """
        s = Mul(x, x) plain = Sqrt(s)
        t = Transpose(s) c = Concat<axis=0>(t, t) g = Gather(c, rows) moved = Sqrt(g)
        same = Cast<to=10>(s) recast = Sqrt(same)
        wide = Cast<to=1>(s) whole = Cast<to=6>(s)
        p = Pow(small, two) r = Sqrt(p) folded = Add(r, x)
        l = Mul(large, large) m = ReduceMean(l) stored = Sqrt(m)
        xt = Transpose(x) d = MatMul(x, xt) e = Abs(d) product = Sqrt(e)"""
    outputs = "plain, moved, recast, wide, whole, folded, stored, product"
    large = np.tile(X, (9, 9))
    constants = {"rows": [5, 0, 1], "small": X, "large": large, "two": np.float16(2)}
    model = parse(f"g (float16[n, 3] x) => ({outputs}) {{ {body} }}", **constants)
    x = X.astype(np.float32)
    expected = [
        abs(X),
        abs(X.T[[2, 0, 1]]),
        abs(X),
        x * x,
        (x * x).astype(np.int32),
        abs(X) + X,
        np.sqrt(np.mean(x * x, keepdims=True)).astype(np.float16),
        np.sqrt(abs(x @ x.T)).astype(np.float16),
    ]
    assert_same(run(model, engine, {"x": X}), expected)


@ENGINES
def test_a_cast_that_the_model_wrote_rounds(engine):
    body = f"""
        h = Cast<to=10>(x) back = Cast<to=1>(h)
        d = Sub(h, one) lost = Cast<to=1>(d)
        like = CastLike(c, h) e = Sub(like, one) folded = Cast<to=1>(e)
        s = Mul(h, h) b = Cast<to={TensorProto.BFLOAT16}>(s) brain = Cast<to=1>(b)"""
    x = np.float32([1.0001, 1e5, 257])
    text = f"g (float[3] x) => (back, lost, folded, brain) {{ {body} }}"
    got = run(parse(text, one=np.float16(1), c=x), engine, {"x": x})
    expected = [[1, np.inf, 257], [0, np.inf, 256], [0, np.inf, 256], [1, np.inf, 66048]]
    np.testing.assert_array_equal(got, expected)


@ENGINES
def test_isinf_finds_what_has_overflowed_16_bits(engine):
    body = """
        s = Mul(x, x) over = IsInf(s) guarded = Where(over, one, s)
        negated = Neg(s) under = IsInf<detect_positive=0>(negated)"""
    model = parse(f"g (float16[n, 3] x) => (guarded, under) {{ {body} }}", one=np.float16(1))
    squares = X.astype(np.float32) ** 2
    over = squares > np.finfo(np.float16).max
    expected = [np.where(over, 1, squares).astype(np.float16), over]
    assert_same(run(model, engine, {"x": X}), expected)


def test_written_out_layers_are_recognised(tmp_path, command):
    body = """
        sq = Pow(x, two) var = ReduceMean(sq, last) ve = Add(var, eps)
        dev = Sqrt(ve) n = Div(x, dev)
        k = Transpose<perm=[0, 2, 1]>(n) s = MatMul(n, k) h = Where(keep, s, lowest)
        p = Softmax(h) a = MatMul(p, n)
        u = Div(a, root) e = Erf(u) gate = Add(e, one) g = Mul(a, gate) y = Mul(g, half)
        cube = Pow(a, three) c = Mul(cube, bend) i = Add(a, c) j = Mul(i, slope) t = Tanh(j)
        tanh_gate = Add(t, one) halved = Mul(a, half) z = Mul(halved, tanh_gate)"""
    numbers = {"one": 1, "two": 2, "three": 3, "half": 0.5, "eps": 1e-5, "lowest": -65504}
    numbers |= {"root": 2**0.5, "bend": 0.044715, "slope": (2 / np.pi) ** 0.5}
    model = parse(
        f"g (float16[2, t, 16] x, bool[t, t] keep) => (y, z) {{ {body} }}",
        last=[-1],
        **{name: np.float16(value) for name, value in numbers.items()},
    )
    feed = {"x": noise(2, 9, 16, dtype=np.float16) * 200, "keep": np.tri(9, dtype=bool)}
    assert_same(session_of(model).run(None, feed), peer_of(model).run(None, feed))
    onnx.save(model, tmp_path / "m.onnx")
    steps = json.loads(command("inspect", "m.onnx", "--json"))["steps"]
    operators = " ".join(step["operators"] for step in steps).split()
    assert {"layer_norm", "attention", "gelu"} <= set(operators)
    assert not {"softmax", "erf", "tanh"} & set(operators)
