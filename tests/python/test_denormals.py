"""A model whose constants need denormals keeps them; any other flushes them, for speed."""

import numpy as np
import pytest
from onnx_models import noise, parse, peer_of, session_of

X = np.resize(np.float32([0, 1, 3e-3, 0, 95]), (4000, 20))  # long enough for several threads
SOME = np.resize(np.float32([1e-40, 1e-3]), 20)


@pytest.mark.parametrize(
    ("body", "c"),
    [
        ("m = Max(x, c) y = Log(m)", np.float32(1e-38)),
        ("s = Add(x, c) y = Div(x, s)", SOME),
        ("s = Mul(x, c) t = Transpose(s) y = Sqrt(t)", np.float32(1e-37)),
        ("n = Neg(x) e = Exp(n) s = Add(e, c) y = Log(s)", np.float32(1e-41)),
        ("l = Less(x, c) y = Cast<to=1>(l)", np.float32(1e-45)),
        ("d = Cast<to=11>(x) s = Add(d, c) y = Log(s)", np.float64(1e-310)),
        ("z = Sub(x, x) y = LayerNormalization<epsilon=1e-40>(z, c)", np.ones(20, np.float32)),
    ],
)
def test_a_denormal_constant_counts(body, c):
    model = parse(f"g (float[n, 20] x) => (y) {{ {body.replace('1e-40', '0.5')} }}", c=c)
    for node in model.graph.node:  # the parser takes no denormal
        if node.op_type == "LayerNormalization":
            node.attribute[0].f = 1e-40
    [got], [wanted] = (s.run(None, {"x": X}) for s in (session_of(model), peer_of(model)))
    assert np.isfinite(wanted).all()
    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-7 * ("Log" in body))


def test_denormals_among_weights_are_flushed():
    w = noise(20, 20)
    w[:, 0] = 1e-40
    text = "g (float[n, 20] x) => (y) { s = Add(x, bias) y = MatMul(s, w) }"
    [y] = session_of(parse(text, w=w, bias=SOME)).run(None, {"x": X})
    assert not y[:, 0].any()
    np.testing.assert_allclose(y, (X + SOME) @ w, rtol=1e-4, atol=1e-3)


def test_the_logarithm_of_a_sigmoid_that_underflows():
    x = np.float32([-1000, -100, -90, -20, -1, 0, 3, 20, np.inf, -np.inf, np.nan])
    model = parse("g (float[n] x) => (y) { s = Sigmoid(x) y = Log(s) }")
    (y,) = session_of(model).run(None, {"x": x})
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(y, -np.logaddexp(0, -np.float64(x)), rtol=1e-6)
