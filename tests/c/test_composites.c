/* The forms of composites that no ONNX operator reaches. */
#include "ir/verify.h"
#include "oplib/convolution.h"
#include "support/graphs.h"

static fr_builder *builder_with(fr_arena *arena, const char *input, fr_val *x) {
    fr_graph *g = parse_graph(arena, fr_format(arena, "graph(%%x: %s) { return }", input));
    *x = g->body.parameters.at[0];
    return fr_builder_new(g, arena, FR_NEW(arena, fr_error, 1));
}

static const fr_graph *giving(fr_builder *b, fr_val y) {
    fr_add_output(b, "y", y);
    assert_ok(b->status, b->err);
    assert_ok(fr_verify(b->graph, b->err), b->err);
    return b->graph;
}

/* The expected values here are PyTorch's. */

ARENA_TEST(im2col_orders_channels_then_taps) {
    fr_val x;
    fr_builder *b = builder_with(arena, "f32[1, 2, h, w]", &x);
    fr_dim zero = fr_int(b, 0), one = fr_int(b, 1);
    fr_window window = {FR_INTS(2, 1), FR_INTS(1, 2), FR_SHAPE(one, zero), FR_SHAPE(one, zero)};
    assert_evaluates(arena, giving(b, fr_im2col(b, x, FR_INTS(2, 2), &window)),
                     "f32[1, 2, 2, 4](1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16)",
                     "f32[1, 8, 4](0, 0, 5, 6, 0, 0, 7, 8, 1, 2, 0, 0, 3, 4, 0, 0, 0, 0, 13, 14, "
                     "0, 0, 15, 16, 9, 10, 0, 0, 11, 12, 0, 0)");
}

ARENA_TEST(space_to_depth_can_keep_channels_outermost) {
    fr_val x;
    fr_builder *b = builder_with(arena, "f32[1, 2, h, w]", &x);
    assert_evaluates(arena, giving(b, fr_space_to_depth(b, x, 2, true)),
                     "f32[1, 2, 2, 4](1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16)",
                     "f32[1, 8, 1, 2](1, 3, 2, 4, 5, 7, 6, 8, 9, 11, 10, 12, 13, 15, 14, 16)");
}

ARENA_TEST(an_lstm_feeds_back_its_projection) {
    fr_graph *g = parse_graph(
        arena,
        "graph(%x: f32[steps, 1, 1], %w: f32[1, 1, 8], %r: f32[1, 1, 8], %p: f32[1, 2, 1]) {\n"
        "%y, %h, %c = recurrent %x, %w, %r, _, _, _, _, _, _, %p cell=lstm f=sigmoid g=tanh "
        "h=tanh\n"
        "return %y }");
    const fr_tensor *in = parse_tensors(arena, "f32[3, 1, 1](1, -2, 0.5),"
                                               "f32[1, 1, 8](1, -1, 2, 0.5, -0.5, 1.5, 1, -2),"
                                               "f32[1, 1, 8](-2, 1, 0.5, -1, 2, 1, -1.5, 1),"
                                               "f32[1, 2, 1](2, -3)");
    assert_tensors_close(evaluate_graph(arena, g, in),
                         parse_tensors(arena, "f32[3, 1, 1, 1](1.364207, -0.1534712, 0.2448226)"),
                         1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(im2col_orders_channels_then_taps),
        cmocka_unit_test(space_to_depth_can_keep_channels_outermost),
        cmocka_unit_test(an_lstm_feeds_back_its_projection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
