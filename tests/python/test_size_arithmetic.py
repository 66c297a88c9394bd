"""Integers that the compiler treats as sizes give what they would as tensors, however long their
expressions grow and whatever their names are."""

import ferrule
import numpy as np
import pytest
from onnx_models import (
    arrays,
    assert_matches_peer,
    assert_same,
    check,
    noise,
    parse,
    peer_of,
    run,
    session_of,
)

END = np.iinfo(np.int64).max


def lengths(*counts):
    return [{"x": np.zeros(count, np.uint8)} for count in counts]


def compiles(cache):
    return len(list(cache.rglob("*.frl")))


# ---- Wrapping.


def test_arithmetic_on_a_size_wraps():
    body = """
        n = Shape(x)
        square = Mul(n, n)  cube = Mul(square, n)  fifth = Mul(cube, square)
        once = Mul(n, big)  twice = Mul(once, big)  digits = Mod(twice, thousand)
        over = Add(n, end)  is_negative = Less(over, zero)
        small = Cast<to=6>(n)  product = Mul(small, factor)  quotient = Div(product, factor)
        byte = Cast<to=3>(n)
        five = Concat<axis=0>(n, n, n, n, n)  reduced = ReduceSum(five)
        running = CumSum(once, zero)
    """
    outputs = "cube, fifth, digits, is_negative, product, quotient, byte, reduced, running"
    constants = {"big": 1000000007, "thousand": 1000, "end": END, "factor": np.int32(70001)}
    check(body, *lengths(0, 3, 200, 40000, 3000000), outputs=outputs, zero=0, **constants)


def test_arithmetic_on_a_loops_index_wraps():
    body = """
        y, z = Loop(n, go) <body = b (int64 i, bool c) => (bool d, int64 r, int32 s) {
            d = Identity(c)
            u = Mul(i, k)  v = Mod(u, m)  w = Mul(v, k)  t = Mul(w, k)  r = Div(t, m)
            j = Cast<to=6>(i)  p = Mul(j, j)  s = Mul(p, small)
        }>"""
    constants = {"k": 2654435761, "m": 2**32, "small": np.int32(1001), "go": True}
    check(body, {"n": 5}, {"n": 3000}, outputs="y, z", **constants)


def test_sizes_round_in_float32():
    body = "n = Shape(x) f = Cast<to=1>(n) h = Mul(f, scale) y = Cast<to=7>(h)"
    check(body, *lengths(7, 2**24 + 3, 2**24 - 1), scale=np.float32(1.5))


def test_an_artifact_refuses_what_it_assumed_away(command, tmp_path):
    model = parse(
        "g (uint8[n] x) => (y) { s = Shape(x) t = Cast<to=6>(s) y = Mul(t, k) }", k=np.int32(70001)
    )
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    command("compile", "m.onnx", "-o", "usual.frl")
    command("compile", "m.onnx", "-o", "exact.frl", "--no-speculation")
    (feed,) = lengths(40000)
    with pytest.raises(ferrule.InvalidArgument, match=r"does not fit in int32.*--no-speculation"):
        ferrule.InferenceSession(tmp_path / "usual.frl").run(None, feed)
    got = ferrule.InferenceSession(tmp_path / "exact.frl").run(None, feed)
    assert_same(got, peer_of(model).run(None, feed))


# ---- Resize and Slice.

SCALES = [1.3, 0.7, 1 / 3, 2 / 3, 0.1, 1.1, 0.6, 1.5, 0.25, 3, 0.7071]


def resized_lengths(size):
    """A model that gives the length of its input after each of the scales."""
    body = " ".join(f'r{k} = Resize(x, "", s{k}) n{k} = Shape(r{k})' for k in range(len(SCALES)))
    names = ", ".join(f"n{k}" for k in range(len(SCALES)))
    scales = {f"s{k}": np.float32([scale]) for k, scale in enumerate(SCALES)}
    return parse(f"g (float[{size}] x) => (y) {{ {body} y = Concat<axis=0>({names}) }}", **scales)


