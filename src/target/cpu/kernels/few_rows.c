/* BATCHES products of X[M, K] by Y[K, N], where M is at most FEW_ROWS and Y is not packed. Reading
 * Y takes all the time, so it is read once, in the order in which it lies: by rows if Y_COLUMN_STEP
 * is 1, and otherwise by columns, for which Y_ROW_STEP and X_DEPTH_STEP must be 1.
 *
 * Follows matmul_rows.c. A task is a band of BAND columns. With THIN_ROWS, product.c follows, and
 * takes the runs that have more rows. */

/* A function sums a constant number of `rows`. Those past M repeat the last. */
#define ROW_START(r) (fr_min_index(r, M - 1) * X_ROW_STEP)

/* Adds `terms` rows of Y to the band's sums. They start from 0, which shortens the chain of
 * roundings. */
FR_INLINE void k_add_rows(const k_args *a, int rows, float *sums, const float *x, const float *y,
                          int terms, fr_index columns) {
    FR_ALONG(j, n, columns, {
        fr_vec sum[FEW_ROWS];
        FR_UNROLLED (r, rows) sum[r] = fr_splat(0);
        FR_UNROLLED (k, terms) {
            fr_vec row = fr_load_some(y + k * Y_ROW_STEP + j, n);
            FR_UNROLLED (r, rows)
                sum[r] = fr_fma(fr_splat(x[ROW_START(r) + k * X_DEPTH_STEP]), row, sum[r]);
        }
        FR_UNROLLED (r, rows) fr_store(sums + r * BAND + j, fr_load(sums + r * BAND + j) + sum[r]);
    });
}

FR_INLINE void k_by_rows(const k_args *a, int rows, float *sums, const float *x, const float *y,
                         fr_index depth, fr_index columns) {
    enum { TERMS = 8 };
    const fr_index whole = depth - depth % TERMS;
    for (fr_index k = 0; k < whole; k += TERMS)
        k_add_rows(a, rows, sums, x + k * X_DEPTH_STEP, y + k * Y_ROW_STEP, TERMS, columns);
    for (fr_index k = whole; k < depth; k++)
        k_add_rows(a, rows, sums, x + k * X_DEPTH_STEP, y + k * Y_ROW_STEP, 1, columns);
}

/* Sets sums[r][l] to the products of row r with one column, still spread over the lanes. */
FR_INLINE void k_dot(const k_args *a, int rows, fr_vec sums[][FR_LANES], int l, const float *x,
                     const float *y, fr_index depth) {
    enum { AHEAD = 512 };
    fr_vec sum[FEW_ROWS];
    FR_UNROLLED (r, rows) sum[r] = fr_splat(0);
    FR_ALONG(k, n, depth, {
        fr_vec column = fr_load_some(y + k, n);
        __builtin_prefetch((const void *)((uintptr_t)(y + k) + AHEAD * sizeof(float)));
        FR_UNROLLED (r, rows)
            sum[r] = fr_fma(fr_load_some(x + ROW_START(r) + k, n), column, sum[r]);
    });
    FR_UNROLLED (r, rows) sums[r][l] = sum[r];
}

FR_INLINE void k_by_columns(const k_args *a, int rows, float *sums, const float *x, const float *y,
                            fr_index depth, fr_index columns) {
    for (fr_index j = 0; j < columns; j += FR_LANES) {
        fr_vec dots[FEW_ROWS][FR_LANES];
        FR_EACH_LANE (l)
            k_dot(a, rows, dots, l, x, y + (j + l) * Y_COLUMN_STEP, j + l < columns ? depth : 0);
        for (int r = 0; r < fr_min_index(rows, M); r++) {
            FR_REDUCE_EACH(dots[r], fr_sum)
            fr_store(sums + r * BAND + j, fr_load(sums + r * BAND + j) + dots[r][0]);
        }
    }
}

FR_INLINE void k_sum_band(const k_args *a, int rows, float *sums, const float *x, const float *y,
                          fr_index columns) {
    for (int r = 0; r < rows; r++)
        for (fr_index j = 0; j < columns; j += FR_LANES) fr_store(sums + r * BAND + j, fr_splat(0));
    for (fr_index k = 0; k < K; k += DEPTH) {
        const fr_index depth = fr_min_index(K - k, DEPTH);
        if (Y_COLUMN_STEP == 1)
            k_by_rows(a, rows, sums, x + k * X_DEPTH_STEP, y + k * Y_ROW_STEP, depth, columns);
        else
            k_by_columns(a, rows, sums, x + k, y + k, depth, columns);
    }
}

static void k_band_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    float *sums = scratch;
    fr_index batch = begin, band = fr_next_digit(&batch, fr_ceil_div(N, BAND));
    for (fr_index task = begin; task < end; task++) {
        const fr_index first = band * BAND, columns = fr_min_index(N - first, BAND);
        const float *x = (const float *)a->at[X] + X_OFFSET + BATCH_OFFSET(batch, X);
        const float *y =
            (const float *)a->at[Y] + Y_OFFSET + Y_BATCH_START(batch) + first * Y_COLUMN_STEP;
        if (M == 1)
            k_sum_band(a, 1, sums, x, y, columns);
        else
            k_sum_band(a, FEW_ROWS, sums, x, y, columns);
        for (int r = 0; r < M; r++)
            FR_ALONG(j, n, columns,
                     k_emit(a, RESULT_ROW(batch, r), first + j, fr_load(sums + r * BAND + j), n));
        if (!fr_count_on(&band, fr_ceil_div(N, BAND))) batch++;
    }
}

static int k_run_thin(k_args *a) {
    return fr_parallel_with_scratch(
        a->run, k_band_tasks, a, M > 0 ? BATCHES * fr_ceil_div(N, BAND) : 0,
        FEW_ROWS * BAND * sizeof(float), 2.0 * BATCHES * N * K / FR_LANES);
}

#ifndef THIN_ROWS
static int k_run(k_args *a) { return k_run_thin(a); }
#endif
