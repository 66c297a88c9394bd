#include "oplib/random.h"

#include <math.h>

static fr_val bits(fr_builder *b, uint64_t value) {
    return fr_scalar_int(b, FR_U64, (int64_t)value);
}

static fr_val shifted(fr_builder *b, fr_val x, int count) {
    return fr_binary(b, &fr_op_shr, x, bits(b, (uint64_t)count));
}

static fr_val xor_shift(fr_builder *b, fr_val x, int count) {
    return fr_binary(b, &fr_op_bit_xor, x, shifted(b, x, count));
}

/* Output number `counter` of Steele, Lea and Flood's SplitMix64. */
static fr_val hash(fr_builder *b, fr_val seed, fr_val counter) {
    fr_val steps = fr_add_scalar(b, fr_cast(b, counter, FR_U64), 1);
    fr_val x = fr_add(b, seed, fr_mul(b, steps, bits(b, 0x9e3779b97f4a7c15)));
    x = fr_mul(b, xor_shift(b, x, 30), bits(b, 0xbf58476d1ce4e5b9));
    x = fr_mul(b, xor_shift(b, x, 27), bits(b, 0x94d049bb133111eb));
    return xor_shift(b, x, 31);
}

fr_val fr_derive_seed(fr_builder *b, fr_val seed, fr_dim stream) {
    return hash(b, seed, fr_from_size(b, stream));
}

fr_val fr_random_uniform(fr_builder *b, fr_val seed, fr_dtype dtype, fr_shape shape) {
    bool wide = dtype == FR_F64;
    int precision = wide ? 53 : 24;
    fr_val counter = fr_iota(b, fr_shape_elements(b->algebra, &shape));
    fr_val x = shifted(b, hash(b, seed, counter), 64 - precision);
    x = fr_cast(b, fr_cast(b, x, wide ? FR_I64 : FR_I32), wide ? FR_F64 : FR_F32);
    return fr_reshape(b, fr_mul_scalar(b, x, ldexp(1, -precision)), shape);
}

/* The Box-Muller transform: sqrt(-2 log u) cos(2 pi v), with u in (0, 1]. */
fr_val fr_random_normal(fr_builder *b, fr_val seed, fr_dtype dtype, fr_shape shape) {
    fr_val u = fr_random_uniform(b, fr_derive_seed(b, seed, fr_int(b, 0)), dtype, shape);
    fr_val v = fr_random_uniform(b, fr_derive_seed(b, seed, fr_int(b, 1)), dtype, shape);
    fr_val square = fr_mul_scalar(b, fr_unary(b, &fr_op_log, fr_one_minus(b, u)), -2);
    fr_val cosine = fr_unary(b, &fr_op_cos, fr_mul_scalar(b, v, 2 * M_PI));
    return fr_mul(b, fr_unary(b, &fr_op_sqrt, square), cosine);
}

/* Inverse transform sampling: the class is the number of cumulative probabilities that are at or
 * below a uniform draw. */
fr_val fr_random_classes(fr_builder *b, fr_val seed, fr_val logits, fr_dim samples) {
    if (!fr_expect_rank(b, logits, "the log-probabilities", 2)) return b->placeholder;
    fr_val x = fr_cast(b, logits, FR_F64);
    x = fr_unary(b, &fr_op_exp, fr_sub(b, x, fr_reduce(b, FR_MAX, x, FR_AXIS(1))));
    fr_val sums = fr_scan(b, FR_SUM, x, 1), total = fr_reduce(b, FR_MAX, sums, FR_AXIS(1));
    fr_val draws = fr_random_uniform(b, seed, FR_F64, FR_SHAPE(fr_extent(logits, 0), samples));
    fr_val reached = fr_le(b, fr_unsqueeze(b, sums, FR_AXIS(1)),
                           fr_unsqueeze(b, fr_mul(b, draws, total), FR_AXIS(2)));
    return fr_squeeze(b, fr_reduce(b, FR_SUM, fr_cast(b, reached, FR_I64), FR_AXIS(2)), FR_AXIS(2));
}
