/* The evaluator on control flow, and its blocked loops against plainer ways to the same result. */
#include "ir/verify.h"
#include "ops/control.h"
#include "ops/data_movement.h"
#include "ops/elementwise.h"
#include "ops/eval/evaluate.h"
#include "ops/view.h"
#include "support/graphs.h"

static fr_builder *builder_over(fr_arena *arena, const char *inputs) {
    fr_graph *g = parse_graph(arena, fr_format(arena, "graph(%s) { return }", inputs));
    return fr_builder_new(g, arena, FR_NEW(arena, fr_error, 1));
}

static fr_val input(fr_builder *b, int index) { return b->graph->body.parameters.at[index]; }

static const fr_graph *finish(fr_builder *b, const fr_node *n) {
    for (int i = 0; i < n->n_out; i++) fr_add_output(b, "y", n->out[i]);
    assert_ok(b->status, b->err);
    assert_ok(fr_verify(b->graph, b->err), b->err);
    return b->graph;
}

static void assert_fails(fr_arena *arena, const fr_graph *g, const char *inputs, const char *part) {
    fr_tensor *outputs = FR_NEW(arena, fr_tensor, g->outputs.count);
    fr_error err;
    assert_int_equal(fr_evaluate_graph(g, parse_tensors(arena, inputs), 0, arena, outputs, &err),
                     FR_E_INPUT);
    assert_contains(err.message, part);
}

ARENA_TEST(inputs_are_checked) {
    fr_graph *g = parse_graph(arena, "graph(%x: i8[n], %y: i8[n], %z: i8[k]) {\n"
                                     "%a = concat %x, %y axis=0\n%b = reshape %a shape=[k]\n"
                                     "return %b }");
    assert_evaluates(arena, g, "i8[1](1), i8[1](2), i8[2](0, 0)", "i8[2](1, 2)");
    assert_fails(arena, g, "i8[1](1), i8[0](), i8[0]()", "\"y\": axis 0 has size 0");
    assert_fails(arena, g, "u8[0](), i8[0](), i8[0]()", "\"x\" must be int8[n]");
    assert_fails(arena, g, "i8[1](1), i8[1](2), i8[0]()", "differ: 2 and 0");
}

ARENA_TEST(branches_may_differ_in_size) {
    fr_builder *b = builder_over(arena, "%c: bool, %x: bool[n]");
    fr_val all = fr_iota(b, fr_extent(input(b, 1), 0));
    fr_block *yes = fr_open_block(b);
    fr_yield(b, fr_nonzero(b, input(b, 1)));
    fr_close_block(b);
    fr_block *no = fr_open_block(b);
    fr_require(b, fr_dim_gei(fr_extent(all, 0), 2), "{} is too few", FR_SHAPE(fr_extent(all, 0)));
    fr_yield(b, all);
    fr_close_block(b);
    fr_val chosen = fr_result(b, fr_branch(b, input(b, 0), yes, no), 0);
    const fr_graph *g = finish(b, fr_flip(b, chosen, 0)->node);
    assert_evaluates(arena, g, "bool(1), bool[3](1, 0, 1)", "i64[2](2, 0)");
    assert_evaluates(arena, g, "bool(0), bool[3](1, 0, 1)", "i64[3](2, 1, 0)");
    assert_evaluates(arena, g, "bool(1), bool[1](0)", "i64[0]()");
    assert_fails(arena, g, "bool(0), bool[1](0)", "1 is too few");
}

