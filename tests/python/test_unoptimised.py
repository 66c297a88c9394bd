"""Kernels that a C compiler builds without optimising."""

import numpy as np
from numpy.testing import assert_array_equal
from onnx_models import parse, session_of


def test_words_that_look_like_denormals_are_kept(monkeypatch):
    monkeypatch.setenv("FERRULE_CC", "cc -O0")
    model = parse("g (uint8[5, 1] x, uint8[1, 1] w) => (y) { y = MatMulInteger(x, w) }")
    x, w = np.arange(1, 6, dtype=np.uint8).reshape(5, 1), np.array([[7]], np.uint8)
    assert_array_equal(session_of(model).run(None, {"x": x, "w": w})[0], x.astype(np.int32) * 7)
