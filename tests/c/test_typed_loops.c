/* Generated loops over float64 and integers, their copies and their reductions, on each vector
 * width. */
#include <math.h>
#include <string.h>

#include "support/targets.h"

/* Runs the graph on all pairs of the samples, beside the evaluator. Its inputs are %x and %y. */
static void check_pairs(fr_arena *arena, const char *text, fr_dtype dtype, const void *samples,
                        int count) {
    size_t bytes = (size_t)fr_dtype_bits(dtype) / 8;
    fr_tensor in[2];
    for (int k = 0; k < 2; k++) {
        char *data = FR_NEW(arena, char, bytes *(size_t)(count * count));
        for (int i = 0; i < count * count; i++)
            memcpy(data + bytes * (size_t)i,
                   (const char *)samples + bytes * (size_t)(k ? i % count : i / count), bytes);
        in[k] = (fr_tensor){dtype, FR_INTS((int64_t)count * count), data};
    }
    for (const char *const *target = kernel_targets(arena); *target; target++) {
        if (target_named(arena, *target).device) continue;
        built b = build_for(arena, *target, text, NULL);
        const fr_tensor *expected = evaluate_graph(arena, b.reference, in),
                        *actual = run_built(arena, &b, in);
        for (int i = 0; i < b.reference->outputs.count; i++)
            assert_tensors_close(&actual[i], &expected[i], 0);
    }
}

ARENA_TEST(edges_of_float64) {
    const double samples[] = {0,      1.5,         -2.7,      255.5,  -128.9,
                              0x1p31, -0x1p31 - 1, 1e18,      0x1p63, -0x1p63,
                              1e300,  INFINITY,    -INFINITY, NAN,    1 + 0x1p-24};
    check_pairs(arena,
                "graph(%x: f64[n], %y: f64[n]) {\n"
                "  %0 = max %x, %y\n"
                "  %1 = min %x, %y\n"
                "  %less = lt %x, %y\n"
                "  %size = abs %x\n"
                "  %ratio = div %size, %y\n"
                "  %2 = select %less, %ratio, %y\n"
                "  %3 = cast %x to=i64\n"
                "  %4 = cast %y to=i32\n"
                "  %5 = cast %y to=u8\n"
                "  %6 = cast %y to=f32\n"
                "  %7 = cast %y to=bool\n"
                "  return %0, %1, %2, %3, %4, %5, %6, %7\n"
                "}",
                FR_F64, samples, FR_COUNT(samples));
}

/* Rounded first to float64, 2^60 + 2^36 + 1 would be a tie in float32. */
/* uint32 has no vectors, which makes these loops scalar. */
ARENA_TEST(edges_of_scalar_casts) {
    const float samples[] = {0,     -0.9f,    1.5f, 127.9f,    256, -129,
                             32768, 65535.5f, 3e9f, -INFINITY, NAN};
    check_pairs(arena,
                "graph(%x: f32[n], %y: f32[n]) {\n"
                "  %a = cast %x to=u8\n"
                "  %b = cast %y to=i16\n"
                "  %c = cast %a to=u32\n"
                "  %d = cast %b to=u32\n"
                "  %sum = add %c, %d\n"
                "  return %sum\n"
                "}",
                FR_F32, samples, FR_COUNT(samples));
}

ARENA_TEST(edges_of_int64) {
    const int64_t tie = (1LL << 60) + (1LL << 36);
    const int64_t samples[] = {
        0,       1,        -1,        300,       1LL << 32, -(1LL << 31) - 5, (1LL << 53) + 1, tie,
        tie + 1, -tie - 1, INT64_MAX, INT64_MIN, 77};
    check_pairs(arena,
                "graph(%x: i64[n], %y: i64[n]) {\n"
                "  %size = abs %x\n"
                "  %product = mul %size, %y\n"
                "  %at = iota count=n\n"
                "  %0 = bit_xor %product, %at\n"
                "  %1 = le %x, %y\n"
                "  %2 = min %x, %y\n"
                "  %3 = cast %y to=f32\n"
                "  %4 = cast %y to=f64\n"
                "  %narrow = cast %y to=i8\n"
                "  %5 = cast %narrow to=i64\n"
                "  return %0, %1, %2, %3, %4, %5\n"
                "}",
                FR_I64, samples, FR_COUNT(samples));
}

