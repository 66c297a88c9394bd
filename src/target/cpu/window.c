/* Pooling, depthwise convolution, and convolution in narrow groups. All three use
 * kernels/window.c. */
#include <math.h>

#include "ops/compose.h"
#include "target/cpu/strategies.h"

/* The kernel keeps a table of pointers on the stack and unrolls a row of taps, so it needs a small
 * window of at most two axes. */
static bool fits_kernel(fr_ints taps, const fr_window *window) {
    enum { MAX_TAPS = 32, MAX_STEP = 32 };
    for (int i = 0; i < taps.count; i++)
        if (taps.at[i] > MAX_TAPS || window->strides.at[i] > MAX_STEP ||
            window->dilations.at[i] > MAX_STEP)
            return false;
    return taps.count <= 2;
}

/* The output pixels that a task computes at once. At stride 1, more pixels share more loads; but
 * those past the end of a row are wasted work. */
static int pixels_for(const fr_lowering *l, fr_dim width, int64_t stride) {
    int best = 4, max_pixels = stride > 1 ? best : l->target->registers > 16 ? 8 : 7;
    if (!fr_dim_is_const(width)) return best;
    double best_cost = INFINITY;
    for (int pixels = max_pixels; pixels > 0; pixels--) {
        double cost = ceil((double)fr_dim_value(width) / pixels) * (pixels + 2);
        if (cost >= best_cost) continue;
        best_cost = cost;
        best = pixels;
    }
    return best;
}

static void add_knobs(const fr_lowering *l, fr_kernel *k, fr_val x, fr_dim width, fr_ints taps,
                      const fr_window *window) {
    enum { MAX_UNROLLED_TAPS = 25 };
    int pixels = pixels_for(l, width, window->strides.at[taps.count - 1]);
    fr_kernel_int(k, "PIXELS",
                  fr_size_knob(l, "pixels", pixels, FR_INTS(2, 3, 4, 5, 6, 7, 8, 10),
                               fr_dim_range(width).high));
    fr_kernel_int(k, "PREFETCH",
                  fr_bool_knob(l, "prefetch",
                               fr_guess_product(x, 0, fr_rank(x)) > l->target->cache_bytes / 8));
    bool small = taps.count == 2 && taps.at[0] * taps.at[1] <= MAX_UNROLLED_TAPS;
    int rows = small ? (int)taps.at[0] : 1;
    bool unroll = l->target->defaults.unroll_depthwise_3 && k->operands.count > 1 && rows == 3 &&
                  window->strides.at[1] == 1;
    fr_add_unroll_knob(l, k, unroll ? rows : 1, FR_INTS(1, rows));
    fr_add_spread_knob(l, k, k->attrs.flops);
}

static fr_val end_window_kernel(const fr_lowering *l, fr_kernel *k, fr_val x, fr_val y,
                                fr_ints taps, const fr_window *window) {
    fr_window_parameters(k, "HW", x, y, taps, window);
    fr_kernel_size(k, "IMAGES", fr_extent(y, 0));
    fr_kernel_size(k, "CHANNELS", fr_extent(y, -1));
    k->attrs.flops = fr_elements(k->b, y);
    if (k->operands.count > 1)
        k->attrs.flops =
            fr_dim_mul(k->attrs.flops, fr_dim_muli(fr_extent(k->operands.at[1], -2), 2));
    for (int i = 0; i < taps.count; i++) k->attrs.flops = fr_dim_muli(k->attrs.flops, taps.at[i]);
    add_knobs(l, k, x, fr_extent(y, -2), taps, window);
    fr_kernel_stream(k, y->type, fr_extent(y, -1));
    return fr_kernel_end(k);
}

static bool is_grouped(const fr_node *conv) {
    const fr_conv_attrs *attrs = conv->attrs;
    return attrs->groups > 1 && fits_kernel(fr_conv_taps(conv), &attrs->window);
}

bool fr_is_depthwise(const fr_node *conv) {
    return is_grouped(conv) && fr_dim_is(fr_extent(conv->in[1], -2), 1);
}

/* Whether each group has fewer channels than a vector has lanes, and as many outputs as inputs. In
 * the direct kernel, such groups would leave most lanes idle. */
static bool has_narrow_groups(const fr_lowering *l, const fr_node *conv) {
    int64_t group_inputs = fr_dim_value(fr_extent(conv->in[1], -2));
    int groups = ((const fr_conv_attrs *)conv->attrs)->groups;
    return is_grouped(conv) && group_inputs > 0 && group_inputs < l->target->lanes &&
           l->target->lanes % group_inputs == 0 &&
           fr_dim_is(fr_extent(conv->in[1], -1), group_inputs * groups);
}

static double depthwise_cost(const fr_lowering *l, const fr_node *n) {
    fr_val w = n->in[1], y = n->out[0];
    if (fr_dtype_of(y) != FR_F32 || !(fr_is_depthwise(n) || has_narrow_groups(l, n)))
        return FR_DOES_NOT_APPLY;
    int64_t outputs = fr_dim_value(fr_extent(w, -1));
    return 0.75 * ceil((double)outputs / l->target->lanes) *
           (double)fr_guess_product(y, 0, fr_rank(y) - 1) *
           (double)fr_guess_product(w, 0, fr_rank(w) - 1);
}

static void depthwise_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_conv_attrs *attrs = n->attrs;
    int64_t group_inputs = fr_dim_value(fr_extent(n->in[1], -2));
    fr_dim multiplier = fr_dim_divi(fr_extent(n->in[1], -1), attrs->groups * group_inputs);
    fr_val x = fr_repeat_each(b, n->in[0], fr_rank(n->in[0]) - 1, multiplier);
    fr_kernel k = fr_kernel_begin(b, "depthwise", &fr_template_window);
    fr_kernel_operand(&k, "INPUT", x);
    fr_kernel_operand(&k, "WEIGHTS", n->in[1]);
    fr_kernel_int(&k, "GROUP_INPUTS", group_inputs);
    fr_kernel_float(&k, "FILL", 0);
    fr_kernel_macro(&k, "STEP", "(total, x, weight)", "fr_fma(x, weight, total)");
    out[0] = end_window_kernel(l, &k, x, n->out[0], fr_conv_taps(n), &attrs->window);
}

const fr_strategy fr_cpu_depthwise = {"depthwise", &fr_op_conv, depthwise_cost, depthwise_lower};

static double pool_cost(const fr_lowering *l, const fr_node *n) {
    const fr_pool_attrs *attrs = n->attrs;
    return fr_dtype_of(n->out[0]) == FR_F32 && fits_kernel(attrs->taps, &attrs->window)
               ? 0
               : FR_DOES_NOT_APPLY;
}

static void pool_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_pool_attrs *attrs = n->attrs;
    fr_kernel k = fr_kernel_begin(b, "pool", &fr_template_window);
    fr_kernel_operand(&k, "INPUT", n->in[0]);
    fr_kernel_int(&k, "GROUP_INPUTS", 1);
    fr_kernel_float(&k, "FILL", attrs->kind == FR_MAX ? -INFINITY : 0);
    fr_kernel_macro(&k, "STEP", "(total, x, weight)",
                    attrs->kind == FR_MAX ? "fr_max(total, x)" : "(total + x)");
    out[0] = end_window_kernel(l, &k, n->in[0], n->out[0], attrs->taps, &attrs->window);
}

const fr_strategy fr_cpu_pool = {"pool", &fr_op_pool, pool_cost, pool_lower};
