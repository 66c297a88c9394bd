/* Matrix products. Operands that are strided views are read in place. */
#include "base/integer.h"
#include "ops/addressing.h"
#include "ops/compose.h"
#include "target/cpu/strategies.h"

static void add_right(fr_kernel *k, fr_located at, bool packed) {
    fr_kernel_operand(k, "Y", at.base);
    fr_kernel_define(k, "PACKED", packed ? "1" : "0");
    fr_kernel_size(k, "Y_OFFSET", at.view.offset);
    fr_kernel_size(k, "Y_ROW_STEP", at.view.strides.at[FR_BATCH_AXES]);
    fr_kernel_size(k, "Y_COLUMN_STEP", at.view.strides.at[FR_BATCH_AXES + 1]);
    fr_batch_steps(k, 'Y', &at.view);
}

static bool is_contiguous_along(fr_val v, int axis) {
    return fr_dim_is(fr_locate(v).view.strides.at[fr_rank(v) + axis], 1);
}

static bool lies_by_columns(fr_val y) {
    return is_contiguous_along(y, -2) && !is_contiguous_along(y, -1);
}

/* Whether packing the matrix would wait for memory. */
static bool is_large(fr_val y) {
    enum { LARGE = 1 << 16 };
    return fr_guess_product(y, fr_rank(y) - 2, fr_rank(y)) >= LARGE;
}

enum { FEW_ROWS = 4 };

/* Whether kernels/few_rows.c can read y as it lies, and fill its vectors. */
static bool can_stream(const fr_lowering *l, fr_val x, fr_val y) {
    int64_t lanes = l->target->lanes;
    if (y->constant || fr_dtype_of(y) != FR_F32) return false;
    if (lies_by_columns(y))
        return is_contiguous_along(x, -1) && fr_dim_range(fr_extent(x, -1)).high >= 2 * lanes;
    return is_contiguous_along(y, -1) &&
           (fr_dim_range(fr_extent(y, -1)).high > lanes || is_large(y));
}

static void few_rows_parameters(fr_kernel *k, int64_t rows, bool by_columns) {
    enum { LONG_RUN = 512, NARROW_BAND = 64 };
    fr_kernel_int(k, "FEW_ROWS", rows);
    fr_kernel_int(k, "BAND", by_columns ? NARROW_BAND : LONG_RUN);
}

/* Open sizes get the kernels for one column and for few rows too. The latter is worth compiling
 * only for an input of the model, which is seldom in the cache. */
static fr_kernel begin_matmul(const fr_lowering *l, fr_builder *b, fr_val x, fr_val y,
                              fr_product_size size) {
    if (fr_dtype_of(x) != FR_F32)
        return fr_begin_product(l, b, "matmul", &fr_template_matmul_rows, fr_dtype_of(x));
    fr_kernel k = fr_kernel_begin(b, "matmul", &fr_template_matmul_rows);
    if (!fr_dim_is_const(size.columns) && fr_dim_range(size.columns).low <= 1)
        fr_kernel_include(&k, &fr_template_one_column);
    if (!fr_dim_is_const(size.rows) && !fr_locate(y).base->node && !l->target->saves_memory &&
        can_stream(l, x, y)) {
        fr_kernel_include(&k, &fr_template_few_rows);
        few_rows_parameters(&k, FEW_ROWS, lies_by_columns(y));
        fr_kernel_int(&k, "THIN_ROWS", FEW_ROWS);
    }
    fr_kernel_include(&k, &fr_template_product);
    return k;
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
    fr_val batched_x = fr_with_batch_axes(b, x, result);
    fr_val batched_y = y->constant ? y : fr_with_batch_axes(b, y, result);
    if (fr_failed(b)) return b->placeholder;
    fr_kernel k = begin_matmul(l, b, batched_x, batched_y, size);
    fr_located left = fr_locate(batched_x);
    fr_left_operand(&k, left);
    fr_batch_sizes(&k, &left.view);
    add_right(&k, y->constant ? fr_locate_panels(b, y, result, tiling.width) : fr_locate(batched_y),
              y->constant);
    fr_kernel_size(&k, "K", size.depth);
    int64_t depth = fr_segment_depth(l, tiling, size.depth);
    fr_kernel_int(&k, "DEPTH", depth);
    fr_product_parameters(l, &k, tiling, size, depth, y->constant);
    if (y->constant)
        fr_open_product(&k, size, depth,
                        FR_MATMUL_ROWS_SIZES
                        " Y_ROW_STEP Y_BATCH_0_STEP Y_BATCH_1_STEP Y_BATCH_2_STEP");
    fr_kernel_stream(&k, type, size.columns);
    return fr_kernel_end(&k);
}

