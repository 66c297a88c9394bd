/* For product.c, after codes.c and matmul_rows.c: the product of at most THIN_ROWS rows, as in
 * generating a token. Memory bounds that, so each weight goes from its code straight to the
 * multiplier, and a task reads one strip from end to end. K includes the strips' padding. */

#define THIN_ROWS 8
#define THIN_TILE 4
#define TURN (BLOCK % 16 == 0 ? 16 / TERMS : 1) /* the groups in one turn of the inner loop */

/* Of the `rows`, only the first `valid` exist. A single row has several sums in turn, to hide the
 * latency of the multiply-add. */
FR_INLINE void k_thin_tile(int rows, const k_args *a, fr_index batch, fr_index row, int valid,
                           fr_index column) {
    const int chains = THIN_TILE / rows;
    const fr_index strip = k_first_strip(a, batch) + column / FR_LANES;
    const char *group = k_codes(a, strip);
    const float *x[FR_TILE_ROWS];
    k_rows found;
    k_find_rows(a, &found, batch, row, rows, valid);
    k_segment_rows(a, x, &found, 0, rows, valid);
    fr_vec total[THIN_TILE] = {{0}};
    for (fr_index block = 0, k = 0; block < BLOCKS; block++) {
        const fr_vec zero = k_zero(a, strip, block);
        fr_vec sum[THIN_TILE] = {{0}};
#pragma GCC unroll 1
        for (fr_index end = k + BLOCK; k < end; group += TURN * GROUP_BYTES, k += TURN * TERMS) {
            FR_UNROLLED (g, TURN) k_stream(group + g * GROUP_BYTES);
            FR_UNROLLED (t, TURN * TERMS) {
                const fr_vec w = k_steps(a, group + t / TERMS * GROUP_BYTES, t % TERMS, zero);
                FR_UNROLLED (r, rows) {
                    fr_vec *chain = &sum[r * chains + t % chains];
                    *chain = fr_fma(fr_splat(x[r][(k + t) * X_DEPTH_STEP]), w, *chain);
                }
            }
        }
        if (rows == 1) sum[0] = (sum[0] + sum[1]) + (sum[2] + sum[3]);
        FR_UNROLLED (r, rows) total[r] = fr_fma(sum[r], k_scale(a, strip, block), total[r]);
    }
#pragma GCC unroll 1
    for (int r = 0; r < valid; r++)
        k_emit(a, RESULT_ROW(batch, row + r), column, total[r],
               N % FR_LANES == 0 ? FR_LANES : (int)fr_min_index(N - column, FR_LANES));
}

static void k_thin_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    for (fr_index task = begin; task < end; task++) {
        fr_index batch = task, column = fr_next_digit(&batch, STRIPS) * FR_LANES;
        if (M == 1)
            k_thin_tile(1, a, batch, 0, 1, column);
        else
            for (fr_index row = 0; row < M; row += THIN_TILE)
                k_thin_tile(THIN_TILE, a, batch, row, (int)fr_min_index(M - row, THIN_TILE),
                            column);
    }
}

static int k_run_thin(k_args *a) {
    return fr_parallel_with_scratch(a->run, k_thin_tasks, a, BATCHES * STRIPS, 0,
                                    (double)BATCHES * STRIPS * (K * M + STRIP_BYTES / 8));
}
