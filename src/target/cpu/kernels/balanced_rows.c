/* For the products that add before they multiply, paired.c and strassen.c. A sum keeps the digits
 * of only its larger operand, so every row of X and every column of Y is first scaled by a power of
 * two, to a mean square near 1. The template before this one (matmul_rows.c or conv_rows.c)
 * addresses X.
 *
 * Y is balanced already (target/cpu/balance.h), and lies in panels of TERMS rows, of which those
 * from K on are 0. TERM_SCALES has the factor that its rows have handed over to X, and
 * COLUMN_SCALES what each column was divided by. */

#define WIDTH (VECTORS * FR_LANES)
#define PANELS fr_ceil_div(N, WIDTH)
#define PANEL(panel) ((const float *)a->at[Y] + (panel)*TERMS * WIDTH)

/* The scale of a row that cannot be balanced: it is not finite, or its squares leave the range of
 * float32. Such a row is summed plainly. */
#define UNBALANCED (-1.0f)

FR_INLINE int k_is_all_zeros(const k_args *a, const float *row) {
    fr_ivec any = {0};
    for (fr_index k = 0; k < K; k += FR_LANES) any |= fr_load(row + k) != 0;
    return !fr_any(any);
}

/* The power of two that is nearest to the root of a row's mean square. */
FR_INLINE float k_scale_of(const k_args *a, fr_vec squares, const float *row) {
    const float mean = fr_lane_sum(squares) * (1.0f / K);
    if (__builtin_expect(!(mean > 0x1p-80f && mean < 0x1p80f), 0))
        return mean == 0 && k_is_all_zeros(a, row) ? 0 : UNBALANCED;
    const uint32_t exponent = FR_BITS_AS(uint32_t, float, mean) >> 23;
    return FR_BITS_AS(float, uint32_t, (exponent / 2 + 64) << 23);
}

/* What to multiply a row by. Those that are all zeros, or cannot be balanced, stay as they are. */
FR_INLINE float k_gain_of(float scale) {
    return scale > 0
               ? FR_BITS_AS(float, uint32_t, (254U << 23) - FR_BITS_AS(uint32_t, float, scale))
               : 1;
}

/* Copies a row of X, times TERM_SCALES, pads it with zeros to PADDED_TERMS, and returns its scale.
 * All segments but the last are whole vectors. */
FR_PART float k_copy_row(const k_args *shared, float *to, fr_index row) {
    FR_LOCAL_ARGS(k_args, a, shared);
    fr_vec squares = {0};
    k_rows found;
    k_find_rows(a, &found, 0, row, 1, 1);
    for (fr_index k = K / FR_LANES * FR_LANES; k < PADDED_TERMS; k += FR_LANES)
        fr_store(to + k, fr_splat(0));
    for (fr_index s = 0; s * DEPTH < K; s++) {
        const float *x, *factors = (const float *)a->at[TERM_SCALES] + s * DEPTH;
        k_segment_rows(a, &x, &found, s, 1, 1);
        FR_ALONG(k, n, DEPTH, {
            const fr_vec given = fr_load_every(x + k * X_DEPTH_STEP, X_DEPTH_STEP, n);
            const fr_vec term = fr_first(given * fr_load_some(factors + k, n), n, 0);
            fr_store_some(to + s * DEPTH + k, term, n);
            squares = fr_fma(term, term, squares);
        });
    }
    return k_scale_of(a, squares, to);
}

/* One row of a panel's result, from a copied row that could not be balanced. */
FR_PART void k_sum_plainly(const k_args *a, const float *x, fr_index panel, fr_vec *sums) {
    const float *scales = (const float *)a->at[COLUMN_SCALES] + panel * WIDTH;
    FR_UNROLLED (v, VECTORS) sums[v] = fr_splat(0);
    for (fr_index k = 0; k < K; k++)
        FR_UNROLLED (v, VECTORS) {
            const fr_vec weight = fr_load(PANEL(panel) + k * WIDTH + v * FR_LANES);
            sums[v] = fr_fma(fr_splat(x[k]), weight * fr_load(scales + v * FR_LANES), sums[v]);
        }
}

/* Undoes the scaling of a panel's columns. Adding 0 makes a sum of zeros +0, as a plain one is. */
FR_INLINE void k_unscale_columns(const k_args *a, fr_vec *sums, fr_index panel) {
    const float *scales = (const float *)a->at[COLUMN_SCALES] + panel * WIDTH;
    FR_UNROLLED (v, VECTORS) sums[v] = fr_fma(sums[v], fr_load(scales + v * FR_LANES), fr_splat(0));
}

/* Passes a panel's part of one row to the epilogue. */
FR_INLINE void k_emit_row(const k_args *a, fr_index row, fr_index panel, const fr_vec *sums) {
    FR_UNROLLED (v, VECTORS) {
        const fr_index last = fr_min_index(N % WIDTH - v * FR_LANES, FR_LANES);
        const int n = N % WIDTH == 0 || panel < N / WIDTH ? FR_LANES : (int)last;
        if (n > 0)
            k_emit(a, row, panel * WIDTH + v * FR_LANES, sums[v], N % FR_LANES ? n : FR_LANES);
    }
}

/* Replaces the sums of a row that could not be balanced. They go through memory only here. */
FR_INLINE void k_replace_sums(const k_args *a, const float *x, fr_index panel, fr_vec *sums) {
    fr_vec plain[VECTORS];
    k_sum_plainly(a, x, panel, plain);
    FR_UNROLLED (v, VECTORS) sums[v] = plain[v];
}
