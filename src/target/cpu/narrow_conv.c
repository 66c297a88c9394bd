/* The strategy `narrow`. A convolution with very few output channels would leave most vector lanes
 * idle. So several neighbouring output pixels are computed as the channels of one pixel, by a wider
 * filter at a longer stride. */
#include <math.h>

#include "ops/compose.h"
#include "ops/control.h"
#include "target/cpu/strategies.h"

static int64_t pixels_at_once(const fr_lowering *l, const fr_node *n) {
    int64_t outputs = fr_dim_value(fr_extent(n->in[1], -1));
    return outputs > 0 ? l->target->lanes / outputs : 0;
}

/* The wider filter multiplies neighbouring pixels by zero, which spreads a NaN or an infinity as
 * Winograd's tiles do. So the precision policy governs both. */
static double cost(const fr_lowering *l, const fr_node *n) {
    const fr_conv_attrs *attrs = n->attrs;
    fr_ints taps = fr_conv_taps(n);
    int last = taps.count - 1;
    int64_t pixels = pixels_at_once(l, n);
    double direct_cost = fr_cpu_direct.cost(l, n);
    if (!l->precision.allows_transforms || direct_cost < 0 || pixels < 2 || attrs->groups != 1 ||
        !n->in[1]->constant || attrs->window.strides.at[last] != 1 ||
        attrs->window.dilations.at[last] != 1 ||
        fr_dim_guess(fr_extent(n->out[0], -2)) < 2 * pixels)
        return FR_DOES_NOT_APPLY;
    return 1.1 * direct_cost * (double)(taps.at[last] + pixels - 1) /
           (double)(taps.at[last] * pixels);
}

/* One copy of the filter for each pixel, shifted along the width and padded with zeros, joined
 * along the output channels. */
static fr_val widen_filter(fr_builder *b, fr_val w, int64_t pixels) {
    fr_val *shifted = FR_NEW(b->arena, fr_val, pixels);
    for (int i = 0; i < pixels; i++)
        shifted[i] = FR_PACKING(
            b, fr_pad_axis(b, w, fr_rank(w) - 3, fr_int(b, i), fr_int(b, pixels - 1 - i), 0));
    return fr_concat(b, (int)pixels, shifted, fr_rank(w) - 1);
}

static fr_val widened(const fr_lowering *l, fr_builder *b, const fr_node *n) {
    fr_conv_attrs attrs = *(const fr_conv_attrs *)n->attrs;
    fr_shape padded = n->out[0]->type.shape;
    int width_axis = padded.rank - 2;
    int64_t pixels = pixels_at_once(l, n);
    pixels *= fr_knob_between(l, "widening", 1, 1, 3);
    fr_dim width = padded.at[width_axis], *after = &attrs.window.after.at[width_axis - 1];
    padded.at[width_axis] = fr_dim_muli(fr_dim_ceil_divi(width, pixels), pixels);
    *after = fr_dim_add(*after, fr_dim_sub(padded.at[width_axis], width));
    attrs.window.strides.at[width_axis - 1] = pixels;
    fr_val y = fr_conv(b, n->in[0], widen_filter(b, n->in[1], pixels), attrs);
    /* Lower the new convolution now. In a later round it would have no `convs_after`, and Winograd
     * could take it regardless of its depth in the model. */
    y = fr_lower_with(l, b, &fr_cpu_direct, y);
    return fr_narrow(b, fr_reshape(b, y, padded), width_axis, fr_int(b, 0), width);
}

/* The knobs are the widened convolution's, so this one takes the defaults. */
static fr_val plain(const fr_lowering *l, fr_builder *b, const fr_node *n) {
    fr_lowering untuned = fr_without_knobs(l);
    return fr_lower_with(&untuned, b, &fr_cpu_direct, n->out[0]);
}

static fr_val is_all_finite(fr_builder *b, fr_val x) {
    fr_val sum = fr_reshape(b, fr_reduce(b, FR_SUM, fr_flattened(b, x), FR_AXIS(0)), (fr_shape){0});
    return fr_lt(b, fr_unary(b, &fr_op_abs, sum), fr_scalar_like(b, x, INFINITY));
}

/* A raw input may mark missing data with NaN, so it is checked first. */
static void lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    if (!l->risks.raw_input) {
        out[0] = widened(l, b, n);
        return;
    }
    fr_val finite = is_all_finite(b, n->in[0]);
    fr_block *arms[2];
    for (int k = 0; k < 2; k++) {
        arms[k] = fr_open_block(b);
        fr_yield(b,
                 fr_reshape(b, k == 0 ? widened(l, b, n) : plain(l, b, n), n->out[0]->type.shape));
        fr_close_block(b);
    }
    out[0] = fr_result(b, fr_branch(b, finite, arms[0], arms[1]), 0);
}

const fr_strategy fr_cpu_narrow = {"narrow", &fr_op_conv, cost, lower};
