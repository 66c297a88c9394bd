/* Weights for a product that adds before it multiplies (kernels/balanced_rows.c). Such a product's
 * error is relative to the norms of a row and a column, and not to the terms of their sum. The two
 * are alike if the weights are dense and all of one size, which scaling by powers of two brings
 * about without rounding. */
#ifndef FR_TARGET_CPU_BALANCE_H
#define FR_TARGET_CPU_BALANCE_H

#include "ir/builder.h"

/* w[k][j] = term_scales[k] * weights[k][j] * column_scales[j]. A row or a column of zeros has the
 * scale 0. */
typedef struct fr_balanced {
    fr_val weights, term_scales, column_scales;
    fr_val pair_sums; /* for each column, the sum over k of weights[3k] * weights[3k + 1] */
} fr_balanced;

/* Balances a constant float32 matrix. Returns false if it does not look learnt: if it has many
 * weights near 0 or more than a stray one at 0, or if a column has only one sign or a few
 * magnitudes, or is not finite. Those pick, count,
 * mask or filter, and what they leave out must not reach the result. */
bool fr_balance(fr_builder *b, fr_val w, fr_balanced *balanced);

#endif
