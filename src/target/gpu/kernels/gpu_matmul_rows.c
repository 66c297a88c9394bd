/* The left operand and the result of a matrix product. The operand has X_START, X_STEP_0 to 2,
 * X_ROW_STEP and X_DEPTH_STEP, and is read in runs of X_RUN. */

typedef fr_index k_line;

FR_INLINE k_line k_line_of(const k_args *a, fr_index batch, fr_index row) {
    return X_START + k_batch_start(a, batch, X_STEP_0, X_STEP_1, X_STEP_2) + row * X_ROW_STEP;
}

FR_INLINE void k_fetch_left(const k_args *a, float *to, k_line line, fr_index k, int present) {
    fr_fetch_run(to, a->at[0], line + k * X_DEPTH_STEP, X_RUN, present);
}

FR_INLINE void k_deliver(const k_args *a, fr_index batch, fr_index row, fr_index column,
                         float sum) {
    k_emit(a, batch * M + row, column, sum);
}
