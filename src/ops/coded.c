#include "ops/coded.h"

#include "ops/compose.h"
#include "ops/matmul.h"
#include "ops/storage_types.h"

/* ---- The formats. */

/* The two of bitsandbytes: quantiles of the normal distribution, and a 4-bit float. */
static const float nf4_levels[16] = {-1,           -0.6961928f,  -0.52507305f, -0.39491749f,
                                     -0.28444138f, -0.18477343f, -0.09105004f, 0,
                                     0.0795803f,   0.1609302f,   0.2461123f,   0.33791524f,
                                     0.44070983f,  0.562617f,    0.72295684f,  1};
static const float fp4_levels[16] = {
    0,     1.0f / 192,  2.0f / 3,  1,  1.0f / 3,  1.0f / 2,  1.0f / 6,  1.0f / 4,
    -0.0f, -1.0f / 192, -2.0f / 3, -1, -1.0f / 3, -1.0f / 2, -1.0f / 6, -1.0f / 4};

const fr_weight_format_info fr_weight_formats[] = {
    [FR_WEIGHTS_FLOAT32] = {FR_F32, 32},
    [FR_WEIGHTS_FLOAT16] = {FR_F16, 16},
    [FR_WEIGHTS_BFLOAT16] = {FR_BF16, 16},
    [FR_WEIGHTS_INT8] = {FR_U8, 8},
    [FR_WEIGHTS_INT4] = {FR_U8, 4},
    [FR_WEIGHTS_INT2] = {FR_U8, 2},
    [FR_WEIGHTS_NF4] = {FR_U8, 4, nf4_levels},
    [FR_WEIGHTS_FP4] = {FR_U8, 4, fp4_levels},
};

const char *const fr_weight_format_names[] = {"float32", "float16", "bfloat16", "int8", "int4",
                                              "int2",    "nf4",     "fp4",      NULL};

bool fr_integer_format(int64_t bits, fr_weight_format *format) {
    for (int row = 0; row < FR_COUNT(fr_weight_formats); row++) {
        *format = (fr_weight_format)row;
        if (fr_has_integer_levels(*format) && fr_weight_formats[row].bits == bits) return true;
    }
    return false;
}

/* ---- What the operators share. */

#define CODING_FIELDS                                                                              \
    FR_ENUM_FIELD(fr_coding, format, fr_weight_format_names), FR_FIELD(fr_coding, block, INT),     \
        FR_FIELD(fr_coding, may_round, BOOL)

fr_coded fr_coded_operands(const fr_node *n) {
    const fr_val *in = n->in + (n->op != &fr_op_decode);
    return (fr_coded){*(const fr_coding *)n->attrs, in[0], in[1], in[2]};
}

static bool expect_parameter(fr_builder *b, fr_val v, const char *what, const fr_coded *w) {
    fr_shape shape = w->codes->type.shape;
    shape.at[shape.rank - 1] = fr_dim_ceil_divi(fr_extent(w->codes, -1), w->coding.block);
    return fr_expect_dtype(b, v, what, FR_F32) && fr_expect_shape(b, v, what, shape);
}

/* The node has `operands` operands, and its codes a rank from `low` to `high`. */
static bool expect_coded(fr_builder *b, const fr_node *n, int operands, int low, int high) {
    if (!fr_expect(b, n->n_in == operands && n->in[0], "an operand is missing")) return false;
    fr_coded w = fr_coded_operands(n);
    if (!fr_expect_rank_within(b, w.codes, "the weights", low, high) ||
        !fr_expect_dtype(b, w.codes, "the weights", fr_weight_formats[w.coding.format].code_type))
        return false;
    if (!fr_has_scales(w.coding.format))
        return fr_expect(b, !w.scales && !w.zeros, "this format has no scales");
    return fr_expect(b, w.coding.block > 0, "the block size must be positive") &&
           expect_parameter(b, w.scales, "the scales", &w) &&
           (!w.zeros || expect_parameter(b, w.zeros, "the zero points", &w));
}

/* ---- decode */

static void decode_infer(fr_builder *b, fr_node *n) {
    if (expect_coded(b, n, 3, 1, FR_MAX_RANK - 1))
        fr_add_result(b, n, (fr_type){FR_F32, n->in[0]->type.shape});
}

static fr_val levels_of(fr_builder *b, const fr_coded *w) {
    const fr_weight_format_info *format = &fr_weight_formats[w->coding.format];
    if (!format->levels) return fr_cast(b, w->codes, FR_F32);
    fr_type table = {FR_F32, FR_SHAPE(fr_int(b, 1 << format->bits))};
    return fr_gather(b, fr_literal(b, table, format->levels), fr_cast(b, w->codes, FR_I32), 0);
}

