"""Builds small ONNX models, and runs them beside ONNX Runtime."""

import ferrule
import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper

TOLERANCES = {
    "float16": (2e-3, 2e-3),
    "float32": (1e-4, 1e-5),
    "float64": (1e-10, 1e-12),
}


def parse(text, opset=21, **constants):
    """A model from the text of its graph and functions, with `constants` as initializers."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    model = onnx.parser.parse_model(f"{header} {text}")
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def open_model(body, feed, outputs="y", opset=21, **constants):
    """A model of the statements in `body`, whose inputs are like `feed` but for their open sizes.

    Integer vectors keep their length, which often decides a rank.
    """
    model = parse(f"g () => ({outputs}) {{ {body} }}", opset, **constants)
    for name, value in feed.items():
        array = np.asarray(value)
        is_list = array.dtype.kind == "i" and array.ndim == 1
        shape = array.shape if is_list else [None] * array.ndim
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
    return model


def field(number, payload):
    """A length-delimited protobuf field."""
    length, size = bytearray(), len(payload)
    while size >= 128:
        length.append(size % 128 + 128)
        size //= 128
    return bytes([number << 3 | 2, *length, size]) + payload


def noise(*shape, dtype=np.float32):
    """Values that differ from each other, and are the same in every test run."""
    return (np.random.default_rng(shape).standard_normal(shape) * 3).astype(dtype)


def tensors(folder, prefix):
    """The inputs or outputs of a data set in the layout of the ONNX tests."""
    count = len(list(folder.glob(f"{prefix}_*.pb")))
    paths = (folder / f"{prefix}_{k}.pb" for k in range(count))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def arrays(feed):
    return {name: np.asarray(value) for name, value in feed.items()}


def session_of(model):
    return ferrule.InferenceSession(model.SerializeToString())


def session_with(model, **entries):
    """With Ferrule's own configuration entries."""
    options = ferrule.SessionOptions()
    for key, value in entries.items():
        options.add_session_config_entry(f"ferrule.{key}", value)
    return ferrule.InferenceSession(model.SerializeToString(), options)


def run(model, feed):
    return session_of(model).run(None, arrays(feed))


def peer_of(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_same(outputs, expected):
    for got, wanted in zip(outputs, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.name in TOLERANCES:
            np.testing.assert_allclose(got, wanted, *TOLERANCES[wanted.dtype.name])
        else:
            np.testing.assert_array_equal(got, wanted)


def assert_matches_peer(model, *feeds):
    """One session serves all the feeds."""
    session, peer = session_of(model), peer_of(model)
    for feed in map(arrays, feeds):
        assert_same(session.run(None, feed), peer.run(None, feed))


def check(body, *feeds, **options):
    assert_matches_peer(open_model(body, feeds[0], **options), *feeds)


def check_nodes(nodes, *feeds, domain="", **options):
    """Each node gives one output of a single model."""
    body = " ".join(f"y{k} = {domain}{node}" for k, node in enumerate(nodes))
    check(body, *feeds, outputs=", ".join(f"y{k}" for k in range(len(nodes))), **options)
