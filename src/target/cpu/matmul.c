/* Matrix products in float32. Operands that are views are read where they lie. */
#include "base/integer.h"
#include "ops/addressing.h"
#include "target/cpu/strategies.h"

enum { BATCH_AXES = 3 };

/* As [BATCH_AXES..., rows, columns], with the result's batch sizes. */
static fr_val with_batch_axes(fr_builder *b, fr_val x, const fr_shape *result) {
    fr_shape shape = *result;
    shape.at[shape.rank - 2] = fr_extent(x, -2);
    shape.at[shape.rank - 1] = fr_extent(x, -1);
    x = fr_broadcast(b, x, shape);
    if (shape.rank <= BATCH_AXES + 2) return fr_with_rank(b, x, BATCH_AXES + 2);
    return fr_merge_axes(b, x, 0, shape.rank - 1 - BATCH_AXES);
}

static void batch_steps(fr_kernel *k, char operand, const fr_view *view) {
    for (int axis = 0; axis < BATCH_AXES; axis++)
        fr_kernel_size(k, fr_format(k->b->arena, "%c_STEP_%d", operand, axis),
                       view->strides.at[axis]);
}

static void add_left(fr_kernel *k, fr_val x) {
    fr_located at = fr_locate(x);
    fr_kernel_operand(k, at.base);
    fr_kernel_size(k, "X_START", at.view.offset);
    fr_kernel_size(k, "X_ROW_STEP", at.view.strides.at[BATCH_AXES]);
    fr_kernel_size(k, "X_DEPTH_STEP", at.view.strides.at[BATCH_AXES + 1]);
    fr_kernel_size(k, "BATCH_1", fr_extent(x, 1));
    fr_kernel_size(k, "BATCH_2", fr_extent(x, 2));
    batch_steps(k, 'X', &at.view);
}

static void add_right(fr_kernel *k, fr_located at, bool packed) {
    fr_kernel_operand(k, at.base);
    fr_kernel_define(k, "PACKED", packed ? "1" : "0");
    fr_kernel_size(k, "Y_OFFSET", at.view.offset);
    fr_kernel_size(k, "Y_ROW_STEP", at.view.strides.at[BATCH_AXES]);
    fr_kernel_size(k, "Y_COLUMN_STEP", at.view.strides.at[BATCH_AXES + 1]);
    batch_steps(k, 'Y', &at.view);
}

/* The panels of each matrix as one long row, so that only the batch axes have steps. */
static fr_located locate_packed(fr_builder *b, fr_val y, const fr_shape *result, int width) {
    int rank = fr_rank(y);
    fr_val packed = fr_merge_axes(b, fr_pack_panels(b, y, width), rank - 2, rank + 1);
    packed = fr_unsqueeze(b, packed, FR_AXIS(rank - 2));
    return fr_locate_within(with_batch_axes(b, packed, result), packed);
}

/* Equal passes, so that the last is not a stub. */
static int64_t segment_depth(const fr_target *t, fr_tiling tiling, fr_dim depth) {
    int64_t most = fr_pass_depth(t, tiling), terms = fr_max_int(fr_dim_value(depth), 1);
    return fr_dim_is_const(depth) ? fr_ceil_div_int(terms, fr_ceil_div_int(terms, most)) : most;
}

/* `result` has the sizes of the product of x and y; the kernel's own type is `type`. */
static fr_val multiply(const fr_target *t, fr_builder *b, fr_val x, fr_val y,
                       const fr_shape *result, fr_type type) {
    fr_product_size size = {fr_shape_product(b->algebra, result, 0, result->rank - 2),
                            fr_extent(x, -2), fr_extent(x, -1), fr_extent(y, -1)};
    fr_tiling tiling = fr_choose_tiling(t, fr_guess_rows(size.rows),
                                        fr_guess_product(y, fr_rank(y) - 1, fr_rank(y)),
                                        !fr_dim_is_const(size.depth));
    fr_kernel k = fr_begin_product(t, b, "matmul", fr_src_matmul_rows_c, type.dtype);
    add_left(&k, with_batch_axes(b, x, result));
    add_right(&k,
              y->constant ? locate_packed(b, y, result, tiling.width)
                          : fr_locate(with_batch_axes(b, y, result)),
              y->constant);
    fr_kernel_size(&k, "K", size.depth);
    fr_kernel_int(&k, "DEPTH", segment_depth(t, tiling, size.depth));
    fr_product_parameters(t, &k, tiling, size);
    fr_kernel_stream(&k, type, size.columns);
    return fr_kernel_end(&k);
}

static double matmul_cost(const fr_target *t, const fr_node *n) {
    fr_val result = n->out[0];
    /* With one column, a plain reduction along x's rows keeps every lane busy. */
    if (fr_dtype_of(result) != FR_F32 || fr_dim_is(fr_extent(result, -1), 1) ||
        fr_rank(result) == FR_MAX_RANK)
        return FR_DOES_NOT_APPLY;
    return (double)fr_guess_product(result, 0, fr_rank(result)) *
           (double)fr_dim_guess(fr_extent(n->in[0], -1)) / (2 * t->lanes);
}

static void matmul_lower(const fr_target *t, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_val x = n->in[0], y = n->in[1];
    fr_shape result = n->out[0]->type.shape;
    if (fr_dim_is(fr_shape_product(b->algebra, &y->type.shape, 0, fr_rank(y) - 2), 1)) {
        /* One right operand serves all batches, which are then just more rows. */
        x = fr_merge_axes(b, x, 0, fr_rank(x) - 1);
        y = fr_merge_axes(b, y, 0, fr_rank(y) - 1);
        result = FR_SHAPE(fr_extent(x, 0), fr_extent(y, 1));
    }
    if (!fr_failed(b)) out[0] = multiply(t, b, x, y, &result, n->out[0]->type);
}

const fr_strategy fr_cpu_matmul = {"matmul", &fr_op_matmul, matmul_cost, matmul_lower};
