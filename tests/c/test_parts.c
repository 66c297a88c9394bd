/* Kernels that share some of their functions: which are shared, and that the results stay right. */
#include <string.h>

#include "codegen/loops/definitions.h"
#include "codegen/loops/parts.h"
#include "codegen/program.h"
#include "driver/pipeline.h"
#include "support/targets.h"

ARENA_TEST(a_function_needs_only_what_its_code_mentions) {
    fr_definitions prelude = fr_split_definitions(arena, "#define FR_TWICE (2 * \\\n    WIDTH)\n");
    fr_definitions all = fr_split_definitions(arena, "#define WIDTH 4\n"
                                                     "#define HEIGHT 5\n"
                                                     "#define X_STEP 6\n"
                                                     "#define STEP(x) x##_STEP\n"
                                                     "enum { k_LOW, k_HIGH };\n"
                                                     "#ifdef WIDE\n"
                                                     "static int k_f(void) { return FR_TWICE; }\n"
                                                     "#else\n"
                                                     "static int k_f(void) { return k_HIGH; }\n"
                                                     "#endif\n"
                                                     "#if WIDTH\n"
                                                     "static int k_g(void) { return HEIGHT; }\n"
                                                     "#endif\n"
                                                     "/* Not k_g. */\n"
                                                     "static int k_h(int first,\n"
                                                     "               int second) {\n"
                                                     "    __asm__(\"} HEIGHT\"); /* k_g { */\n"
                                                     "    return k_f() + STEP(X);\n"
                                                     "}\n");
    const bool *needed = fr_needed_for(arena, "k_h", all, prelude);
    fr_text marks = fr_text_in(arena);
    for (int i = 0; i < all.count; i++) fr_put(&marks, needed[i] ? "+" : "-");
    assert_string_equal(marks.data, "+-++++++++---+");
}

/* How many parts two kernels share, if they differ in ROWS and their general part calls k_tile. */
static int shared_parts(fr_arena *arena, const char *tile) {
    fr_algebra *algebra = fr_graph_new(arena)->algebra;
    fr_target target = target_named(arena, "x86-64");
    fr_kernel_sources sources = {0};
    fr_dims sizes[2] = {0};
    fr_callers callers[2] = {0};
    for (int k = 0; k < 2; k++) {
        const char *text = fr_format(
            arena, "#define ROWS %s\n%s\nFR_GENERAL_PART int k_run(k_args *a) { k_tile(a); }\n",
            fr_add_hole(arena, NULL, FR_FIXED_HOLE, fr_dim_const(algebra, 5 + k)), tile);
        FR_PUSH(arena, sources, (fr_kernel_source){text});
        FR_PUSH(arena, callers[k], (fr_caller){.sizes = &sizes[k]});
    }
    fr_complete_kernels(arena, algebra, &target, &sources, callers);
    return sources.count - 2;
}

ARENA_TEST(a_general_part_leaves_a_tile_its_constants) {
    assert_int_equal(shared_parts(arena, "FR_INLINE void k_tile(k_args *a) { f(ROWS); }"), 1);
    assert_int_equal(shared_parts(arena, "FR_SHARED void k_tile(k_args *a) { f(ROWS); }"), 0);
    assert_int_equal(
        shared_parts(arena, "FR_INLINE void k_tile(k_args *a) { FR_UNROLLED (r, ROWS) f(r); }"), 0);
}

/* In each graph, two kernels differ in their sizes and tiles' rows, and two in their epilogues. */
#define PADDED "strides=[1, 1] dilations=[1, 1] before=[1, 1] after=[1, 1] groups=1\n"
static const char convolutions[] =
    "graph(%x: f32[1, h, 9, 16], %y: f32[1, 7, 10, 32]) {\n"
    "  %a = conv %x, f32[3, 3, 16, 32](random 1) " PADDED
    "  %b = conv %y, f32[3, 3, 32, 32](random 2) " PADDED
    "  %c = conv %y, f32[3, 3, 32, 32](random 3) " PADDED "  %biased = add %c, f32[32](random 4)\n"
    "  return %a, %b, %biased\n"
    "}";
