/* What the CPU's and the GPU's strategies for matrix products and convolutions share. A step is a
 * stride, in elements; a term is one index along the depth of a product. */
#ifndef FR_TARGET_COMMON_PRODUCTS_H
#define FR_TARGET_COMMON_PRODUCTS_H

#include "strategy/strategy.h"
#include "target/common/geometry.h"

/* The kernels address this many batch axes; any more are merged. */
enum { FR_BATCH_AXES = 3 };

/* `batches` products, each of [rows, depth] by [depth, columns]. */
typedef struct fr_product_size {
    fr_dim batches, rows, depth, columns;
} fr_product_size;

/* The two operands of a product, and the shape of its result. */
typedef struct fr_factors {
    fr_val x, y;
    fr_shape result;
} fr_factors;

/* A matmul's sizes and operands. If all of its batches share one right matrix, they are merged into
 * the rows. */
fr_product_size fr_matmul_size(const fr_node *n);
fr_factors fr_matmul_factors(fr_builder *b, const fr_node *n);

/* A convolution as a product: a batch is a group, a row is an output pixel, and the depth is the
 * taps times a group's input channels. */
fr_product_size fr_conv_size(const fr_node *n);

fr_dim fr_product_flops(fr_product_size size);

/* Broadcasts x to the result's batch sizes, and reshapes it to exactly FR_BATCH_AXES batch axes
 * followed by [rows, columns]. The next three functions take the view of such a value. */
fr_val fr_with_batch_axes(fr_builder *b, fr_val x, const fr_shape *result);

/* fr_batch_sizes adds BATCH_1 and BATCH_2, the sizes of the two inner batch axes. fr_batch_steps
 * adds X_BATCH_0_STEP to X_BATCH_2_STEP, where X is `operand`. */
void fr_batch_sizes(fr_kernel *k, const fr_view *view);
void fr_batch_steps(fr_kernel *k, char operand, const fr_view *view);

/* Adds the operand X, with X_OFFSET, X_ROW_STEP, X_DEPTH_STEP and its batch steps. */
void fr_left_operand(fr_kernel *k, fr_located at);

/* Packs y[..., depth, columns], of static shape, into panels of `width` columns: [..., panels,
 * depth, width]. The last panel is padded with zeros. */
fr_val fr_pack_panels(fr_builder *b, fr_val y, int width);

/* Packs y, and locates it with the result's batch axes. The panels of each matrix are viewed as one
 * contiguous row, so only the steps of the batch axes matter. */
fr_located fr_locate_panels(fr_builder *b, fr_val y, const fr_shape *result, int width);

/* The strategy `pointwise`, which rewrites a 1x1 convolution with no stride, padding or groups as a
 * matmul. */
double fr_pointwise_cost(const fr_lowering *l, const fr_node *n);
void fr_pointwise_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out);

#endif
