"""Ranks and sizes that only the run knows, and the memory of what a run does not reach."""

import ferrule
import numpy as np
import pytest
from onnx_models import (
    arrays,
    assert_matches_peer,
    assert_same,
    check,
    noise,
    open_model,
    parse,
    peer_of,
    session_of,
    session_with,
)

CONSTANTS = {"zero": 0, "one": 1, "first": [0], "second": [1], "end": [-1], "go": True}

# `rows` are those of x that `keep` picks, and `found` their positions as x.nonzero().squeeze().
FILTER = """
    rows = Compress<axis=0>(x, keep)
    at = NonZero(keep) column = Transpose(at) found = Squeeze(column)
"""
MASKS = [[1, 0, 1, 1], [0, 0, 1, 0], [0, 0, 0, 0]]
FILTERED = [{"x": noise(4, 3), "keep": np.bool_(mask)} for mask in MASKS]


def filtering(body, outputs="y", **constants):
    header = f"g (float[n, 3] x, bool[n] keep) => ({outputs})"
    return parse(f"{header} {{ {FILTER} {body} }}", **CONSTANTS, **constants)


def assert_evaluates_like_peer(model, *feeds):
    """By the reference evaluator, which takes no time to compile."""
    session, peer = session_with(model, target="reference"), peer_of(model)
    for feed in map(arrays, feeds):
        assert_same(session.run(None, feed), peer.run(None, feed))


def test_later_nodes_follow_the_rank():
    body = """
        picked = Gather(x, found) a = Softmax(picked)
        shape = Shape(picked) b = ConstantOfShape(shape)
        rank = Size(shape) is_vector = Equal(rank, one)
        matrix = If(is_vector) <then_branch = g () => (p) { p = Unsqueeze(picked, first) },
                                else_branch = g () => (q) { q = Identity(picked) }>
        c = Gemm<transB=1>(matrix, x)
    """
    model = filtering(body, "found, shape, a, b, c")
    assert_matches_peer(model, *FILTERED)
    assert_evaluates_like_peer(model, *FILTERED)


def test_an_artifact_reports_and_gives_an_open_rank(command, tmp_path):
    model = filtering("y = Gather(x, found)")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    command("compile", "m.onnx", "-o", "m.frl")
    assert "float32[...]" in command("inspect", "m.frl")
    session = ferrule.InferenceSession(str(tmp_path / "m.frl"))
    for feed in FILTERED:
        expected = peer_of(model).run(None, feed)
        assert_same(session.run(None, feed), expected)
        np.savez(tmp_path / "in.npz", **feed)
        command("run", "m.frl", "--inputs", "in.npz", "-o", "out.npz")
        assert_same([np.load(tmp_path / "out.npz")["y"]], expected)


def test_a_rank_that_later_nodes_cannot_take_fails_only_its_runs():
    model = filtering("s = Squeeze(rows) y = Transpose<perm=[1, 0]>(s)")
    session = session_with(model, target="reference")
    assert_same(session.run(None, FILTERED[0]), [FILTERED[0]["x"][[0, 2, 3]].T])
    with pytest.raises(ferrule.Error, match=r"a size of 1.*Transpose"):
        session.run(None, FILTERED[1])


def columns_squeezed(count):
    """`s0`, `s1`, ...: the positive elements of each row of x, squeezed."""
    return " ".join(
        f"""k{i} = Constant<value_int={i}>() r{i} = Gather(x, k{i}) z{i} = Sign(r{i})
            u{i} = Relu(z{i}) m{i} = Cast<to=9>(u{i}) c{i} = Compress(r{i}, m{i})
            s{i} = Squeeze(c{i})"""
        for i in range(count)
    )


def test_many_open_ranks_at_once_take_no_more_code_each():
    count = 24
    uses = " ".join(
        f"h{i} = Shape(s{i}) t{i} = Expand(one, h{i}) y{i} = Unsqueeze(t{i}, first)"
        for i in range(count)
    )
    outputs = ", ".join(f"y{i}" for i in range(count))
    feed = {"x": noise(count, 3)}
    model = open_model(columns_squeezed(count) + uses, feed, outputs, **CONSTANTS)
    assert_evaluates_like_peer(model, feed, {"x": noise(count, 1)})


def test_too_many_combinations_of_ranks_are_refused():
    count = 24
    body = columns_squeezed(count) + f" y = Sum({', '.join(f's{i}' for i in range(count))})"
    with pytest.raises(ferrule.Error, match="more than 4096 branches"):
        session_of(open_model(body, {"x": noise(count, 3)}))


def test_a_shape_whose_length_depends_on_data():
    body = "big = Greater(sizes, one) kept = Compress(sizes, big) y = Reshape(x, kept)"
    feeds = [{"x": noise(12), "sizes": s} for s in ([3, 1, 4], [1, 12, 1], [2, 3, 2])]
    assert_evaluates_like_peer(open_model(body, feeds[0], one=1), *feeds)


def test_axes_come_from_data():
    body = """
        top = ArgMax<axis=1, keepdims=0>(x) axis = Gather(top, zero) a = CumSum(x, axis)
        b = Loop(n, go, x) <body = g (int64 i, bool c, float[] v) => (c, sums) {
            axes = Unsqueeze(i, first) sums = ReduceSum(v, axes) }>
        pair = Slice(top, first, second) c = ReduceMax<keepdims=0>(x, pair)
        count = Add(pair, second) rows = Slice(table, first, count, second) d = GatherND(x, rows)
    """
    feeds = [{"x": x, "n": 1 + k} for k, x in enumerate(np.float32([[[3, 2]] * 2, [[1, 4]] * 2]))]
    model = open_model(body, feeds[0], "a, b, c, d", table=[[1, 0], [0, 1]], **CONSTANTS)
    assert_evaluates_like_peer(model, *feeds)