def test_resize_gives_one_size_whether_open_or_fixed():
    model = resized_lengths("n")
    assert_matches_peer(model, *({"x": noise(size)} for size in range(10, 1500, 10)))
    for size in 30, 90:
        feed = {"x": noise(size)}
        assert_same(run(resized_lengths(size), feed), peer_of(model).run(None, feed))


def test_slices_of_an_axis_longer_than_2_31():
    """The axis is a broadcast, which ONNX Runtime would store, so NumPy gives the answers."""
    width, rows = 66000, 99000
    total = width * rows
    bounds = [
        (2**31 + 5, 2**31 + 9, 1),
        (total - 4, END, 1),
        (-(2**32), -(2**32) + 3, 1),
        (7, END, 2**31 + 11),
        (-1, -END, -(2**32 + 1)),
        (2**32 + 3, 2**32 - 3, -2),
    ]
    body = "wide = Expand(x, shape) flat = Reshape(wide, any) " + " ".join(
        f"y{k} = Slice(flat, start{k}, end{k}, axes, step{k})" for k in range(len(bounds))
    )
    constants = {
        f"{name}{k}": [value]
        for k, three in enumerate(bounds)
        for name, value in zip(("start", "end", "step"), three, strict=True)
    }
    outputs = ", ".join(f"y{k}" for k in range(len(bounds)))
    model = parse(
        f"g (int32[n, 1] x) => ({outputs}) {{ {body} }}",
        shape=[1, width],
        any=[-1],
        axes=[0],
        **constants,
    )
    x = np.arange(rows, dtype=np.int32)[:, None]
    expected = [np.int32([i // width for i in range(total)[slice(*three)]]) for three in bounds]
    assert_same(session_of(model).run(None, {"x": x}), expected)


# ---- Long expressions.


def rolls(count, source, shift):
    """Statements that roll `source` along its first axis, `count` times, into r{count}."""
    return f"r0 = Identity({source})" + "".join(
        f"""
        n{k} = Shape<end=1>(r{k})  k{k} = {shift.format(k=k)}
        a{k} = Slice(r{k}, k{k}, end)  b{k} = Slice(r{k}, zero, k{k})
        c{k} = Concat<axis=0>(a{k}, b{k})  r{k + 1} = Sin(c{k})"""
        for k in range(count)
    )


def test_many_rolls_of_an_open_axis():
    feeds = [{"x": noise(n, 2)} for n in (1, 2, 3, 50)]
    check(rolls(40, "x", "Identity(back)"), *feeds, outputs="r40", end=[END], zero=[0], back=[-3])


def test_many_rolls_in_a_loop_by_amounts_from_data():
    body = f"""
        y = Loop(count, go, x) <body = b (int64 i, bool c, s) => (bool d, r12) {{
            d = Identity(c)  amount = Add(shift, i)  {rolls(12, "s", "Mod(amount, n{k})")}
        }}>"""
    feeds = [{"x": noise(n), "count": 3, "shift": [shift]} for n, shift in [(5, 1), (17, -40)]]
    check(body, *feeds, go=True, end=[END], zero=[0])


def test_twelve_open_axes_that_are_padded_and_flattened():
    body = "p = Pad(x, pads) t = Transpose(p) y = Flatten<axis=5>(t)"
    feeds = [{"x": noise(*shape)} for shape in ([1] * 12, [2, 1, 1] * 4)]
    check(body, *feeds, pads=[1] * 11 + [0] * 13)


@pytest.mark.parametrize("first", [210, -1])
def test_a_long_chain_of_reshapes_transposes_and_gathers(first):
    shapes = [[2, 3, 5, -1], [-1, 14, 3], [5, -1], [7, 2, -1, 5], [-1, 6]]
    body = "v0 = Reshape(x, flat)" + "".join(
        f" r{k} = Reshape(v{k}, s{k % 5}) t{k} = Transpose(r{k})"
        f" v{k + 1} = {'Gather(table, ' if k % 7 == 6 else 'Abs('}t{k})"
        for k in range(30)
    )
    constants = {f"s{k}": shape for k, shape in enumerate(shapes)}
    table = np.random.default_rng(0).permutation(210)
    feed = {"x": np.arange(210).reshape(6, 35)}
    check(body, feed, outputs="v30", flat=[first], table=table, **constants)


def test_a_concat_of_300_open_lengths():
    names = [f"x{k}" for k in range(300)]
    feed = {name: noise(k % 4, 3) + k for k, name in enumerate(names)}
    check(f"y = Concat<axis=0>({', '.join(names)})", feed)


# ---- Sizes that share a name.


def test_namesakes_that_never_meet_may_differ(cache):
    model = parse(
        """g (float[b, n, 4] source, float[b, n, 4] target) => (y, z) {
            keys = Transpose<perm=[0, 2, 1]>(source)
            y = MatMul(target, keys)
            z = Concat<axis=1>(source, target)
        }"""
    )
    feeds = [
        {"source": noise(2, n, 4), "target": noise(2, m, 4)} for n, m in [(5, 5), (5, 1), (2, 7)]
    ]
    assert_matches_peer(model, *feeds)
    assert compiles(cache) == 1


def test_only_the_namesakes_that_must_agree_are_tied(cache):
    """Each Concat needs equal batches, and says nothing of the lengths."""
    model = parse(
        """g (float[b, n, 4] past, float[b, n, 4] x, float[m, m] rows, float[m, m] more) => (y, z) {
            y = Concat<axis=1>(past, x)
            z = Concat<axis=0>(rows, more, rows)
        }"""
    )
    feeds = [
        {"past": noise(2, p, 4), "x": noise(2, n, 4), "rows": noise(p, 3), "more": noise(n, 3)}
        for p, n in [(3, 3), (0, 5), (7, 1)]
    ]
    assert_matches_peer(model, *feeds)
    assert compiles(cache) == 1


MERGED_DECODER = """
    g (float[b, n] x, float[b, n] mask, float[b, n] past, bool has_past) => (y) {
        y = If(has_past) <then_branch = later () => (t) { u = Mul(past, mask) t = Add(u, x) },
                          else_branch = first () => (e) { e = Mul(x, mask) }>
    }"""


def decoder_feed(past, has_past):
    return {"x": noise(2, 5), "mask": noise(2, 5) + 1, "past": noise(*past), "has_past": has_past}


def test_a_dummy_that_only_the_other_branch_reads_may_differ(cache):
    feeds = [decoder_feed((2, 1), False), decoder_feed((0, 0), False), decoder_feed((2, 5), True)]
    assert_matches_peer(parse(MERGED_DECODER), *feeds)
    assert compiles(cache) == 1


@pytest.mark.parametrize("target", ["native", "reference"])
def test_namesakes_that_are_broadcast_in_a_branch(target):
    model = parse(MERGED_DECODER)
    options = ferrule.SessionOptions()
    options.add_session_config_entry("ferrule.target", target)
    session = ferrule.InferenceSession(model.SerializeToString(), options)
    for feed in map(arrays, [decoder_feed((2, 1), True), decoder_feed((2, 5), True)]):
        assert_same(session.run(None, feed), peer_of(model).run(None, feed))
    with pytest.raises(ferrule.InvalidArgument, match="do not broadcast"):
        session.run(None, arrays(decoder_feed((2, 3), True)))


def test_a_computed_size_before_a_network_may_still_be_0_or_minus_1():
    model = parse(
        """g (float[n, 4] x, float[m] ruler) => (y) {
            length = Shape(ruler)  rows = Sub(length, one)  target = Concat<axis=0>(rows, four)
            r = Reshape(x, target)  h = MatMul(r, w)  y = MatMul(h, w)
        }""",
        one=[1],
        four=[4],
        w=noise(4, 4),
    )
    assert_matches_peer(model, *({"x": noise(3, 4), "ruler": noise(m)} for m in (4, 1, 0)))
