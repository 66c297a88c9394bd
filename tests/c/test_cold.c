/* Which kernels are built without much optimising. */
#include "codegen/program.h"
#include "driver/pipeline.h"
#include "support/targets.h"
#include "toolchain/cold.h"

ARENA_TEST(a_loop_is_cold_only_if_it_is_light_at_all_sizes) {
    fr_error err;
    fr_target target = target_named(arena, "x86-64");
    fr_program program;
    fr_graph *g = parse_graph(arena, "graph(%x: f32[n, 512], %narrow: f32[n, 2], "
                                     "%wide: f32[n, 512], %other: f32[m, 2], %few: f32[3]) {\n"
                                     "  %product = matmul %x, f32[512, 1024](random 1)\n"
                                     "  %grows_slower = abs %narrow\n"
                                     "  %grows_too_fast = neg %wide\n"
                                     "  %grows_alone = floor %other\n"
                                     "  %fixed = ceil %few\n"
                                     "  return %product, %grows_slower, %grows_too_fast, "
                                     "%grows_alone, %fixed\n"
                                     "}");
    assert_ok(fr_run_pipeline(g, &(fr_pass_context){&target}, (fr_pass_hook){0}, &err), &err);
    assert_ok(fr_generate(g, &target, &program, &err), &err);
    fr_cold_code cold = fr_find_cold_code(arena, &program.schedule);
    fr_text steps = fr_text_in(arena);
    FR_EACH (step, program.schedule.facts)
        if (cold.kernels[step->kernel]) fr_printf(&steps, "%s;", step->operators);
    assert_string_equal(steps.data, "abs;ceil;");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_is_cold_only_if_it_is_light_at_all_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
