/* Mixtures of experts. A loop runs over the experts that some row has chosen, and multiplies all of
 * an expert's rows at once, so the weights of the others are not read. The pass `code_weights` then
 * lets each product read its expert where it lies in the stack. */
#ifndef FR_OPLIB_EXPERTS_H
#define FR_OPLIB_EXPERTS_H

#include "ops/table.h"

/* result[i, j] = x[i] w[groups[i, j]] + bias[groups[i, j]], for x[m, k], w[count, k, n] and
 * bias[count, n], which may be NULL. A group that is not from 0 to count - 1 fails the run. */
fr_val fr_grouped_matmul(fr_builder *b, fr_val x, fr_val w, fr_val groups, fr_val bias);

/* One dense layer of every expert. */
typedef struct fr_expert_layer {
    fr_val weights; /* [experts, outputs, inputs] */
    fr_val bias;    /* [experts, outputs], or NULL */
} fr_expert_layer;

/* x[rows, inputs] through the layer of one expert, an int64 scalar. 16-bit weights are widened. */
fr_val fr_through_expert(fr_builder *b, fr_val x, fr_expert_layer layer, fr_val expert);

typedef struct fr_experts {
    fr_dim count;
    /* Builds what an expert makes of x[rows, width], in the same type and shape. */
    fr_val (*apply)(fr_builder *b, fr_val x, fr_val expert, const void *context);
    const void *context;
} fr_experts;

/* result[i] = the sum over j of shares[i, j] * (expert choices[i, j] of x[i]), for x[rows, width].
 * A choice that is not from 0 to count - 1 fails the run. */
fr_val fr_mix_experts(fr_builder *b, fr_val x, fr_val choices, fr_val shares, fr_experts experts);

#endif
