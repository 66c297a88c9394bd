/* The kernels for windows, products and reductions of unusual shapes, on each vector width. */
#include "support/targets.h"

ARENA_TEST(long_dilated_and_deep_windows) {
    assert_right_on(
        arena, testable_targets(arena)[0],
        "graph(%x: f32[n, 3, 4, w, 17], %line: f32[n, w, 16]) {\n"
        "  %a = conv %x, f32[2, 3, 2, 1, 17](random 1) strides=[2, 1, 1] dilations=[1, 2, 40] "
        "before=[1, 2, 30] after=[1, 2, 11] groups=17\n"
        "  %b = conv %line, f32[35, 1, 16](random 2) strides=[2] dilations=[1] before=[20] "
        "after=[14] groups=16\n"
        "  return %a, %b\n"
        "}",
        "depthwise", SIZES(FR_INTS(1, 1), FR_INTS(2, 47), FR_INTS(0, 3)), 1e-5);
}

ARENA_TEST(long_and_dilated_filters_in_parts) {
    assert_right_on(arena, testable_targets(arena)[0],
                    "graph(%x: f32[n, w, 64]) {\n"
                    "  %w = mul f32[11, 64, 65](random 1), f32(0.1)\n"
                    "  %y = conv %x, %w strides=[1] dilations=[3] before=[17] after=[13] groups=1\n"
                    "  return %y\n"
                    "}",
                    "winograd_parts",
                    SIZES(FR_INTS(1, 1), FR_INTS(2, 47), FR_INTS(0, 3), FR_INTS(1, 300)), 1e-4);
}

ARENA_TEST(pools_of_planes) {
    assert_right_on_cpus(
        arena,
        "graph(%x: f32[n, 2, 3, 5, w], %line: f32[n, w, 1]) {\n"
        "  %t = transpose %x perm=[0, 2, 3, 4, 1]\n"
        "  %a = pool %t taps=[2, 3, 3] kind=max strides=[1, 2, 2] dilations=[2, 1, 2] "
        "before=[1, 1, 3] after=[0, 1, 1]\n"
        "  %b = pool %line taps=[70] kind=sum strides=[5] dilations=[1] before=[40] after=[29]\n"
        "  return %a, %b\n"
        "}",
        "plane_pool", SIZES(FR_INTS(1, 1), FR_INTS(2, 32), FR_INTS(0, 3), FR_INTS(3, 211)), 1e-5);
}

/* The sizes pass the ends of a tile, a band and a piece, and the filter that of a run. */
ARENA_TEST(convolutions_of_planes) {
    assert_right_on_cpus(
        arena,
        "graph(%x: f32[n, 4, h, w], %filter: f32[9, 2, 2, 6]) {\n"
        "  %t = transpose %x perm=[0, 2, 3, 1]\n"
        "  %c = conv %t, %filter strides=[1, 1] dilations=[1, 19] before=[6, 20] after=[2, 1] "
        "groups=2\n"
        "  %s = add %c, f32[6](random 1)\n"
        "  %a = transpose %s perm=[0, 3, 1, 2]\n"
        "  return %a\n"
        "}",
        "plane_conv",
        SIZES(FR_INTS(1, 1, 1), FR_INTS(0, 3, 3), FR_INTS(3, 8, 14), FR_INTS(2, 9, 15),
              FR_INTS(1, 35, 49), FR_INTS(1, 2, 811)),
        2e-5);
}

/* With fixed sizes a tile has several vectors in a row, and a task may keep the last one's padding.
 */
ARENA_TEST(convolutions_of_fixed_planes) {
    assert_right_on(
        arena, testable_targets(arena)[0],
        "graph(%x: f32[2, 13, 61, 3], %v: f32[2, 4, 9, 70, 1], %s: f32[2, 5, 23, 1]) {\n"
        "  %a = conv %x, f32[5, 5, 1, 3](random 1) strides=[1, 1] dilations=[1, 1] "
        "before=[2, 2] after=[2, 2] groups=3\n"
        "  %b = conv %v, f32[3, 2, 2, 1, 2](random 2) strides=[2, 2, 3] "
        "dilations=[1, 3, 1] before=[2, 3, 1] after=[1, 1, 0] groups=1\n"
        "  %short = conv %s, f32[3, 4, 1, 1](random 3) strides=[1, 2] "
        "dilations=[1, 1] before=[1, 2] after=[1, 3] groups=1\n"
        "  return %a, %b, %short\n"
        "}",
        "plane_conv", NULL, 1e-5);
}

