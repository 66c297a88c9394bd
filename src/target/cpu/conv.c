/* Direct convolution, as a matrix product whose left operand is read from the image in place
 * (implicit GEMM). */
#include "base/integer.h"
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

static void direct_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    enum { FEW_CHANNELS = 8, MANY_CHANNELS = 64 };
    fr_conv_attrs attrs = *(const fr_conv_attrs *)n->attrs;
    fr_val x = n->in[0];
    fr_ints taps = fr_conv_taps(n);
    fr_product_size size = fr_conv_size(n);
    fr_tiling tiling = tiling_of(l, fr_dtype_of(x), size);
    int64_t depth = fr_dim_value(fr_extent(n->in[1], -2)), *taps_w = &taps.at[taps.count - 1];

    /* With few channels, computing each tap's address would cost as much as its arithmetic. A
     * padded copy of the input is cheap, and makes each row of taps one contiguous run of terms. */
    if (*taps_w > 1 && attrs.groups == 1 && attrs.window.dilations.at[taps.count - 1] == 1 &&
        (depth <= MANY_CHANNELS || !fr_window_is_padded(&attrs.window)) &&
        fr_bool_knob(l, "runs", depth < FEW_CHANNELS)) {
        x = fr_materialize_padding(b, x, fr_scalar(b, fr_dtype_of(x), 0), &attrs.window);
        depth *= *taps_w;
        *taps_w = 1;
    }
    int64_t segments = fr_dim_value(size.depth) / depth;
    int64_t passes =
        fr_ceil_div_int(segments, fr_max_int(fr_pass_depth(l, tiling, size.depth) / depth, 1));

    fr_kernel k = fr_begin_product(l, b, "direct", &fr_template_conv_rows, fr_dtype_of(x));
    fr_kernel_operand(&k, "X", x);
    fr_kernel_operand(&k, "Y", pack_weights(b, n->in[1], size, tiling.width));
    fr_window_parameters(&k, "DHW", x, n->out[0], taps, &attrs.window);
    fr_kernel_int(&k, "CHANNELS", fr_dim_value(fr_extent(n->in[1], -2)) * attrs.groups);
    fr_kernel_int(&k, "DEPTH", depth);
    fr_kernel_int(&k, "SEGMENTS_PER_PASS", fr_ceil_div_int(segments, passes));
    fr_kernel_int(&k, "PADDED", fr_window_is_padded(&attrs.window));
    fr_kernel_int(&k, "HAS_DEPTH", taps.count == 3);
    fr_product_parameters(l, &k, tiling, size, true);
    fr_kernel_stream(&k, n->out[0]->type, fr_extent(n->out[0], -1));
    out[0] = fr_kernel_end(&k);
}

const fr_strategy fr_cpu_direct = {"direct", &fr_op_conv, direct_cost, direct_lower};
