/* Addresses the left operand X and the result of a matrix product. X has X_OFFSET, X_BATCH_n_STEP,
 * X_ROW_STEP and X_DEPTH_STEP, and is read in runs of X_RUN floats. */

typedef fr_index k_left_row;

FR_INLINE k_left_row k_find_left_row(const k_args *a, fr_index batch, fr_index row) {
    return X_OFFSET + k_batch_start(a, batch, X_BATCH_0_STEP, X_BATCH_1_STEP, X_BATCH_2_STEP) +
           row * X_ROW_STEP;
}

FR_INLINE void k_fetch_left(const k_args *a, float *to, k_left_row left_row, fr_index k,
                            int in_bounds) {
    fr_fetch_run(to, a->at[X], left_row + k * X_DEPTH_STEP, X_RUN, in_bounds);
}

FR_INLINE void k_emit_sum(const k_args *a, fr_index batch, fr_index row, fr_index column,
                          float sum) {
    k_emit(a, batch * M + row, column, sum);
}