/* Doubles a number until it passes 20, keeping the history and stacking the indices. */
ARENA_TEST(loops_carry_grow_and_stack) {
    fr_builder *b = builder_over(arena, "%limit: i64, %x: f32[1]");
    fr_val two = fr_add_scalar(b, fr_mul_scalar(b, input(b, 1), 0), 2); /* captured by the body */
    fr_loop loop = fr_loop_begin(b, fr_sizes_of(b, input(b, 0))[0]);
    fr_val history = fr_loop_carry(b, &loop, input(b, 1), FR_AXIS(0));
    fr_val last = fr_narrow(b, history, 0, fr_dim_addi(fr_extent(history, 0), -1), fr_int(b, 1));
    fr_val next = fr_mul(b, last, two);
    fr_val go = fr_squeeze(b, fr_le(b, next, fr_scalar(b, FR_F32, 20)), FR_AXIS(0));
    fr_val results[] = {fr_concat(b, 2, (fr_val[]){history, next}, 0),
                        fr_from_size(b, loop.attrs.index)};
    const fr_graph *g = finish(b, fr_loop_end(b, &loop, NULL, go, 2, results));
    assert_evaluates(arena, g, "i64(9), f32[1](3)", "f32[4](3, 6, 12, 24), i64[3](0, 1, 2)");
    assert_evaluates(arena, g, "i64(1), f32[1](3)", "f32[2](3, 6), i64[1](0)");
    assert_evaluates(arena, g, "i64(-1), f32[1](3)", "f32[1](3), i64[0]()");
}

ARENA_TEST(a_loop_cannot_stack_what_grows) {
    fr_builder *b = builder_over(arena, "");
    fr_loop loop = fr_loop_begin(b, fr_int(b, 3));
    fr_val growing = fr_iota(b, loop.attrs.index);
    fr_loop_end(b, &loop, NULL, NULL, 1, &growing);
    assert_int_equal(b->status, FR_E_UNSUPPORTED);
}

ARENA_TEST(the_seed_is_the_callers) {
    fr_builder *b = builder_over(arena, "");
    fr_tensor seed;
    assert_ok(fr_evaluate_graph(finish(b, fr_seed(b)->node), NULL, 77, arena, &seed, b->err),
              b->err);
    assert_int_equal(fr_get_int(FR_U64, seed.data, 0), 77);
}

ARENA_TEST(constants_may_be_unaligned_and_chains_long) {
    enum { COUNT = 100, STEPS = 20000 };
    char *bytes = FR_NEW(arena, char, 1 + COUNT * sizeof(float));
    for (int i = 0; i < COUNT; i++) fr_set_int(FR_F32, bytes + 1, i, i);
    fr_builder *b = builder_over(arena, "");
    fr_val v = fr_literal(b, (fr_type){FR_F32, FR_SHAPE(fr_int(b, COUNT))}, bytes + 1);
    for (int i = 0; i < STEPS; i++) v = fr_add_scalar(b, v, 1);
    fr_val literal = fr_as_literal(b, fr_add(b, v, fr_flip(b, v, 0)));
    assert_non_null(literal);
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(fr_get_int(FR_F32, literal->data, i), 2 * STEPS + COUNT - 1);
}

static fr_graph *one_node(fr_arena *arena, const char *inputs, const char *node) {
    return parse_graph(arena,
                       fr_format(arena, "graph(%s) {\n%%y = %s\nreturn %%y }", inputs, node));
}

/* The evaluator finds a view's strides for itself, so this checks both it and fr_view_of. */
ARENA_TEST(views_pick_what_their_strides_say) {
    static const char *const views[] = {
        "transpose %x perm=[3, 2, 1, 0]",
        "transpose %x perm=[2, 0, 1, 3]",
        "transpose %x perm=[2, 3, 1, 0]",
        "slice %x axis=1 start=36 count=12 step=-3",
        "slice %x axis=3 start=1 count=2 step=1",
        "broadcast %x shape=[2, 5, 37, n, 3]",
        "reshape %x shape=[111, m*n]",
    };
    for (int i = 0; i < 2 * FR_COUNT(views); i++) {
        fr_graph *g = one_node(arena, "%x: f64[m, 37, n, 3]", views[i / 2]);
        fr_ints sizes = FR_INTS(i % 2 ? 5 : 1, 29);
        const fr_tensor *x = random_inputs(arena, g, sizes, 0), *y = evaluate_graph(arena, g, x);
        fr_view view = fr_view_of(g->algebra, g->body.nodes.at[0]);
        for (int64_t at = 0; at < fr_tensor_elements(y); at++) {
            int64_t from = fr_dim_evaluate(view.offset, sizes.at), rest = at;
            for (int k = y->shape.count - 1; k >= 0; rest /= y->shape.at[k--])
                from += rest % y->shape.at[k] * fr_dim_evaluate(view.strides.at[k], sizes.at);
            assert_true(fr_get_float(FR_F64, y->data, at) == fr_get_float(FR_F64, x->data, from));
        }
    }
}

