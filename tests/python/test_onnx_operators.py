"""Tensor and arithmetic operators where the backend suite is thin: open sizes, empty tensors,
old opsets, and the ends of each type's range."""

import itertools

import ferrule
import numpy as np
import pytest
from onnx_models import assert_same, check, noise, open_model, parse, peer_of, run, session_of

pytestmark = pytest.mark.sweep

LOWEST, HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


def each_x(*shapes):
    return [{"x": noise(*shape)} for shape in shapes]


def numbered(prefix, count):
    return ", ".join(f"{prefix}{k}" for k in range(count))


# ---- Slices and padding.

BOUNDS = [LOWEST, -9, -3, -1, 0, 1, 4, 9, 2**31 - 2]


@pytest.mark.parametrize("step", [1, 3, -1, -2])
def test_slice_with_constant_bounds(step):
    pairs = [
        (-1, LOWEST),
        (0, HIGHEST),
        (HIGHEST, 0),
        (-3, HIGHEST),
        (1, -1),
        (4, 1),
        (-9, 4),
    ]
    constants = {"axes": [1], "steps": [step]}
    for k, (start, end) in enumerate(pairs):
        constants |= {
            f"start{k}": [start],
            f"end{k}": [end if step > 0 else min(end, 99)],
        }
    body = " ".join(f"y{k} = Slice(x, start{k}, end{k}, axes, steps)" for k in range(len(pairs)))
    feeds = each_x(*[(2, size) for size in (0, 1, 2, 5, 12)])
    check(body, *feeds, outputs=numbered("y", len(pairs)), **constants)


def test_slice_with_bounds_from_data():
    feeds = [
        {"x": noise(size), "start": [start], "end": [end], "step": [step]}
        for size, start, end, step in itertools.product([0, 1, 6], BOUNDS, BOUNDS, [1, 4, -1, -2])
    ]
    check('y = Slice(x, start, end, "", step)', *feeds)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(mode):
    amounts = [[0, 2, 1, 3], [1, 0, 0, 0], [0, 0, 0, 0]]
    body = f'y = Pad<mode="{mode}">(x, pads, fill)'
    check(body, *each_x((2, 4), (3, 7)), pads=amounts[0], fill=np.float32(7))
    check(
        body,
        *[{"x": noise(3, 5), "pads": pads} for pads in amounts],
        fill=np.float32(7),
    )


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad_crops_first_and_repeats_as_often_as_needed(mode):
    x = noise(5, 3)
    feed = {"x": x, "pads": [-1, 7, 2, 8]}
    body, expected = f'y = Pad<mode="{mode}">(x, pads)', [np.pad(x[1:], [(0, 2), (7, 8)], mode)]
    assert_same(run(open_model(body, feed), feed), expected)
    fixed = parse(f"g (float[5, 3] x) => (y) {{ {body} }}", pads=feed["pads"])
    assert_same(run(fixed, {"x": x}), expected)


def test_pad_of_an_empty_tensor():
    feed = {"x": noise(0, 2), "pads": [1, 0, 2, -1]}
    assert_same(run(open_model("y = Pad(x, pads)", feed), feed), [np.zeros((3, 1), np.float32)])
    with pytest.raises(ferrule.Error, match="nothing to pad with"):
        run(open_model('y = Pad<mode="edge">(x, pads)', feed), feed)


def test_split():
    check(
        "a, b, c = Split<axis=1, num_outputs=3>(x)",
        *each_x((2, 7), (0, 9)),
        outputs="a, b, c",
    )
    check("a, b = Split<axis=-1>(x)", *each_x((2, 6), (1, 2)), outputs="a, b", opset=11)
    feeds = [{"x": noise(5, 2), "lengths": lengths} for lengths in ([2, 3], [0, 5])]
    check("a, b = Split(x, lengths)", *feeds, outputs="a, b")


# ---- Shapes.


def test_reshape_to_a_shape_from_data():
    shapes = [[0, -1, 2], [-1, 0, 1], [4, 3, 2], [1, 1, -1], [0, 0, 0]]
    check(
        "y = Reshape(x, shape)",
        *[{"x": noise(2, 3, 4), "shape": shape} for shape in shapes],
    )


def test_reshape_of_an_empty_tensor():
    check("y = Reshape(x, shape)", *each_x((0, 6), (2, 6)), shape=[0, 2, 3])
    body = "s = Shape(x) t = Gather(s, order) y = Reshape<allowzero=1>(x, t)"
    check(body, *each_x((0, 6), (2, 3), (4, 0)), order=[1, 0])


