/* For product.c: the operands of a batched matrix product, at any strides.
 *
 * Needs K, X_ROW_STEP, X_DEPTH_STEP, and for the three batch axes BATCH_1, BATCH_2, X_STEP_0 to 2
 * and Y_STEP_0 to 2. Each segment is a run of DEPTH of the K terms. */

#define SEGMENTS fr_max_index(fr_ceil_div(K, DEPTH), 1)
#define SEGMENTS_PER_PASS 1
#define BATCH_OFFSET(batch, x)                                                                     \
    ((batch) / (BATCH_1 * BATCH_2) * x##_STEP_0 + (batch) / BATCH_2 % BATCH_1 * x##_STEP_1 +       \
     (batch) % BATCH_2 * x##_STEP_2)
#define Y_START(batch) BATCH_OFFSET(batch, Y)
#define RESULT_ROW(batch, row) ((batch)*M + (row))
#define RESULT_COLUMN(batch, column) (column)

typedef const float *k_rows;

FR_INLINE void k_find_rows(const k_args *a, k_rows *found, fr_index batch, fr_index row, int rows,
                           int valid) {
    *found = (const float *)a->at[0] + X_START + BATCH_OFFSET(batch, X) + row * X_ROW_STEP;
}

FR_INLINE void k_point(const k_args *a, const float **x, const k_rows *found, fr_index segment,
                       int rows, int valid) {
    fr_tile_rows(x, rows, valid, *found + segment * DEPTH * X_DEPTH_STEP, X_ROW_STEP);
}