static fr_val for_each_weight(fr_builder *b, fr_val parameter, const fr_coded *w) {
    int last = fr_rank(parameter) - 1;
    if (fr_dim_is(fr_extent(parameter, last), 1)) return parameter;
    fr_val repeated = fr_repeat_each(b, parameter, last, fr_int(b, w->coding.block));
    return fr_narrow(b, repeated, last, fr_int(b, 0), fr_extent(w->codes, last));
}

static void decode_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    fr_coded w = fr_coded_operands(n);
    fr_val levels = out[0] = levels_of(b, &w);
    if (!w.scales) return;
    fr_val zeros = w.zeros ? for_each_weight(b, w.zeros, &w)
                           : fr_scalar(b, FR_F32, fr_default_zero(w.coding.format));
    out[0] = fr_mul(b, fr_sub(b, levels, zeros), for_each_weight(b, w.scales, &w));
}

const fr_op fr_op_decode = {.name = "decode",
                            FR_ATTRS(fr_coding, CODING_FIELDS),
                            .infer = decode_infer,
                            .expand = decode_expand};

fr_val fr_decode(fr_builder *b, fr_coded w) {
    return FR_PACKING(b, FR_APPLY(b, &fr_op_decode, &w.coding, w.codes, w.scales, w.zeros));
}

/* Signed integers become codes by adding the middle code, which flips their top bit. */
static fr_val as_codes(fr_builder *b, fr_val q, int axis, fr_weight_format format) {
    fr_val codes = fr_move_axis(b, fr_codes_of(b, q), axis, fr_rank(q) - 1);
    if (fr_unpacked_dtype(fr_dtype_of(q)) == FR_U8) return codes;
    return fr_binary(b, &fr_op_bit_xor, codes, fr_scalar_int(b, FR_U8, fr_default_zero(format)));
}

fr_val fr_dequantize_blocks(fr_builder *b, fr_val q, fr_val scale, fr_val zero, int axis,
                            int block) {
    fr_dtype dtype = fr_dtype_of(q), unpacked = fr_unpacked_dtype(dtype);
    fr_coded w = {{.block = block}};
    int last = fr_rank(q) - 1;
    if (!fr_expect(
            b, fr_is_integer(unpacked) && fr_integer_format(fr_dtype_bits(dtype), &w.coding.format),
            "the weights must be integers of at most 8 bits") ||
        !fr_expect_rank(b, scale, "a blocked scale", fr_rank(q)) ||
        (zero && (!fr_expect_dtype(b, zero, "the zero point", dtype) ||
                  !fr_expect_rank(b, zero, "a blocked zero point", fr_rank(q)))))
        return b->placeholder;
    w.codes = as_codes(b, q, axis, w.coding.format);
    w.scales = fr_move_axis(b, fr_cast(b, fr_unpack(b, scale), FR_F32), axis, last);
    if (zero)
        w.zeros = fr_cast(b, as_codes(b, zero, axis, w.coding.format), FR_F32);
    else if (unpacked == FR_U8)
        w.zeros = FR_PACKING(b, fr_full(b, FR_F32, w.scales->type.shape, 0));
    return fr_move_axis(b, fr_decode(b, w), last, axis);
}

/* ---- coded_matmul */

static void coded_matmul_infer(fr_builder *b, fr_node *n) {
    fr_val choices = n->n_in == 5 ? n->in[4] : NULL;
    int rank = choices ? 3 : 2;
    if (!expect_coded(b, n, 5, rank, rank)) return;
    fr_val x = n->in[0], codes = n->in[1];
    if (!fr_expect_dtype(b, x, "the input", FR_F32) ||
        !fr_expect_rank_within(b, x, "the input", rank, choices ? rank : FR_MAX_RANK))
        return;
    if (choices && fr_expect_dtype(b, choices, "the choices", FR_I64))
        fr_expect_shape(b, choices, "the choices", FR_SHAPE(fr_extent(x, 0)));
    fr_require_equal(b, fr_extent(x, -1), fr_extent(codes, -1), "inner sizes");
    fr_type type = x->type;
    type.shape.at[type.shape.rank - 1] = fr_extent(codes, -2);
    fr_add_result(b, n, type);
}

static void coded_matmul_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    fr_val w = fr_decode(b, fr_coded_operands(n));
    w = fr_move_axis(b, w, fr_rank(w) - 1, fr_rank(w) - 2);
    out[0] = fr_matmul(b, n->in[0], n->in[4] ? fr_gather(b, w, n->in[4], 0) : w);
}