def test_expand_and_tile():
    shapes = [((3, 1), [2, 1, 4]), ((1, 4), [1, 3, 1]), ((3, 4), [0, 3, 4])]
    feeds = [{"x": noise(*shape), "to": to} for shape, to in shapes]
    check("y = Expand(x, to)", *feeds)
    check(
        "y = Tile(x, by)",
        *[{"x": noise(2, 3), "by": by} for by in ([1, 2], [3, 1], [0, 2])],
    )


def test_sizes_that_pass_through_floats():
    body = """
        s = Shape(x) f = Cast<to=1>(s) negative = Neg(f)
        q = Div(f, seven) up = Ceil(q) whole = Mul(up, seven) a = Cast<to=7>(whole)
        m = Mul(f, scale) b = Cast<to=7>(m)
        d = Div(negative, seven) c = Cast<to=7>(d)
        back = Mul(q, seven) e = Cast<to=7>(back)
        y = ConstantOfShape(a)
    """
    feeds = each_x(*[(rows, 2 * rows + 1) for rows in range(32)])
    check(
        body,
        *feeds,
        outputs="a, b, c, e, y",
        seven=np.float32(7),
        scale=np.float32(0.75),
    )


def test_squeeze_without_axes_follows_the_input():
    check("y = Squeeze(x)", *each_x((1, 3, 1), (2, 3, 1), (1, 1, 1)))


def test_axes_from_an_input():
    feeds = [{"x": noise(2, 3, 4), "axes": axes} for axes in ([0], [-1], [0])]
    check(
        "y = ReduceSum<keepdims=0>(x, axes) z = Unsqueeze(x, axes)",
        *feeds,
        outputs="y, z",
    )


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.float32, np.float64])
def test_range(dtype):
    triples = [(0, 5, 1), (10, 3, -3), (2, 2, 1), (5, 0, 2), (-4, 5, 4)]
    if np.issubdtype(dtype, np.floating):
        triples.append((0.5, 2.1, 0.25))
    feeds = [dict(zip("abc", map(dtype, triple), strict=True)) for triple in triples]
    check("y = Range(a, b, c)", *feeds)


# ---- Indexing.


def test_gathers():
    indices = np.array([[[1, -1], [0, 1]], [[-2, 0], [1, 1]]])
    body = """
        a = Gather<axis=1>(x, i) b = GatherElements<axis=2>(x, i) c = Gather<axis=-1>(x, last)
    """
    feeds = [{"x": noise(*shape), "i": indices} for shape in ((2, 2, 5), (3, 4, 2))]
    check(body, *feeds, outputs="a, b, c", last=-1)
    body = "a = GatherND(x, i) b = GatherND<batch_dims=1>(x, i)"
    check(body, *each_x((2, 3, 4), (2, 2, 2)), outputs="a, b", i=indices)


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_scatters_combine_repeated_indices(reduction):
    body = f"""
        a = ScatterElements<axis=1, reduction="{reduction}">(x, i, u)
        b = ScatterND<reduction="{reduction}">(x, rows, u)
    """
    feed = {"x": noise(4, 3), "u": noise(2, 3), "i": [[0, 0, -1], [2, 1, 2]]}
    check(body, feed, outputs="a, b", rows=[[3], [-1]])


@pytest.mark.parametrize("op", ["Gather<axis=1>", "GatherElements<axis=1>", "GatherND"])
def test_an_index_past_its_own_axis_fails_the_run(op):
    feed = {"x": noise(4, 3), "i": [[0, 3]]}
    with pytest.raises(ferrule.Error, match="out of range"):
        run(open_model(f"y = {op}(x, i)", feed), feed)


def test_sizes_that_depend_on_data():
    body = """
        mask = Greater(x, limit) where = NonZero(mask) pairs = Transpose(where)
        flat = Reshape(mask, all) kept = Compress(x, flat) twice = Add(kept, kept)
    """
    feeds = [{"x": noise(3, 5), "limit": np.float32(limit)} for limit in (0, 99, -99)]
    check(body, *feeds, outputs="pairs, twice", all=[-1])


@pytest.mark.parametrize("attributes", ["sorted=1", "sorted=0", "axis=0", "axis=-1, sorted=0"])
def test_unique(attributes):
    shapes = [(9, 2), (2, 9), (1, 1)]
    feeds = [{"x": np.sign(noise(*shape, dtype=np.int64))} for shape in shapes]
    check(f"a, b, c, d = Unique<{attributes}>(x)", *feeds, outputs="a, b, c, d")


