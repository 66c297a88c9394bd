"""The backend suite of the onnx package, through generated code, with the suite's own comparison.

Every case passes, unless onnx_refusals.toml lists it.
"""

import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

import ferrule
import ferrule.backend
import ml_dtypes
import numpy as np
import pytest
from onnx.backend.test.runner import Runner
from onnx_models import peer_of
from onnx_suite import feed_of, node_cases, stored_cases
from sweeps import sampled

CASES = [*node_cases(), *stored_cases()]
EXCEPTIONS = tomllib.loads(Path(__file__).with_name("onnx_refusals.toml").read_text())
CHECKED_OTHERWISE = [kind for kind in EXCEPTIONS if kind != "refused"]


def is_among(case, patterns):
    return any(fnmatchcase(case.name, f"test_{pattern}") for pattern in patterns)


def refusal_of(case):
    return next(
        (entry for entry in EXCEPTIONS["refused"] if is_among(case, entry["cases"])),
        None,
    )


def is_listed(kind):
    return lambda case: is_among(case, EXCEPTIONS[kind]["cases"])


def is_ordinary(case):
    return not refusal_of(case) and not any(is_listed(kind)(case) for kind in CHECKED_OTHERWISE)


def results(case):
    """Ferrule's outputs and the expected ones, for each data set."""
    prepared = ferrule.backend.prepare(case.model)
    return [(prepared.run(inputs), expected) for inputs, expected in case.data_sets]


def cases_where(condition, quick_every=1):
    chosen = sorted(filter(condition, CASES), key=lambda case: case.name)
    cases = sampled(chosen, quick=chosen[::quick_every])
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


@cases_where(is_ordinary, quick_every=30)
def test_passes(case):
    pairs = results(case)
    assert pairs
    for outputs, expected in pairs:
        Runner.assert_similar_outputs(expected, outputs, case.rtol, case.atol)


@cases_where(refusal_of)
def test_is_refused(case):
    with pytest.raises(ferrule.Error, match=refusal_of(case)["message"]):
        results(case)


@cases_where(is_listed("random"))
def test_draws_possible_values(case):
    for outputs, expected in results(case):
        assert [(x.dtype, x.shape) for x in outputs] == [(x.dtype, x.shape) for x in expected]
        assert all(np.isin(x, [0, 1]).all() for x in outputs)


@cases_where(is_listed("noisy"))
def test_inverse_transform_is_exact(case):
    ((outputs, _),) = results(case)
    x = feed_of(case)["x"].astype(np.float64)
    exact = np.fft.ifft(x[..., 0] + 1j * x[..., 1], axis=1)
    expected = np.stack([exact.real, exact.imag], axis=-1).astype(np.float32)
    Runner.assert_similar_outputs([expected], outputs, case.rtol, case.atol)


@cases_where(is_listed("out_of_range"), quick_every=7)
def test_narrow_integers_wrap(case):
    (((got,), (expected,)),) = results(case)
    x, limits = feed_of(case)["input"].astype(int), ml_dtypes.iinfo(expected.dtype)
    defined = (limits.min <= x) & (x <= limits.max)
    wrapped = (x - limits.min) % 2**limits.bits + limits.min
    assert got.dtype == expected.dtype
    np.testing.assert_array_equal(got.astype(int), np.where(defined, expected.astype(int), wrapped))


@cases_where(is_listed("scalar_elements"))
def test_elements_are_equal(case):
    (((got,), (expected,)),) = results(case)
    for pair in zip(got, expected, strict=True):
        np.testing.assert_array_equal(*pair, strict=True)


@cases_where(is_listed("disputed"))
def test_agrees_with_onnxruntime(case):
    ((outputs, _),) = results(case)
    expected = peer_of(case.model).run(None, feed_of(case))
    Runner.assert_similar_outputs(expected, outputs, case.rtol, case.atol)


def test_each_listed_pattern_has_a_case():
    for entry in [*EXCEPTIONS["refused"], *map(EXCEPTIONS.get, CHECKED_OTHERWISE)]:
        for pattern in entry["cases"]:
            assert any(is_among(case, [pattern]) for case in CASES), pattern
