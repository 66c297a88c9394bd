/* Generated kernels on the tested device, beside the reference evaluator. */
#include <math.h>
#include <string.h>

#include "support/compiled.h"
#include "support/targets.h"

#define TABLES                                                                                     \
    SIZES(FR_INTS(1, 1), FR_INTS(3, 130), FR_INTS(0, 5), FR_INTS(33, 65), FR_INTS(300, 31))

/* A test that ran on the CPU would pass, and show nothing. */
static fr_context *compile_for_device(fr_arena *arena, const char *text) {
    fr_context *context = compile_graph(arena, parse_graph(arena, text), tested_device());
    const fr_step_info *step;
    for (int i = 0; (step = fr_model_step(fr_context_model(context), i)); i++)
        assert_string_equal(step->device, tested_device());
    return context;
}

static void assert_right(fr_arena *arena, const char *text, const fr_ints *sizes,
                         double tolerance) {
    fr_context *context = compile_for_device(arena, text);
    const fr_graph *reference = parse_graph(arena, text);
    for (; sizes->count > 0; sizes++)
        assert_runs_as(arena, context, reference, random_inputs(arena, reference, *sizes, 1),
                       tolerance);
}

ARENA_TEST(reductions_along_and_across_rows) {
    assert_right(arena,
                 "graph(%x: f32[m, n], %i: i64[m, n]) {\n"
                 "  %below = sub %x, f32(2)\n"
                 "  %a = reduce %below kind=max axes=[1]\n"
                 "  %b = reduce %x kind=sum axes=[0]\n"
                 "  %c = reduce %i kind=product axes=[0, 1]\n"
                 "  %d = reduce %i kind=argmax axes=[1]\n"
                 "  return %a, %b, %c, %d\n"
                 "}",
                 TABLES, 2e-5);
}

ARENA_TEST(the_first_of_equals_and_the_first_nan_win_in_any_lane) {
    enum { ROWS = 700, COLUMNS = 4 };
    const char *text = "graph(%x: f32[700, 4]) {\n"
                       "  %y = reduce %x kind=argmin axes=[0]\n"
                       "  return %y\n"
                       "}";
    const fr_graph *reference = parse_graph(arena, text);
    fr_tensor *inputs = random_inputs(arena, reference, FR_INTS(1), 1);
    float(*x)[COLUMNS] = inputs->data;
    for (int row = 0; row < ROWS; row++) x[row][0] = INFINITY;
    x[639][1] = x[63][1] = x[64][1] = -5;
    x[5][2] = -INFINITY;
    x[512][2] = x[91][2] = x[219][2] = NAN;
    x[ROWS - 1][3] = -5;
    assert_runs_as(arena, compile_for_device(arena, text), reference, inputs, 0);
}

ARENA_TEST(long_reductions_take_two_steps) {
    assert_right(arena,
                 "graph(%x: f32[2, 70, 90, 5]) {\n"
                 "  %y = reduce %x kind=sum axes=[1, 2]\n"
                 "  return %y\n"
                 "}",
                 SIZES(FR_INTS(1)), 2e-5);
}

ARENA_TEST(squares_are_turned_at_any_size) {
    assert_right(arena,
                 "graph(%x: f32[2, m, n], %bias: f32[m], %i: i64[m, n]) {\n"
                 "  %t = transpose %x perm=[0, 2, 1]\n"
                 "  %a = add %t, %bias\n"
                 "  %b = transpose %i perm=[1, 0]\n"
                 "  return %a, %b\n"
                 "}",
                 TABLES, 0);
}

ARENA_TEST(integers_wrap_and_divide_by_anything) {
    const char *text = "graph(%x: i32[6], %y: i32[6]) {\n"
                       "  %q = div %x, %y\n"
                       "  %r = rem %x, %y\n"
                       "  %next = add %x, i32(1)\n"
                       "  %rose = lt %x, %next\n"
                       "  %size = abs %q\n"
                       "  %fell = lt %size, i32(0)\n"
                       "  return %q, %r, %rose, %fell\n"
                       "}";
    assert_runs_as(arena, compile_for_device(arena, text), parse_graph(arena, text),
                   parse_tensors(arena, "i32[6](7, -7, 5, -2147483648, 2147483647, 0), "
                                        "i32[6](-2, 2, 0, -1, 0, 0)"),
                   0);
}

ARENA_TEST(narrow_types_round_as_on_the_cpu) {
    assert_right(arena,
                 "graph(%x: f32[m, n], %i: i8[m, n], %h: f16[m, n]) {\n"
                 "  %large = mul %x, f32(70000)\n"
                 "  %a = cast %large to=i16\n"
                 "  %wrapped = mul %i, i8(77)\n"
                 "  %b = cast %wrapped to=bf16\n"
                 "  %square = mul %h, %h\n"
                 "  return %a, %b, %square\n"
                 "}",
                 TABLES, 0);
}

ARENA_TEST(sizes_keep_their_64_bits_as_data) {
    assert_right(arena,
                 "graph(%x: i64[n, 2]) {\n"
                 "  %a = add %x, i64(8589934592*n)\n"
                 "  %y = mul %a, i64[2](n, -4294967296*n)\n"
                 "  return %y\n"
                 "}",
                 SIZES(FR_INTS(1), FR_INTS(5)), 0);
}

/* Each operand has strides of its own, since any of its sizes may be 1. */
ARENA_TEST(more_sizes_than_a_kernel_has_parameters) {
    enum { OPERANDS = 24 };
    fr_text inputs = fr_text_in(arena), sums = fr_text_in(arena);
    for (int i = 1; i <= OPERANDS; i++) {
        fr_printf(&inputs, ", %%x%d: f32[a%d, b%d, c%d, d%d]", i, i, i, i, i);
        fr_printf(&sums, "  %%s%d = add %%s%d, %%x%d\n", i, i - 1, i);
    }
    const char *text = fr_format(arena, "graph(%%s0: f32[2, 2, 2, 2]%s) {\n%s  return %%s%d\n}",
                                 inputs.data, sums.data, OPERANDS);
    assert_right(arena, text, SIZES(FR_INTS(2, 1, 2, 2, 1)), 1e-6);
}

ARENA_TEST(a_tensor_too_large_for_the_indices_is_refused) {
    const char *text = "graph(%x: f32[n, 1], %y: f32[n]) {\n"
                       "  %p = mul %x, %y\n"
                       "  %s = reduce %p kind=max axes=[1]\n"
                       "  return %s\n"
                       "}";
    int64_t shape[] = {40000, 1};
    const float *data = FR_NEW(arena, float, shape[0]);
    const fr_array inputs[] = {{NULL, FR_F32, 2, shape, data}, {NULL, FR_F32, 1, shape, data}};
    fr_error err;
    assert_int_equal(fr_context_run(compile_for_device(arena, text), inputs, 2, &err), FR_E_LIMIT);
    assert_contains(err.message, "1600000000 elements");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reductions_along_and_across_rows),
        cmocka_unit_test(the_first_of_equals_and_the_first_nan_win_in_any_lane),
        cmocka_unit_test(long_reductions_take_two_steps),
        cmocka_unit_test(squares_are_turned_at_any_size),
        cmocka_unit_test(integers_wrap_and_divide_by_anything),
        cmocka_unit_test(narrow_types_round_as_on_the_cpu),
        cmocka_unit_test(sizes_keep_their_64_bits_as_data),
        cmocka_unit_test(more_sizes_than_a_kernel_has_parameters),
        cmocka_unit_test(a_tensor_too_large_for_the_indices_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
