/* Products and lookups with coded weights. Each product's kernel chooses by the number of rows in
 * the run, so one compile serves both a prompt and the tokens after it. */
#include "ops/compose.h"
#include "target/cpu/strategies.h"

double fr_coded_cost(const fr_lowering *l, const fr_node *n) {
    fr_coded w = fr_coded_operands(n);
    return fr_fits_strips(&w) ? 1 : FR_DOES_NOT_APPLY;
}

fr_val fr_coded_left_operand(fr_builder *b, const fr_node *n, const fr_coded *w) {
    fr_val x = n->in[0];
    if (!n->in[4]) x = fr_with_rank(b, fr_merge_axes(b, x, 0, fr_rank(x) - 1), 3);
    fr_dim padding = fr_dim_sub(fr_int(b, fr_strip_depth(w)), fr_extent(w->codes, -1));
    return fr_pad_axis(b, x, 2, fr_int(b, 0), padding, 0);
}

fr_product_size fr_coded_size(fr_builder *b, fr_val x, const fr_coded *w) {
    return (fr_product_size){fr_extent(x, 0), fr_extent(x, 1), fr_int(b, fr_strip_depth(w)),
                             fr_extent(w->codes, -2)};
}

fr_product_size fr_coded_conv_size(fr_builder *b, const fr_node *n) {
    fr_val y = n->out[0], codes = fr_coded_operands(n).codes;
    return (fr_product_size){fr_int(b, 1),
                             fr_shape_product(b->algebra, &y->type.shape, 0, fr_rank(y) - 1),
                             fr_extent(codes, 1), fr_extent(codes, 0)};
}

/* ---- Products, in float32. */

static void matmul_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    fr_coded w = fr_coded_operands(n);
    fr_val x = fr_coded_left_operand(b, n, &w);
    if (fr_failed(b)) return;
    fr_product_size size = fr_coded_size(b, x, &w);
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
