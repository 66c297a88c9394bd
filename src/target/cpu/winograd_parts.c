/* The strategy `winograd_parts`, for the long and dilated filters of audio networks, which no form
 * of Winograd's takes whole. At dilation d, a signal folded into rows of d pixels has its taps in
 * one column, undilated. A long filter is the sum of short ones, over shifted rows.
 *
 *   conv x[n, length, c], w[11] dilation=3   =>   conv rows[n, q + 5, 3, c], w[0:6]
 *                                                 + conv (the same, 6 rows on), w[6:11] */
#include "base/integer.h"
#include "ops/compose.h"
#include "strategy/choose.h"
#include "target/common/winograd.h"
#include "target/cpu/strategies.h"

enum { MAX_WHOLE_TAPS = 7, MAX_PART_TAPS = 6, MAX_PARTS = 3 };

/* Pads and folds x into [n, rows, dilation, channels]. */
static fr_val fold(fr_builder *b, fr_val x, fr_dim before, fr_dim rows, int64_t dilation) {
    fr_dim after = fr_dim_sub(fr_dim_muli(rows, dilation), fr_dim_add(before, fr_extent(x, 1)));
    x = fr_pad_axis(b, x, 1, before, after, 0);
    return fr_reshape(b, x, FR_SHAPE(fr_extent(x, 0), rows, fr_int(b, dilation), fr_extent(x, 2)));
}

/* Lowered now, since in a later round the convolution would have lost its place in the model. */
static fr_val convolve_columns(const fr_lowering *l, fr_builder *b, fr_val x, fr_val w) {
    fr_shape none = FR_SHAPE(fr_int(b, 0), fr_int(b, 0));
    fr_conv_attrs attrs = {{FR_INTS(1, 1), FR_INTS(1, 1), none, none}, 1};
    fr_val y = fr_conv(b, x, fr_unsqueeze(b, w, FR_AXIS(1)), attrs);
    fr_lowering untuned = fr_without_knobs(l);
    return fr_failed(b) ? y : fr_lower_with(&untuned, b, fr_choose_strategy(&untuned, y->node), y);
}

static void lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_window *window = &((const fr_conv_attrs *)n->attrs)->window;
    int64_t taps = fr_conv_taps(n).at[0], dilation = window->dilations.at[0];
    int64_t parts = taps <= MAX_WHOLE_TAPS ? 1 : fr_ceil_div_int(taps, MAX_PART_TAPS);
    fr_dim length = fr_extent(n->out[0], 1), rows = fr_dim_ceil_divi(length, dilation);
    fr_val x = fold(b, n->in[0], window->before.at[0], fr_dim_addi(rows, taps - 1), dilation);
    fr_val sum = b->placeholder;
    for (int64_t part = 0; part < parts; part++) {
        int64_t first = taps * part / parts, count = taps * (part + 1) / parts - first;
        fr_val y = convolve_columns(
            l, b, fr_narrow(b, x, 1, fr_int(b, first), fr_dim_addi(rows, count - 1)),
            fr_narrow(b, n->in[1], 0, fr_int(b, first), fr_int(b, count)));
        sum = part == 0 ? y : fr_add(b, sum, y);
    }
    out[0] = fr_narrow(b, fr_merge_axes(b, sum, 1, 3), 1, fr_int(b, 0), length);
}

/* With few channels or few rows, the transforms and the padding cost what the products save. */
static double cost(const fr_lowering *l, const fr_node *n) {
    enum { MIN_CHANNELS = 64, MIN_ROWS = 32 };
    const fr_conv_attrs *attrs = n->attrs;
    fr_val w = n->in[1];
    double direct_cost = fr_cpu_direct.cost(l, n);
    if (fr_rank(w) != 3 || direct_cost < 0 || attrs->groups != 1 || !w->constant ||
        attrs->window.strides.at[0] != 1 || !l->precision.allows_transforms || l->risks.counts)
        return FR_DOES_NOT_APPLY;
    int64_t taps = fr_conv_taps(n).at[0], dilation = attrs->window.dilations.at[0];
    if (taps < 3 || (taps <= MAX_WHOLE_TAPS && dilation == 1) ||
        taps > (int64_t)MAX_PARTS * MAX_PART_TAPS ||
        fr_min_int(fr_dim_value(fr_extent(w, 1)), fr_dim_value(fr_extent(w, 2))) < MIN_CHANNELS)
        return FR_DOES_NOT_APPLY;
    fr_winograd_form largest = {.taps = {MAX_PART_TAPS, 1}, .phases = {1, 1}, .planes = 8};
    bool has_form = taps == 3 || (!l->risks.raw_input && fr_winograd_is_accurate(l, &largest));
    bool has_rows = fr_dim_guess(fr_extent(n->out[0], 1)) / dilation >= MIN_ROWS;
    return direct_cost * (has_form && has_rows ? 0.75 : 1.25);
}

const fr_strategy fr_cpu_winograd_parts = {"winograd_parts", &fr_op_conv, cost, lower,
                                           .is_unlisted = true};