ARENA_TEST(few_rows_against_a_fed_matrix) {
    assert_right_on_cpus(
        arena,
        "graph(%x: f32[2, 3, k], %y: f32[2, k, n], %z: f32[n, k], %v: f32[1, k]) {\n"
        "  %a = matmul %x, %y\n"
        "  %t = transpose %z perm=[1, 0]\n"
        "  %b = matmul %v, %t\n"
        "  %c = abs %b\n"
        "  return %a, %c\n"
        "}",
        "few_rows",
        SIZES(FR_INTS(1, 1), FR_INTS(0, 5), FR_INTS(5, 0), FR_INTS(37, 531), FR_INTS(4101, 19)),
        2e-4);
}

ARENA_TEST(more_rows_against_a_large_fed_matrix) {
    assert_right_on(
        arena, testable_targets(arena)[0],
        "graph(%x: f32[13, 131], %y: f32[131, 515], %z: f32[515, 131], %d: f64[2, 131]) {\n"
        "  %seven = slice %x axis=0 start=0 count=7 step=2\n"
        "  %t = transpose %z perm=[1, 0]\n"
        "  %wide = cast %z to=f64\n"
        "  %u = transpose %wide perm=[1, 0]\n"
        "  %0 = matmul %seven, %y\n"
        "  %1 = matmul %seven, %t\n"
        "  %2 = matmul %x, %t\n"
        "  %3 = matmul %d, %u\n"
        "  return %0, %1, %2, %3\n"
        "}",
        NULL, NULL, 2e-5);
}

ARENA_TEST(few_columns_of_a_tall_product) {
    assert_right_on(arena, testable_targets(arena)[0],
                    "graph(%x: f32[2, 515, 131], %y: f32[2, 131, 2]) {\n"
                    "  %a = matmul %x, f32[131, 3](random 1)\n"
                    "  %biased = add %a, f32[3](random 2)\n"
                    "  %b = matmul %x, %y\n"
                    "  return %biased, %b\n"
                    "}",
                    NULL, NULL, 2e-5);
}

ARENA_TEST(few_rows_at_run_time) {
    assert_right_on(arena, testable_targets(arena)[0],
                    "graph(%x: f32[m, k], %y: f32[k, 531], %z: f32[67, k]) {\n"
                    "  %a = matmul %x, %y\n"
                    "  %t = transpose %z perm=[1, 0]\n"
                    "  %b = matmul %x, %t\n"
                    "  %c = abs %b\n"
                    "  return %a, %c\n"
                    "}",
                    "matmul",
                    SIZES(FR_INTS(0, 3), FR_INTS(1, 37), FR_INTS(2, 0), FR_INTS(3, 1031),
                          FR_INTS(4, 16), FR_INTS(5, 9)),
                    1e-4);
}

ARENA_TEST(one_column_at_run_time) {
    assert_right_on(
        arena, testable_targets(arena)[0],
        "graph(%x: f32[2, m, k], %y: f32[2, k, n]) {\n"
        "  %a = matmul %x, %y\n"
        "  %b = abs %a\n"
        "  return %b\n"
        "}",
        "matmul",
        SIZES(FR_INTS(70, 1031, 1), FR_INTS(3, 16, 1), FR_INTS(0, 40, 1), FR_INTS(3, 40, 2)), 2e-5);
}

