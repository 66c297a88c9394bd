"""If, Loop, Scan, and the sequences that exporters use with them."""

import ferrule
import numpy as np
import pytest
from onnx_models import (
    assert_matches_peer,
    assert_same,
    check,
    noise,
    open_model,
    parse,
    run,
    session_of,
)

# What PyTorch writes for x.squeeze(-1) when it cannot tell the size.
SQUEEZE_IF_ONE = """
    last = Shape<start=-1>(x) is_one = Equal(last, one)
    s = If(is_one) <then_branch = g () => (a) { a = Squeeze(x, end) },
                    else_branch = g () => (b) { b = Identity(x) }>
"""
SQUEEZE_CONSTANTS = {"one": [1], "end": [-1]}


def test_branches_give_different_sizes():
    body = """
        z = If(c) <then_branch = g () => (a) { a = Concat<axis=0>(x, x) },
                   else_branch = g () => (b) { n = NonZero(x) b = Cast<to=1>(n) }>
        y = Neg(z)
    """
    check(body, *[{"x": noise(3, 2), "c": c} for c in (True, False)])


def test_a_branch_that_the_sizes_rule_out_takes_no_memory():
    body = """
        n = Shape(x) is_short = Less(n, most)
        y = If(is_short) <
            then_branch = g () => (a) {
                column = Unsqueeze(x, one) all = Sub(column, x) p = Softmax(all) a = MatMul(p, x) },
            else_branch = g () => (b) { b = Neg(x) }>
    """
    check(body, {"x": noise(9)}, {"x": noise(1 << 22)}, most=[100], one=[1])


def test_a_known_condition_ignores_the_other_branch():
    body = """
        s = Shape(x) rank = Size(s) c = Equal(rank, two)
        y = If(c) <then_branch = g () => (a) { a = Transpose(x) },
                   else_branch = g () => (b) { b = Transpose<perm=[0, 2, 1]>(x) }>
    """
    feed = {"x": noise(2, 3)}
    assert_same(run(open_model(body, feed, two=2), feed), [feed["x"].T])


def test_a_branch_that_cannot_be_typed_fails_only_when_taken():
    body = """
        y = If(c) <then_branch = g () => (a) { a = Neg(x) },
                   else_branch = g () => (b) { b = Transpose<perm=[0, 2, 1]>(x) }>
    """
    x = noise(2, 3)
    session = session_of(open_model(body, {"x": x, "c": True}))
    assert_same(session.run(None, {"x": x, "c": np.array(True)}), [-x])
    with pytest.raises(ferrule.Error, match=r"else branch.*Transpose"):
        session.run(None, {"x": x, "c": np.array(False)})


BAD_INDICES = {
    "one": "b = Gather(w, far)",
    "affine": "b = Gather(x, steps)",
    "scattered": "b = Gather(w, jumps)",
    "computed": "i = Add(many, far) t = Gather(w, i) b = ReduceMax(t)",
    "elements": "b = GatherElements(w, jumps)",
    "written": "b = ScatterElements(w, jumps, w)",
}


@pytest.mark.parametrize("bad", BAD_INDICES)
@pytest.mark.parametrize(
    "around",
    [
        "y = If(c) <then_branch = g () => (b) { BAD }, else_branch = g () => (a) { a = Neg(x) }>",
        "y = Loop(one, c, minus) <body = g (int64 k, bool d, float[?] v) => (d, b) { BAD }>",
    ],
    ids=["branch", "loop"],
)
def test_a_bad_constant_index_fails_only_the_runs_that_reach_it(around, bad):
    x, body = noise(3), around.replace("BAD", BAD_INDICES[bad])
    indices = {"far": [3], "steps": [1, 2, 3], "jumps": [0, 7, 1], "many": np.arange(99) % 2}
    text = f"g (float[3] x, bool c) => (y) {{ minus = Neg(x) {body} }}"
    session = session_of(parse(text, w=x, one=1, **indices))
    assert_same(session.run(None, {"x": x, "c": np.array(False)}), [-x])
    with pytest.raises(ferrule.Error, match="out of range"):
        session.run(None, {"x": x, "c": np.array(True)})


