"""InferenceSession behaves as ONNX Runtime's does."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import ferrule
import ferrule.backend
import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from onnx_models import noise, open_model, parse, peer_of, session_of

PAIR = """pair (float[n, 3] x, int64[?] k) => (float[n, 3] y, int64[?] z)
          { y = Relu(x)  z = Neg(k) }"""
X, K = noise(2, 3), np.array([4, -5])


@pytest.fixture(scope="module")
def pair():
    return session_of(parse(PAIR))


def options_with(**members):
    options = ferrule.SessionOptions()
    for name, value in members.items():
        setattr(options, name, value)
    return options


def test_descriptions_match_the_peers(tmp_path, command):
    model = parse(
        """g (float[n, 3] x, bool c, double[2] d) => (float[n, 3] y, double[2] e, bool f)
           { y = Relu(x)  e = Neg(d)  f = Not(c) }""",
        d=[1.0, 2.0],
    )
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 7
    model.doc_string, model.graph.doc_string = "about\nthe model", "about the graph"
    helper.set_model_props(model, {"labels": "a\nb", "größe": "字"})
    onnx.save(model, tmp_path / "m.onnx")
    command("compile", "m.onnx")
    peer = peer_of(model)
    for name in ("m.onnx", "m.frl"):
        path = tmp_path / name
        for session in map(ferrule.InferenceSession, (path, str(path), path.read_bytes())):
            for method in ("get_inputs", "get_outputs", "get_overridable_initializers"):
                ours, theirs = (
                    [(port.name, port.type, port.shape) for port in getattr(s, method)()]
                    for s in (session, peer)
                )
                assert ours == theirs
            for member, value in vars(session.get_modelmeta()).items():
                assert value == getattr(peer.get_modelmeta(), member)


@pytest.mark.parametrize("names", [None, [], ["z"], ("z", "y", "z")])
def test_outputs_come_in_the_order_asked_for(pair, names):
    expected = {"y": np.maximum(X, 0), "z": -K}
    outputs = pair.run(output_names=names, input_feed={"k": K, "x": X}, run_options=None)
    assert isinstance(outputs, list)
    for got, name in zip(outputs, names or "yz", strict=True):
        assert_array_equal(got, expected[name], strict=True)


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        read_only,
        lambda x: x.tolist(),
        lambda x: x.astype(">f4"),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(x.shape),
        memoryview,
    ],
)
def test_forms_of_an_input(pair, form):
    y, z = pair.run(None, {"x": form(X), "k": K.astype(np.longlong)})
    assert_array_equal(y, np.maximum(X, 0), strict=True)
    assert_array_equal(z, -K)


@pytest.mark.parametrize("value", [3, np.int64(3), np.array(3), np.array([3])])
def test_forms_of_a_scalar(value):
    (y,) = session_of(parse("g (int64 s) => (y) { y = Neg(s) }")).run(None, {"s": value})
    assert y == -3


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {"x": X}, 'input "k" is missing'),
        (None, {"x": X, "k": K, "p": K, "q": K}, 'no input "p"; its inputs are: "x", "k"'),
        (None, {"x": X.astype(float), "k": K}, '"x" has type float64, but .* expects float32'),
        (None, {"x": X.astype(str), "k": K}, 'input "x" has type str'),
        (None, {"x": None, "k": K}, 'input "x" has type object'),
        (None, {"x": [[1], [2, 3]], "k": K}, 'input "x" cannot be read'),
        (None, {"x": X.T, "k": K}, r'"x" has shape \[3, 2\], but the model expects \[n, 3\]'),
        (None, {"x": np.zeros((1,) * 20, np.float32), "k": K}, 'input "x" has 20 axes'),
        (None, {1: X}, "named by strings"),
        (None, [X, K], "must map names to arrays"),
        (["w"], {"x": X, "k": K}, 'no output "w"; its outputs are: "y", "z"'),
    ],
)
def test_a_wrong_call_names_the_cause(pair, names, feed, message):
    with pytest.raises(ferrule.InvalidArgument, match=message):
        pair.run(names, feed)
    assert_array_equal(pair.run(["z"], {"x": X, "k": K})[0], -K)


def test_wrong_arguments_are_type_errors(pair):
    for arguments in [(), (None,), ("y", {}), (None, {}, None, None)]:
        with pytest.raises(TypeError):
            pair.run(*arguments)
    with pytest.raises(TypeError):
        ferrule.InferenceSession(3)


def test_a_missing_file(tmp_path):
    with pytest.raises(ferrule.FileError, match=r"absent\.onnx.*No such file"):
        ferrule.InferenceSession(tmp_path / "absent.onnx")


@pytest.mark.parametrize(
    "name", ["bfloat16", "float8_e5m2", "int4", "uint4", "float4_e2m1fn", "float6_e2m3fn"]
)
def test_the_types_of_ml_dtypes(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    values = np.array([[0, 1, 2], [3, 4, 6], [1, 3, -2 if name != "uint4" else 12]], np.float32)
    feed = {"narrow": values.astype(dtype).T, "wide": values}
    number = helper.np_dtype_to_tensor_dtype(dtype)
    body = f"y = Cast<to=1>(narrow)  z = Cast<to={number}>(wide)"
    y, z = session_of(open_model(body, feed, "y, z", opset=23)).run(None, feed)
    assert_array_equal(y, values.T)
    assert z.dtype == dtype
    assert_array_equal(z.astype(np.float32), values)


def test_outputs_are_the_callers_to_keep():
    session = session_of(parse(PAIR))
    inputs = [noise(rows, 3) + shift for rows in (0, 1, 5000, 400000) for shift in range(3)]
    outputs = []
    for x in inputs:
        session.run(None, {"x": -x, "k": K})  # its memory is free to be used again
        outputs.append(session.run(None, {"x": x, "k": K})[0])
    del session
    gc.collect()
    for x, y in zip(inputs, outputs, strict=True):
        assert y.flags.writeable
        assert_array_equal(y, np.maximum(x, 0))


def test_runs_leak_no_references(pair):
    x, name = noise(1000, 3), "".join(["no", "ne"])
    before = sys.getrefcount(x), sys.getrefcount(name)
    for _ in range(10):
        (y,) = pair.run(["y"], {"x": x, "k": [1]})
        with pytest.raises(ferrule.Error):
            pair.run(None, {"x": x, name: x})
    gc.collect()
    assert (sys.getrefcount(x), sys.getrefcount(name)) == before
    assert sys.getrefcount(y) == 2


def product():
    weights = noise(256, 512)
    return parse("g (float[n, 256] x) => (y) { y = MatMul(x, w) }", w=weights), weights


def test_threads_share_a_session_and_get_the_same_bits():
    model, weights = product()
    inputs = [noise(rows, 256) for rows in range(1, 200, 7)]
    alone = ferrule.InferenceSession(
        model.SerializeToString(), options_with(intra_op_num_threads=1, enable_cpu_mem_arena=False)
    )
    expected = [alone.run(None, {"x": x})[0] for x in inputs]
    assert_allclose(expected[-1], inputs[-1] @ weights, atol=1e-2)
    session = session_of(model)
    with ThreadPoolExecutor(8) as callers:
        outputs = list(callers.map(lambda x: session.run(None, {"x": x})[0], inputs * 8))
    for got, wanted in zip(outputs, expected * 8, strict=True):
        assert_array_equal(got, wanted)


def test_a_seed_makes_random_operators_repeatable(monkeypatch):
    model = parse("g () => (y) { y = RandomUniform<shape=[8]>() }")

    def draws():
        session = session_of(model)
        return [session.run(None, {})[0].tolist() for _ in range(2)]

    monkeypatch.setattr(ferrule._process, "seed", None)
    assert draws() != draws()
    ferrule.set_seed(5)
    first = draws()
    assert first[0] != first[1]
    assert draws() == first


def test_options_and_providers():
    options = options_with(graph_optimization_level=ferrule.GraphOptimizationLevel.ORT_DISABLE_ALL)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with pytest.warns(UserWarning, match="TensorrtExecutionProvider is not available"):
        session = ferrule.InferenceSession(
            parse(PAIR).SerializeToString(),
            sess_options=options,
            providers=["TensorrtExecutionProvider", ("CPUExecutionProvider", {})],
        )
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert session.get_session_options() is options
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    with pytest.raises(ferrule.InvalidArgument, match=r"ferrule\.winograd"):
        options.add_session_config_entry("ferrule.winograd", "off")


def test_the_backend_runs_a_node_and_a_model():
    (y,) = ferrule.backend.run_node(helper.make_node("Sub", ["a", "b"], ["y"]), [X, X[0]])
    assert_array_equal(y, X - X[0])
    assert_array_equal(ferrule.backend.run_model(parse(PAIR), [X, K])["z"], -K)
    assert not ferrule.backend.supports_device("CUDA")
