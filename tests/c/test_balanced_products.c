/* The products that add before they multiply: their sizes, and what they must keep apart. */
#include <math.h>

#include "support/targets.h"

static const char *const methods[] = {"paired", "strassen"};

ARENA_TEST(sizes_around_tiles_passes_and_blocks) {
    for (int i = 0; i < FR_COUNT(methods); i++)
        assert_right_everywhere(arena,
                                "graph(%x: f32[m, 37], %deep: f32[1801, m]) {\n"
                                "  %ragged = matmul %x, f32[37, 149](random 1)\n"
                                "  %biased = add %ragged, f32[149](random 2)\n"
                                "  %turned = transpose %deep perm=[1, 0]\n"
                                "  %w = mul f32[1801, 96](random 3), f32(0.02)\n"
                                "  %passes = matmul %turned, %w\n"
                                "  return %biased, %passes\n"
                                "}",
                                methods[i],
                                SIZES(FR_INTS(0), FR_INTS(1), FR_INTS(9), FR_INTS(63), FR_INTS(64),
                                      FR_INTS(65), FR_INTS(275)),
                                2e-5);
}

ARENA_TEST(windows_as_rows) {
    for (int i = 0; i < FR_COUNT(methods); i++)
        assert_right_on(arena, "native",
                        "graph(%x: f32[n, h, w, 16]) {\n"
                        "  %y = conv %x, f32[3, 2, 16, 33](random 1) strides=[2, 1] "
                        "dilations=[1, 2] before=[1, 3] after=[2, 1] groups=1\n"
                        "  return %y\n"
                        "}",
                        fr_format(arena, "%s_conv", methods[i]),
                        SIZES(FR_INTS(1, 1, 1), FR_INTS(2, 9, 7), FR_INTS(3, 40, 41)), 5e-5);
}

/* ---- Uneven operands. Each result must be as good as a plain sum of its own terms. */

enum { ROWS = 70, TERMS = 64, COLUMNS = 40 };

/* The rows and columns of the weights span twelve orders of magnitude, and some are zeros. */
#define SPREAD(name, shape, seed)                                                                  \
    "%" name "0 = mul f32[" shape "](random " seed "), f32(4)\n%" name "1 = exp %" name "0\n"      \
    "%" name "2 = sub %" name "1, f32(0.02)\n%" name " = max %" name "2, f32(0)\n"
#define UNEVEN_WEIGHTS                                                                             \
    "graph(%x: f32[70, 64]) {\n" SPREAD("r", "64, 1", "2")                                         \
        SPREAD("c", "40", "3") "%v = mul f32[64, 40](random 1), %r\n%w = mul %v, %c\n"

static const char product[] = UNEVEN_WEIGHTS "%y = matmul %x, %w\nreturn %y\n}";
static const char magnitudes[] =
    UNEVEN_WEIGHTS "%a = abs %x\n%b = abs %w\n%y = matmul %a, %b\nreturn %y\n}";

/* Every fifth row is odd in some way, so that each has an ordinary neighbour. */
static void spoil_rows(float x[ROWS][TERMS]) {
    static const float scales[] = {0, 1e-25F, 1e-9F, 1e9F, 1e25F};
    static const float marks[] = {NAN, INFINITY, -INFINITY, 1e30F, -9999};
    for (int i = 0; i < FR_COUNT(scales); i++) {
        for (int k = 0; k < TERMS; k++) x[5 * i][k] *= scales[i];
        x[25 + 5 * i][7 * i + 1] = marks[i];
    }
}

static void assert_as_good_as_plain(const float *actual, const float *expected,
                                    const float *sizes) {
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        if (isnan(expected[i]))
            assert_true(isnan(actual[i]));
        else if (isinf(expected[i]) || sizes[i] == 0)
            assert_true(actual[i] == expected[i]);
        else if (fabsf(actual[i] - expected[i]) > 2e-5F * sizes[i])
            fail_msg("[%d, %d] is %g, not %g", i / COLUMNS, i % COLUMNS, actual[i], expected[i]);
    }
}

ARENA_TEST(a_row_does_not_reach_its_neighbours) {
    for (int i = 0; i < FR_COUNT(methods); i++) {
        built b = build_for(arena, "native", product, methods[i]);
        fr_tensor *x = random_inputs(arena, b.reference, FR_INTS(1), 1);
        assert_string_equal(fr_model_step(b.model, 0)->implementation, methods[i]);
        spoil_rows(x->data);
        assert_as_good_as_plain(run_built(arena, &b, x)->data,
                                evaluate_graph(arena, b.reference, x)->data,
                                evaluate_graph(arena, parse_graph(arena, magnitudes), x)->data);
    }
}

/* The weights leave out the first term, which is huge; or they count, and the sum is whole; or half
 * of the outputs ignore a few large features. */
ARENA_TEST(designed_and_sparse_weights_are_summed_plainly) {
    static const char text[] = "graph(%x: f32[70, 64]) {\n"
                               "  %far = abs f32[64, 40](random 1)\n"
                               "  %kept = lt f32(0.7), %far\n"
                               "  %sparse = select %kept, f32[64, 40](random 2), f32(0)\n"
                               "  %a = matmul %x, %sparse\n"
                               "  %tens = mul f32[64, 40](random 3), f32(10)\n"
                               "  %whole = floor %tens\n"
                               "  %few = min %x, f32(4000)\n"
                               "  %counts = floor %few\n"
                               "  %b = matmul %counts, %whole\n"
                               "  %rows = lt f32(0.7), f32[64, 1](random 4)\n"
                               "  %columns = lt f32(0), f32[40](random 5)\n"
                               "  %ignored = bit_and %rows, %columns\n"
                               "  %heads = select %ignored, f32(0), f32[64, 40](random 6)\n"
                               "  %large = select %rows, f32(1e6), f32(1)\n"
                               "  %scales = reshape %large shape=[64]\n"
                               "  %features = mul %few, %scales\n"
                               "  %c = matmul %features, %heads\n"
                               "  return %a, %b, %c\n"
                               "}";
    for (int i = 0; i < FR_COUNT(methods); i++) {
        built b = build_for(arena, "native", text, methods[i]);
        fr_tensor *x = random_inputs(arena, b.reference, FR_INTS(1), 1);
        for (int64_t row = 0; row < ROWS; row++) ((float *)x->data)[row * TERMS] = 1e9F;
        const fr_tensor *actual = run_built(arena, &b, x),
                        *expected = evaluate_graph(arena, b.reference, x);
        assert_tensors_close(&actual[0], &expected[0], 1e-5);
        assert_tensors_close(&actual[1], &expected[1], 0);
        assert_tensors_close(&actual[2], &expected[2], 1e-3);
        for (int k = 0; fr_model_step(b.model, k); k++)
            assert_string_not_equal(fr_model_step(b.model, k)->implementation, methods[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_around_tiles_passes_and_blocks),
        cmocka_unit_test(windows_as_rows),
        cmocka_unit_test(a_row_does_not_reach_its_neighbours),
        cmocka_unit_test(designed_and_sparse_weights_are_summed_plainly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
