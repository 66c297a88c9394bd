"""A convolution's result depends on its own window alone, and one that counts is exact."""

import json

import numpy as np
import onnx
import pytest
from devices import run_artifact
from onnx_models import assert_same, noise, parse, peer_of, session_of

NO_DATA = [-9999, 65535, np.finfo(np.float32).min, np.inf, np.nan]


def learnt(*shape):
    return noise(*shape) / np.float32(6 * np.sqrt(np.prod(shape[1:])))


def with_hole(x, value):
    x = x.copy()
    x[0, :, 9:14, 17:20] = x[-1, 1, 25, 3] = value
    return x


def assert_right_beside_the_hole(run, model, x):
    """Results whose windows hold the hole are compared at its scale, and the rest at their own."""
    peer = peer_of(model)
    usual = peer.run(None, {"x": x})
    assert_same(run({"x": x}), usual)
    for value in NO_DATA:
        feed = {"x": with_hole(x, value)}
        for got, wanted, before in zip(run(feed), peer.run(None, feed), usual, strict=True):
            beside = wanted == before
            assert 0.5 < beside.mean() < 1
            np.testing.assert_allclose(got[beside], wanted[beside], 1e-4, 1e-5)
            if abs(value) < 1e6:
                np.testing.assert_allclose(got, wanted, 1e-4, 1e-5 * abs(value))
            if np.isnan(value):
                np.testing.assert_array_equal(np.isnan(got), np.isnan(wanted))


def routes_to_a_convolution():
    body = """
        plain = Conv<pads=[1, 1, 1, 1]>(x, w)
        c = Sub(x, mean) s = Div(c, deviation) n = Conv(s, w) normalised = Add(n, mean)
        p = Pad(x, pads) j = Concat<axis=1>(p, p) joined = Conv(j, wide)
        r = Resize(x, , twice) a = AveragePool<kernel_shape=[2, 2], strides=[2, 2]>(r)
        m = Conv(a, pointwise) mixed = Conv(m, w)
        rgb = Slice(x, zero, three, one) t = Conv<pads=[3, 3, 3, 3], strides=[2, 2]>(rgb, first)
        stem = Conv(t, after)
        narrow = Conv<pads=[1, 1, 1, 1]>(rgb, few)"""
    outputs = "plain, normalised, joined, mixed, stem, narrow"
    return parse(
        f"g (float[2, 32, 40, 43] x) => ({outputs}) {{ {body} }}",
        w=learnt(40, 32, 3, 3),
        wide=learnt(32, 64, 3, 3),
        pointwise=learnt(32, 32, 1, 1),
        first=learnt(64, 3, 7, 7),
        after=learnt(16, 64, 1, 1),
        few=learnt(1, 3, 3, 3),
        mean=np.float32(0.25),
        deviation=np.float32(1.5),
        pads=[0, 0, 2, 1, 0, 0, 0, 3],
        twice=np.float32([1, 1, 2, 2]),
        zero=[0],
        one=[1],
        three=[3],
    )


def test_no_data_stays_in_its_windows():
    model = routes_to_a_convolution()
    session = session_of(model)
    assert_right_beside_the_hole(lambda f: session.run(None, f), model, noise(2, 32, 40, 43) / 3)


def test_no_data_stays_in_its_windows_on_a_device(command, tmp_path):
    text = "g (float[2, 128, 40, 43] x) => (y) { y = Conv<pads=[1, 1, 1, 1]>(x, w) }"
    model = parse(text, w=learnt(128, 128, 3, 3))
    onnx.save(model, tmp_path / "m.onnx")
    command("compile", "m.onnx", "--target", "opencl", "-o", "m.frl")
    assert "winograd" in command("inspect", "m.frl", "--json")
    x = noise(2, 128, 40, 43) / 3
    assert_right_beside_the_hole(lambda f: run_artifact(command, tmp_path, f), model, x)


def one_counting_channel():
    w = learnt(32, 32, 3, 3)
    w[7] = 1
    return w