ARENA_TEST(products_of_other_types) {
    assert_right_on_cpus(
        arena,
        "graph(%x: f64[2, m, k], %y: f64[2, k, n], %i: i32[m, k], %j: i32[n, k]) {\n"
        "  %a = matmul %x, %y\n"
        "  %t = transpose %j perm=[1, 0]\n"
        "  %b = matmul %i, %t\n"
        "  return %a, %b\n"
        "}",
        "typed_matmul",
        SIZES(FR_INTS(1, 1, 1), FR_INTS(3, 0, 5), FR_INTS(0, 2, 5), FR_INTS(267, 259, 37)), 1e-12);
}

/* Rounding makes ties, and the logarithm NaNs and infinities. */
ARENA_TEST(large_reductions_and_positions) {
    assert_right_on_cpus(arena,
                         "graph(%x: f32[2, 70, 1031], %d: f64[300, 130]) {\n"
                         "  %a = reduce %x kind=sum axes=[0, 1]\n"
                         "  %b = reduce %d kind=sum axes=[0]\n"
                         "  %h = reduce %d kind=sum axes=[1]\n"
                         "  %scaled = mul %x, f32(3)\n"
                         "  %ties = round %scaled\n"
                         "  %c = reduce %ties kind=argmax axes=[1]\n"
                         "  %e = reduce %ties kind=argmin axes=[2]\n"
                         "  %shifted = add %x, f32(0.999)\n"
                         "  %holes = log %shifted\n"
                         "  %f = reduce %holes kind=argmax axes=[2]\n"
                         "  %g = reduce %holes kind=argmin axes=[1]\n"
                         "  return %a, %b, %c, %e, %f, %g, %h\n"
                         "}",
                         NULL, NULL, 2e-5);
}

ARENA_TEST(narrow_transposes) {
    assert_right_on_cpus(
        arena,
        "graph(%h: f16[35, 70], %b: u8[83, 65], %rgb: i8[48, 3], %x: f32[37, 4]) {\n"
        "  %0 = transpose %h perm=[1, 0]\n"
        "  %1 = transpose %b perm=[1, 0]\n"
        "  %2 = transpose %rgb perm=[1, 0]\n"
        "  %3 = transpose %x perm=[1, 0]\n"
        "  return %0, %1, %2, %3\n"
        "}",
        NULL, NULL, 0);
}

/* A part of a concat has a neighbour right after each of its rows. */
ARENA_TEST(transposes_with_a_short_side) {
    assert_right_on_cpus(arena,
                         "graph(%b: u8[m, n], %h: i16[m, n], %x: f32[1, m, n], %i: i8[4, n]) {\n"
                         "  %t = transpose %b perm=[1, 0]\n"
                         "  %0 = transpose %h perm=[1, 0]\n"
                         "  %1 = transpose %x perm=[0, 2, 1]\n"
                         "  %2 = transpose %i perm=[1, 0]\n"
                         "  %bytes = cast %0 to=u8\n"
                         "  %3 = concat %t, %bytes axis=1\n"
                         "  return %0, %1, %2, %3, %t\n"
                         "}",
                         NULL,
                         SIZES(FR_INTS(1, 1), FR_INTS(0, 3), FR_INTS(3, 131), FR_INTS(131, 3),
                               FR_INTS(4, 15), FR_INTS(16, 17), FR_INTS(69, 7)),
                         0);
}

ARENA_TEST(sorts_of_long_rows) {
    assert_right_on(arena, testable_targets(arena)[0],
                    "graph(%x: f32[2, 700], %i: i64[300], %u: u8[400]) {\n"
                    "  %holes = sqrt %x\n"
                    "  %ties = round %x\n"
                    "  %0 = top_k %holes k=600 largest=true\n"
                    "  %1 = top_k %ties k=600 largest=false\n"
                    "  %2 = top_k %i k=300 largest=false\n"
                    "  %3 = top_k %u k=256 largest=true\n"
                    "  return %0, %1, %2, %3\n"
                    "}",
                    NULL, NULL, 0);
}