ARENA_TEST(edges_of_division) {
    const int32_t integers[] = {0, 1, -1, 7, -3, 46341, INT32_MAX, INT32_MAX - 1, INT32_MIN};
    const float floats[] = {0,     0.1F,   -5.5F,    2,  3e8F, 1 + 0x1p-23F, 0x1p28F - 16,
                            1e30F, 1e-20F, INFINITY, NAN};
    check_pairs(arena,
                "graph(%x: i32[n], %y: i32[n]) {\n"
                "  %0 = div %x, %y\n"
                "  %1 = rem %x, %y\n"
                "  %2 = abs %y\n"
                "  return %0, %1, %2\n"
                "}",
                FR_I32, integers, FR_COUNT(integers));
    check_pairs(arena,
                "graph(%x: f32[n], %y: f32[n]) {\n"
                "  %0 = rem %x, %y\n"
                "  %1 = cast %y to=i64\n"
                "  return %0, %1\n"
                "}",
                FR_F32, floats, FR_COUNT(floats));
}

/* The root makes NaNs, and small integers make ties. */
ARENA_TEST(reductions_of_each_type) {
    assert_right_on_cpus(arena,
                         "graph(%d: f64[m, n], %l: i64[m, n], %u: u8[m, n]) {\n"
                         "  %0 = reduce %d kind=sum axes=[1]\n"
                         "  %1 = reduce %d kind=sum axes=[0]\n"
                         "  %shifted = add %d, f64(0.999)\n"
                         "  %holes = sqrt %shifted\n"
                         "  %2 = reduce %holes kind=max axes=[1]\n"
                         "  %3 = reduce %holes kind=argmin axes=[1]\n"
                         "  %4 = reduce %l kind=min axes=[1]\n"
                         "  %5 = reduce %l kind=argmax axes=[0]\n"
                         "  %6 = reduce %u kind=min axes=[1]\n"
                         "  %7 = reduce %u kind=argmax axes=[1]\n"
                         "  %8 = reduce %u kind=sum axes=[0]\n"
                         "  return %0, %1, %2, %3, %4, %5, %6, %7, %8\n"
                         "}",
                         NULL,
                         SIZES(FR_INTS(1, 1), FR_INTS(2, 8), FR_INTS(3, 9), FR_INTS(5, 16),
                               FR_INTS(4, 65), FR_INTS(71, 1031)),
                         1e-13);
}

ARENA_TEST(reductions_that_turn_or_take_runs) {
    assert_right_on_cpus(
        arena,
        "graph(%x: f32[67, 531], %v: f32[67], %rgb: f32[2, 101, 3], %i: i32[2, 66, 577]) {\n"
        "  %t = transpose %x perm=[1, 0]\n"
        "  %terms = mul %t, %v\n"
        "  %0 = reduce %terms kind=sum axes=[1]\n"
        "  %1 = reduce %t kind=max axes=[0]\n"
        "  %2 = reduce %rgb kind=sum axes=[1]\n"
        "  %3 = reduce %rgb kind=argmax axes=[1]\n"
        "  %4 = reduce %i kind=max axes=[1]\n"
        "  %5 = reduce %i kind=product axes=[0, 2]\n"
        "  %long = reshape %x shape=[3, 11859]\n"
        "  %shifted = add %long, f32(0.9999)\n"
        "  %holes = sqrt %shifted\n"
        "  %6 = reduce %holes kind=argmin axes=[1]\n"
        "  %7 = reduce %long kind=argmax axes=[1]\n"
        "  return %0, %1, %2, %3, %4, %5, %6, %7\n"
        "}",
        NULL, NULL, 1e-5);
}

ARENA_TEST(copies_and_planes) {
    assert_right_on_cpus(arena,
                         "graph(%u: u8[2, n], %l: u64[3, n], %planes: f32[7, n], %pixels: f32[n, "
                         "5], %d: f64[n, 3]) {\n"
                         "  %0 = concat %u, %u axis=1\n"
                         "  %1 = gather %l, i64[2](2, 0) axis=0\n"
                         "  %2 = transpose %planes perm=[1, 0]\n"
                         "  %3 = transpose %pixels perm=[1, 0]\n"
                         "  %turned = transpose %d perm=[1, 0]\n"
                         "  %4 = neg %turned\n"
                         "  return %0, %1, %2, %3, %4\n"
                         "}",
                         NULL,
                         SIZES(FR_INTS(0), FR_INTS(1), FR_INTS(16), FR_INTS(64), FR_INTS(65),
                               FR_INTS(4099), FR_INTS(32771)),
                         0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(edges_of_float64),
        cmocka_unit_test(edges_of_scalar_casts),
        cmocka_unit_test(edges_of_int64),
        cmocka_unit_test(edges_of_division),
        cmocka_unit_test(reductions_of_each_type),
        cmocka_unit_test(reductions_that_turn_or_take_runs),
        cmocka_unit_test(copies_and_planes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
