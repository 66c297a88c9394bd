/* Direct convolution, as a matrix product whose left operand is read from the image in place
 * (implicit GEMM). */
#include "base/integer.h"
#include "ops/eval/walk.h"
#include "ops/view.h"
#include "target/cpu/strategies.h"

const fr_strategy fr_cpu_pointwise = {"pointwise", &fr_op_conv, fr_pointwise_cost,
                                      fr_pointwise_lower};

static fr_tiling tiling_of(const fr_lowering *l, fr_dtype dtype, fr_product_size size) {
    return fr_choose_tiling(l, dtype, fr_guess_rows(size.rows), fr_dim_value(size.columns), true);
}

static double direct_cost(const fr_lowering *l, const fr_node *n) {
    fr_val w = n->in[1], y = n->out[0];
    int64_t weights = fr_static_elements(&w->type.shape);
    if (fr_dtype_of(y) != FR_F32 || fr_rank(y) > 5 || weights == 0 || fr_pointwise_cost(l, n) >= 0)
        return FR_DOES_NOT_APPLY;
    fr_product_size size = fr_conv_size(n);
    double term =
        fr_tile_cycles(l, tiling_of(l, FR_F32, size), fr_guess_product(y, 0, fr_rank(y) - 1),
                       fr_dim_value(size.columns));
    double terms =
        (double)fr_dim_value(size.depth) + (double)fr_guess_product(w, 0, fr_rank(w) - 2);
    return fr_overlapped_cycles(l, term * terms * (double)fr_dim_value(size.batches),
                                (double)weights * sizeof(float));
}

/* Packs weights of [taps..., channels, outputs] into [groups, panels, terms, width]. */
static fr_val pack_weights(fr_builder *b, fr_val w, fr_product_size size, int width) {
    w = fr_reshape(b, w, FR_SHAPE(size.depth, size.batches, size.columns));
    return fr_pack_panels(b, fr_move_axis(b, w, 1, 0), width);
}

/* A direct convolution but for its weights. */
typedef struct geometry {
    fr_val x, y;
    fr_ints taps;
    fr_conv_attrs attrs;
    fr_product_size size;
    fr_tiling tiling;
    int64_t channels, depth; /* the input's, and the terms of a segment */
} geometry;

/* With few channels, computing each tap's address would cost as much as its arithmetic. A padded
 * copy of the input is cheap, and makes each row of taps one contiguous run of terms. */
static void choose_segments(const fr_lowering *l, fr_builder *b, geometry *g) {
    enum { FEW_CHANNELS = 8, MANY_CHANNELS = 64 };
    fr_window *window = &g->attrs.window;
    int last = g->taps.count - 1;
    g->depth = g->channels / g->attrs.groups;
    if (g->taps.at[last] == 1 || g->attrs.groups > 1 || window->dilations.at[last] > 1 ||
        (g->depth > MANY_CHANNELS && fr_window_is_padded(window)) ||
        !fr_bool_knob(l, "runs", g->depth < FEW_CHANNELS))
        return;
    g->x = fr_materialize_padding(b, g->x, fr_scalar(b, fr_dtype_of(g->x), 0), window);
    g->depth *= g->taps.at[last];
    g->taps.at[last] = 1;
}

void fr_conv_rows_parameters(fr_kernel *k, fr_val x, fr_val y, fr_ints taps,
                             const fr_window *window, int64_t channels, int64_t depth) {
    fr_window_parameters(k, "DHW", x, y, taps, window);
    fr_kernel_int(k, "CHANNELS", channels);
    fr_kernel_int(k, "DEPTH", depth);
    fr_kernel_int(k, "MAX_DEPTH", depth);
    fr_kernel_int(k, "PADDED", fr_window_is_padded(window));
    fr_kernel_int(k, "HAS_DEPTH", taps.count == 3);
}

static fr_val end_direct(const fr_lowering *l, fr_kernel *k, const geometry *g) {
    int64_t segments = fr_dim_value(g->size.depth) / g->depth;
    int64_t per_pass = fr_max_int(fr_pass_depth(l, g->tiling, g->size.depth) / g->depth, 1);
    fr_conv_rows_parameters(k, g->x, g->y, g->taps, &g->attrs.window, g->channels, g->depth);
    fr_kernel_int(k, "SEGMENTS_PER_PASS",
                  fr_ceil_div_int(segments, fr_ceil_div_int(segments, per_pass)));
    fr_product_parameters(l, k, g->tiling, g->size, g->depth, true);
    fr_kernel_stream(k, g->y->type, fr_extent(g->y, -1));
    return fr_kernel_end(k);
}

static void direct_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    geometry g = {n->in[0], n->out[0], fr_conv_taps(n), *(const fr_conv_attrs *)n->attrs,
                  fr_conv_size(n)};
    g.tiling = tiling_of(l, fr_dtype_of(g.x), g.size);
    g.channels = fr_dim_value(fr_extent(n->in[1], -2)) * g.attrs.groups;
    choose_segments(l, b, &g);
    fr_kernel k = fr_begin_product(l, b, "direct", &fr_template_conv_rows, fr_dtype_of(g.x));
    fr_kernel_operand(&k, "X", g.x);
    fr_kernel_operand(&k, "Y", pack_weights(b, n->in[1], g.size, g.tiling.width));
    fr_kernel_define(&k, "PACKED", "1");
    fr_open_product(&k, g.size, g.depth, "SEGMENTS_PER_PASS " FR_CONV_ROWS_SIZES);
    out[0] = end_direct(l, &k, &g);
}

const fr_strategy fr_cpu_direct = {"direct", &fr_op_conv, direct_cost, direct_lower};

static double coded_cost(const fr_lowering *l, const fr_node *n) {
    return fr_rank(n->out[0]) > 5 ? FR_DOES_NOT_APPLY : fr_coded_cost(l, n);
}

static void coded_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_coded_conv_attrs *attrs = n->attrs;
    fr_coded w = fr_coded_operands(n);
    geometry g = {n->in[0], n->out[0], attrs->taps, {attrs->window, 1}, fr_coded_conv_size(b, n)};
    g.tiling = tiling_of(l, FR_F32, g.size);
    g.channels = fr_dim_value(g.size.depth) / fr_ints_product(&g.taps, 0, g.taps.count);
    choose_segments(l, b, &g);
    fr_kernel k = fr_kernel_begin(b, "coded_conv", &fr_template_codes);
    fr_kernel_include(&k, &fr_template_coded_panels);
    fr_kernel_include(&k, &fr_template_conv_rows);
    fr_kernel_include(&k, &fr_template_product);
    fr_kernel_operand(&k, "X", g.x);
    fr_add_strips(l, &k, w, NULL);
    fr_kernel_define(&k, "PACKED", "0");
    out[0] = end_direct(l, &k, &g);
}

const fr_strategy fr_cpu_coded_conv = {"coded_conv", &fr_op_coded_conv, coded_cost, coded_lower};
