"""The operators of files that ONNX Runtime's optimisers have saved, and its older operators."""

import functools

import ferrule
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_models import assert_same, check_nodes, noise, open_model, peer_of, run, session_of

check_all = functools.partial(check_nodes, domain="com.microsoft.")


def test_fused_conv():
    activations = [
        '"Relu"',
        '"Tanh"',
        '"Sigmoid"',
        '"LeakyRelu", activation_params=[0.3]',
        '"Clip", activation_params=[-0.5, 1.5]',
        '"HardSigmoid", activation_params=[0.4, 0.3]',
    ]
    nodes = [
        f"FusedConv<pads=[1, 1, 1, 1], group=2, activation={a}>(x, w, b, x)" for a in activations
    ]
    nodes += ['FusedConv<auto_pad="SAME_LOWER", strides=[2, 1], group=2, activation="Relu">(x, w)']
    nodes += ['FusedConv<pads=[1, 1, 1, 1], group=2>(x, w, "", x)']
    check_all(nodes, {"x": noise(2, 4, 6, 5) / 3}, w=noise(4, 2, 3, 3) / 9, b=noise(4) / 3)


def test_fused_gemm():
    a, b = "activation_alpha=0.7", "activation_beta=0.4"
    activations = ['"Relu"', '"Tanh"', '"Sigmoid"', '"Softplus"', '"Softsign"']
    activations += [f'"{op}", {a}' for op in ("Elu", "LeakyRelu", "ThresholdedRelu")]
    activations += [
        f'"{op}", {a}, {b}' for op in ("HardSigmoid", "ScaledTanh", "ParametricSoftplus")
    ]
    activations += [f'"Selu", {a}, activation_gamma=1.3']
    nodes = [
        f"FusedGemm<transB=1, alpha=0.5, beta=2.0, activation={f}>(x, w, c)" for f in activations
    ]
    nodes += [
        'FusedGemm<transA=1, activation="Relu">(x, x)',
        "TransposeMatMul<transB=1, alpha=0.5>(x, w)",
    ]
    check_all(nodes, {"x": noise(3, 4) / 3}, w=noise(5, 4) / 3, c=noise(5) / 3)


def test_an_unknown_activation_is_named():
    model = open_model('y = com.microsoft.FusedGemm<activation="Sine">(x, x)', {"x": noise(2, 2)})
    with pytest.raises(ferrule.Unsupported, match='activation "Sine"'):
        session_of(model)


def test_a_file_that_the_optimiser_saved(tmp_path):
    body = """c = Conv(x, w, b) h = HardSigmoid<alpha=0.3>(c) d = Conv(h, w) k = Clip(d, low, high)
              p = GlobalAveragePool(k) f = Flatten(p) g = Gemm(f, m, b) y = Selu(g)"""
    feed = {"x": noise(2, 3, 7, 7)}
    weights = {"w": noise(3, 3, 3, 3) / 9, "b": noise(3), "m": noise(3, 3)}
    model = open_model(body, feed, low=np.float32(-1), high=np.float32(2), **weights)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "m.onnx")
    expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)
    saved = onnx.load(tmp_path / "m.onnx")
    assert {"FusedConv", "FusedGemm"} < {node.op_type for node in saved.graph.node}
    assert_same(run(saved, feed), expected)


def test_operators_that_the_standard_adopted():
    modes = [("bilinear", "zeros", 0), ("nearest", "border", 1), ("bicubic", "reflection", 0)]
    nodes = [
        f'GridSample<mode="{m}", padding_mode="{p}", align_corners={a}>(x, grid)'
        for m, p, a in modes
    ]
    nodes += ["Trilu(x)", "Trilu<upper=0>(x, k)", "GatherND(x, places)", "ExpandDims(x, axis)"]
    nodes += ["Range(k, end)", "Range(end, k, k)"]
    feed = {"x": noise(1, 2, 4, 5), "grid": noise(1, 3, 3, 2) / 4, "k": np.int64(-1)}
    check_all(nodes, feed, places=np.int32([[0, 1], [0, 0]]), axis=np.int32(-2), end=np.int64(4))


