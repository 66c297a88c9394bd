/* ONNX Runtime's operators whose weights are quantised in blocks. */
#include "import/onnx/ops/blocks.h"

#include "base/integer.h"
#include "oplib/linear_algebra.h"
#include "ops/bit_fields.h"
#include "ops/compose.h"

int fr_onnx_block_attribute(fr_onnx_node *n, const char *name, int64_t fallback) {
    int64_t value = fr_onnx_int(n, name, fallback);
    if (value > 0 && value <= INT32_MAX) return (int)value;
    fr_onnx_invalid(n, "attribute \"%s\" must be a positive size", name);
    return 1;
}

fr_weight_format fr_onnx_integer_format(fr_onnx_node *n, int64_t bits) {
    fr_weight_format format;
    if (fr_integer_format(bits, &format)) return format;
    fr_onnx_unsupported(n, "weights must have 2, 4 or 8 bits");
    return FR_WEIGHTS_INT8;
}

/* Gives `v` the shape, which must have as many elements. */
static fr_val shaped(fr_builder *b, fr_val v, const char *what, fr_shape shape) {
    fr_require_equal(b, fr_elements(b, v), fr_shape_elements(b->algebra, &shape),
                     fr_format(b->arena, "the count of %s and the count needed", what));
    return fr_reshape(b, v, shape);
}

fr_val fr_onnx_packed_rows(fr_builder *b, fr_val bytes, const char *what, int bits, fr_shape shape,
                           fr_dim stored) {
    if (!fr_expect_dtype(b, bytes, what, FR_U8)) return b->placeholder;
    int last = shape.rank - 1;
    fr_dim count = shape.at[last];
    shape.at[last] = fr_dim_ceil_divi(stored, 8 / bits);
    return fr_narrow(b, fr_unpack_bits(b, shaped(b, bytes, what, shape), bits), last, fr_int(b, 0),
                     count);
}

/* x times the transpose of `rows`, in x's type. */
static fr_val times_rows(fr_builder *b, fr_val x, fr_val rows) {
    if (!fr_expect_float(b, x, "the input")) return b->placeholder;
    return fr_gemm(b, x, fr_cast(b, fr_transpose_matrices(b, rows), fr_dtype_of(x)), NULL, 1, 1);
}

/* ---- MatMulNBits */

static fr_val zero_points(fr_builder *b, fr_val given, int bits, fr_shape blocks) {
    if (!given) return NULL;
    if (fr_is_float(fr_dtype_of(given)))
        return fr_cast(b, shaped(b, given, "zero points", blocks), FR_F32);
    return fr_cast(b, fr_onnx_packed_rows(b, given, "zero points", bits, blocks, blocks.at[1]),
                   FR_F32);
}

/* g_idx names the block of each term. This gives the terms in the order of their blocks, or NULL
 * unless that makes blocks of the usual sizes, as GPTQ's does. */
static fr_val terms_by_block(fr_onnx_node *n, fr_val groups, fr_coded w) {
    if (!groups->constant || fr_dtype_of(groups) != FR_I32) return NULL;
    fr_builder *b = n->b;
    fr_onnx_integers of = fr_onnx_constant_ints(n, groups, "the groups");
    int64_t depth = fr_dim_value(fr_extent(w.codes, 1)), block = w.coding.block,
            blocks = fr_ceil_div_int(depth, block);
    if (of.count < depth) return NULL;
    int64_t *filled = FR_NEW(b->arena, int64_t, blocks),
            *order = FR_NEW(b->graph->arena, int64_t, depth);
    for (int64_t k = 0; k < depth; k++) {
        int64_t group = of.at[k];
        if (group < 0 || group >= blocks ||
            filled[group] == fr_min_int(block, depth - group * block))
            return NULL;
        order[group * block + filled[group]++] = k;
    }
    return fr_literal(b, (fr_type){FR_I64, FR_SHAPE(fr_int(b, depth))}, order);
}

