"""Weights that are stored in 16 bits or in blocks, beside NumPy's product with their values."""

import itertools
import json
import math

import ferrule
import ml_dtypes
import numpy as np
import onnx
import pytest
import standalone
from emulator import run_on_arm
from onnx_models import assert_same, noise, parse, peer_of, session_with

DEPTH, COLUMNS = 200, 83  # neither is whole blocks, strips or panels
ROW_COUNTS = [1, 2, 3, 4, 5, 7, 13, 70]  # each kernel for a number of rows, and its ragged end


def packed(codes, bits):
    """Along the last axis, low bits first."""
    each = 8 // bits
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % each)])
    fields = codes.reshape(*codes.shape[:-1], -1, each) << bits * np.arange(each)
    return fields.sum(-1).astype(np.uint8)


class Products:
    """A model of several products of one input, and the weights that each stands for."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.nodes, self.constants, self.weights = [], {}, []

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def add(self, node, weights, before=""):
        self.nodes.append(f"{before} y{len(self.nodes)} = {node}")
        self.weights.append(np.float64(weights))

    def add_n_bits(self, bits, block, zero_type, level=0, scale_type=np.float32, groups=None):
        blocks = math.ceil(DEPTH / block)
        codes = self.random.integers(0, 1 << bits, (COLUMNS, blocks, block))
        scales = np.float32(scale_type(self.random.normal(size=(COLUMNS, blocks)) / (1 << bits)))
        zeros = self.random.integers(0, 1 << bits, scales.shape)
        operands = [packed(codes, bits), scales]
        if zero_type == "packed":
            operands.append(packed(zeros, bits))
        elif zero_type == "float":
            zeros = zeros + 0.25
            operands.append(np.float32(zeros))
        else:
            zeros[:] = 1 << bits - 1
        weights = ((codes - zeros[..., None]) * scales[..., None]).reshape(COLUMNS, -1)
        sizes = f"K={DEPTH}, N={COLUMNS}, bits={bits}, block_size={block}, accuracy_level={level}"
        names = ", ".join(map(self.constant, operands))
        if groups is not None:
            names += f", {self.constant(np.int32(groups))}"
            weights = (codes.reshape(COLUMNS, -1)[:, :DEPTH] - zeros[:, groups]) * scales[:, groups]
        self.add(f"com.microsoft.MatMulNBits<{sizes}>(x, {names})", weights[:, :DEPTH].T)

    def add_widened(self, stored, node, weights):
        name = f"w{len(self.nodes)}"
        widening = f"{name} = {node}({', '.join(map(self.constant, stored))})"
        self.add(f"MatMul(x, {name})", weights, widening)

    def add_half(self, dtype):
        weights = self.random.normal(size=(DEPTH, COLUMNS)).astype(dtype)
        self.add_widened([weights], "Cast<to=1>", weights)

    def add_dequantized(self, dtype, block):
        """Per channel, for a block of 0."""
        limits = ml_dtypes.iinfo(dtype)
        shape = (math.ceil(DEPTH / block), COLUMNS) if block else (COLUMNS,)
        codes, zeros = (
            self.random.integers(limits.min, limits.max + 1, size)
            for size in [(DEPTH, COLUMNS), shape]
        )
        scales = np.float32(self.random.uniform(0.1, 1, shape) / limits.max)
        spread = (lambda v: v.repeat(block, 0)[:DEPTH]) if block else np.asarray
        node = f"DequantizeLinear<axis={0 if block else 1}, block_size={block}>"
        stored = [codes.astype(dtype), scales, zeros.astype(dtype)]
        self.add_widened(stored, node, (codes - spread(zeros)) * spread(scales))

    def model(self):
        outputs = ", ".join(f"y{k}" for k in range(len(self.nodes)))
        text = f"g (float[n, {DEPTH}] x) => ({outputs}) {{ {' '.join(self.nodes)} }}"
        model = parse(text, **self.constants)
        model.opset_import.add(domain="com.microsoft", version=1)
        return model

    def check(self, run, make_input, counts=ROW_COUNTS):
        for x in map(make_input, counts):
            for k, (got, weights) in enumerate(zip(run(x), self.weights, strict=True)):
                error = np.abs(got - x @ weights) / (np.abs(x) @ np.abs(weights) + 1e-30)
                assert error.max() < 1e-6, f"{len(x)} rows, {self.nodes[k]}"


def exact_products():
    products = Products()
    products.add_n_bits(4, 32, None, scale_type=np.float16)
    products.add_n_bits(4, 16, "float")
    products.add_n_bits(8, 128, "packed")
    products.add_n_bits(2, 64, "packed")
    products.add_half(np.float16)
    products.add_half(ml_dtypes.bfloat16)
    products.add_dequantized(ml_dtypes.int4, 32)
    products.add_dequantized(np.int8, 0)
    return products


def rounding_products():
    products = Products()
    products.add_n_bits(4, 32, None, 4, np.float16)
    products.add_n_bits(4, 16, "packed", 4)
    products.add_n_bits(4, 128, "packed", 4)
    products.add_n_bits(8, 32, None, 4)
    products.add_n_bits(8, 64, "packed", 4)
    products.add_n_bits(2, 32, "packed", 4)
    return products


def any_input(rows):
    return noise(rows, DEPTH)


def whole_steps(rows):
    """Rounding to 8 bits keeps these. The last row is the worst for a sum that could saturate."""
    random = np.random.default_rng(rows)
    steps = random.integers(-127, 128, (rows, DEPTH))
    steps[:, ::8] = random.choice([-127, 127], steps[:, ::8].shape)
    if rows > 2:
        steps[-1], steps[0, 128:] = 127, 0
    return np.float32(steps * 2.0 ** random.integers(-9, 9, (rows, 1)))


def runner(products, **entries):
    session = session_with(products.model(), **entries)
    return lambda x: session.run(None, {"x": x})


def test_products_in_float32(target):
    products = exact_products()
    products.check(runner(products, target=target), any_input)


def test_products_that_may_round_their_input(target):
    products = rounding_products()
    run = runner(products, target=target)
    products.check(run, whole_steps)
    x = any_input(5)
    for got, weights in zip(run(x), products.weights, strict=True):
        assert 1e-4 < np.linalg.norm(got - x @ weights) / np.linalg.norm(x @ weights) < 1e-2


def test_precision_int8_saturates_no_pair_of_terms(target):
    """AVX2 adds two products in 16 bits. Rows of one sign are the worst for that."""
    products = Products()
    products.add_n_bits(8, 32, None)
    x = np.concatenate([any_input(4), 1 + any_input(4) / 50, -np.ones((1, DEPTH), np.float32)])
    (got,) = runner(products, target=target, precision="int8")(x)
    wanted = x @ products.weights[0]
    assert (np.linalg.norm(got - wanted, axis=1) < 0.01 * np.linalg.norm(wanted, axis=1)).all()


def test_a_rounded_input_keeps_a_nan_to_its_own_row():
    products, x = rounding_products(), whole_steps(4)
    run = runner(products, target="native")
    clean = run(x)
    x[1, 50], x[2, 199] = np.nan, np.inf
    for got, wanted in zip(run(x), clean, strict=True):
        assert not np.isfinite(got[1:3]).any()
        np.testing.assert_array_equal(got[[0, 3]], wanted[[0, 3]])


def test_the_user_can_forbid_rounding():
    products = Products()
    products.add_n_bits(4, 32, None, 4)
    products.check(runner(products, precision="float32"), any_input, [1, 9])


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("make", "make_input", "target"),
    [
        (exact_products, any_input, "aarch64"),
        (rounding_products, whole_steps, "aarch64"),
        (rounding_products, whole_steps, "aarch64+dotprod"),
    ],
)
def test_products_on_arm(make, make_input, target, command, tmp_path):
    products = make()
    onnx.save(products.model(), tmp_path / "m.onnx")
    command("compile", "m.onnx", "--target", target)
    artifact = tmp_path / "m.frl"
    products.check(lambda x: run_on_arm(artifact, [x], "neoverse-n1"), make_input, [1, 3, 13])


# ---- What is stored.

TIED = """g (int64[n] ids) => (y) {
    x = Gather(table, ids)
    t = Transpose(table)
    y = MatMul(x, t)
}"""
TABLE = noise(8192, 128) / 3
IDS = np.int64([5, 8191, 0, -7])


def weight_bytes(command):
    return json.loads(command("inspect", "m.frl", "--json"))["weight_bytes"]


def distance(got, wanted):
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


# The errors are those of rounding to the nearest of evenly spaced levels, in both operands.
@pytest.mark.parametrize(
    ("name", "bits", "error"),
    [
        ("", 32, 1e-6),
        ("float16", 16, 4e-4),
        ("bfloat16", 16, 3e-3),
        ("int8", 8.5, 8e-3),
        ("int4", 8.5, 8e-3),
        ("int4-all", 4.5, 0.13),
    ],
)
def test_a_tied_table_is_narrowed_and_stored_once(name, bits, error, command, tmp_path):
    onnx.save(parse(TIED, table=TABLE), tmp_path / "m.onnx")
    np.save(tmp_path / "ids.npy", IDS)
    command("compile", "m.onnx", *(["--weights", name] if name else []))
    command("run", "m.frl", "--input", "ids=ids.npy", "-o", "y.npy")
    assert 0 <= weight_bytes(command) - TABLE.size * bits / 8 < 4096
    assert error / 20 < distance(np.load(tmp_path / "y.npy"), TABLE[IDS] @ TABLE.T) < error


def test_terms_in_any_groups(command, tmp_path):
    """NumPy is the reference, since ONNX Runtime ignores packed zero points beside g_idx."""
    products = Products()
    products.add_n_bits(4, 32, "packed", groups=np.arange(DEPTH) // 32)
    products.add_n_bits(4, 64, "packed", groups=products.random.permutation(DEPTH) // 64)
    onnx.save(products.model(), tmp_path / "m.onnx")
    command("compile", "m.onnx", "--target", "generic")
    assert weight_bytes(command) < 2 * DEPTH * COLUMNS
    products.add_n_bits(4, 32, "float", groups=np.arange(DEPTH) % 7)  # of unusual sizes
    products.check(runner(products), any_input, [1, 13])


def test_weights_on_the_left_stay_narrow(command, tmp_path):
    text = """g (float[b, 200, n] x) => (y, z) {
        w = DequantizeLinear<axis=1, block_size=32>(codes, scales)
        y = MatMul(w, x)
        v = Cast<to=1>(halves)
        z = MatMul(v, x)
    }"""
    constants = {
        "codes": noise(COLUMNS, DEPTH).clip(-8, 7).astype(ml_dtypes.int4),
        "scales": noise(COLUMNS, 7) / 300,
        "halves": np.float16(noise(1, 1, 32, DEPTH) / 100),
    }
    model = parse(text, **constants)
    onnx.save(model, tmp_path / "m.onnx")
    command("compile", "m.onnx")
    assert weight_bytes(command) < DEPTH * (COLUMNS + 2 * 32)
    session, peer = ferrule.InferenceSession(tmp_path / "m.frl"), peer_of(model)
    for x in noise(1, DEPTH, 1), noise(3, DEPTH, 2), noise(2, DEPTH, 37):
        assert_same(session.run(None, {"x": x}), peer.run(None, {"x": x}))


def test_verify_reports_what_narrowing_costs(command, tmp_path):
    x, w = noise(4, 256), noise(256, 64)
    model = parse("g (float[4, 256] x) => (y) { y = MatMul(x, w) }", w=w)
    onnx.save(model, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x)
    report = command("verify", "m.onnx", "--weights", "int4", "--input", "x=x.npy")
    (got,) = session_with(model, weights="int4").run(None, {"x": x})
    assert 0.05 < distance(got, x @ w) < 0.1
    assert f"relative error {distance(got, x @ w):.1e}" in report


def test_weights_past_the_range_of_a_format_stay_as_they_are():
    x, w = noise(3, 64), noise(64, 64)
    w[3, 5] = 1e5
    model = parse("g (float[3, 64] x) => (y) { y = MatMul(x, w) }", w=w)
    assert distance(session_with(model, weights="float16").run(None, {"x": x})[0], x @ w) < 1e-6


@pytest.mark.parametrize(("name", "size"), [("float16", 1e-7), ("int8", 1e-32)])
def test_weights_that_would_underflow_stay_as_they_are(name, size):
    x, w = noise(3, 64), noise(64, 64) * np.float32(size)
    model = parse("g (float[3, 64] x) => (y) { y = MatMul(x, w) }", w=w)
    (got,) = session_with(model, weights=name).run(None, {"x": x})
    assert distance(np.float64(got), np.float64(x) @ w) < 1e-6


def test_standalone_products_build_without_warnings(command, tmp_path):
    products, folder = Products(), tmp_path / "net"
    products.add_n_bits(8, 32, "packed", 4)
    products.add_half(np.float16)
    onnx.save(products.model(), tmp_path / "m.onnx")
    command("compile", "m.onnx", "--emit", "c", "-o", "net")
    standalone.make(folder)
    products.check(lambda x: standalone.run_example(folder, [x]), whole_steps, [1, 13])


@pytest.mark.parametrize("flag", ["--weights", "--precision"])
def test_an_unknown_format_is_named(flag, command, tmp_path):
    onnx.save(parse("g (float[3] x) => (y) { y = Relu(x) }"), tmp_path / "m.onnx")
    message = command("compile", "m.onnx", flag, "int3", status=1)
    assert "int3" in message
    assert "int8" in message


def test_convolutions_keep_their_half_weights(command, tmp_path):
    shapes = [(40, 24, 3, 3), (50, 40, 1, 1), (33, 50, 2, 5)]
    filters = {f"h{k}": np.float16(noise(*shape) / 40) for k, shape in enumerate(shapes)}
    text = """g (float[n, 24, h, w] x) => (y) {
        w0 = Cast<to=1>(h0) w1 = Cast<to=1>(h1) w2 = Cast<to=1>(h2)
        a = Conv<pads=[1, 1, 1, 1], strides=[2, 1]>(x, w0) r = Relu(a)
        b = Conv(r, w1) s = Tanh(b)
        y = Conv<pads=[1, 2, 0, 3], dilations=[2, 1]>(s, w2)
    }"""
    model = parse(text, **filters)
    onnx.save(model, tmp_path / "m.onnx")
    command("compile", "m.onnx", "--weights", "float16")
    assert weight_bytes(command) < 3 * sum(f.size for f in filters.values())
    for batch, side in itertools.product([1, 2], [5, 17]):
        x = noise(batch, 24, side, side + 2) / 3
        np.save(tmp_path / "x.npy", x)
        command("run", "m.frl", "--input", "x=x.npy", "-o", "y.npy")
        assert_same([np.load(tmp_path / "y.npy")], peer_of(model).run(None, {"x": x}))


def test_convolutions_in_int8(target):
    """Without Winograd's method, every target rounds them. The last has no whole blocks."""
    shapes = [(37, 64, 3, 2), (48, 64, 3, 3), (20, 32, 5), (17, 32, 2, 3, 3), (32, 20, 3)]
    filters = {f"w{k}": noise(*shape) for k, shape in enumerate(shapes)}
    text = """g (float[n, 64, h, 9] x, float[2, 32, 23] s, float[1, 32, 4, 5, 3] v,
                 float[1, 20, 9] odd) => (a, b, c, d, e) {
        a = Conv<pads=[1, 0, 2, 1], strides=[2, 1], dilations=[1, 2]>(x, w0, bias)
        b = Conv<pads=[1, 1, 1, 1]>(x, w1)
        c = Conv<pads=[3, 0], strides=[3]>(s, w2)
        d = Conv<pads=[1, 0, 1, 0, 1, 1], dilations=[2, 1, 1], strides=[1, 2, 1]>(v, w3)
        e = Conv(odd, w4)
    }"""
    model = parse(text, bias=noise(37), **filters)
    session = session_with(model, target=target, precision="int8", winograd="0")
    for batch, height in [(1, 1), (3, 6)]:
        feed = {"x": noise(batch, 64, height, 9), "s": noise(2, 32, 23)}
        feed |= {"v": noise(1, 32, 4, 5, 3), "odd": noise(1, 20, 9)}
        for error in map(distance, session.run(None, feed), peer_of(model).run(None, feed)):
            assert 1e-3 < error < 1e-2


@pytest.mark.parametrize(
    ("target", "shape", "is_narrow"),
    [
        ("x86-64-v3+avxvnni", (32, 32, 3), True),
        ("x86-64-v3+avxvnni", (32, 48, 3), False),
        ("x86-64-v3", (32, 32, 3), False),
        ("x86-64-v3", (64, 64, 1), True),
        ("x86-64-v3", (32, 64, 1), False),
    ],
)
def test_a_filter_is_int8_only_where_that_is_faster(target, shape, is_narrow, command, tmp_path):
    w = noise(*shape)
    model = parse(f"g (float[1, {shape[1]}, 256] x) => (y) {{ y = Conv(x, w) }}", w=w)
    onnx.save(model, tmp_path / "m.onnx")
    command("compile", "m.onnx", "--precision", "int8", "--target", target)
    assert (weight_bytes(command) < w.nbytes / 3) == is_narrow
