"""The backend suite of the onnx package, through generated code, with the suite's own comparison.

Every case passes, unless onnx_refusals.toml lists it.
"""

import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

import ferrule
import ferrule.backend
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx_models import tensors
from sweeps import sampled

GROUPS = ["node", "pytorch-converted", "pytorch-operator", "simple"]
CASES = [case for kind in GROUPS for case in load_model_tests(kind=kind)]
EXCEPTIONS = tomllib.loads(Path(__file__).with_name("onnx_refusals.toml").read_text())


def is_among(case, patterns):
    return any(fnmatchcase(case.name, f"test_{pattern}") for pattern in patterns)


def refusal_of(case):
    return next(
        (entry for entry in EXCEPTIONS["refused"] if is_among(case, entry["cases"])),
        None,
    )


def is_random(case):
    return is_among(case, EXCEPTIONS["random"]["cases"])


def is_noisy(case):
    return is_among(case, EXCEPTIONS["noisy"]["cases"])


def optional_tensors(folder, model):
    """The inputs, some of which are stored as optionals."""
    for k, value in enumerate(model.graph.input[: len(list(folder.glob("input_*.pb")))]):
        stored = (folder / f"input_{k}.pb").read_bytes()
        if value.type.HasField("optional_type"):
            yield numpy_helper.to_optional(onnx.OptionalProto.FromString(stored))
        else:
            yield numpy_helper.to_array(onnx.TensorProto.FromString(stored))


def results(case):
    """Ferrule's outputs and the expected ones, for each data set."""
    model = onnx.load(Path(case.model_dir, "model.onnx"))
    prepared = ferrule.backend.prepare(model)
    return [
        (prepared.run(list(optional_tensors(data, model))), tensors(data, "output"))
        for data in sorted(Path(case.model_dir).glob("test_data_set_*"))
    ]


def cases_where(condition, quick_every=1):
    chosen = sorted(filter(condition, CASES), key=lambda case: case.name)
    cases = sampled(chosen, quick=chosen[::quick_every])
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


@cases_where(
    lambda case: not (refusal_of(case) or is_random(case) or is_noisy(case)), quick_every=30
)
def test_passes(case):
    pairs = results(case)
    assert pairs
    for outputs, expected in pairs:
        Runner.assert_similar_outputs(expected, outputs, case.rtol, case.atol)


@cases_where(refusal_of)
def test_is_refused(case):
    with pytest.raises(ferrule.Error, match=refusal_of(case)["message"]):
        results(case)


@cases_where(is_random)
def test_draws_possible_values(case):
    for outputs, expected in results(case):
        assert [(x.dtype, x.shape) for x in outputs] == [(x.dtype, x.shape) for x in expected]
        assert all(np.isin(x, [0, 1]).all() for x in outputs)


@cases_where(is_noisy)
def test_inverse_transform_is_exact(case):
    ((outputs, _),) = results(case)
    x = tensors(Path(case.model_dir, "test_data_set_0"), "input")[0].astype(np.float64)
    exact = np.fft.ifft(x[..., 0] + 1j * x[..., 1], axis=1)
    expected = np.stack([exact.real, exact.imag], axis=-1).astype(np.float32)
    Runner.assert_similar_outputs([expected], outputs, case.rtol, case.atol)


def test_each_listed_pattern_has_a_case():
    for entry in [*EXCEPTIONS["refused"], EXCEPTIONS["random"], EXCEPTIONS["noisy"]]:
        for pattern in entry["cases"]:
            assert any(is_among(case, [pattern]) for case in CASES), pattern