#define WINDOW "strides=[2, 1] dilations=[1, 2] before=[1, 0] after=[2, 3]"

ARENA_TEST(expansions_agree_with_evaluators) {
    static const char *const cases[][2] = {
        {"%x: f64[m, 1, 259, n], %w: f64[2, n, 5]", "matmul %x, %w"},
        {"%x: f64[m, 130], %w: f64[130, 263]", "matmul %x, %w"},
        {"%x: i32[m, 9], %w: i32[9, n]", "matmul %x, %w"},
        {"%x: f16[m, 9], %w: f16[9, n]", "matmul %x, %w"},
        {"%x: f64[m, n, 21, 3], %w: f64[3, 2, 3, 5]", "conv %x, %w groups=1 " WINDOW},
        {"%x: f64[m, n, 5, 6], %w: f64[3, 2, 2, 9]", "conv %x, %w groups=3 " WINDOW},
        {"%x: i32[m, n, 5, 2], %w: i32[1, 2, 1, 2]", "conv %x, %w groups=2 " WINDOW},
        {"%x: f64[m, n, 7, 3]", "pool %x kind=max taps=[3, 2] " WINDOW},
        {"%x: i8[m, n, 7, 3]", "pool %x kind=sum taps=[2, 3] " WINDOW},
    };
    for (int i = 0; i < FR_COUNT(cases); i++) {
        fr_graph *g = one_node(arena, cases[i][0], cases[i][1]);
        fr_error err;
        fr_builder *b = fr_builder_new(g, arena, &err);
        const fr_node *n = g->body.nodes.at[0];
        fr_val expanded;
        n->op->expand(b, n, &expanded);
        fr_add_output(b, "expanded", expanded);
        assert_ok(b->status, &err);
        assert_ok(fr_verify(g, &err), &err);
        const fr_tensor *y = evaluate_graph(arena, g, random_inputs(arena, g, FR_INTS(3, 11), 0));
        assert_tensors_close(&y[1], &y[0], y->dtype == FR_F16 ? 1e-3 : 1e-12);
    }
}

static fr_status evaluate_with_little_memory(fr_arena *arena, void *allowed, fr_error *err) {
    fr_graph *g = one_node(arena, "%x: f32[n, 9]", "softmax %x axis=1");
    fr_tensor y, *x = random_inputs(arena, g, FR_INTS(99), 0);
    fr_arena_fail_after(arena, *(long *)allowed);
    return fr_evaluate_graph(g, x, 0, arena, &y, err);
}

static void running_out_of_memory_is_an_error(void **state) {
    fr_error err;
    fr_status status = FR_E_MEMORY;
    long allowed = 0;
    for (; status == FR_E_MEMORY; allowed++)
        status = fr_with_arena(evaluate_with_little_memory, &allowed, &err);
    assert_ok(status, &err);
    assert_true(allowed > 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inputs_are_checked),
        cmocka_unit_test(branches_may_differ_in_size),
        cmocka_unit_test(loops_carry_grow_and_stack),
        cmocka_unit_test(a_loop_cannot_stack_what_grows),
        cmocka_unit_test(the_seed_is_the_callers),
        cmocka_unit_test(constants_may_be_unaligned_and_chains_long),
        cmocka_unit_test(views_pick_what_their_strides_say),
        cmocka_unit_test(expansions_agree_with_evaluators),
        cmocka_unit_test(running_out_of_memory_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
