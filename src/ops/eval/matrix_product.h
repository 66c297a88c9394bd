/* The evaluator's matrix product, which serves matmul and conv. It sums in 64 bits. */
#ifndef FR_OPS_EVAL_MATRIX_PRODUCT_H
#define FR_OPS_EVAL_MATRIX_PRODUCT_H

#include "ops/eval/number.h"

/* The most rows of the left matrix that a caller may put in `left` at a time. */
enum { FR_MULTIPLY_ROWS = 256 };

/* left[rows, depth] times right[depth, columns] gives result[rows, columns]. The left matrix is
 * dense. The others start at an offset in a tensor, and their rows are `stride` apart. */
typedef struct fr_multiplier {
    const fr_tensor *right;
    fr_tensor *result;
    int64_t depth, columns, stride;
    fr_number *left; /* for the caller to fill */
    int64_t panel_width;
    fr_number *panel, *sums;
} fr_multiplier;

/* Allocates the buffers, once the members up to `stride` are set. `rows` is the total number of
 * rows. */
void fr_multiplier_prepare(fr_multiplier *m, int64_t rows, fr_arena *scratch);

void fr_multiply(const fr_multiplier *m, int64_t rows, int64_t right_offset, int64_t result_offset);

#endif