def test_top_k_keeps_the_order_of_equals():
    feeds = [{"x": noise(9, 3).round(), "k": [k]} for k in (1, 4, 9, 0)]
    body = "a, b = TopK<axis=0>(x, k) c, d = TopK<axis=0, largest=0>(x, k)"
    check(body, *feeds, outputs="a, b, c, d")


def test_one_hot_trilu_and_reverse_sequence():
    feeds = [{"i": [[0, -1, 7], [2, 1, -9]], "depth": depth} for depth in (3, 8)]
    check("y = OneHot<axis=1>(i, depth, values)", *feeds, values=np.float32([-2, 5]))
    feeds = [{"x": noise(2, 3, 5), "k": k} for k in (-1, 0, 2, 9)]
    check("a = Trilu(x, k) b = Trilu<upper=0>(x, k)", *feeds, outputs="a, b")
    body = "y = ReverseSequence<batch_axis=0, time_axis=1>(x, lengths)"
    check(body, {"x": noise(3, 4, 2), "lengths": [4, 1, 3]})


# ---- Arithmetic.

REDUCTIONS = ["Sum", "Prod", "Max", "Min", "Mean", "L1", "L2", "SumSquare", "LogSumExp"]


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_reductions(dtype):
    kinds = REDUCTIONS if dtype == np.float32 else REDUCTIONS[:-1]
    body = " ".join(f"y{k} = Reduce{kind}<keepdims=0>(x, axes)" for k, kind in enumerate(kinds))
    feeds = [{"x": noise(*shape, dtype=dtype)} for shape in ((2, 3, 4), (1, 5, 1), (3, 0, 2))]
    check(body, *feeds, outputs=numbered("y", len(kinds)), axes=[0, 2])


def test_log_sum_exp_of_extremes():
    feed = {"x": np.float32([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0]])}
    outputs = run(open_model("y = ReduceLogSumExp<keepdims=0>(x, axes)", feed, axes=[1]), feed)
    assert_same(outputs, [np.logaddexp.reduce(feed["x"], axis=1)])


def test_running_sums_and_last_positions():
    body = """
        a = CumSum<exclusive=1, reverse=1>(x, axis) r = Round(x)
        b = ArgMax<axis=1, select_last_index=1>(r) c = ArgMin<axis=1, keepdims=0>(r)
    """
    check(body, *each_x((2, 30), (3, 1)), outputs="a, b, c", axis=1)


def test_powers_with_known_exponents():
    exponents = np.float32([1, 2, 3, 4, 5, 0.5, -0.5, -1, 0, 1.5])
    x = np.float32([-np.inf, -2, -0.0, 0, 0.3, 7, np.inf, np.nan])
    body = " ".join(f"y{k} = Pow(x, e{k})" for k in range(len(exponents)))
    constants = {f"e{k}": exponent for k, exponent in enumerate(exponents)}
    outputs = run(open_model(body, {"x": x}, numbered("y", len(exponents)), **constants), {"x": x})
    with np.errstate(all="ignore"):
        assert_same(outputs, [np.power(x, np.full_like(x, exponent)) for exponent in exponents])


def test_integer_powers_are_exact():
    feed = {"x": [3, -7, 2, -1, 1, 5, 0, -1], "e": [39, 21, 62, 1001, -3, -2, 0, -4]}
    outputs = run(open_model("y = Pow(x, e)", feed), feed)
    assert_same(outputs, [np.array([3**39, -(7**21), 2**62, -1, 1, 0, 1, 1])])


@pytest.mark.parametrize(
    ("x", "y"),
    [((4,), (4,)), ((4,), (2, 4, 3)), ((2, 3, 4), (4,)), ((2, 1, 3, 0), (5, 0, 2))],
)
def test_matmul(x, y):
    feed = {"x": noise(*x), "w": noise(*y) + 1}
    assert_same(
        run(open_model("y = MatMul(x, w)", feed), feed),
        [np.asarray(feed["x"] @ feed["w"])],
    )


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij, ...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("iji->j", [(3, 2, 3)]),
        ("aB", [(2, 3)]),
        ("i,j->ij", [(2,), (3,)]),
        ("abc,cbd->", [(2, 3, 4), (4, 3, 5)]),
        ("ij,jk->ik", [(2, 1), (3, 4)]),
    ],
)
def test_einsum(equation, shapes):
    feed = {f"x{k}": noise(*shape, dtype=np.float64) + k for k, shape in enumerate(shapes)}
    model = open_model(f'y = Einsum<equation="{equation}">({", ".join(feed)})', feed)
    assert_same(run(model, feed), [np.asarray(np.einsum(equation, *feed.values()))])


# ---- Old opsets.


