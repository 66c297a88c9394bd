"""The limits of docs/limits.md: past each, a refusal that names it."""

import io
import json
import struct
import zipfile

import ferrule
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_models import assert_same, field, noise, parse, run, session_of

LONGEST = 2**31 - 1


def assert_refused(model, message):
    with pytest.raises(ferrule.Error, match=message):
        session_of(model)


def sizes(count, size=1):
    return ", ".join([str(size)] * count)


@pytest.mark.parametrize(
    ("inputs", "body", "constants", "message"),
    [
        (f"float[{sizes(13)}] x", "y = Neg(x)", {}, "more than 12 axes"),
        ("float x", "y = Add(x, w)", {"w": np.ones([1] * 13, np.float32)}, "more than 12 axes"),
        ("float x", "y = Expand(x, s)", {"s": [1] * 13}, "more than 12 axes"),
        (f"float[{sizes(12)}] x", "y = Unsqueeze(x, s)", {"s": [0]}, "more than 12 axes"),
        (f"float[{LONGEST + 1}] x", "y = Neg(x)", {}, f"above {LONGEST}"),
        ("float x", "y = Expand(x, s)", {"s": [2**30, 2**27]}, r"limit is 2\^57 - 1"),
        ("float x", "y = Expand(x, s)", {"s": [2**30] * 3}, r"limit is 2\^57 - 1|64 bits"),
        ("float[n] x", "t = Tile(x, s) u = Tile(t, s) y = Tile(u, s)", {"s": [2**30]}, "64 bits"),
    ],
)
def test_ranks_and_sizes(inputs, body, constants, message):
    assert_refused(parse(f"g ({inputs}) => (y) {{ {body} }}", **constants), message)


def test_a_size_of_many_factors_is_refused_only_when_it_is_large():
    body = " ".join(f"s{k} = Shape(x{k}) x{k + 1} = Tile(x{k}, s{k})" for k in range(5))
    session = session_of(parse(f"g (float[n] x0) => (x5) {{ {body} }}"))
    assert session.run(None, {"x0": np.float32([7])})[0].tolist() == [7]
    with pytest.raises(ferrule.Error, match="too large"):
        session.run(None, {"x0": np.float32([1, 2, 3, 4])})


def test_nested_graphs():
    """The onnx package refuses to nest so deeply."""
    graph = b""
    for _ in range(1000):
        graph = field(1, field(5, field(6, graph)))
    with pytest.raises(ferrule.Error, match="nested more than 48 deep"):
        ferrule.InferenceSession(field(7, graph))


def test_nested_graphs_of_an_export():
    graph = {"inputs": [], "outputs": [], "nodes": []}
    for _ in range(32):
        given = {"as_bool": True}, {"as_graph": {"name": "g", "graph": graph}}
        arguments = [{"arg": value} for value in given]
        target = "torch.ops.higher_order.wrap_with_set_grad_enabled"
        graph = graph | {"nodes": [{"target": target, "inputs": arguments, "outputs": []}]}
    program = {"schema_version": {"major": 8}, "graph_module": {"graph": graph}}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a/models/model.json", json.dumps(program))
        for kind in "weights", "constants":
            archive.writestr(f"a/data/{kind}/model_{kind}_config.json", "{}")
    with pytest.raises(ferrule.Error, match="nested more than 32 deep"):
        ferrule.InferenceSession(file.getvalue())


def calling(depth, body):
    """Each function's body calls the next, as `f`."""
    header = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'
    bodies = [body.replace("f(", f"local.f{k + 1}(") for k in range(depth)] + ["y = Neg(x)"]
    functions = [f"{header} f{k} (x) => (y) {{ {text} }}" for k, text in enumerate(bodies)]
    return parse("g (float x) => (y) { y = local.f0(x) }" + " ".join(functions))


def test_nested_functions():
    assert_same(run(calling(98, "y = f(x)"), {"x": np.float32(2)}), [np.float32(-2)])
    assert_refused(calling(99, "y = f(x)"), "nested more than 100 deep")


def test_functions_that_multiply():
    assert_refused(calling(90, "t = f(x) y = f(t)"), "^the model expands to more than 2000000")


def test_a_sparse_tensor():
    model = parse("g (float x) => (y) { y = Add(x, w) }")
    values, indices = numpy_helper.from_array(noise(1), "w"), numpy_helper.from_array(np.int64([0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2**30 + 1]))
    assert_refused(model, "4 GiB at most")


DOUBLING = " ".join(f"w{k + 1} = Concat<axis=0>(w{k}, w{k})" for k in range(36))


@pytest.mark.parametrize(
    "body",
    [
        f"{DOUBLING} t = Softmax(w36) y = ReduceMax(t)",
        "t = Expand(w0, big) u = Softmax(t) y = ReduceMax(u)",
        f"t = Reshape(w0, row) y = MaxPool<kernel_shape=[{2**30}], pads=[{2**30 - 1}, 0]>(t)",
    ],
    ids=["doubling", "broadcast", "window"],
)
def test_a_dear_constant_is_left_to_the_run(command, tmp_path, body):
    model = parse(f"g () => (y) {{ {body} }}", w0=noise(7), big=[2**33, 7], row=[1, 1, 7])
    onnx.save(model, tmp_path / "model.onnx")
    command("compile", "model.onnx", "--emit", "c", "-o", "out")
    assert sum(path.stat().st_size for path in (tmp_path / "out").iterdir()) < 1 << 20


# ---- Sizes that only a run knows.


@pytest.mark.parametrize(
    ("body", "shape", "message"),
    [
        ("y = Neg(x)", (0, LONGEST + 1, 1), f"longer than the limit, {LONGEST}"),
        ("t = ReduceSum(x, zero) y = Tile(t, many)", (0, LONGEST, 2**30), "too large"),
        ("t = ReduceSum(x, zero) y = ReduceMax(t)", (0, 2**30, 2**30), "too large"),
        (
            "s = Shape<start=1>(x) t = Concat<axis=0>(s, s) y = ConstantOfShape(t)",
            (0, 2**16, 2**16),
            "too large",
        ),
    ],
)
def test_a_tensor_too_large_to_address(body, shape, message):
    model = parse(f"g (float[a, b, c] x) => (y) {{ {body} }}", zero=[0], many=[1, 8, 8])
    with pytest.raises(ferrule.Error, match=message):
        run(model, {"x": np.empty(shape, np.float32)})


# ---- Archives.


def with_entries(path, edit):
    """Writes a .npz of one compressed member, whose directory has the entries that `edit` makes."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", noise(999).tobytes())
    data = file.getvalue()
    start, end = data.rindex(b"PK\1\2"), data.rindex(b"PK\5\6")
    entries = edit(data[start:end])
    count = struct.pack("<HH", len(entries), len(entries))
    path.write_bytes(
        data[:start] + b"".join(entries) + data[end : end + 8] + count + data[end + 12 :]
    )


def claiming_4_gib(entry):
    return [entry[:20] + struct.pack("<II", 1, 2**32 - 2) + entry[28:]] * 5


@pytest.mark.parametrize(
    ("edit", "message"),
    [(claiming_4_gib, "more than 16 GiB"), (lambda entry: [entry] * 9, "members overlap")],
)
def test_an_archive_that_unpacks_to_too_much(command, tmp_path, edit, message):
    onnx.save(parse("g (float[n] x) => (y) { y = Neg(x) }"), tmp_path / "model.onnx")
    with_entries(tmp_path / "in.npz", edit)
    words = "run", "model.onnx", "--inputs", "in.npz", "--target", "reference"
    assert message in command(*words, status=1)
