/* Products and convolutions with integer weights, whose other operand is rounded to 8 bits. */
#include "base/integer.h"
#include "ops/compose.h"
#include "target/cpu/strategies.h"

/* A block must be whole vectors on any target, and its sums exact in float32. */
static bool can_round(const fr_coded *w) {
    enum { WIDEST_VECTOR = 16, MAX_BLOCK = 256 };
    if (!w->coding.may_round || !fr_has_integer_levels(w->coding.format) || !fr_fits_strips(w))
        return false;
    return fr_strip_block(w) % WIDEST_VECTOR == 0 && fr_strip_block(w) <= MAX_BLOCK;
}

typedef enum rounded_terms { BYTES, BYTES_IN_BOUNDED_PAIRS, WIDE } rounded_terms;

/* Without a dot product of bytes, only AVX2 can multiply them, and with codes of more than 4 bits
 * it saturates unless each pair of terms is bounded. That makes the steps up to twice as coarse,
 * so it is not done where a file, and not the user, has defined the rounding. */
static rounded_terms choose_terms(const fr_lowering *l, const fr_coded *w) {
    if (l->target->dot.left != FR_I16) return BYTES;
    if (l->target->lanes < 8) return WIDE;
    if (fr_weight_formats[w->coding.format].bits <= 4) return BYTES;
    return l->precision.products == FR_IN_INT8 ? BYTES_IN_BOUNDED_PAIRS : WIDE;
}

static const fr_node *round_blocks(fr_builder *b, fr_val x, const fr_coded *w,
                                   rounded_terms terms) {
    fr_dim count = fr_dim_divi(fr_elements(b, x), fr_strip_block(w));
    fr_kernel k = fr_kernel_begin(b, "round_blocks", &fr_template_round_blocks);
    fr_kernel_operand(&k, "INPUT", x);
    fr_kernel_size(&k, "COUNT", count);
    fr_kernel_int(&k, "BLOCK", fr_strip_block(w));
    fr_kernel_int(&k, "WIDE", terms == WIDE);
    fr_kernel_int(&k, "BOUNDS_PAIRS", terms == BYTES_IN_BOUNDED_PAIRS);
    fr_kernel_define(&k, "SUM_FACTOR",
                     fr_format(b->arena, "(-%d)", fr_default_zero(w->coding.format)));
    fr_kernel_result(&k, "ROUNDED", (fr_type){terms == WIDE ? FR_I16 : FR_I8, x->type.shape});
    fr_kernel_result(&k, "STEPS", (fr_type){FR_F32, FR_SHAPE(count)});
    fr_kernel_result(&k, "SUMS_OF_BLOCKS", (fr_type){FR_I32, FR_SHAPE(count)});
    return fr_kernel_add(&k);
}

/* A tile needs a register for each integer sum, and is fastest if its float totals have them too.
 * A block of rows stays in the second-level cache. */
static void add_rounded_tile(const fr_lowering *l, fr_kernel *k, fr_product_size size) {
    enum { MAX_BLOCK_ROWS = 256, MANY_STRIPS = 32 };
    int64_t strips = fr_ceil_div_int(fr_dim_value(size.columns), l->target->lanes);
    bool has_room = l->target->registers > 16,
         takes_three = has_room && (strips % 3 == 0 || strips >= MANY_STRIPS);
    int rows = FR_KNOB(l, "rows", has_room && !takes_three ? 6 : 4, 3, 4, 6, 8);
    int64_t fitting = l->target->cache_bytes / 3 / fr_dim_value(size.depth);
    fr_kernel_int(k, "ROWS", rows);
    fr_kernel_int(k, "VECTORS", FR_KNOB(l, "vectors", takes_three ? 3 : 2, 2, 3, 4));
    fr_kernel_int(k, "BLOCK_ROWS", fr_round_up_int(fr_min_int(fitting + 1, MAX_BLOCK_ROWS), rows));
    fr_kernel_define(k, "GROUP_UNROLL",
                     fr_format(k->b->arena, "%d", FR_KNOB(l, "unroll", 1, 2, 4)));
}

