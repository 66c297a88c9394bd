/* The kernels on the register tile, at sizes below, at and just past each tile and block. */
#include "support/targets.h"

#define PLAIN "strides=[1, 1] dilations=[1, 1] groups=1 "
#define PADDED PLAIN "before=[1, 1] after=[1, 1]\n"

ARENA_TEST(matmul_with_weights) {
    assert_right_everywhere(arena,
                            "graph(%x: f32[m, 19], %deep: f32[m, 4501], %skip: f32[m, 131]) {\n"
                            "  %narrow = matmul %x, f32[19, 3](random 1)\n"
                            "  %wide = matmul %x, f32[19, 131](random 2)\n"
                            "  %biased = add %wide, f32[131](random 3)\n"
                            "  %light = add %biased, %skip\n"
                            "  %passes = matmul %deep, f32[4501, 64](random 4)\n"
                            "  %scaled = mul %passes, f32(0.02)\n"
                            "  %heavy = tanh %scaled\n"
                            "  return %narrow, %light, %heavy\n"
                            "}",
                            "matmul",
                            SIZES(FR_INTS(0), FR_INTS(1), FR_INTS(2), FR_INTS(5), FR_INTS(6),
                                  FR_INTS(7), FR_INTS(11), FR_INTS(12), FR_INTS(15), FR_INTS(271)),
                            1e-5);
}

ARENA_TEST(matmul_of_batches_and_views) {
    assert_right_everywhere(
        arena,
        "graph(%x: f32[b, 1, m, k], %y: f32[3, n, k], %z: f32[k, m], %w: f32[k, n]) {\n"
        "  %yt = transpose %y perm=[0, 2, 1]\n"
        "  %batched = matmul %x, %yt\n"
        "  %zt = transpose %z perm=[1, 0]\n"
        "  %turned = matmul %zt, %w\n"
        "  %head = matmul %batched, %y\n"
        "  return %batched, %turned, %head\n"
        "}",
        "matmul",
        SIZES(FR_INTS(2, 7, 17, 65), FR_INTS(1, 1, 1, 1), FR_INTS(1, 13, 0, 16),
              FR_INTS(0, 3, 4, 5), FR_INTS(1, 3, 4, 0), FR_INTS(1, 9, 1100, 3)),
        2e-4);
}

ARENA_TEST(matmul_of_static_sizes) {
    assert_right_everywhere(arena,
                            "graph(%x: f32[2, 3, 49, 8], %row: f32[1, 300]) {\n"
                            "  %each = matmul %x, f32[3, 8, 50](random 1)\n"
                            "  %one = matmul %row, f32[300, 100](random 2)\n"
                            "  return %each, %one\n"
                            "}",
                            "matmul", NULL, 2e-5);
}

ARENA_TEST(direct_convolution) {
    assert_right_everywhere(
        arena,
        "graph(%x: f32[n, h, w, 18], %image: f32[n, h, w, 3]) {\n"
        "  %a = conv %x, f32[3, 3, 18, 70](random 1) strides=[2, 1] dilations=[1, 2] before=[1, 3] "
        "after=[2, 1] groups=1\n"
        "  %grouped = conv %x, f32[1, 2, 6, 15](random 2) strides=[1, 3] dilations=[1, 1] "
        "before=[0, 1] after=[0, 0] groups=3\n"
        "  %first = conv %image, f32[5, 3, 3, 16](random 3) strides=[2, 2] dilations=[1, 1] "
        "before=[2, 1] after=[2, 1] groups=1\n"
        "  %y = max %first, f32(0)\n"
        "  %joined = conv %x, f32[2, 3, 18, 16](random 4) " PADDED
        "  return %a, %grouped, %y, %joined\n"
        "}",
        "direct", SIZES(FR_INTS(1, 1, 1), FR_INTS(2, 5, 4), FR_INTS(0, 3, 3), FR_INTS(1, 30, 31)),
        2e-5);
    assert_right_everywhere(arena,
                            "graph(%line: f32[2, 11, 700], %cube: f32[2, 3, 4, 5, 9]) {\n"
                            "  %a = conv %line, f32[7, 700, 33](random 1) strides=[1] "
                            "dilations=[1] before=[3] after=[3] groups=1\n"
                            "  %b = conv %cube, f32[2, 3, 2, 9, 5](random 2) strides=[1, 2, 1] "
                            "dilations=[2, 1, 1] before=[1, 1, 0] after=[1, 0, 1] groups=1\n"
                            "  return %a, %b\n"
                            "}",
                            "direct", NULL, 2e-4);
}

/* Tiles skip the taps that lie in the padding, which for some is all of them. */
ARENA_TEST(convolution_under_a_wide_dilation) {
    assert_right_on(arena, "native",
                    "graph(%x: f32[2, 9, 23, 64]) {\n"
                    "  %y = conv %x, f32[5, 5, 64, 20](random 1) strides=[1, 1] dilations=[4, 9] "
                    "before=[18, 18] after=[8, 18] groups=1\n"
                    "  return %y\n"
                    "}",
                    "direct", NULL, 1e-4);
}

