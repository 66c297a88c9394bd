/* Finds the right operand of BATCHES products of [M, K] and [K, N], and comes first in their
 * kernels.
 *
 * The batches have three axes, of which the last two have the sizes BATCH_1 and BATCH_2. The
 * operand has Y_START, Y_STEP_0 to 2, Y_DEPTH_STEP and Y_COLUMN_STEP, and Y_PANEL_STEP from one
 * group's columns to the next's. Y_COLUMNS columns can be read, in runs of Y_RUN: along the depth
 * if Y_DEEP, and otherwise along a row. */

#define WIDTH (COLUMNS * ACROSS)

FR_INLINE fr_index k_batch_start(const k_args *a, fr_index batch, fr_index step_0, fr_index step_1,
                                 fr_index step_2) {
    const fr_index i2 = fr_next_digit(&batch, BATCH_2), i1 = fr_next_digit(&batch, BATCH_1);
    return batch * step_0 + i1 * step_1 + i2 * step_2;
}

/* Past the edge, the last columns are read again: their sums are dropped, and need no test. */
FR_INLINE fr_index k_column_start(const k_args *a, fr_index batch, fr_index panel,
                                  fr_index column) {
    const fr_index last = Y_COLUMNS - panel * WIDTH - (Y_DEEP ? 1 : Y_RUN);
    return Y_START + k_batch_start(a, batch, Y_STEP_0, Y_STEP_1, Y_STEP_2) + panel * Y_PANEL_STEP +
           fr_min_index(column, last) * Y_COLUMN_STEP;
}

FR_INLINE void k_fetch_right(const k_args *a, float *to, fr_index start, fr_index k, int present) {
    fr_fetch_run(to, a->at[1], start + k * Y_DEPTH_STEP, Y_RUN, present);
}
