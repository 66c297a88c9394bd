/* Layer norm, or RMS norm if RMS, of ROWS rows of COLUMNS; needs EPSILON. A task is a row. The
 * variance comes from a second pass, since the one-pass formula cancels when the mean is large. */

/* The mean of x - centre, or of its square. Four vectors make one term of the sum, which hides the
 * adder's latency. */
FR_INLINE float k_mean(const k_args *a, const float *x, fr_vec centre, int squared) {
    fr_long_sum sum = {0};
    fr_index start = 0;
    for (; start + 4 * FR_LANES <= COLUMNS; start += 4 * FR_LANES) {
        fr_vec v[4];
        FR_UNROLLED (j, 4) v[j] = fr_load(x + start + j * FR_LANES) - centre;
        fr_add_term(&sum, squared
                              ? fr_fma(v[0], v[0], v[1] * v[1]) + fr_fma(v[2], v[2], v[3] * v[3])
                              : (v[0] + v[1]) + (v[2] + v[3]));
    }
    FR_ALONG(i, n, COLUMNS - start, {
        fr_vec v = fr_first(fr_load_some(x + start + i, n) - centre, n, 0);
        fr_add_term(&sum, squared ? v * v : v);
    });
    return fr_lane_sum(fr_total(&sum)) / (float)COLUMNS;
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
