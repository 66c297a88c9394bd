/* Matrix products and convolutions, as the operands of a kernel. */
#ifndef FR_TARGET_COMMON_PRODUCTS_H
#define FR_TARGET_COMMON_PRODUCTS_H

#include "strategy/strategy.h"
#include "target/common/geometry.h"

enum { FR_BATCH_AXES = 3 };

/* A product of [rows, depth] and [depth, columns], in each of `batches`. */
typedef struct fr_product_size {
    fr_dim batches, rows, depth, columns;
} fr_product_size;

/* Two operands, and the sizes of their product. */
typedef struct fr_factors {
    fr_val x, y;
    fr_shape result;
} fr_factors;

/* Where one right operand serves all of a matmul's batches, they are just more rows. */
fr_product_size fr_matmul_size(const fr_node *n);
fr_factors fr_matmul_factors(fr_builder *b, const fr_node *n);

/* A convolution's groups are the batches, and its pixels the rows. */
fr_product_size fr_conv_size(const fr_node *n);

fr_dim fr_product_flops(fr_product_size size);

/* As [FR_BATCH_AXES..., rows, columns], with the result's batch sizes. */
fr_val fr_with_batch_axes(fr_builder *b, fr_val x, const fr_shape *result);

/* Of such an operand: BATCH_1 and BATCH_2; and X_STEP_0 to 2, if `operand` is X. */
void fr_batch_sizes(fr_kernel *k, const fr_view *view);
void fr_batch_steps(fr_kernel *k, char operand, const fr_view *view);

/* Such an operand, with X_START, X_ROW_STEP, X_DEPTH_STEP and its batch steps. */
void fr_left_operand(fr_kernel *k, fr_located at);

/* A static y[..., depth, columns] as [..., panels, depth, width], padded with zeros. */
fr_val fr_pack_panels(fr_builder *b, fr_val y, int width);

/* The panels of each matrix as one long row, so that only the batch axes have steps. */
fr_located fr_locate_panels(fr_builder *b, fr_val y, const fr_shape *result, int width);

/* The strategy for a convolution with one tap, on every pixel: just a matmul. */
double fr_pointwise_cost(const fr_lowering *l, const fr_node *n);
void fr_pointwise_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out);

#endif