ARENA_TEST(convolution_to_few_channels) {
    assert_right_everywhere(
        arena,
        "graph(%x: f32[n, h, w, 9]) {\n"
        "  %y = conv %x, f32[3, 5, 9, 2](random 1) " PLAIN "before=[1, 1] after=[1, 3]\n"
        "  return %y\n"
        "}",
        "narrow", SIZES(FR_INTS(1, 1, 1), FR_INTS(2, 3, 8), FR_INTS(1, 4, 21)), 2e-5);
}

static void check_winograd(fr_arena *arena, const char *strategy, double tolerance) {
    assert_right_everywhere(
        arena,
        "graph(%x: f32[n, h, w, 21], %skip: f32[n, h, w, 70]) {\n"
        "  %a = conv %x, f32[3, 3, 21, 70](random 1) " PADDED "  %y = add %a, %skip\n"
        "  %line = conv %x, f32[1, 2, 21, 16](random 2) " PLAIN "before=[1, 2] after=[0, 0]\n"
        "  return %y, %line\n"
        "}",
        strategy,
        SIZES(FR_INTS(1, 1, 1), FR_INTS(2, 4, 6), FR_INTS(0, 2, 2), FR_INTS(1, 13, 9),
              FR_INTS(1, 50, 47)),
        tolerance);
}

ARENA_TEST(winograd_with_4_points) { check_winograd(arena, "winograd_4", 2e-5); }
ARENA_TEST(winograd_with_6_points) { check_winograd(arena, "winograd_6", 5e-5); }
ARENA_TEST(winograd_with_8_points) { check_winograd(arena, "winograd_8", 2e-4); }

ARENA_TEST(winograd_with_long_filters) {
    assert_right_everywhere(arena,
                            "graph(%x: f32[1, 9, 10, 16]) {\n"
                            "  %a = conv %x, f32[7, 1, 16, 24](random 1) " PLAIN
                            "before=[3, 0] after=[3, 0]\n"
                            "  %b = conv %x, f32[5, 4, 16, 8](random 2) " PADDED "  return %a, %b\n"
                            "}",
                            "winograd_8", NULL, 2e-4);
}

/* Depending on the lanes, all phases share a vector, or a row of them does, or none. */
ARENA_TEST(winograd_with_few_channels_at_a_stride) {
    assert_right_on_cpus(arena,
                         "graph(%x: f32[n, h, w, 3], %grey: f32[n, h, w, 1]) {\n"
                         "  %a = conv %x, f32[7, 7, 3, 16](random 1) strides=[2, 2] "
                         "dilations=[1, 1] before=[3, 3] after=[3, 3] groups=1\n"
                         "  %b = conv %grey, f32[5, 4, 1, 16](random 2) strides=[2, 3] "
                         "dilations=[1, 1] before=[4, 0] after=[0, 3] groups=1\n"
                         "  return %a, %b\n"
                         "}",
                         "winograd_6", SIZES(FR_INTS(1, 1, 1), FR_INTS(2, 29, 47)), 5e-5);
}

ARENA_TEST(attention_over_long_interleaved_heads) {
    assert_right_on(arena, "native",
                    "graph(%x: f32[1, 513, 2, 5]) {\n"
                    "  %heads = transpose %x perm=[0, 2, 1, 3]\n"
                    "  %y = attention %heads, %heads, %heads, _ scale=2\n"
                    "  return %y\n"
                    "}",
                    "attention", NULL, 2e-5);
}

ARENA_TEST(attention) {
    assert_right_everywhere(
        arena,
        "graph(%q: f32[b, s, 4, 20], %k: f32[b, 2, t, 20], %v: f32[b, 2, t, 24], %mask: f32[b, 1, "
        "1, t], %bias: f32[1, 4, s, t]) {\n"
        "  %heads = transpose %q perm=[0, 2, 1, 3]\n"
        "  %masked = attention %heads, %k, %v, %mask scale=3\n"
        "  %causal = attention %heads, %k, %k, %bias scale=0.5 causal=t - s zero_empty_rows=true\n"
        "  return %masked, %causal\n"
        "}",
        "attention",
        SIZES(FR_INTS(1, 1, 1), FR_INTS(2, 1, 9), FR_INTS(1, 17, 16), FR_INTS(1, 33, 129),
              FR_INTS(2, 9, 300), FR_INTS(1, 3, 0), FR_INTS(1, 0, 3)),
        2e-5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmul_with_weights),
        cmocka_unit_test(matmul_of_batches_and_views),
        cmocka_unit_test(matmul_of_static_sizes),
        cmocka_unit_test(direct_convolution),
        cmocka_unit_test(convolution_under_a_wide_dilation),
        cmocka_unit_test(convolution_to_few_channels),
        cmocka_unit_test(winograd_with_4_points),
        cmocka_unit_test(winograd_with_6_points),
        cmocka_unit_test(winograd_with_8_points),
        cmocka_unit_test(winograd_with_long_filters),
        cmocka_unit_test(winograd_with_few_channels_at_a_stride),
        cmocka_unit_test(attention_over_long_interleaved_heads),
        cmocka_unit_test(attention),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
