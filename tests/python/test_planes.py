"""Convolutions of images that come and go channels-first need no transposes."""

import json

import onnx
from onnx_models import assert_matches_peer, noise, parse


def test_a_depthwise_layer_is_one_step_with_its_bias_and_activation(command, tmp_path):
    model = parse(
        """g (float[n, 24, h, 37] x) => (y) {
            c = Conv<group=24, pads=[2, 2, 2, 2]>(x, filters, bias)  s = Sigmoid(c)  y = Mul(c, s)
        }""",
        filters=noise(24, 1, 5, 5) / 9,
        bias=noise(24),
    )
    onnx.save(model, tmp_path / "m.onnx")
    (step,) = json.loads(command("inspect", "m.onnx", "--json"))["steps"]
    assert step["implementation"] == "plane_conv"
    assert_matches_peer(model, {"x": noise(2, 24, 9, 37) / 9}, {"x": noise(1, 24, 30, 37) / 9})