static double matmul_cost(const fr_lowering *l, const fr_node *n) {
    fr_val result = n->out[0];
    /* With one column, the expansion is better: its reduction along the rows of x uses every
     * lane. With one term, it writes the result in order. */
    if (fr_dtype_of(result) != FR_F32 || fr_dim_is(fr_extent(result, -1), 1) ||
        fr_dim_is(fr_extent(n->in[0], -1), 1) || fr_rank(result) == FR_MAX_RANK)
        return FR_DOES_NOT_APPLY;
    return (double)fr_guess_product(result, 0, fr_rank(result)) *
           (double)fr_dim_guess(fr_extent(n->in[0], -1)) / (2 * l->target->lanes);
}

static void matmul_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_factors f = fr_matmul_factors(b, n);
    if (!fr_failed(b)) out[0] = multiply(l, b, f.x, f.y, &f.result, n->out[0]->type);
}

const fr_strategy fr_cpu_matmul = {"matmul", &fr_op_matmul, matmul_cost, matmul_lower};

/* ---- Products that read both operands where they lie. */

static fr_kernel begin_unpacked(fr_builder *b, const char *name, const fr_template *source,
                                const fr_node *n, fr_located left, fr_located right) {
    fr_product_size size = fr_matmul_size(n);
    fr_kernel k = fr_kernel_begin(b, name, &fr_template_matmul_rows);
    fr_kernel_include(&k, source);
    fr_left_operand(&k, left);
    fr_batch_sizes(&k, &left.view);
    add_right(&k, right, false);
    fr_kernel_size(&k, "BATCHES", size.batches);
    fr_kernel_size(&k, "M", size.rows);
    fr_kernel_size(&k, "K", size.depth);
    fr_kernel_size(&k, "N", size.columns);
    k.attrs.flops = fr_product_flops(size);
    return k;
}

/* Packing a matrix that is not constant costs more than so few rows gain from it. */
static double few_rows_cost(const fr_lowering *l, const fr_node *n) {
    fr_dim rows = fr_matmul_size(n).rows;
    fr_val y = n->in[1];
    if (matmul_cost(l, n) < 0 || !can_stream(l, n->in[0], y) || !fr_dim_is_const(rows))
        return FR_DOES_NOT_APPLY;
    int64_t most = !is_large(y) ? FEW_ROWS : lies_by_columns(y) ? 2 * FEW_ROWS : 3 * FEW_ROWS;
    return fr_dim_value(rows) >= 1 && fr_dim_value(rows) <= most ? matmul_cost(l, n) / 2
                                                                 : FR_DOES_NOT_APPLY;
}

/* A view to read along an axis: v's own if `axis` is contiguous in it, or else
 * that of a dense copy. */
static fr_located locate_along(fr_val v, int axis) {
    return is_contiguous_along(v, axis) ? fr_locate(v) : fr_locate_within(v, v);
}

static void few_rows_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    enum { DEPTH = 4096 };
    fr_factors f = fr_matmul_factors(b, n);
    fr_val x = fr_with_batch_axes(b, f.x, &f.result), y = fr_with_batch_axes(b, f.y, &f.result);
    if (fr_failed(b)) return;
    bool by_columns = lies_by_columns(y);
    fr_kernel k = begin_unpacked(b, "few_rows", &fr_template_few_rows, n,
                                 by_columns ? locate_along(x, -1) : fr_locate(x),
                                 locate_along(y, by_columns ? -2 : -1));
    fr_kernel_int(&k, "DEPTH", DEPTH);
    few_rows_parameters(&k, fr_dim_value(fr_matmul_size(n).rows), by_columns);
    fr_kernel_stream(&k, n->out[0]->type, fr_extent(y, -1));
    out[0] = fr_kernel_end(&k);
}

const fr_strategy fr_cpu_few_rows = {"few_rows", &fr_op_matmul, few_rows_cost, few_rows_lower,
                                     .is_unlisted = true};

