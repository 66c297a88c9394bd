"""The models of tests/cases, each aimed at a mistake that is easy to make in a compiler."""

from pathlib import Path

import ferrule
import pytest
from onnx_models import assert_same, tensors
from sweeps import sampled

MODELS = sorted((Path(__file__).parents[1] / "cases").glob("*/model.onnx"))

# For other targets than this CPU: `make test` takes a transformer layer and a convolution.
QUICK = {"bert_fused_layer", "conv_broadcast_constants_concat"}
SAMPLED_MODELS = sampled(MODELS, quick=[model for model in MODELS if model.parent.name in QUICK])


@pytest.mark.parametrize("model", MODELS, ids=lambda path: path.parent.name)
def test_case(model):
    session = ferrule.InferenceSession(str(model))
    names = [value.name for value in session.get_inputs()]
    data_sets = sorted(model.parent.glob("test_data_set_*"))
    assert data_sets
    for data in data_sets:
        feed = dict(zip(names, tensors(data, "input"), strict=True))
        assert_same(session.run(None, feed), tensors(data, "output"))
