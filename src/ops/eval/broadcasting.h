/* Broadcasting for the elementwise primitives: the type of the result, evaluation in batches, and
 * folding on sizes. */
#ifndef FR_OPS_EVAL_BROADCASTING_H
#define FR_OPS_EVAL_BROADCASTING_H

#include "ops/eval/number.h"

/* Corresponding elements of a node's operands. Results overwrite `x`. */
typedef struct fr_batch {
    int64_t count;
    fr_domain domain; /* that of the first operand's type */
    int bits;         /* the width of that type; 1 for bool */
    fr_number x[FR_BATCH], y[FR_BATCH];
} fr_batch;

/* Evaluates a node of one or two operands, a batch at a time. */
fr_status fr_evaluate_batches(const fr_evaluation *e, void (*compute)(fr_batch *batch));

/* Computes to[k] from x[k] and y[k], or from x[k] and y[0] if `y_repeats`. */
typedef void fr_float_span(float *to, const fr_loose_float *x, const fr_loose_float *y,
                           bool y_repeats, int64_t count);

/* Evaluates a node on float32 without batches, which take three times as long over a model's
 * weights. Returns false for another type, or if the first operand is broadcast. */
bool fr_evaluate_floats(const fr_evaluation *e, fr_float_span *compute);

/* Computes one element of the result from one size of each operand; NULL if it cannot. */
typedef fr_dim (*fr_size_rule)(fr_builder *b, const fr_node *n, const fr_dim *in);

/* Folds an elementwise node of up to three operands, if they are all tensors of sizes or small
 * integer literals. */
fr_val fr_fold_elementwise(fr_builder *b, const fr_node *n, fr_size_rule rule);

/* Adds the result, with the shape that the operands broadcast to. */
void fr_add_broadcast_result(fr_builder *b, fr_node *n, fr_dtype dtype);

/* Evaluates a node whose result has the bytes of its operand. */
fr_status fr_evaluate_same_bytes(const fr_evaluation *e);

#endif
