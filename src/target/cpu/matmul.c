/* Matrix products in float32. Operands that are strided views are read in place. */
#include "ops/addressing.h"
#include "target/cpu/strategies.h"

static void add_right(fr_kernel *k, fr_located at, bool packed) {
    fr_kernel_operand(k, "Y", at.base);
    fr_kernel_define(k, "PACKED", packed ? "1" : "0");
    fr_kernel_size(k, "Y_OFFSET", at.view.offset);
    fr_kernel_size(k, "Y_ROW_STEP", at.view.strides.at[FR_BATCH_AXES]);
    fr_kernel_size(k, "Y_COLUMN_STEP", at.view.strides.at[FR_BATCH_AXES + 1]);
    fr_batch_steps(k, 'Y', &at.view);
}

/* `result` is the shape of the product of x and y. `type` is the type of the kernel's result, whose
 * shape may split those rows into batches. */
static fr_val multiply(const fr_lowering *l, fr_builder *b, fr_val x, fr_val y,
                       const fr_shape *result, fr_type type) {
    fr_product_size size = {fr_shape_product(b->algebra, result, 0, result->rank - 2),
                            fr_extent(x, -2), fr_extent(x, -1), fr_extent(y, -1)};
    fr_tiling tiling = fr_choose_tiling(l, type.dtype, fr_guess_rows(size.rows),
                                        fr_guess_product(y, fr_rank(y) - 1, fr_rank(y)),
                                        !fr_dim_is_const(size.depth));
    fr_kernel k = fr_begin_product(l, b, "matmul", &fr_template_matmul_rows, type.dtype);
    fr_located left = fr_locate(fr_with_batch_axes(b, x, result));
    fr_left_operand(&k, left);
    fr_batch_sizes(&k, &left.view);
    add_right(&k,
              y->constant ? fr_locate_panels(b, y, result, tiling.width)
                          : fr_locate(fr_with_batch_axes(b, y, result)),
              y->constant);
    fr_kernel_size(&k, "K", size.depth);
    fr_kernel_int(&k, "DEPTH", fr_segment_depth(l, tiling, size.depth));
    fr_product_parameters(l, &k, tiling, size, y->constant);
    fr_kernel_stream(&k, type, size.columns);
    return fr_kernel_end(&k);
}

static double matmul_cost(const fr_lowering *l, const fr_node *n) {
    fr_val result = n->out[0];
    /* With one column, the expansion is better: its reduction along the rows of x uses every
     * lane. */
    if (fr_dtype_of(result) != FR_F32 || fr_dim_is(fr_extent(result, -1), 1) ||
        fr_rank(result) == FR_MAX_RANK)
        return FR_DOES_NOT_APPLY;
    return (double)fr_guess_product(result, 0, fr_rank(result)) *
           (double)fr_dim_guess(fr_extent(n->in[0], -1)) / (2 * l->target->lanes);
}

static void matmul_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_factors f = fr_matmul_factors(b, n);
    if (!fr_failed(b)) out[0] = multiply(l, b, f.x, f.y, &f.result, n->out[0]->type);
}

const fr_strategy fr_cpu_matmul = {"matmul", &fr_op_matmul, matmul_cost, matmul_lower};
