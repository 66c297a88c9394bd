/* Which kernels a graph becomes. Each graph is tried with its size N fixed and left open. */
#include <string.h>

#include "codegen/program.h"
#include "driver/pipeline.h"
#include "support/graphs.h"
#include "target/cpu/cpu.h"

#define POINTWISE "strides=[1] dilations=[1] before=[0] after=[0] groups=1\n"

static fr_program program_of(fr_arena *arena, const char *pattern, const char *size) {
    fr_text text = fr_text_in(arena);
    for (const char *c = pattern; *c; c++)
        fr_put_bytes(&text, *c == 'N' ? size : c, *c == 'N' ? strlen(size) : 1);
    fr_error err;
    fr_target target;
    fr_program program;
    fr_graph *g = parse_graph(arena, text.data);
    assert_ok(fr_cpu_target(arena, "x86-64-v3", &target, &err), &err);
    assert_ok(fr_run_pipeline(g, &(fr_pass_context){&target, fr_precision_of(NULL)},
                              (fr_pass_hook){0}, &err),
              &err);
    assert_ok(fr_generate(g, &target, &program, &err), &err);
    return program;
}

static void assert_steps(fr_arena *arena, const char *pattern, const char *expected) {
    static const char *const sizes[] = {"100", "n"};
    for (int i = 0; i < FR_COUNT(sizes); i++) {
        fr_program program = program_of(arena, pattern, sizes[i]);
        fr_text steps = fr_text_in(arena);
        FR_EACH (step, program.schedule.facts)
            fr_printf(&steps, "%s%s", steps.length ? "; " : "", step->operators);
        assert_string_equal(steps.data, expected);
    }
}

ARENA_TEST(epilogues_write_into_a_concat) {
    assert_steps(arena,
                 "graph(%x: f32[2, N, 8]) {\n"
                 "  %a = conv %x, f32[1, 8, 5](random 1) " POINTWISE
                 "  %b = conv %x, f32[1, 8, 3](random 2) " POINTWISE "  %r = max %a, f32(0)\n"
                 "  %y = concat %r, %b axis=2\n"
                 "  return %y\n"
                 "}",
                 "matmul max; matmul");
}

ARENA_TEST(a_norm_takes_a_lookup_and_leaves_a_residual_to_the_product) {
    assert_steps(arena,
                 "graph(%ids: i64[N]) {\n"
                 "  %words = gather f32[30, 16](random 1), %ids axis=0\n"
                 "  %placed = add %words, f32[16](random 2)\n"
                 "  %x = layer_norm %placed epsilon=0.1\n"
                 "  %p = matmul %x, f32[16, 16](random 3)\n"
                 "  %sum = add %p, %x\n"
                 "  %n = layer_norm %sum epsilon=0.1\n"
                 "  %y = mul %n, f32[16](random 4)\n"
                 "  return %y\n"
                 "}",
                 "gather add layer_norm; matmul add; layer_norm mul");
}

ARENA_TEST(nothing_is_computed_twice) {
    assert_steps(arena,
                 "graph(%x: f32[N, 4], %row: f32[4]) {\n"
                 "  %stretched = exp %row\n"
                 "  %shared = mul %x, %stretched\n"
                 "  %t = transpose %shared perm=[1, 0]\n"
                 "  %a = tanh %t\n"
                 "  %b = reduce %shared kind=sum axes=[1]\n"
                 "  return %a, %b\n"
                 "}",
                 "exp; mul; tanh transpose; reduce");
}

ARENA_TEST(a_split_axis_leaves_no_division) {
    fr_program program = program_of(arena,
                                    "graph(%x: f32[6, N, 32]) {\n"
                                    "  %t = transpose %x perm=[1, 0, 2]\n"
                                    "  %r = reshape %t shape=[N, 192]\n"
                                    "  %y = abs %r\n"
                                    "  return %y\n"
                                    "}",
                                    "n");
    assert_int_equal(program.schedule.host.kernels.count, 1);
    assert_null(strstr(program.schedule.host.kernels.at[0].text, "_div("));
    assert_contains(program.schedule.host.kernels.at[0].text, "fr_load_some(");
}

ARENA_TEST(a_chain_reuses_two_buffers_and_one_kernel) {
    fr_program program = program_of(arena,
                                    "graph(%x: f32[N, 16]) {\n"
                                    "  %a = matmul %x, f32[16, 16](random 1)\n"
                                    "  %b = matmul %a, f32[16, 16](random 2)\n"
                                    "  %c = matmul %b, f32[16, 16](random 3)\n"
                                    "  %d = matmul %c, f32[16, 16](random 4)\n"
                                    "  %y = matmul %d, f32[16, 16](random 5)\n"
                                    "  return %y\n"
                                    "}",
                                    "n");
    assert_int_equal(program.schedule.host.kernels.count, 1);
    assert_string_equal(program.workspace, "128*n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(epilogues_write_into_a_concat),
        cmocka_unit_test(a_norm_takes_a_lookup_and_leaves_a_residual_to_the_product),
        cmocka_unit_test(nothing_is_computed_twice),
        cmocka_unit_test(a_split_axis_leaves_no_division),
        cmocka_unit_test(a_chain_reuses_two_buffers_and_one_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
