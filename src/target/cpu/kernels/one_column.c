/* For product.c, where N is known only at run time. If it is 1, a tile would use one lane of each
 * vector, so the terms lie across the lanes instead. Follows matmul_rows.c. A task is a row. */

#define HAS_ONE_COLUMN (N == 1 && X_DEPTH_STEP == 1 && Y_ROW_STEP == 1 && K >= FR_LANES)

static void k_column_tasks(const void *shared, fr_index begin, fr_index end, void *scratch) {
    FR_LOCAL_ARGS(k_args, a, shared);
    fr_index batch = begin, row = fr_next_digit(&batch, M);
    for (fr_index task = begin; task < end; task++) {
        const float *x =
            (const float *)a->at[X] + X_OFFSET + BATCH_OFFSET(batch, X) + row * X_ROW_STEP;
        const float *y = (const float *)a->at[Y] + Y_OFFSET + Y_BATCH_START(batch);
        fr_long_sum sum = {0};
        FR_ALONG(k, n, K, fr_add_term(&sum, fr_load_some(x + k, n) * fr_load_some(y + k, n)));
        k_emit(a, task, 0, fr_splat(fr_lane_sum(fr_total(&sum))), 1);
        if (!fr_count_on(&row, M)) batch++;
    }
}

static int k_run_one_column(k_args *a) {
    return fr_parallel(a->run, k_column_tasks, a, BATCHES * M, 2.0 * BATCHES * M * K / FR_LANES);
}