def test_a_later_node_settles_the_rank():
    x = noise(2, 3, 1)
    body = SQUEEZE_IF_ONE + "y = Transpose<perm=[1, 0]>(s)"
    session = session_of(open_model(body, {"x": x}, **SQUEEZE_CONSTANTS))
    assert_same(session.run(None, {"x": x}), [x[:, :, 0].T])
    with pytest.raises(ferrule.Error, match=r"else branch.*Transpose"):
        session.run(None, {"x": noise(2, 3, 2)})


@pytest.mark.parametrize("rest", ["t = Flatten<axis=-1>(s) y = Neg(t)", "y = Neg(s)"])
def test_both_ranks_can_be_typed(rest):
    check(
        SQUEEZE_IF_ONE + rest,
        {"x": noise(2, 3, 1)},
        {"x": noise(2, 3, 4)},
        **SQUEEZE_CONSTANTS,
    )


def test_loop_grows_a_value_until_its_condition_fails():
    body = """
        y, sums = Loop("", go, x) <body = g (int64 i, bool c, float[?] v) => (more, next, sum) {
            sum = ReduceSum(v) next = Concat<axis=0>(v, sum) more = Less(sum, limit)
        }>
    """
    feeds = [{"x": np.float32([1, 2]), "limit": np.float32(limit)} for limit in (100, 0)]
    check(body, *feeds, outputs="y, sums", go=True)


def test_nested_loops_read_outer_values():
    body = """
        y = Loop(n, go, x) <body = g (int64 i, bool c, float[?] v) => (d, next) {
            d = Identity(c)
            next = Loop(i, go, v) <body = g (int64 j, bool e, float[?] w) => (f, sum) {
                f = Identity(e) ij = Mul(i, j) k = Cast<to=1>(ij) t = Mul(k, x) sum = Add(w, t)
            }>
        }>
    """
    check(body, *[{"x": noise(3), "n": n} for n in (4, 0, -2)], go=True)


def test_loop_stacks_values_whose_size_only_the_body_knows():
    body = """
        y = Loop(n, go) <body = g (int64 i, bool c) => (d, window) {
            d = Identity(c) start = Unsqueeze(i, zero) stop = Add(start, two)
            window = Slice(x, start, stop)
        }>
    """
    x = noise(5, 3)
    model = open_model(body, {"x": x, "n": 4}, go=True, zero=[0], two=[2])
    assert_matches_peer(model, {"x": x, "n": 4}, {"x": x, "n": 1})
    with pytest.raises(ferrule.Error, match="size changes"):
        run(model, {"x": x, "n": 5})


def test_random_values_differ_between_iterations():
    body = """
        y = Loop(n, "") <body = g (int64 i, bool c) => (c, draw) {
            draw = RandomUniform<shape=[8], seed=1.0>()
        }>
    """
    (draws,) = run(open_model(body, {"n": 4}), {"n": 4})
    assert len(np.unique(draws)) == 32


def test_scan_along_other_axes_and_backwards():
    model = parse("""
        g (float[n] h, float[n, t] x, float[t, n] z) => (last, all) {
            last, all = Scan(h, x, z) <num_scan_inputs=2, scan_input_axes=[-1, 0],
                scan_input_directions=[1, 0], scan_output_axes=[1], scan_output_directions=[1],
                body = g (float[n] state, float[n] a, float[n] b) => (next, seen) {
                    t = Mul(state, a) next = Add(t, b) seen = Neg(next)
                }>
        }
    """)
    feeds = [{"h": noise(n), "x": noise(n, t), "z": noise(t, n)} for n, t in ((3, 4), (2, 1))]
    assert_matches_peer(model, *feeds)


def collecting_loop(step, join):
    """Splits x, and joins what `step` makes of each `piece` and the `held` sequence."""
    return f"""
        pieces = SplitToSequence<axis=1>(x, split) n = SequenceLength(pieces)
        empty = SequenceEmpty()
        all = Loop(n, go, empty) <body = g (int64 i, bool c, seq(float) held) => (d, next) {{
            d = Identity(c) piece = SequenceAt(pieces, i) {step}
        }}>
        y = ConcatFromSequence<{join}>(all)
    """