const fr_op fr_op_coded_matmul = {.name = "coded_matmul",
                                  FR_ATTRS(fr_coding, CODING_FIELDS),
                                  .infer = coded_matmul_infer,
                                  .expand = coded_matmul_expand};

fr_val fr_coded_matmul(fr_builder *b, fr_val x, fr_coded w, fr_val choices) {
    return FR_APPLY(b, &fr_op_coded_matmul, &w.coding, x, w.codes, w.scales, w.zeros, choices);
}

/* ---- coded_gather */

static void coded_gather_infer(fr_builder *b, fr_node *n) {
    if (!expect_coded(b, n, 4, 2, 2) || !fr_expect_index_dtype(b, n->in[0]) ||
        !fr_expect_valid_rank(b, fr_rank(n->in[0]) + 1))
        return;
    fr_type type = {FR_F32, n->in[0]->type.shape};
    type.shape.at[type.shape.rank++] = fr_extent(n->in[1], 1);
    fr_add_result(b, n, type);
}

static void coded_gather_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    out[0] = fr_gather(b, fr_decode(b, fr_coded_operands(n)), n->in[0], 0);
}

const fr_op fr_op_coded_gather = {.name = "coded_gather",
                                  FR_ATTRS(fr_coding, CODING_FIELDS),
                                  .infer = coded_gather_infer,
                                  .expand = coded_gather_expand};

fr_val fr_coded_gather(fr_builder *b, fr_val indices, fr_coded w) {
    return FR_APPLY(b, &fr_op_coded_gather, &w.coding, indices, w.codes, w.scales, w.zeros);
}

/* ---- coded_conv */

fr_shape fr_coded_filter_shape(const fr_node *n) {
    const fr_coded_conv_attrs *attrs = n->attrs;
    fr_dim channels = fr_extent(n->in[0], -1);
    fr_shape shape = {0};
    for (int i = 0; i < attrs->taps.count; i++)
        shape.at[shape.rank++] = fr_dim_const(fr_algebra_of(channels), attrs->taps.at[i]);
    shape.at[shape.rank++] = channels;
    shape.at[shape.rank++] = fr_extent(n->in[1], 0);
    return shape;
}

static void coded_conv_infer(fr_builder *b, fr_node *n) {
    const fr_coded_conv_attrs *attrs = n->attrs;
    if (!expect_coded(b, n, 4, 2, 2) || !fr_expect_dtype(b, n->in[0], "the input", FR_F32) ||
        !fr_expect_rank(b, n->in[0], "the input", attrs->taps.count + 2))
        return;
    fr_val filter =
        fr_value_new(b->graph, FR_PARAMETER, (fr_type){FR_F32, fr_coded_filter_shape(n)});
    fr_require_equal(b, fr_elements(b, filter), fr_elements(b, n->in[1]), "the counts of weights");
    fr_node *plain = fr_node_new(b, &fr_op_conv, &(fr_conv_attrs){attrs->window, 1}, 2,
                                 (fr_val[]){n->in[0], filter});
    fr_op_conv.infer(b, plain);
    if (!fr_failed(b)) fr_add_result(b, n, plain->out[0]->type);
}

static void coded_conv_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_coded_conv_attrs *attrs = n->attrs;
    fr_val w = fr_move_axis(b, fr_decode(b, fr_coded_operands(n)), 0, 1);
    out[0] = fr_conv(b, n->in[0], fr_reshape(b, w, fr_coded_filter_shape(n)),
                     (fr_conv_attrs){attrs->window, 1});
}

#define WINDOW_FIELD(member, kind)                                                                 \
    { #member, FR_FIELD_##kind, offsetof(fr_coded_conv_attrs, window.member), NULL }

const fr_op fr_op_coded_conv = {
    .name = "coded_conv",
    FR_ATTRS(fr_coded_conv_attrs, CODING_FIELDS, WINDOW_FIELD(strides, INTS),
             WINDOW_FIELD(dilations, INTS), WINDOW_FIELD(before, SHAPE), WINDOW_FIELD(after, SHAPE),
             FR_FIELD(fr_coded_conv_attrs, taps, INTS)),
    .infer = coded_conv_infer,
    .expand = coded_conv_expand,
};

fr_val fr_coded_conv(fr_builder *b, fr_val x, fr_coded w, fr_ints taps, fr_window window) {
    fr_coded_conv_attrs attrs = {w.coding, window, taps};
    return FR_APPLY(b, &fr_op_coded_conv, &attrs, x, w.codes, w.scales, w.zeros);
}
