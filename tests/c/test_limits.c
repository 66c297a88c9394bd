/* The limits that tests/python/test_limits.py cannot reach quickly. */
#include "ops/elementwise.h"
#include "support/graphs.h"

ARENA_TEST(a_model_becomes_only_so_many_nodes) {
    fr_error err;
    fr_builder *b = fr_builder_new(fr_graph_new(arena), arena, &err);
    fr_val x = fr_add_input(b, "x", (fr_type){FR_F32});
    b->added = FR_MAX_NODES - 1;
    fr_unary(b, &fr_op_neg, x);
    assert_ok(b->status, &err);
    fr_unary(b, &fr_op_neg, x);
    assert_int_equal(b->status, FR_E_LIMIT);
    assert_contains(err.message, "more than 2000000 primitive nodes");
}

ARENA_TEST(text_nests_only_so_deeply) {
    fr_text text = fr_text_in(arena);
    fr_put(&text, "graph(%x: f32[");
    for (int i = 0; i < 100000; i++) fr_put(&text, "(");
    assert_refused(arena, text.data, "nests more than 200 deep");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_becomes_only_so_many_nodes),
        cmocka_unit_test(text_nests_only_so_deeply),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