FILTERS = {
    "ones": np.ones((32, 32, 3, 3)),
    "average": np.full((32, 32, 3, 3), 1 / 288),
    "blur": abs(learnt(32, 32, 3, 3)),
    "integers": np.round(noise(32, 32, 3, 3)),
    "shift": np.eye(32)[:, :, None, None] * np.float32([[0, 0, 0], [0, 0, 0], [0, 0.3, 0]]),
    "sobel": np.eye(32)[:, :, None, None] * np.outer([1, 2, 1], [-1, 0, 1]) / 6,
    "one_channel": one_counting_channel(),
    "learnt": learnt(32, 32, 3, 3),
}


@pytest.mark.parametrize("name", FILTERS)
def test_only_learnt_filters_are_transformed(name, command, tmp_path):
    text = "g (float[1, 32, 40, 40] x) => (y) { y = Conv(x, w) }"
    onnx.save(parse(text, w=np.float32(FILTERS[name])), tmp_path / "m.onnx")
    steps = json.loads(command("inspect", "m.onnx", "--json"))["steps"]
    assert ("winograd" in json.dumps(steps)) == (name == "learnt")


def test_partial_convolutions_leave_holes_exactly_empty():
    layers = "".join(
        f"""count{i} = Conv<pads=[1, 1, 1, 1]>(mask{i}, ones)
            mask{i + 1} = Clip(count{i}, zero, one)
            seen{i} = Mul(x{i}, mask{i}) sum{i} = Conv<pads=[1, 1, 1, 1]>(seen{i}, w)
            guarded{i} = Add(count{i}, tiny) mean{i} = Div(sum{i}, guarded{i})
            x{i + 1} = Mul(mean{i}, size) """
        for i in range(3)
    )
    inputs = "float[1, 32, 48, 48] x0, float[1, 32, 48, 48] mask0"
    model = parse(
        f"g ({inputs}) => (x3, count2) {{ {layers} }}",
        w=learnt(32, 32, 3, 3),
        ones=np.float32(FILTERS["ones"]),
        **{k: np.float32(v) for k, v in {"zero": 0, "one": 1, "tiny": 1e-8, "size": 288}.items()},
    )
    feed = {"x0": noise(1, 32, 48, 48) / 3, "mask0": np.ones((1, 32, 48, 48), np.float32)}
    feed["mask0"][..., 11:35, 15:38] = 0
    got, wanted = session_of(model).run(None, feed), peer_of(model).run(None, feed)
    assert_same(got, wanted)
    np.testing.assert_array_equal(got[1], wanted[1])
    assert not got[0][wanted[1] == 0].any()


@pytest.mark.parametrize("appends", [False, True])
def test_depth_limits_the_form_unless_layers_only_append(appends, command, tmp_path):
    """Twenty-six convolutions follow the second. In a DenseNet, its errors pass them by."""
    body, weights = "t = Conv(x, w) x0 = Conv(t, w)", {"w": learnt(32, 32, 3, 3)}
    for i in range(13):
        weights[f"w{i}"] = learnt(32, 32 * (i + 1 if appends else 1), 1, 1)
        weights[f"v{i}"] = learnt(32, 32, 1, 1)
        body += f" a{i} = Conv(x{i}, w{i}) r{i} = Relu(a{i}) b{i} = Conv(r{i}, v{i})"
        body += f" x{i + 1} = {'Concat<axis=1>' if appends else 'Add'}(x{i}, b{i})"
    model = parse(f"g (float[1, 32, 64, 64] x) => (x13) {{ {body} }}", **weights)
    onnx.save(model, tmp_path / "m.onnx")
    command("compile", "m.onnx", "-o", "m.frl")
    assert ("winograd_6x6" in command("inspect", "m.frl", "--json")) == appends
    feed = {"x": noise(1, 32, 64, 64) / 3}
    assert_same(run_artifact(command, tmp_path, feed), peer_of(model).run(None, feed))