static const char products[] = "graph(%x: f32[m, 192], %y: f32[120, 256]) {\n"
                               "  %a = matmul %x, f32[192, 128](random 1)\n"
                               "  %b = matmul %y, f32[256, 128](random 2)\n"
                               "  %c = matmul %y, f32[256, 128](random 3)\n"
                               "  %biased = add %c, f32[128](random 4)\n"
                               "  return %a, %b, %biased\n"
                               "}";
/* The evaluator does not round, so the input is of -1 and 1, which rounding keeps. */
#define ROUNDED(seed)                                                                              \
    "coded_matmul %s, u8[40, 64](random " #seed "), f32[40, 2](random 9), _, _ format=int8 "       \
    "block=32 may_round=true\n"
static const char rounded_products[] =
    "graph(%x: f32[m, 64]) {\n"
    "  %t = mul %x, f32(1e30)\n"
    "  %u = min %t, f32(1)\n"
    "  %s = max %u, f32(-1)\n"
    "  %a = " ROUNDED(1) "  %b = " ROUNDED(2) "  %biased = add %b, f32[40](random 4)\n"
                                              "  return %a, %biased\n"
                                              "}";

static int count_definitions(const fr_program *program, const char *start) {
    int count = 0;
    FR_EACH (kernel, program->schedule.host.kernels) count += strstr(kernel->text, start) != NULL;
    return count;
}

static fr_program generated(fr_arena *arena, const char *graph) {
    fr_error err;
    fr_target target = target_named(arena, "x86-64");
    fr_program program;
    fr_graph *g = parse_graph(arena, graph);
    assert_ok(fr_run_pipeline(g, &(fr_pass_context){&target}, (fr_pass_hook){0}, &err), &err);
    assert_ok(fr_generate(g, &target, &program, &err), &err);
    return program;
}

ARENA_TEST(a_tile_is_built_once_and_so_is_each_epilogue) {
    fr_program program = generated(arena, products);
    assert_int_equal(count_definitions(&program, "FR_DEFINE_ENTRY("), 3);
    assert_int_equal(count_definitions(&program, "void k_whole_tile("), 1);
    assert_int_equal(count_definitions(&program, "void k_emit_rows("), 2);
}

ARENA_TEST(shallow_products_share_a_kernel_only_if_they_are_minor_at_all_sizes) {
    static const char graph[] = "graph(%%x: f32[48, 64], %%y: f32[96, 64], %%z: f32[%s, 64]) {\n"
                                "  %%a = matmul %%x, f32[64, 64](random 1)\n"
                                "  %%b = matmul %%y, f32[64, 64](random 2)\n"
                                "  %%c = matmul %%z, f32[64, 64](random 3)\n"
                                "  return %%a, %%b, %%c\n"
                                "}";
    fr_program large = generated(arena, fr_format(arena, graph, "48000"));
    fr_program open = generated(arena, fr_format(arena, graph, "n"));
    assert_int_equal(count_definitions(&large, "FR_DEFINE_ENTRY("), 2);
    assert_int_equal(count_definitions(&open, "FR_DEFINE_ENTRY("), 3);
}

ARENA_TEST(shared_parts_give_each_kernel_its_own_result) {
    const fr_ints *sizes = SIZES(FR_INTS(1), FR_INTS(70));
    static const char *const methods[] = {"matmul", "paired", "strassen"};
    for (int i = 0; i < FR_COUNT(methods); i++)
        assert_right_on(arena, "native", products, methods[i], sizes, 5e-5);
    assert_right_on(arena, "native", rounded_products, "rounded_matmul", sizes, 2e-4);
    assert_right_on(arena, "native", convolutions, "winograd_6", sizes, 2e-4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_function_needs_only_what_its_code_mentions),
        cmocka_unit_test(a_general_part_leaves_a_tile_its_constants),
        cmocka_unit_test(a_tile_is_built_once_and_so_is_each_epilogue),
        cmocka_unit_test(shallow_products_share_a_kernel_only_if_they_are_minor_at_all_sizes),
        cmocka_unit_test(shared_parts_give_each_kernel_its_own_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
