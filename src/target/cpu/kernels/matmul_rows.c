/* For product.c: addresses the operands of a batched matrix product, at any strides.
 *
 * Needs K, X_OFFSET, X_ROW_STEP and X_DEPTH_STEP; BATCH_1 and BATCH_2, the sizes of the two inner
 * batch axes; and X_BATCH_n_STEP and Y_BATCH_n_STEP for each of the three. A segment is DEPTH
 * consecutive terms. */

#define SEGMENTS fr_max_index(fr_ceil_div(K, DEPTH), 1)
#define SEGMENTS_PER_PASS 1
#define BATCH_OFFSET(batch, x)                                                                     \
    ((batch) / (BATCH_1 * BATCH_2) * x##_BATCH_0_STEP +                                            \
     (batch) / BATCH_2 % BATCH_1 * x##_BATCH_1_STEP + (batch) % BATCH_2 * x##_BATCH_2_STEP)
#define Y_BATCH_START(batch) BATCH_OFFSET(batch, Y)
#define RESULT_ROW(batch, row) ((batch)*M + (row))
#define RESULT_COLUMN(batch, column) (column)

typedef const float *k_rows;

FR_INLINE void k_find_rows(const k_args *a, k_rows *found, fr_index batch, fr_index row, int rows,
                           int valid) {
    *found = (const float *)a->at[X] + X_OFFSET + BATCH_OFFSET(batch, X) + row * X_ROW_STEP;
}

FR_INLINE fr_index k_joined_segments(const k_args *a, const k_rows *found) { return 1; }

FR_INLINE int k_segment_rows(const k_args *a, const float **x, const k_rows *found,
                             fr_index segment, int rows, int valid) {
    fr_tile_rows(x, rows, valid, *found + segment * DEPTH * X_DEPTH_STEP, X_ROW_STEP);
    return 1;
}