def test_a_single_match_is_reduced_as_a_scalar():
    body = "v = Cast<to=1>(found) a = ReduceL2(v, first) b = ArgMax(v)"
    assert_evaluates_like_peer(filtering(body, "a, b"), *FILTERED[:2])


def test_an_inner_loop_reads_a_list_that_starts_empty():
    body = """
        empty = SequenceEmpty()
        all = Loop(n, go, empty) <body = g (int64 i, bool c, seq(float[]) held) => (c, next) {
            count = SequenceLength(held)
            sum = Loop(count, go, x) <body = g (int64 j, bool d, float[] v) => (d, w) {
                earlier = SequenceAt(held, j) t = Sin(earlier) w = Add(v, t) }>
            next = SequenceInsert(held, sum) }>
        y = ConcatFromSequence<axis=0, new_axis=1>(all)
    """
    feeds = [{"x": noise(3), "n": n} for n in (1, 4)]
    assert_evaluates_like_peer(open_model(body, feeds[0], go=True), *feeds)


def test_carried_and_scanned_values_change_their_rank():
    body = """
        none = Optional<type=float>()
        fewer, more, maybe, seen = Loop(n, go, x, x, none) <body =
            g (int64 i, bool c, float[] p, float[] q, optional(float[]) o) => (d, u, v, w, s) {
            d = Identity(c) u = ReduceSum<keepdims=0>(p, first) v = Unsqueeze(q, end)
            has = OptionalHasElement(o)
            sum = If(has) <then_branch = g () => (a) { e = OptionalGetElement(o) a = Add(e, x) },
                           else_branch = g () => (b) { b = Neg(x) }>
            w = Optional(sum)
            positive = Cast<to=9>(keep) rows = Compress<axis=0>(sum, positive) s = Squeeze(rows)
        }>
        filled = OptionalHasElement(maybe)
    """
    header = "g (float[2, 3] x, int64 n, bool[2] keep) => (fewer, more, filled, seen)"
    model = parse(f"{header} {{ {body} }}", **CONSTANTS)
    feeds = [{"x": noise(2, 3), "n": n, "keep": [True, k]} for n in (1, 2) for k in (True, False)]
    assert_matches_peer(model, *feeds)


def test_channels_of_a_convolution_come_from_data():
    body = """
        w = Unsqueeze(rows, taps) wide = Tile(w, repeats) bias = Gather<axis=1>(rows, one)
        a = Conv<pads=[1, 0, 1, 1], strides=[1, 2]>(image, wide, bias)
        back = Transpose<perm=[1, 0, 2, 3]>(w) b = Conv(a, back)
        c = ConvTranspose<strides=[2, 2]>(a, wide)
        size = Abs(wide) small = Cast<to=2>(size) d = ConvInteger(pixels, small)
    """
    constants = {"taps": [2, 3], "repeats": [1, 1, 3, 2], "image": noise(2, 3, 4, 5) / 9}
    constants["pixels"] = np.uint8(abs(noise(1, 3, 4, 4)))
    assert_matches_peer(filtering(body, "a, b, c, d", **constants), *FILTERED[:2])


def test_a_computed_target_of_reshape_is_zero_or_minus_one():
    body = """
        rows = Shape<end=1>(x) columns = Shape<start=1>(x) fewer = Sub(rows, two)
        s = Concat<axis=0>(fewer, columns) a = Reshape(x, s)
        other = Shape(z) t = Concat<axis=0>(end, other) b = Reshape(x, t)
        kept = Compress<axis=1>(x, z) count = Shape<start=1>(kept)
        u = Concat<axis=0>(count, end) c = Reshape(kept, u)
    """
    feeds = [
        {"x": noise(rows, 6), "z": np.bool_(z)} for rows in (1, 2) for z in ([], [0, 0], [1, 0, 1])
    ]
    check(body, *feeds, outputs="a, b, c", two=[2], end=[-1])


CUBE = """column = Unsqueeze(x, second) square = Mul(column, x) deep = Unsqueeze(square, end)
          cube = Mul(deep, x) sums = CumSum(cube, zero) big = ReduceSum<keepdims=0>(sums)"""


def test_steps_that_are_not_reached_take_no_memory():
    body = f"""
        small = ReduceMax<keepdims=0>(x) n = Shape(z)
        a = If(flag) <then_branch = g () => (big) {{ {CUBE} }},
                      else_branch = g () => (r) {{ r = Neg(small) }}>
        b = Loop(n, go, small) <body = g (int64 i, bool c, float v) => (c, big) {{ {CUBE} }}>
        e = Loop(one, flag, small) <body = g (int64 i, bool c, float v) => (c, big) {{ {CUBE} }}>
        f = If(flag) <else_branch = g () => (r) {{ r = Neg(small) }}, then_branch = g () => (s) {{
            all = Expand(small, fixed) sums = CumSum(all, zero) s = ReduceMax<keepdims=0>(sums) }}>
    """
    feed = {"x": noise(20000), "z": noise(0), "flag": False}
    check(body, feed, outputs="a, b, e, f", fixed=[10**4] * 3, **CONSTANTS)
