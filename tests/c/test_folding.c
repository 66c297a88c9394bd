/* What the builder folds away as it goes. */

#include "ops/control.h"
#include "ops/data_movement.h"
#include "ops/elementwise.h"
#include "ops/eval/evaluate.h"
#include "ops/view.h"
#include "support/graphs.h"

static fr_graph *graph_of(fr_arena *arena, const char *node) {
    return parse_graph(arena,
                       fr_format(arena, "graph(%%x: f32[m, n]) {\n%%y = %s\nreturn %%y\n}", node));
}

ARENA_TEST(identities_leave_no_node) {
    static const char *const nodes[] = {
        "reshape %x shape=[m, n]",
        "broadcast %x shape=[m, n]",
        "transpose %x perm=[0, 1]",
        "slice %x axis=1 start=0 count=n step=1",
        "strided %x shape=[m, n] strides=[n, 1] offset=0",
        "cast %x to=f32",
        "concat %x axis=0",
        "pad %x, f32(1) before=[0, 0] after=[0, 0]",
        "select bool(0), f32(1), %x",
        "reduce %x kind=sum axes=[]",
    };
    for (int i = 0; i < FR_COUNT(nodes); i++) {
        fr_graph *g = graph_of(arena, nodes[i]);
        assert_ptr_equal(g->body.results.at[0], g->body.parameters.at[0]);
    }
}

ARENA_TEST(look_alikes_stay) {
    static const char *const nodes[] = {
        "reshape %x shape=[n, m]",    "slice %x axis=1 start=n - 1 count=n step=-1",
        "select bool(1), f32(1), %x", "cast i64(m) to=u8",
        "bit_and i64(m), i64(6)",     "mul i64(4611686018427387904*m), i64(4)",
        "sub u64(m), u64(1)",
    };
    for (int i = 0; i < FR_COUNT(nodes); i++)
        assert_int_equal(graph_of(arena, nodes[i])->body.nodes.count, 1);
}

ARENA_TEST(shape_arithmetic_becomes_sizes) {
    static const char *const folds[][2] = {
        {"concat i64[1](m), i64[2](-1, n) axis=0", "i64[3](m, -1, n)"},
        {"gather i64[3](m, 7, n), i64[2](-1, 1) axis=0", "i64[2](n, 7)"},
        {"transpose i64[2, 2](m, 1, 2, n) perm=[1, 0]", "i64[2, 2](m, 2, 1, n)"},
        {"slice i64[3](m, 7, n) axis=0 start=2 count=2 step=-2", "i64[2](n, m)"},
        {"broadcast i64(m) shape=[2]", "i64[2](m, m)"},
        {"pad i64[1](m), i64(0) before=[1] after=[0]", "i64[2](0, m)"},
        {"reduce i64[2, 2](m, 4, 2, n) kind=product axes=[1]", "i64[2, 1](4*m, 2*n)"},
        {"scatter i64[2, 1](1, m), i64[1](0), i64[1, 1](n) kind=sum", "i64[2, 1](n + 1, m)"},
        {"div i64(6*m), i64(3)", "i64(2*m)"},
        {"div i64(m*n), i64(n)", "i64(m)"},
        {"eq i64[2](m, -1), i64(-1)", "bool[2](0, 1)"},
        {"select bool[2](0, 1), i64(1), i64[2](m, -1)", "i64[2](m, 1)"},
        {"min i64(m), i64(9223372036854775807)", "i64(m)"},
        {"cast i64(m) to=i32", "i32(m)"},
        {"wrap_index i64[2](-1, 0) size=n", "i64[2](n - 1, 0)"},
    };
    for (int i = 0; i < FR_COUNT(folds); i++) {
        fr_graph *g = graph_of(arena, folds[i][0]);
        assert_int_equal(g->body.nodes.count, 0);
        assert_contains(graph_text(arena, g), fr_format(arena, "return %s\n", folds[i][1]));
    }
}

/* Folding on sizes of either sign gives what the evaluator gives for their values. */
ARENA_TEST(folds_agree_with_the_evaluator) {
    static const char *const ops[] = {"add", "sub", "mul", "div", "rem",
                                      "min", "max", "eq",  "lt",  "le"};
    for (int i = 0; i < FR_COUNT(ops); i++) {
        fr_graph *folded = graph_of(arena, fr_format(arena,
                                                     "%s i64[2, 1](m - 4, -7), "
                                                     "i64[3](n - 3, 2, -3)",
                                                     ops[i]));
        assert_int_equal(folded->body.nodes.count, 0);
        for (int m = 0; m < 9; m++) {
            for (int n = 0; n < 7; n++) {
                fr_arena *scratch = fr_arena_child(arena);
                fr_graph *plain = graph_of(scratch, fr_format(scratch,
                                                              "%s i64[2, 1](%d, -7), "
                                                              "i64[3](%d, 2, -3)",
                                                              ops[i], m - 4, n - 3));
                const fr_tensor *x = random_inputs(scratch, folded, FR_INTS(m, n), 0);
                assert_tensors_close(evaluate_graph(scratch, folded, x),
                                     evaluate_graph(scratch, plain, x), 0);
                fr_arena_release(scratch);
            }
        }
    }
}

ARENA_TEST(a_size_that_may_not_fit_int32_is_checked) {
    assert_int_equal(graph_of(arena, "cast i64(1000000000*m) to=i32")->body.nodes.count, 1);
    fr_graph *g = graph_of(arena, "cast i64(100000*m) to=i32");
    assert_int_equal(g->body.nodes.count, 0);
    assert_evaluates(arena, g, "f32[20000, 0]()", "i32(2000000000)");
    fr_tensor y;
    fr_error err;
    const fr_tensor *x = parse_tensors(arena, "f32[30000, 0]()");
    assert_int_equal(fr_evaluate_graph(g, x, 0, arena, &y, &err), FR_E_SPECIALIZE);
    assert_contains(err.message, "3000000000 does not fit in int32");
}

ARENA_TEST(builder_functions_simplify) {
    fr_error err;
    fr_graph *g = parse_graph(arena, "graph(%x: f32[m, 4], %k: i64[1]) { return }");
    fr_builder *b = fr_builder_new(g, arena, &err);
    fr_val x = g->body.parameters.at[0], k = g->body.parameters.at[1];

    fr_val empty = fr_full(b, FR_F32, FR_SHAPE(fr_int(b, 0)), 0);
    assert_ptr_equal(fr_concat(b, 2, (fr_val[]){empty, x}, 0), x);

    fr_val last = fr_gather(b, x, fr_scalar_int(b, FR_I64, -1), 0);
    assert_non_null(fr_producer(last->node->in[0], &fr_op_slice));
    assert_int_equal(fr_dim_range(fr_extent(x, 0)).low, 1);

    fr_val shape = fr_concat(b, 2, (fr_val[]){k, fr_iota(b, fr_int(b, 2))}, 0);
    const fr_dim *sizes = fr_sizes_of(b, shape);
    assert_ptr_equal(sizes[0], fr_sizes_of(b, k)[0]);
    assert_true(fr_dim_is(sizes[2], 1));
    assert_ok(b->status, &err);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(identities_leave_no_node),
        cmocka_unit_test(look_alikes_stay),
        cmocka_unit_test(shape_arithmetic_becomes_sizes),
        cmocka_unit_test(folds_agree_with_the_evaluator),
        cmocka_unit_test(a_size_that_may_not_fit_int32_is_checked),
        cmocka_unit_test(builder_functions_simplify),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
