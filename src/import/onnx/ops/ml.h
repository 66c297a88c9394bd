/* What the operators of ai.onnx.ml share: constants from attributes, and the steps from raw scores
 * to a classifier's results. Defined in ml_scores.c. */
#ifndef FR_IMPORT_ONNX_OPS_ML_H
#define FR_IMPORT_ONNX_OPS_ML_H

#include "import/onnx/node.h"
#include "ops/compose.h"

/* ---- Constants, as vectors. */

fr_val fr_ml_reals(fr_builder *b, fr_dtype dtype, fr_onnx_reals values);
fr_val fr_ml_integers(fr_builder *b, fr_onnx_integers values); /* which are not copied */

/* A list of floats as float32, which must have `count` of them or, if that is negative, some. */
fr_val fr_ml_floats(fr_onnx_node *n, const char *name, int64_t count);

/* Whichever of two lists the node has: one of integers, or one of strings (strings.h). */
fr_val fr_ml_labels(fr_onnx_node *n, const char *integers, const char *strings);

/* ---- Models. */

/* The first operand as [rows, features] of this type. A vector is one row. */
fr_val fr_ml_features(fr_onnx_node *n, fr_dtype dtype);

/* Numbered as in the file. */
typedef enum fr_ml_transform {
    FR_ML_NONE,
    FR_ML_SOFTMAX,
    FR_ML_LOGISTIC,
    FR_ML_SOFTMAX_ZERO,
    FR_ML_PROBIT
} fr_ml_transform;

fr_ml_transform fr_ml_post_transform(fr_onnx_node *n);

/* Transforms scores[rows, columns]. As in ONNX Runtime, only PROBIT changes a single column. */
fr_val fr_ml_transformed(fr_builder *b, fr_val scores, fr_ml_transform transform);

/* [rows, 2] from the second class's scores[rows, 1]. The first class gets one minus a probability,
 * or the negation of any other score. */
fr_val fr_ml_both_classes(fr_builder *b, fr_val scores, bool is_probability);

/* The label of each row's first highest score. */
fr_val fr_ml_best_label(fr_builder *b, fr_val labels, fr_val scores);

/* The second label where scores[rows, 1] is above the threshold, and otherwise the first. */
fr_val fr_ml_binary_label(fr_builder *b, fr_val labels, fr_val scores, double threshold);

#endif