/* For any other g_idx, each weight gets parameters of its own. */
static fr_coded regrouped(fr_builder *b, fr_coded w, fr_val groups) {
    groups = fr_narrow(b, shaped(b, groups, "groups", FR_SHAPE(fr_elements(b, groups))), 0,
                       fr_int(b, 0), fr_dim_min(fr_elements(b, groups), fr_extent(w.codes, 1)));
    w.coding.block = 1;
    w.scales = FR_PACKING(b, fr_gather(b, w.scales, groups, 1));
    if (w.zeros) w.zeros = FR_PACKING(b, fr_gather(b, w.zeros, groups, 1));
    return w;
}

/* Rearranges `w` as g_idx asks, and returns the input to multiply it by. */
static fr_val follow_groups(fr_onnx_node *n, fr_val x, fr_val groups, fr_coded *w) {
    fr_builder *b = n->b;
    fr_val order = terms_by_block(n, groups, *w);
    if (!order || fr_rank(x) == 0) {
        *w = regrouped(b, *w, groups);
        return x;
    }
    fr_require_equal(b, fr_extent(x, -1), fr_extent(w->codes, 1), "inner sizes");
    w->codes = FR_PACKING(b, fr_gather(b, w->codes, order, 1));
    return fr_gather(b, x, order, fr_rank(x) - 1);
}

static void matmul_n_bits(fr_onnx_node *n) {
    enum { INT8_ACCURACY = 4 };
    fr_builder *b = n->b;
    fr_coded w = {{fr_onnx_integer_format(n, fr_onnx_int(n, "bits", 4)),
                   fr_onnx_block_attribute(n, "block_size", 0)}};
    int bits = fr_weight_formats[w.coding.format].bits;
    fr_dim columns = fr_int(b, fr_onnx_block_attribute(n, "N", 0)),
           depth = fr_int(b, fr_onnx_block_attribute(n, "K", 0));
    fr_shape blocks = FR_SHAPE(columns, fr_dim_ceil_divi(depth, w.coding.block));
    if (fr_onnx_int(n, "weight_prepacked", 0) != 0)
        fr_onnx_unsupported(n, "its weights are in a layout for CUDA (weight_prepacked)");
    w.coding.may_round = fr_onnx_int(n, "accuracy_level", 0) == INT8_ACCURACY && !n->in[4] &&
                         !(n->in[3] && fr_is_float(fr_dtype_of(n->in[3])));
    b->graph->allows_rounding |= w.coding.may_round;
    w.codes = fr_onnx_packed_rows(b, n->in[1], "weights", bits, FR_SHAPE(columns, depth),
                                  fr_dim_muli(blocks.at[1], w.coding.block));
    w.scales = fr_cast(b, shaped(b, n->in[2], "scales", blocks), FR_F32);
    w.zeros = zero_points(b, n->in[3], bits, blocks);
    fr_val x = n->in[0];
    if (n->in[4] && !fr_failed(b)) x = follow_groups(n, x, n->in[4], &w);
    n->out[0] = fr_scale_shift(b, times_rows(b, x, fr_decode(b, w)), NULL, n->in[5]);
}

/* ---- MatMulBnb4 */

/* The high four bits of a byte come first. */
static fr_val nibbles_high_first(fr_builder *b, fr_val bytes, fr_shape shape) {
    fr_dim count = fr_shape_elements(b->algebra, &shape), pairs = fr_dim_ceil_divi(count, 2);
    fr_val swapped =
        fr_onnx_packed_rows(b, bytes, "weights", 4, FR_SHAPE(pairs, fr_int(b, 2)), fr_int(b, 2));
    fr_val flat = fr_flattened(b, fr_flip(b, swapped, 1));
    return fr_reshape(b, fr_narrow(b, flat, 0, fr_int(b, 0), count), shape);
}

