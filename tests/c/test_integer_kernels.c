/* The 8-bit kernels on every target. Random bytes are small, so the graphs spread them over the
 * whole range. tests/python/layers has the extreme values, and the instructions of `native`. */
#include "support/targets.h"

ARENA_TEST(products) {
    const fr_ints sizes[] = {FR_INTS(1, 1), FR_INTS(5, 2), FR_INTS(13, 7), {0}};
    const char *text =
        "graph(%small: u8[1, h, w, 7]) {\n"
        "  %x = mul %small, u8(223)\n"
        "  %y = mul i8[7, 37](random 1), i8(32)\n"
        "  %rows = integer_matmul %x, %y, u8(9), i8[37](random 2)\n"
        "  %w = mul i8[3, 3, 7, 18](random 3), i8(32)\n"
        "  %windows = integer_conv %x, %w, u8(200), i8(0) strides=[2, 1] dilations=[1, 1] "
        "before=[1, 1] after=[1, 1] groups=1\n"
        "  %real = dequantize %windows, f32(0.001953125), i32(0)\n"
        "  %bytes = quantize %real, f32(1), i8(-3)\n"
        "  %ends = extremes %real\n"
        "  return %rows, %windows, %bytes, %ends\n"
        "}";
    assert_right_everywhere(arena, text, NULL, sizes, 0);
    assert_right_on(arena, "aarch64+dotprod", text, NULL, sizes, 0);
}

ARENA_TEST(products_of_fed_matrices) {
    assert_right_on_cpus(arena,
                         "graph(%a: u8[3, k], %b: u8[k, n], %c: u8[n, k]) {\n"
                         "  %x = mul %a, u8(223)\n"
                         "  %y = mul %b, u8(91)\n"
                         "  %z = mul %c, u8(57)\n"
                         "  %t = transpose %z perm=[1, 0]\n"
                         "  %0 = integer_matmul %x, %y, u8(9), u8(130)\n"
                         "  %1 = integer_matmul %x, %t, u8(0), u8(0)\n"
                         "  return %0, %1\n"
                         "}",
                         NULL, SIZES(FR_INTS(1, 1), FR_INTS(4, 16), FR_INTS(37, 65)), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(products),
                                       cmocka_unit_test(products_of_fed_matrices)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