ARENA_TEST(ranks_in_short_rows) {
    assert_right_on(arena, testable_targets(arena)[0],
                    "graph(%x: f32[5, n]) {\n"
                    "  %holes = log %x\n"
                    "  %ties = round %x\n"
                    "  %0 = top_k %holes k=n largest=true\n"
                    "  %1 = top_k %holes k=3 largest=false\n"
                    "  %2 = top_k %ties k=n largest=false\n"
                    "  %3 = top_k %x k=3 largest=true\n"
                    "  %4 = top_k %holes k=1 largest=true\n"
                    "  return %0, %1, %2, %3, %4\n"
                    "}",
                    NULL, SIZES(FR_INTS(3), FR_INTS(16), FR_INTS(17), FR_INTS(512), FR_INTS(513)),
                    0);
}

ARENA_TEST(channels_that_interleave_and_few_terms) {
    assert_right_on_cpus(arena,
                         "graph(%x: f32[3, n], %pairs: f32[2, 2, n], %rows: f32[n, k]) {\n"
                         "  %pixels = transpose %x perm=[1, 0]\n"
                         "  %scaled = mul %pixels, f32[3](random 1)\n"
                         "  %zipped = transpose %pairs perm=[0, 2, 1]\n"
                         "  %sums = reduce %rows kind=sum axes=[1]\n"
                         "  %planes = transpose %rows perm=[1, 0]\n"
                         "  return %scaled, %zipped, %sums, %planes\n"
                         "}",
                         NULL,
                         SIZES(FR_INTS(0, 3), FR_INTS(1, 0), FR_INTS(5, 1), FR_INTS(16, 4),
                               FR_INTS(27, 5), FR_INTS(2099, 3)),
                         1e-6);
}

ARENA_TEST(groups_of_one_vector) {
    assert_right_on(arena, "generic",
                    "graph(%x: f32[n, 5, w, 12]) {\n"
                    "  %y = conv %x, f32[3, 3, 4, 12](random 1) strides=[1, 2] dilations=[1, 1] "
                    "before=[1, 1] after=[1, 1] groups=3\n"
                    "  return %y\n"
                    "}",
                    "depthwise", SIZES(FR_INTS(1, 1), FR_INTS(2, 19)), 1e-5);
}

/* Once the last member has been written, the first must still read as it did. */
ARENA_TEST(concats_that_grow_in_place) {
    assert_right_on(arena, testable_targets(arena)[0],
                    "graph(%x: f32[n, 4, 3], %y: f32[n, 2, 3]) {\n"
                    "  %a = concat %x, %y axis=1\n"
                    "  %z = neg %a\n"
                    "  %b = concat %x, %y, %z axis=1\n"
                    "  %w = abs %b\n"
                    "  %c = concat %b, %w axis=1\n"
                    "  %v = tanh %c\n"
                    "  %d = concat %c, %v, %y axis=1\n"
                    "  %late = exp %b\n"
                    "  return %d, %late\n"
                    "}",
                    NULL, SIZES(FR_INTS(0), FR_INTS(1), FR_INTS(5)), 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_dilated_and_deep_windows),
        cmocka_unit_test(pools_of_planes),
        cmocka_unit_test(convolutions_of_planes),
        cmocka_unit_test(convolutions_of_fixed_planes),
        cmocka_unit_test(long_and_dilated_filters_in_parts),
        cmocka_unit_test(few_rows_against_a_fed_matrix),
        cmocka_unit_test(more_rows_against_a_large_fed_matrix),
        cmocka_unit_test(few_columns_of_a_tall_product),
        cmocka_unit_test(few_rows_at_run_time),
        cmocka_unit_test(one_column_at_run_time),
        cmocka_unit_test(products_of_other_types),
        cmocka_unit_test(large_reductions_and_positions),
        cmocka_unit_test(narrow_transposes),
        cmocka_unit_test(transposes_with_a_short_side),
        cmocka_unit_test(sorts_of_long_rows),
        cmocka_unit_test(ranks_in_short_rows),
        cmocka_unit_test(channels_that_interleave_and_few_terms),
        cmocka_unit_test(groups_of_one_vector),
        cmocka_unit_test(concats_that_grow_in_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
