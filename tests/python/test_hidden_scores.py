"""Attention that is written out with Where hides whatever the hidden scores are."""

import numpy as np
import pytest
from onnx_models import assert_matches_peer, noise, parse

LOWEST = np.finfo(np.float32).min


@pytest.mark.parametrize(
    ("masking", "fill"),
    [
        ("m = Where(keep, s, fill)", -1e9),
        ("h = Where(keep, s, fill) m = Mul(h, eighth)", -65504),
        ("m = Where(keep, s, fill)", -np.inf),
        ("h = Where(keep, s, fill) m = Add(h, bias)", LOWEST),
        ("h = Where(keep, s, fill) m = Mul(h, eighth)", LOWEST),
        ("h = Where(keep, s, fill) m = Mul(h, eighth)", -1e30),
    ],
)
def test_nan_and_infinity_stay_hidden(masking, fill):
    inputs = "float[2, n, 8] q, float[2, 8, m] k, float[2, m, 8] v, bool[n, m] keep, float[m] bias"
    text = f"g ({inputs}) => (y) {{ s = MatMul(q, k) {masking} p = Softmax(m) y = MatMul(p, v) }}"
    k, keep = noise(2, 8, 6) / 9, noise(11, 6) > -1
    k[:, 3, 1], k[:, 0, 4] = np.nan, np.inf
    keep[:, [0, 1, 4]] = True, False, False
    feed = {"q": noise(2, 11, 8), "k": k, "v": noise(2, 6, 8), "keep": keep, "bias": noise(6)}
    assert_matches_peer(parse(text, fill=np.float32(fill), eighth=np.float32(1 / 8)), feed)


def test_a_fill_outweighs_the_scores_below_it():
    fills = {"mild": -2, "bert": -1e4, "usual": -1e9, "low": -1e30}
    layers = "".join(
        f"""q{f} = Mul(q, {f}) s{f} = MatMul(q{f}, k) m{f} = Where(keep, s{f}, {f})
            p{f} = Softmax(m{f}) y{f} = MatMul(p{f}, v) """
        for f in fills
    )
    inputs = "float[2, n, 8] q, float[2, 8, m] k, float[2, m, 8] v, bool[n, m] keep"
    text = f"g ({inputs}) => ({', '.join(f'y{f}' for f in fills)}) {{ {layers} }}"
    q, k = abs(noise(2, 11, 8)), abs(noise(2, 8, 6))
    feed = {"q": q, "k": k, "v": noise(2, 6, 8), "keep": noise(11, 6) > -1}
    assert_matches_peer(parse(text, **{f: np.float32(x) for f, x in fills.items()}), feed)