/* Rounds `x`, and begins the product. The template `rows` addresses the rounded operand. */
static fr_kernel begin_product(const fr_lowering *l, fr_builder *b, const char *name,
                               const fr_template *rows, fr_val x, const fr_coded *w) {
    rounded_terms terms = choose_terms(l, w);
    const fr_node *rounded = round_blocks(b, x, w, terms);
    fr_kernel k = fr_kernel_begin(b, name, &fr_template_words);
    fr_kernel_include(&k, &fr_template_codes);
    fr_kernel_include(&k, rows);
    fr_kernel_include(&k, &fr_template_rounded_product);
    fr_kernel_operand(&k, "X", fr_result(b, rounded, 0));
    fr_kernel_operand(&k, "STEPS", fr_result(b, rounded, 1));
    fr_kernel_operand(&k, "SUMS_OF_BLOCKS", fr_result(b, rounded, 2));
    fr_kernel_define(&k, "WORDS", l->target->dot.name);
    fr_kernel_define(&k, "WIDE", terms == WIDE ? "1" : "0");
    return k;
}

static fr_val end_product(const fr_lowering *l, fr_kernel *k, const fr_node *n,
                          fr_product_size size) {
    fr_kernel_size(k, "BATCHES", size.batches);
    fr_kernel_size(k, "M", size.rows);
    fr_kernel_size(k, "N", size.columns);
    add_rounded_tile(l, k, size);
    k->attrs.flops = fr_product_flops(size);
    fr_kernel_stream(k, n->out[0]->type, size.columns);
    return fr_kernel_end(k);
}

/* ---- Matrices. */

static double matmul_cost(const fr_lowering *l, const fr_node *n) {
    fr_coded w = fr_coded_operands(n);
    return can_round(&w) ? 0 : FR_DOES_NOT_APPLY;
}

static void matmul_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_coded w = fr_coded_operands(n);
    fr_val x = fr_coded_left_operand(b, n, &w);
    if (fr_failed(b)) return;
    fr_kernel k = begin_product(l, b, "rounded_matmul", &fr_template_rounded_rows, x, &w);
    fr_add_strips(l, &k, w, n->in[4]);
    out[0] = end_product(l, &k, n, fr_coded_size(b, x, &w));
}

const fr_strategy fr_cpu_rounded_matmul = {"rounded_matmul", &fr_op_coded_matmul, matmul_cost,
                                           matmul_lower};

/* ---- Convolutions. */

/* A pixel is rounded once for all its windows, so no block may span two taps. */
static double conv_cost(const fr_lowering *l, const fr_node *n) {
    enum { MAX_RANK = 5 };
    fr_coded w = fr_coded_operands(n);
    fr_dim channels = fr_extent(n->in[0], -1);
    bool applies = can_round(&w) && fr_rank(n->out[0]) <= MAX_RANK && fr_dim_is_const(channels) &&
                   fr_dim_value(channels) % fr_strip_block(&w) == 0;
    return applies ? 0 : FR_DOES_NOT_APPLY;
}

static void conv_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_coded_conv_attrs attrs = *(const fr_coded_conv_attrs *)n->attrs;
    fr_coded w = fr_coded_operands(n);
    fr_val x = fr_materialize_padding(b, n->in[0], fr_scalar(b, FR_F32, 0), &attrs.window);
    if (fr_failed(b)) return;
    fr_kernel k = begin_product(l, b, "rounded_conv", &fr_template_rounded_windows, x, &w);
    fr_add_strips(l, &k, w, NULL);
    fr_window_parameters(&k, "DHW", x, n->out[0], attrs.taps, &attrs.window);
    fr_kernel_size(&k, "PIXEL_BLOCKS", fr_dim_divi(fr_extent(x, -1), fr_strip_block(&w)));
    out[0] = end_product(l, &k, n, fr_coded_conv_size(b, n));
}

const fr_strategy fr_cpu_rounded_conv = {"rounded_conv", &fr_op_coded_conv, conv_cost, conv_lower};