APPEND = "minus = Neg(piece) next = SequenceInsert(held, minus)"


@pytest.mark.parametrize("join", ["axis=1", "axis=0", "axis=-1, new_axis=1"])
@pytest.mark.parametrize("split", [1, 2])
def test_loop_collects_equal_pieces(join, split):
    feeds = [{"x": noise(3, 6)}, {"x": noise(1, 2)}]
    check(collecting_loop(APPEND, join), *feeds, go=True, split=split)


def test_loop_collects_unequal_pieces():
    body = collecting_loop(APPEND, "axis=1")
    check(body, {"x": noise(2, 7)}, {"x": noise(1, 2)}, go=True, split=3)
    check(body, *[{"x": noise(2, 7), "split": s} for s in ([1, 4, 2], [7, 0, 0])], go=True)


def test_unbind_as_pytorch_writes_it():
    body = "rows = SplitToSequence<axis=1, keepdims=0>(x, one) y = SequenceAt(rows, k)"
    check(body, *[{"x": noise(2, 3), "k": k} for k in (0, -1)], one=1)


def test_repeat_interleave_as_pytorch_writes_it():
    model = parse(
        """
        g (float[n, 3] x, int64[n] repeats) => (y) {
            n = Shape(repeats) ones = ConstantOfShape<value = int64[1] {1}>(n)
            counts = SplitToSequence(repeats, ones) rows = SplitToSequence(x, ones)
            empty = SequenceEmpty()
            all = Loop(n, go, empty) <body = g (int64 i, bool c, seq(float) held) => (d, next) {
                d = Identity(c) count = SequenceAt(counts, i) row = SequenceAt(rows, i)
                s = Concat<axis=0>(count, keep) kept = Equal(s, keep) to = Where(kept, one, s)
                copies = Expand(row, to) next = SequenceInsert(held, copies)
            }>
            y = ConcatFromSequence<axis=0>(all)
        }
        """,
        go=True,
        keep=[-1],
        one=[1],
    )
    assert_matches_peer(model, *[{"x": noise(len(r), 3), "repeats": r} for r in ([2, 0, 3], [1])])


def test_loop_collects_some_pieces():
    step = """
        odd = Mod(i, two) skip = Cast<to=9>(odd)
        next = If(skip) <then_branch = g () => (a) { a = Identity(held) },
                         else_branch = g () => (b) { b = SequenceInsert(held, piece) }>
    """
    feeds = [{"x": noise(2, 9)}, {"x": noise(2, 1)}]
    check(collecting_loop(step, "axis=1"), *feeds, go=True, split=2, two=2)


def test_loop_reads_the_sequence_that_it_grows():
    body = """
        first = SequenceConstruct(x)
        all = Loop(n, go, first) <body = g (int64 i, bool c, seq(float) held) => (d, next) {
            d = Identity(c) last = SequenceAt(held, end) sum = Add(last, x)
            next = SequenceInsert(held, sum)
        }>
        y = ConcatFromSequence<axis=0, new_axis=1>(all)
    """
    check(body, *[{"x": noise(2, 3), "n": n} for n in (3, 0)], go=True, end=-1)


def test_lists_and_optionals():
    body = """
        pair = SequenceConstruct(x, z) three = SequenceInsert(pair, z, zero)
        two = SequenceErase(three, one)
        mapped = SequenceMap(two, x) <body = g (float[?] p, float[?] q) => (float[?] r) {
            r = Concat<axis=0>(p, q)
        }>
        a = ConcatFromSequence<axis=0>(mapped) b = SequenceAt(three, k)
        maybe = Optional(x) c = OptionalHasElement(maybe) d = OptionalGetElement(maybe)
    """
    feeds = [{"x": noise(2), "z": noise(3), "k": k} for k in (1, -1)]
    check(body, *feeds, outputs="a, b, c, d", zero=0, one=1)
