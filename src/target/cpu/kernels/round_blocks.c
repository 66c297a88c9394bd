/* Rounds each of the COUNT blocks of INPUT, of BLOCK floats, to whole steps of max|x| / 127, for
 * rounded_product.c. STEPS gets the step of each block, and SUMS_OF_BLOCKS the sum of its integers
 * times SUM_FACTOR. With BOUNDS_PAIRS, the sum of each two neighbours counts towards that maximum
 * too, so that it is at most 128 steps after rounding.
 *
 * ROUNDED gets the integers as int8; or if WIDE as int16, with each four in the order 0, 2, 1, 3.
 * A task is FR_LANES blocks, so that their maxima, steps and sums are found as vectors. */

/* The magnitudes of floats order as their bits do, with NaN above all. */
FR_INLINE fr_vec k_larger(fr_vec x, fr_vec y) { return fr_blend((fr_ivec)x > (fr_ivec)y, x, y); }

/* Pairs are added as halves, which cannot overflow. */
#define MOST_STEPS (BOUNDS_PAIRS ? 63.5f : 127.0f)

FR_INLINE fr_vec k_magnitude(fr_vec x) {
    if (!BOUNDS_PAIRS) return fr_abs(x);
    x *= 0.5f;
    return k_larger(fr_abs(x), fr_abs(x + FR_SWAP(x, 1)));
}

FR_INLINE fr_vec k_magnitudes(const float *x) {
    fr_vec largest = k_magnitude(fr_load(x));
    for (int k = FR_LANES; k < BLOCK; k += FR_LANES)
        largest = k_larger(largest, k_magnitude(fr_load(x + k)));
    return largest;
}

/* Returns the sum of each lane's integers. */
FR_INLINE fr_vec k_round_block(const k_args *a, fr_index block, float per_step) {
    const fr_ivec lanes = fr_lane_numbers();
    const fr_ivec even_first = (lanes & ~3) | (lanes & 1) << 1 | (lanes & 2) >> 1;
    fr_vec sum = fr_splat(0);
    for (fr_index at = block * BLOCK; at < (block + 1) * BLOCK; at += FR_LANES) {
        const fr_vec steps = fr_round(fr_load((const float *)a->at[INPUT] + at) * per_step);
        const fr_ivec whole =
            __builtin_convertvector(WIDE ? fr_permute(steps, even_first) : steps, fr_ivec);
        if (WIDE)
            fr_store_some_i16((int16_t *)a->at[ROUNDED] + at, whole, FR_LANES);
        else
            fr_store_some_i8((int8_t *)a->at[ROUNDED] + at, whole, FR_LANES);
        sum += steps;
    }
    return sum;
}

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    for (fr_index first = begin * FR_LANES; first < end * FR_LANES; first += FR_LANES) {
        const int count = (int)fr_min_index(COUNT - first, FR_LANES);
        fr_vec each[FR_LANES];
        FR_UNROLLED (i, FR_LANES)
            each[i] = k_magnitudes((const float *)a->at[INPUT] +
                                   (first + fr_min_index(i, count - 1)) * BLOCK);
        FR_REDUCE_EACH(each, k_larger);
        const fr_vec largest = each[0];
        const fr_vec per_step = fr_blend(largest > 0x1p-120f, MOST_STEPS / largest, fr_splat(0));
        fr_store_some((float *)a->at[STEPS] + first, largest / MOST_STEPS, count);
        for (int i = 0; i < count; i++) each[i] = k_round_block(a, first + i, per_step[i]);
        FR_REDUCE_EACH(each, fr_sum);
        fr_store_some_i32((int32_t *)a->at[SUMS_OF_BLOCKS] + first,
                          fr_to_narrow(each[0], -0x1p20f, 0x1p20f) * SUM_FACTOR, count);
    }
}

static int k_run(k_args *a) {
    return fr_parallel(a->run, k_tasks, a, fr_ceil_div(COUNT, FR_LANES),
                       (double)COUNT * BLOCK / FR_LANES * 4);
}
