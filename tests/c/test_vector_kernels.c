/* The other templates, and generated loops, on each vector width. */
#include "support/targets.h"

#define ROW_LENGTHS                                                                                \
    SIZES(FR_INTS(3, 1), FR_INTS(2, 4), FR_INTS(1, 15), FR_INTS(0, 5), FR_INTS(2, 16),             \
          FR_INTS(2, 67), FR_INTS(70, 2100))

ARENA_TEST(depthwise_and_pools) {
    assert_right_everywhere(
        arena,
        "graph(%x: f32[n, h, w, 19]) {\n"
        "  %a = conv %x, f32[3, 3, 1, 19](random 1) strides=[1, 1] dilations=[1, 1] before=[1, 1] "
        "after=[1, 1] groups=19\n"
        "  %b = conv %x, f32[2, 5, 1, 38](random 2) strides=[2, 2] dilations=[2, 1] before=[2, 4] "
        "after=[0, 0] groups=19\n"
        "  %c = pool %x taps=[3, 3] kind=max strides=[2, 2] dilations=[1, 1] before=[1, 1] "
        "after=[1, 1]\n"
        "  %d = pool %x taps=[1, 2] kind=sum strides=[1, 1] dilations=[1, 3] before=[0, 3] "
        "after=[0, 0]\n"
        "  %y = concat %a, %d axis=3\n"
        "  return %y, %b, %c\n"
        "}",
        "depthwise",
        SIZES(FR_INTS(1, 1, 1), FR_INTS(2, 3, 4), FR_INTS(0, 2, 2), FR_INTS(1, 40, 45)), 1e-5);
}

/* Rows of taps in the padding are skipped, and threads divide the channels of a small image. */
ARENA_TEST(depthwise_with_wide_padding) {
    assert_right_on(arena, "native",
                    "graph(%x: f32[1, h, 7, 150]) {\n"
                    "  %a = conv %x, f32[5, 5, 1, 150](random 1) strides=[1, 1] dilations=[1, 1] "
                    "before=[6, 2] after=[2, 2] groups=150\n"
                    "  %b = pool %x taps=[3, 2] kind=max strides=[2, 1] dilations=[4, 1] "
                    "before=[4, 0] after=[4, 0]\n"
                    "  return %a, %b\n"
                    "}",
                    "depthwise", SIZES(FR_INTS(1), FR_INTS(3), FR_INTS(18)), 1e-5);
}

/* Threads divide a head's rows, both where the cache is copied and where it is updated in place. */
ARENA_TEST(long_cache_updates) {
    assert_right_on(arena, "native",
                    "graph(%cache: f32[2, 1, 900, 32], %fresh: f32[2, 1, 501, 32]) {\n"
                    "  %a = update_cache %cache, %fresh, i64[2](3, 870) capacity=1400\n"
                    "  %b = neg %cache\n"
                    "  %c = update_cache %b, %fresh, i64[2](399, 0) capacity=900\n"
                    "  return %a, %c\n"
                    "}",
                    "update_cache", NULL, 0);
}

ARENA_TEST(transposes_of_shuffled_rows) {
    assert_right_on(arena, "native",
                    "graph(%x: f32[5, 9, 2, 2, 19]) {\n"
                    "  %phases = transpose %x perm=[0, 2, 1, 3, 4]\n"
                    "  %image = reshape %phases shape=[10, 18, 19]\n"
                    "  %y = transpose %image perm=[2, 0, 1]\n"
                    "  return %y\n"
                    "}",
                    NULL, NULL, 0);
}

ARENA_TEST(narrow_groups) {
    assert_right_everywhere(arena,
                            "graph(%x: f32[2, 5, 9, 22]) {\n"
                            "  %y = conv %x, f32[3, 2, 2, 22](random 1) strides=[1, 2] "
                            "dilations=[1, 1] before=[1, 1] after=[1, 0] groups=11\n"
                            "  return %y\n"
                            "}",
                            "depthwise", NULL, 1e-5);
}

ARENA_TEST(row_layers) {
    assert_right_everywhere(arena,
                            "graph(%x: f32[m, n], %gamma: f32[n]) {\n"
                            "  %large = mul %x, f32(100)\n"
                            "  %a = softmax %large axis=1\n"
                            "  %b = softmax %x axis=1 log=true\n"
                            "  %c = softmax %x axis=0\n"
                            "  %shifted = add %x, f32(5)\n"
                            "  %d = layer_norm %shifted epsilon=0.01\n"
                            "  %e = layer_norm %x epsilon=0.01 rms=true\n"
                            "  %f = mul %e, %gamma\n"
                            "  %rows = gather %x, i64[3](0, -1, 0) axis=0\n"
                            "  %placed = add %rows, %gamma\n"
                            "  %g = layer_norm %placed epsilon=0.01\n"
                            "  %columns = gather %x, i64[3](0, -1, 0) axis=1\n"
                            "  %h = softmax %columns axis=1\n"
                            "  return %a, %b, %c, %d, %f, %g, %h\n"
                            "}",
                            NULL,
                            SIZES(FR_INTS(3, 1), FR_INTS(2, 4), FR_INTS(1, 15), FR_INTS(2, 16),
                                  FR_INTS(2, 67), FR_INTS(70, 2100)),
                            1e-5);
}

ARENA_TEST(reductions_and_transposes) {
    assert_right_everywhere(arena,
                            "graph(%x: f32[m, n]) {\n"
                            "  %below = sub %x, f32(2)\n"
                            "  %a = reduce %below kind=max axes=[1]\n"
                            "  %b = reduce %x kind=min axes=[0]\n"
                            "  %c = reduce %x kind=sum axes=[1]\n"
                            "  %d = reduce %x kind=product axes=[0, 1]\n"
                            "  %e = reduce %x kind=argmax axes=[1]\n"
                            "  %t = transpose %x perm=[1, 0]\n"
                            "  %f = abs %t\n"
                            "  return %a, %b, %c, %d, %e, %t, %f\n"
                            "}",
                            NULL, ROW_LENGTHS, 2e-5);
}

ARENA_TEST(narrow_types) {
    assert_right_everywhere(arena,
                            "graph(%x: f32[m, n], %i: i8[m, n], %u: u16[n], %h: f16[m, n]) {\n"
                            "  %large = mul %x, f32(70000)\n"
                            "  %tiny = mul %x, f32(0.0001)\n"
                            "  %a = cast %large to=f16\n"
                            "  %b = cast %tiny to=f16\n"
                            "  %c = cast %large to=bf16\n"
                            "  %d = cast %large to=i16\n"
                            "  %e = cast %large to=u8\n"
                            "  %wrapped = mul %i, i8(77)\n"
                            "  %f = cast %wrapped to=u16\n"
                            "  %g = sub %f, %u\n"
                            "  %square = mul %h, %h\n"
                            "  %less = lt %h, %square\n"
                            "  %r = round %large\n"
                            "  %s = floor %large\n"
                            "  %y = select %less, %r, %s\n"
                            "  return %a, %b, %c, %d, %e, %g, %square, %y\n"
                            "}",
                            NULL, ROW_LENGTHS, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(depthwise_and_pools), cmocka_unit_test(narrow_groups),
        cmocka_unit_test(row_layers),          cmocka_unit_test(reductions_and_transposes),
        cmocka_unit_test(narrow_types),        cmocka_unit_test(depthwise_with_wide_padding),
        cmocka_unit_test(long_cache_updates),  cmocka_unit_test(transposes_of_shuffled_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
