/* Layer norm, or RMS norm if RMS, of ROWS rows of COLUMNS; needs EPSILON. A task is a row. The
 * variance comes from a second pass, since the one-pass formula cancels when the mean is large. */

/* The mean of x - centre, or of its square. Four sums hide the adder's latency. */
FR_INLINE float k_mean(const k_args *a, const float *x, fr_vec centre, int squared) {
    fr_vec sum[4] = {{0}};
    fr_index start = 0;
    for (; start + 4 * FR_LANES <= COLUMNS; start += 4 * FR_LANES) {
        FR_UNROLLED (j, 4) {
            fr_vec v = fr_load(x + start + j * FR_LANES) - centre;
            sum[j] = squared ? fr_fma(v, v, sum[j]) : sum[j] + v;
        }
    }
    FR_ALONG(i, n, COLUMNS - start, {
        fr_vec v = fr_first(fr_load_some(x + start + i, n) - centre, n, 0);
        sum[0] = squared ? fr_fma(v, v, sum[0]) : sum[0] + v;
    });
    return fr_lane_sum((sum[0] + sum[1]) + (sum[2] + sum[3])) / (float)COLUMNS;
}

static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    for (fr_index row = begin; row < end; row++) {
        const float *x = k_row(a, row, scratch);
        const fr_vec mean = fr_splat(RMS ? 0 : k_mean(a, x, fr_splat(0), 0));
        const fr_vec scale = fr_splat(1 / __builtin_sqrtf(k_mean(a, x, mean, 1) + EPSILON));
        FR_ALONG(i, n, COLUMNS, k_emit(a, row, i, (fr_load_some(x + i, n) - mean) * scale, n));
    }
}

static int k_run(k_args *a) {
    fr_index scratch_bytes = FR_FUSED_PROLOGUE ? fr_round_up(COLUMNS, FR_LANES) * sizeof(float) : 0;
    return fr_parallel_with_scratch(a->run, k_tasks, a, COLUMNS > 0 ? ROWS : 0, scratch_bytes,
                                    (double)ROWS * (COLUMNS * 6 / FR_LANES + 60));
}
