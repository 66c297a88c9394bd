/* Products and lookups with coded weights. Each product's kernel chooses by the number of rows in
 * the run, so one compile serves both a prompt and the tokens after it. */
#include "base/integer.h"
#include "ops/compose.h"
#include "target/cpu/strategies.h"

double fr_coded_cost(const fr_lowering *l, const fr_node *n) {
    fr_coded w = fr_coded_operands(n);
    return fr_fits_strips(&w) ? 1 : FR_DOES_NOT_APPLY;
}

/* The left operand as [batches, rows, depth], with zeros for the padding of the strips. */
static fr_val left_operand(fr_builder *b, const fr_node *n, const fr_coded *w) {
    fr_val x = n->in[0];
    if (!n->in[4]) x = fr_with_rank(b, fr_merge_axes(b, x, 0, fr_rank(x) - 1), 3);
    fr_dim padding = fr_dim_sub(fr_int(b, fr_strip_depth(w)), fr_extent(w->codes, -1));
    return fr_pad_axis(b, x, 2, fr_int(b, 0), padding, 0);
}

static fr_product_size size_of(fr_builder *b, fr_val x, const fr_coded *w) {
    return (fr_product_size){fr_extent(x, 0), fr_extent(x, 1), fr_int(b, fr_strip_depth(w)),
                             fr_extent(w->codes, -2)};
}

/* ---- In float32. */

static void matmul_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_coded w = fr_coded_operands(n);
    fr_val x = left_operand(b, n, &w);
    if (fr_failed(b)) return;
    fr_product_size size = size_of(b, x, &w);
    fr_tiling tiling =
        fr_choose_tiling(l, FR_F32, fr_guess_rows(size.rows), fr_dim_value(size.columns), false);
    fr_kernel k = fr_kernel_begin(b, "coded_matmul", &fr_template_codes);
    fr_kernel_include(&k, &fr_template_coded_panels);
    fr_kernel_include(&k, &fr_template_matmul_rows);
    fr_kernel_include(&k, &fr_template_coded_thin);
    fr_kernel_include(&k, &fr_template_product);
    fr_located left = fr_locate(fr_with_batch_axes(b, x, &x->type.shape));
    fr_left_operand(&k, left);
    fr_batch_sizes(&k, &left.view);
    fr_add_strips(l, &k, w, n->in[4]);
    fr_kernel_define(&k, "PACKED", "0");
    fr_kernel_size(&k, "K", size.depth);
    int64_t depth = fr_segment_depth(l, tiling, size.depth);
    fr_kernel_int(&k, "DEPTH", depth);
    fr_product_parameters(l, &k, tiling, size, depth, true);
    fr_kernel_stream(&k, n->out[0]->type, size.columns);
    out[0] = fr_kernel_end(&k);
}

const fr_strategy fr_cpu_coded_matmul = {"coded_matmul", &fr_op_coded_matmul, fr_coded_cost,
                                         matmul_lower};

/* ---- With the left operand rounded to 8 bits. */

/* A block must be whole vectors on any target, and its sums exact in float32. */
static double rounded_cost(const fr_lowering *l, const fr_node *n) {
    enum { WIDEST_VECTOR = 16, MAX_BLOCK = 256 };
    fr_coded w = fr_coded_operands(n);
    if (!w.coding.may_round || !fr_has_integer_levels(w.coding.format) || !fr_fits_strips(&w))
        return FR_DOES_NOT_APPLY;
    int64_t block = fr_strip_block(&w);
    return block % WIDEST_VECTOR == 0 && block <= MAX_BLOCK ? 0 : FR_DOES_NOT_APPLY;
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

static void rounded_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_coded w = fr_coded_operands(n);
    fr_val x = left_operand(b, n, &w);
    if (fr_failed(b)) return;
    fr_product_size size = size_of(b, x, &w);
    rounded_terms terms = choose_terms(l, &w);
    const fr_node *rounded = round_blocks(b, x, &w, terms);
    fr_kernel k = fr_kernel_begin(b, "rounded_matmul", &fr_template_words);
    fr_kernel_include(&k, &fr_template_codes);
    fr_kernel_include(&k, &fr_template_rounded_product);
    fr_kernel_operand(&k, "X", fr_result(b, rounded, 0));
    fr_kernel_operand(&k, "STEPS", fr_result(b, rounded, 1));
    fr_kernel_operand(&k, "SUMS_OF_BLOCKS", fr_result(b, rounded, 2));
    fr_add_strips(l, &k, w, n->in[4]);
    fr_kernel_define(&k, "WORDS", l->target->dot.name);
    fr_kernel_define(&k, "WIDE", terms == WIDE ? "1" : "0");
    fr_kernel_size(&k, "BATCHES", size.batches);
    fr_kernel_size(&k, "M", size.rows);
    fr_kernel_size(&k, "N", size.columns);
    add_rounded_tile(l, &k, size);
    k.attrs.flops = fr_product_flops(size);
    fr_kernel_stream(&k, n->out[0]->type, size.columns);
    out[0] = fr_kernel_end(&k);
}

const fr_strategy fr_cpu_rounded_matmul = {"rounded_matmul", &fr_op_coded_matmul, rounded_cost,
                                           rounded_lower};

/* ---- Lookups. */

static void gather_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_coded w = fr_coded_operands(n);
    fr_kernel k = fr_kernel_begin(b, "coded_gather", &fr_template_codes);
    fr_kernel_include(&k, &fr_template_coded_gather);
    fr_kernel_operand(&k, "INDICES", n->in[0]);
    fr_add_strips(l, &k, w, NULL);
    fr_kernel_define(&k, "INDEX_TYPE", fr_c_type(fr_dtype_of(n->in[0])));
    fr_kernel_size(&k, "COUNT", fr_elements(b, n->in[0]));
    fr_kernel_size(&k, "N", fr_extent(w.codes, 0));
    fr_kernel_size(&k, "K", fr_extent(w.codes, 1));
    fr_kernel_result(&k, "OUTPUT", n->out[0]->type);
    out[0] = fr_kernel_end(&k);
}

const fr_strategy fr_cpu_coded_gather = {"coded_gather", &fr_op_coded_gather, fr_coded_cost,
                                         gather_lower};