/* Blocks run on from one row into the next, so they are cut into the largest pieces that do not. */
static void matmul_bnb4(fr_onnx_node *n) {
    fr_builder *b = n->b;
    int64_t type = fr_onnx_int(n, "quant_type", -1),
            block = fr_onnx_block_attribute(n, "block_size", 0);
    int64_t depth = fr_onnx_block_attribute(n, "K", 0),
            columns = fr_onnx_block_attribute(n, "N", 0);
    fr_expect(b, type == 0 || type == 1, "quant_type must be 0 or 1");
    fr_onnx_ignore(n, "training_mode");
    fr_coded w = {{type == 1 ? FR_WEIGHTS_NF4 : FR_WEIGHTS_FP4, (int)fr_gcd_int(block, depth)}};
    w.codes = nibbles_high_first(b, n->in[1], FR_SHAPE(fr_int(b, columns), fr_int(b, depth)));
    fr_val scales = shaped(b, fr_cast(b, n->in[2], FR_F32), "scales",
                           FR_SHAPE(fr_int(b, fr_ceil_div_int(columns * depth, block))));
    fr_dim pieces = fr_int(b, depth / w.coding.block);
    scales = FR_PACKING(b, fr_repeat_each(b, scales, 0, fr_int(b, block / w.coding.block)));
    w.scales = fr_reshape(b, fr_narrow(b, scales, 0, fr_int(b, 0), fr_dim_muli(pieces, columns)),
                          FR_SHAPE(fr_int(b, columns), pieces));
    fr_val rows = fr_decode(b, w);
    if (!fr_onnx_flag(n, "transB", true)) rows = fr_move_axis(b, rows, 0, 1);
    n->out[0] = times_rows(b, n->in[0], rows);
}

/* ---- GatherBlockQuantized */

/* The table in float32, where it is packed into bytes along its last axis. */
static fr_val packed_table(fr_onnx_node *n, int axis, int block) {
    fr_builder *b = n->b;
    fr_val scales = fr_cast(b, n->in[2], FR_F32);
    fr_coded w = {{fr_onnx_integer_format(n, fr_onnx_int(n, "bits", 4)), block}, .scales = scales};
    int bits = fr_weight_formats[w.coding.format].bits;
    if (!fr_expect(b, axis == fr_rank(n->in[0]) - 1, "uint8 data is quantised along its last axis"))
        return b->placeholder;
    w.codes = fr_unpack_bits(b, n->in[0], bits);
    if (n->in[3])
        w.zeros = fr_cast(b,
                          fr_onnx_packed_rows(b, n->in[3], "zero points", bits, scales->type.shape,
                                              fr_extent(scales, -1)),
                          FR_F32);
    return fr_decode(b, w);
}

/* An index out of range gives zeros. */
static fr_val gather_or_zeros(fr_builder *b, fr_val table, fr_val indices, int axis) {
    fr_val wide = fr_cast(b, indices, FR_I64), size = fr_from_size(b, fr_extent(table, axis));
    fr_val valid = fr_and(b, fr_lt(b, wide, size), fr_le(b, fr_unary(b, &fr_op_neg, size), wide));
    fr_val rows = fr_gather(b, table, fr_select_or(b, valid, wide, 0), axis);
    if (fr_failed(b)) return rows;
    valid = fr_unsqueeze(b, valid, fr_axis_range(fr_rank(indices), fr_rank(rows) - axis));
    return fr_select_or(b, valid, rows, 0);
}

static void gather_block_quantized(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val data = n->in[0];
    int block = fr_onnx_block_attribute(n, "block_size", 128);
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "quantize_axis", 1), fr_rank(data));
    int along = fr_onnx_axis(n, fr_onnx_int(n, "gather_axis", 0), fr_rank(data));
    if (!fr_expect_index_dtype(b, n->in[1]) ||
        !fr_expect_rank(b, n->in[2], "the scales", fr_rank(data)))
        return;
    fr_onnx_ignore(n, "bits"); /* any type but uint8 has its own */
    fr_val table = fr_dtype_of(data) == FR_U8
                       ? packed_table(n, axis, block)
                       : fr_dequantize_blocks(b, data, n->in[2], n->in[3], axis, block);
    if (fr_failed(b)) return;
    n->out[0] = fr_cast(b, gather_or_zeros(b, table, n->in[1], along), fr_dtype_of(n->in[2]));
}

/* clang-format off */
FR_ONNX_ROWS(microsoft_blocks, "com.microsoft",
    {"GatherBlockQuantized", 1, gather_block_quantized, 3, 4},
    {"MatMulBnb4", 1, matmul_bnb4, 3, 3},
    {"MatMulNBits", 1, matmul_n_bits, 3, 6, "No weight_prepacked."});
/* clang-format on */