def test_attributes_that_later_became_operands():
    body = """
        a = Slice<starts=[1, -3], ends=[99, -1], axes=[0, 2]>(x)
        b = Pad<pads=[0, 1, 0, 0, 0, 2], value=1.5>(x)
        c = Clip<min=-1.0>(x)
        u = Unsqueeze<axes=[0, 4]>(x) d = Squeeze<axes=[0]>(u)
        e, f = TopK<k=2>(x)
        g, h = Split<axis=2, split=[1, 3]>(x)
        i = ReduceMean<axes=[1]>(x)
    """
    check(
        body,
        *each_x((2, 3, 4), (5, 1, 4)),
        outputs="a, b, c, d, e, f, g, h, i",
        opset=9,
    )


def test_broadcasting_of_opset_6_lines_up_with_an_axis():
    feed = {"x": noise(3, 3, 3), "z": noise(3)}
    body = "a = Sub<broadcast=1, axis=1>(x, z) b = Greater<broadcast=1, axis=0>(x, z)"
    x, z = feed.values()
    outputs = run(open_model(body, feed, "a, b", opset=6), feed)
    assert_same(outputs, [x - z[:, None], x > z[:, None, None]])


def test_layers_as_opset_6_wrote_them():
    """ONNX Runtime has no kernels that old, so it runs the same layers in a later form."""
    feed = {"x": noise(2, 3, 4, 5), "m": noise(4, 3)}
    weights = {"c": noise(3), "variance": noise(3) ** 2, "w": noise(3, 3)}
    old = """
        a = BatchNormalization<is_test=1, momentum=0.9>(x, c, c, c, variance)
        b = Pad<mode="reflect", pads=[0, 0, 1, 2, 0, 0, 3, 0]>(a)
        d = Clip<min=-2.0, max=9.0>(b)
        y, z = Split<axis=3, split=[2, 5]>(d)
        g = Gemm<broadcast=1, transB=1>(m, w, c)"""
    new = """
        a = BatchNormalization(x, c, c, c, variance)
        b = Pad<mode="reflect">(a, pads)
        d = Clip(b, low, high)
        y, z = Split<axis=3>(d, split)
        g = Gemm<transB=1>(m, w, c)"""
    moved = {"pads": [0, 0, 1, 2, 0, 0, 3, 0], "split": [2, 5]}
    moved |= {"low": np.float32(-2), "high": np.float32(9)}
    expected = peer_of(open_model(new, feed, "y, z, g", **weights, **moved)).run(None, feed)
    assert_same(run(open_model(old, feed, "y, z, g", opset=6, **weights), feed), expected)


# ---- Random numbers.

SAMPLES = {"x": np.zeros(40000, np.float32)}


def test_random_values_have_their_distribution():
    body = """
        u = RandomUniformLike<low=2.0, high=6.0, seed=1.0>(x)
        n = RandomNormalLike<mean=1.0, scale=3.0, seed=2.0>(x)
        chance = Add(x, fifth) b = Bernoulli<seed=3.0>(chance)
        m = Multinomial<sample_size=40000, seed=4.0>(logits)
    """
    chances = np.float32([[0.1, 0.6, 0.3]])
    model = open_model(body, SAMPLES, "u, n, b, m", fifth=np.float32(0.2), logits=np.log(chances))
    uniform, normal, coins, classes = run(model, SAMPLES)
    counts, _ = np.histogram(uniform, 8, (2, 6))
    np.testing.assert_allclose(counts, 5000, rtol=0.05)
    np.testing.assert_allclose(np.quantile(normal, [0.0228, 0.5, 0.8413]), [-5, 1, 4], atol=0.15)
    np.testing.assert_allclose(coins.mean(), 0.2, atol=0.01)
    np.testing.assert_allclose(np.bincount(classes[0]) / 40000, chances[0], atol=0.01)


def test_a_hash_of_a_size_wraps():
    body = "n = Shape(x) a = Mul(n, wide) m = Cast<to=6>(n) b = Mul(m, narrow)"
    factors = {"wide": [6364136223846793005], "narrow": np.int32([1103515245])}
    check(body, *each_x((5,), (1,)), outputs="a, b", **factors)


def test_only_a_seed_makes_random_values_repeat():
    body = "a = RandomNormalLike<seed=5.0>(x) b = RandomNormalLike(x) c = RandomNormalLike(x)"
    session = session_of(open_model(body, SAMPLES, "a, b, c"))
    first, second = session.run(None, SAMPLES), session.run(None, SAMPLES)
    np.testing.assert_array_equal(first[0], second[0])
    correlations = np.corrcoef([*first, *second[1:]])
    np.testing.assert_allclose(correlations, np.eye(5), atol=0.03)
