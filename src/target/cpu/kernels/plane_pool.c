/* Pooling of the PLANES separate planes of INPUT, with neighbouring pixels across the lanes.
 *
 * Needs IN, OUT, TAPS, STRIDE, DILATION and PAD for _D, _H and _W; FILL, the value of the padding;
 * and COMBINE(x, y) and COMBINE_LANES(x), for vectors.
 *
 * A task is a row of the result. It combines the rows under its windows into one padded line, and
 * then slides along that. With BY_TAPS, the lanes hold the taps of one window in the second step.
 */

#define TAP_ROWS (TAPS_D * TAPS_H)
#define LINE_LENGTH                                                                                \
    fr_round_up(                                                                                   \
        fr_max_index((OUT_W - 1) * STRIDE_W + (TAPS_W - 1) * DILATION_W + 1, PAD_W + IN_W),        \
        FR_LANES)

FR_INLINE void k_find_rows(const k_args *a, const float **rows, const float *padding,
                           fr_index plane, fr_index front, fr_index top) {
    for (int row = 0; row < TAP_ROWS; row++) {
        fr_index z = front + row / TAPS_H * DILATION_D, y = top + row % TAPS_H * DILATION_H;
        rows[row] = (uint64_t)z < (uint64_t)IN_D && (uint64_t)y < (uint64_t)IN_H
                        ? (const float *)a->at[INPUT] + ((plane * IN_D + z) * IN_H + y) * IN_W
                        : padding;
    }
}

FR_INLINE fr_vec k_column(const float *const *rows, fr_index x, int n) {
    fr_vec total = fr_load_some(rows[0] + x, n);
    FR_UNROLL(8)
    for (int row = 1; row < TAP_ROWS; row++) total = COMBINE(total, fr_load_some(rows[row] + x, n));
    return total;
}

FR_INLINE float k_window(const float *line) {
    fr_vec total[4];
    fr_index w = 0;
    FR_UNROLLED (j, 4) total[j] = fr_splat(FILL);
    for (; w + 4 * FR_LANES <= TAPS_W; w += 4 * FR_LANES)
        FR_UNROLLED (j, 4) total[j] = COMBINE(total[j], fr_load(line + w + j * FR_LANES));
    if (w > 0) total[0] = COMBINE(COMBINE(total[0], total[1]), COMBINE(total[2], total[3]));
    FR_ALONG(i, n, TAPS_W - w,
             total[0] = COMBINE(total[0], fr_first(fr_load_some(line + w + i, n), n, FILL)));
    return COMBINE_LANES(total[0]);
}

FR_INLINE fr_vec k_windows(const float *line, int n) {
    fr_vec total = fr_splat(FILL);
    if (BY_TAPS) {
        for (int l = 0; l < n; l++) total[l] = k_window(line + l * STRIDE_W);
        return total;
    }
    total = fr_load_every(line, STRIDE_W, n);
    FR_UNROLL(8)
    for (int w = 1; w < TAPS_W; w++)
        total = COMBINE(total, fr_load_every(line + w * DILATION_W, STRIDE_W, n));
    return total;
}

/* A line is read one task after it is written: loads that span recent stores would stall. */
static void k_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    float *padding = scratch, *line = padding + LINE_LENGTH, *next = line + LINE_LENGTH;
    for (fr_index x = 0; x < 3 * LINE_LENGTH; x += FR_LANES) fr_store(padding + x, fr_splat(FILL));
    fr_index plane = begin, y = fr_next_digit(&plane, OUT_H), z = fr_next_digit(&plane, OUT_D);
    for (fr_index task = begin - 1; task < end; task++) {
        if (task + 1 < end) {
            const float *rows[TAP_ROWS];
            k_find_rows(a, rows, padding, plane, z * STRIDE_D - PAD_D, y * STRIDE_H - PAD_H);
            FR_ALONG(x, n, IN_W, fr_store_some(next + PAD_W + x, k_column(rows, x, n), n));
            if (!fr_count_on(&y, OUT_H) && !fr_count_on(&z, OUT_D)) plane++;
        }
        if (task >= begin)
            FR_ALONG(x, n, OUT_W, k_emit(a, task, x, k_windows(line + x * STRIDE_W, n), n));
        float *const spent = line;
        line = next;
        next = spent;
    }
}

static int k_run(k_args *a) {
    if (PLANES == 0 || OUT_D == 0 || OUT_H == 0 || OUT_W == 0) return 0;
    fr_index tasks = PLANES * OUT_D * OUT_H;
    double cycles = (double)tasks * (IN_W * (TAP_ROWS + 1) + OUT_W * (TAPS_W + 1)) / FR_LANES;
    return fr_parallel_with_scratch(a->run, k_tasks, a, tasks, 3 * LINE_LENGTH * sizeof(float),
                                    cycles);
}