def test_quantised_layers_with_channels_last():
    operands = "x, scale, zero, w, scales, w_zero, result_scale, zero, bias"
    nodes = [
        f"QLinearConv<channels_last={last}, pads=[1, 0, 0, 1], strides=[1, 2]>({operands})"
        for last in (0, 1)
    ]
    nodes += ["NhwcMaxPool<kernel_shape=[2, 3], pads=[1, 0, 0, 1], strides=[2, 1]>(x)"]
    random = np.random.default_rng(0)
    check_all(
        nodes,
        {"x": random.integers(0, 128, (2, 3, 6, 3), np.uint8)},
        w=random.integers(-60, 60, (4, 3, 2, 2), np.int8),
        scale=np.float32(0.1),
        scales=np.float32([0.01, 0.02, 0.03, 0.015]),
        result_scale=np.float32(0.10371),
        zero=np.uint8(90),
        w_zero=np.int8([0, 0, 0, 0]),
        bias=np.int32([100, -900, 50, 0]),
    )


def test_inverse_and_distances():
    def feed(batch, n):
        """The zero in the corner needs a swap of rows."""
        x = noise(batch, 2, n, n, dtype=np.float64)
        x[..., 0, 0] = n == 1
        single = np.float32(x[0, 0] + 9 * np.eye(n)[::-1])
        return {"x": x, "single": single, "p": noise(batch, n), "q": noise(7, n)}

    nodes = [
        "Inverse(x)",
        "Inverse(single)",
        'CDist<metric="sqeuclidean">(p, q)',
        'CDist<metric="euclidean">(p, q)',
    ]
    check_all(nodes, feed(3, 5), feed(1, 1), feed(2, 18))


def group_norm(x, result):
    """With channels first."""
    return f"{result} = GroupNormalization<num_groups=2, epsilon=0.01>({x}, gamma, beta)"


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_diffusion_fusions(dtype):
    """ONNX Runtime has no CPU kernels for these, so it runs what they replace, in float32."""
    norm = "groups=2, epsilon=0.01"
    fused = f"""
        a = com.microsoft.GroupNorm<{norm}, activation=1>(x, gamma, beta)
        b = com.microsoft.GroupNorm<{norm}, activation=0, channels_last=0>(planes, gamma, beta)
        c, sum = com.microsoft.SkipGroupNorm<{norm}, activation=0>(x, gamma, beta, row, bias)
        d = com.microsoft.SkipGroupNorm<{norm}, activation=0>(x, gamma, beta, x)
        e = com.microsoft.BiasSplitGelu(tokens, bias)
        f = com.microsoft.BiasAdd(tokens, bias, tokens)
        g = com.microsoft.NhwcConv<group=2, pads=[1, 0, 0, 1], strides=[1, 2]>(x, w, bias)"""
    first, last = "Transpose<perm=[0, 3, 1, 2]>", "Transpose<perm=[0, 2, 3, 1]>"
    plain = f"""
        t = {first}(x) {group_norm("t", "a0")} a1 = Sigmoid(a0) a2 = Mul(a0, a1) a = {last}(a2)
        {group_norm("planes", "b")}
        middle = Constant<value_ints=[1, 2]>() c0 = Unsqueeze(row, middle) c1 = Add(x, c0)
        sum = Add(c1, bias) c2 = {first}(sum) {group_norm("c2", "c3")} c = {last}(c3)
        d0 = Add(t, t) {group_norm("d0", "d1")} d = {last}(d1)
        e0 = Add(tokens, bias) e1, e2 = Split<axis=2, num_outputs=2>(e0)
        e3 = Gelu(e2) e = Mul(e1, e3) f = Add(e0, tokens)
        g0 = {first}(w) g1 = Conv<group=2, pads=[1, 0, 0, 1], strides=[1, 2]>(t, g0, bias)
        g = {last}(g1)"""
    shapes = {"x": (2, 4, 5, 6), "planes": (2, 6, 3, 4), "row": (2, 6), "tokens": (2, 3, 6)}
    feed = {name: dtype(noise(*shape) / 3) for name, shape in shapes.items()}
    affine = {"gamma": noise(6) / 3, "beta": noise(1, 6)[0] / 3}
    weights = {"bias": dtype(noise(2, 6)[1] / 3), "w": dtype(noise(6, 2, 3, 3) / 16)}
    wide_feed, wide_weights = ({k: np.float32(v) for k, v in d.items()} for d in (feed, weights))
    outputs = "a, b, c, sum, d, e, f, g"
    expected = peer_of(open_model(plain, wide_feed, outputs, **affine, **wide_weights)).run(
        None, wide_feed
    )
    assert_same(
        run(open_model(fused, feed, outputs, **affine, **weights), feed), map(dtype, expected)
    )