/* Whether a tile would leave most lanes idle, while the rows of x are long enough to fill them. */
static bool has_few_columns(const fr_lowering *l, const fr_node *n) {
    fr_val x = n->in[0];
    fr_dim columns = fr_extent(n->in[1], -1);
    return matmul_cost(l, n) > 0 && fr_dim_is_const(columns) &&
           fr_dim_value(columns) <= l->target->lanes / 4 && !x->constant &&
           (is_large(x) || !fr_dim_is_const(fr_extent(x, -2))) && is_contiguous_along(x, -1) &&
           fr_dim_range(fr_extent(x, -1)).low >= 4 * l->target->lanes;
}

/* x y = (y' x')'. Where y lies by columns and x is much the smaller, that reads y in place, and
 * packs only x. With few columns, the swapped product has few rows. */
static double swapped_cost(const fr_lowering *l, const fr_node *n) {
    enum { MAX_ROWS = 64, MIN_RATIO = 4 };
    fr_product_size size = fr_matmul_size(n);
    fr_val y = n->in[1];
    int64_t rows = fr_dim_range(size.rows).high;
    if (has_few_columns(l, n)) return matmul_cost(l, n) * 0.75;
    if (y->constant || n->in[0]->constant || !lies_by_columns(y) || !is_large(y) ||
        rows > MAX_ROWS ||
        fr_min_int(fr_dim_guess(size.depth), fr_dim_guess(size.columns)) < MIN_RATIO * rows)
        return FR_DOES_NOT_APPLY;
    return fr_dtype_of(y) == FR_F32 ? matmul_cost(l, n) * 0.75 : 0;
}

static fr_val transposed(fr_builder *b, fr_val v) {
    return fr_move_axis(b, v, fr_rank(v) - 1, fr_rank(v) - 2);
}

static void swapped_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_factors f = fr_matmul_factors(b, n);
    fr_val product = fr_matmul(b, transposed(b, f.y), transposed(b, f.x));
    if (has_few_columns(l, n)) product = fr_lower_with(l, b, &fr_cpu_few_rows, product);
    out[0] = fr_reshape(b, transposed(b, product), n->out[0]->type.shape);
}

const fr_strategy fr_cpu_swapped_matmul = {"swapped_matmul", &fr_op_matmul, swapped_cost,
                                           swapped_lower, .is_unlisted = true};

/* With one column or term, or with very few of both, the expansion wastes less. */
static double typed_cost(const fr_lowering *l, const fr_node *n) {
    enum { FEW = 4 };
    fr_val result = n->out[0];
    int64_t min_columns = fr_dim_guess(fr_extent(n->in[0], -1)) > FEW ? 2 : FEW;
    bool applies = fr_dtype_of(result) != FR_F32 && fr_dtype_bits(fr_dtype_of(result)) >= 32 &&
                   fr_rank(result) < FR_MAX_RANK && !fr_dim_is(fr_extent(n->in[0], -1), 1) &&
                   fr_dim_range(fr_extent(result, -1)).high >= min_columns;
    return applies ? 0 : FR_DOES_NOT_APPLY;
}

static void typed_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    enum { BLOCK_ROWS = 264, DEPTH = 256 };
    fr_factors f = fr_matmul_factors(b, n);
    fr_val x = fr_with_batch_axes(b, f.x, &f.result), y = fr_with_batch_axes(b, f.y, &f.result);
    if (fr_failed(b)) return;
    fr_dtype dtype = fr_dtype_of(x);
    int64_t per_vector = l->target->lanes * 32 / fr_dtype_bits(dtype);
    int64_t columns = fr_min_int(fr_dim_range(fr_extent(y, -1)).high, 2 * per_vector);
    fr_kernel k = begin_unpacked(b, "typed_matmul", &fr_template_typed_product, n, fr_locate(x),
                                 y->constant ? locate_along(y, -1) : fr_locate(y));
    fr_kernel_define(&k, "TYPE", fr_c_type(dtype));
    fr_kernel_define(&k, "IS_FLOAT", fr_is_float(dtype) ? "1" : "0");
    fr_kernel_int(&k, "ROWS",
                  fr_min_int(fr_guess_rows(fr_matmul_size(n).rows), columns > per_vector ? 6 : 8));
    fr_kernel_int(&k, "VECTORS", fr_ceil_div_int(columns, per_vector));
    fr_kernel_int(&k, "BLOCK_ROWS", BLOCK_ROWS);
    fr_kernel_int(&k, "DEPTH", DEPTH);
    fr_kernel_result(&k, "OUTPUT", n->out[0]->type);
    out[0] = fr_kernel_end(&k);
}

const fr_strategy fr_cpu_typed_matmul = {"typed_matmul", &fr_op_matmul, typed_cost, typed_lower};
