/* Pooling, depthwise convolution, and convolution in narrow groups. All three use
 * kernels/window.c, and pooling may use kernels/plane_pool.c instead. */
#include <math.h>

#include "ops/compose.h"
#include "target/cpu/strategies.h"

/* The kernel keeps a table of pointers on the stack, with up to ten for each tap. */
static bool fits_kernel(fr_ints taps, const fr_window *window) {
    enum { MAX_TAPS = 1024, MAX_STEP = 1 << 20 };
    double total = 1;
    for (int i = 0; i < taps.count; i++) {
        if (window->strides.at[i] > MAX_STEP || window->dilations.at[i] > MAX_STEP) return false;
        total *= (double)taps.at[i];
    }
    return taps.count <= 3 && total <= MAX_TAPS;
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

/* The rows of the result in a task. At a stride they share too little to pay for the many streams
 * from memory. Each adds a row to the table on the stack, so that must be short. */
static int band_for(const fr_lowering *l, fr_val y, fr_ints taps, const fr_window *window) {
    enum { MAX_TAPS_ACROSS = 16 };
    if (taps.count != 2 || window->dilations.at[0] > 1 || window->strides.at[0] > 1 ||
        taps.at[0] == 1 || taps.at[1] > MAX_TAPS_ACROSS || l->target->saves_memory)
        return 1;
    return fr_size_knob(l, "band", 7, FR_INTS(1, 4, 14), fr_dim_range(fr_extent(y, 1)).high);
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
                               fr_guess_product(x, 0, fr_rank(x)) > l->target->cache_bytes / 4));
    bool small = taps.count == 2 && taps.at[0] * taps.at[1] <= MAX_UNROLLED_TAPS;
    int rows = small ? (int)taps.at[0] : 1;
    bool unroll = l->target->defaults.unroll_depthwise_3 && k->operands.count > 1 && rows == 3 &&
                  window->strides.at[1] == 1;
    fr_add_unroll_knob(l, k, unroll ? rows : 1, FR_INTS(1, rows));
    fr_add_spread_knob(l, k, k->attrs.flops);
}

/* Reading the sizes at run time costs a few percent of the taps' time, which only a heavy epilogue
 * hides. */
static void open_sizes(const fr_lowering *l, fr_kernel *k, fr_dim channels) {
    if (!fr_dim_is_const(channels) || fr_dim_value(channels) % l->target->lanes != 0) return;
    k->attrs.closed_if_light = true;
    fr_kernel_open(k, "IMAGES CHANNELS IN_H IN_W OUT_H OUT_W");
}

static fr_val end_window_kernel(const fr_lowering *l, fr_kernel *k, fr_val x, fr_val y,
                                fr_ints taps, const fr_window *window, int64_t flops_per_tap) {
    fr_window_parameters(k, "DHW", x, y, taps, window);
    fr_kernel_size(k, "IMAGES", fr_extent(y, 0));
    fr_kernel_size(k, "CHANNELS", fr_extent(y, -1));
    k->attrs.flops = fr_dim_muli(fr_elements(k->b, y), flops_per_tap);
    for (int i = 0; i < taps.count; i++) k->attrs.flops = fr_dim_muli(k->attrs.flops, taps.at[i]);
    fr_kernel_int(k, "BAND", band_for(l, y, taps, window));
    fr_kernel_int(k, "SKIPS_PADDING", taps.count == 2 && fr_dim_guess(window->before.at[0]) > 1);
    add_knobs(l, k, x, fr_extent(y, -2), taps, window);
    open_sizes(l, k, fr_extent(y, -1));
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

/* Whether a vector holds whole groups, each with as many outputs as inputs. The direct kernel would
 * leave lanes idle, or find a tap's address for every few terms. */
static bool has_narrow_groups(const fr_lowering *l, const fr_node *conv) {
    int64_t group_inputs = fr_dim_value(fr_extent(conv->in[1], -2));
    int groups = ((const fr_conv_attrs *)conv->attrs)->groups;
    return is_grouped(conv) && group_inputs > 0 && l->target->lanes % group_inputs == 0 &&
           fr_dim_is(fr_extent(conv->in[1], -1), group_inputs * groups);
}

static double depthwise_cost(const fr_lowering *l, const fr_node *n) {
    fr_val w = n->in[1], y = n->out[0];
    if (fr_dtype_of(y) != FR_F32 || !(fr_is_depthwise(n) || has_narrow_groups(l, n)))
        return FR_DOES_NOT_APPLY;
    int64_t outputs = fr_dim_value(fr_extent(w, -1));
    double cycles = fr_dim_is(fr_extent(w, -2), l->target->lanes) ? 0.55 : 0.75;
    return cycles * ceil((double)outputs / l->target->lanes) *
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
    fr_kernel_operand(
        &k, "WEIGHTS",
        fr_pack_panels(b, fr_merge_axes(b, n->in[1], 0, fr_rank(n->in[1]) - 1), l->target->lanes));
    fr_kernel_int(&k, "GROUP_INPUTS", group_inputs);
    fr_kernel_float(&k, "FILL", 0);
    fr_kernel_macro(&k, "STEP", "(total, x, weight)", "fr_fma(x, weight, total)");
    out[0] =
        end_window_kernel(l, &k, x, n->out[0], fr_conv_taps(n), &attrs->window, 2 * group_inputs);
}

const fr_strategy fr_cpu_depthwise = {"depthwise", &fr_op_conv, depthwise_cost, depthwise_lower};

static double pool_cost(const fr_lowering *l, const fr_node *n) {
    const fr_pool_attrs *attrs = n->attrs;
    return fr_dtype_of(n->out[0]) == FR_F32 && fits_kernel(attrs->taps, &attrs->window)
               ? 1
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
    out[0] = end_window_kernel(l, &k, n->in[0], n->out[0], attrs->taps, &attrs->window, 1);
}

const fr_strategy fr_cpu_pool = {"pool", &fr_op_pool, pool_cost, pool_lower};

/* Whether the lanes should hold the taps of one window, rather than neighbouring windows. */
static bool pools_by_taps(const fr_node *n) {
    enum { MANY_TAPS = 8, FAR_APART = 4 };
    const fr_pool_attrs *attrs = n->attrs;
    int last = attrs->taps.count - 1;
    return attrs->window.dilations.at[last] == 1 && attrs->taps.at[last] >= MANY_TAPS &&
           (attrs->window.strides.at[last] >= FAR_APART ||
            fr_dim_range(fr_extent(n->out[0], -2)).high < FAR_APART);
}

bool fr_lies_in_planes(fr_val x) {
    fr_view view = fr_locate(x).view;
    return fr_dim_is(view.strides.at[view.strides.rank - 2], 1);
}

/* Planes win if the input lies that way already, or if its channels would leave most lanes idle. */
/* Whether a row may fill a vector. Where its length is open, many channels suggest a short one. */
static bool has_long_rows(const fr_lowering *l, fr_val x) {
    enum { MANY_CHANNELS = 256 };
    fr_dim width = fr_extent(x, -2);
    return fr_dim_range(width).high >= l->target->lanes &&
           (fr_dim_range(width).low >= l->target->lanes ||
            fr_dim_range(fr_extent(x, -1)).low < MANY_CHANNELS);
}

static double plane_pool_cost(const fr_lowering *l, const fr_node *n) {
    enum { MAX_ROWS = 1024, MAX_STEP = 1 << 20 };
    const fr_pool_attrs *attrs = n->attrs;
    fr_val x = n->in[0];
    int last = attrs->taps.count - 1, lanes = l->target->lanes;
    if (fr_dtype_of(x) != FR_F32 || last > 2 || !has_long_rows(l, x)) return FR_DOES_NOT_APPLY;
    double rows = 1;
    for (int i = 0; i <= last; i++) {
        if (attrs->taps.at[i] > MAX_STEP || attrs->window.strides.at[i] > MAX_STEP ||
            attrs->window.dilations.at[i] > MAX_STEP)
            return FR_DOES_NOT_APPLY;
        if (i < last) rows *= (double)attrs->taps.at[i];
    }
    bool few_channels = fr_dim_range(fr_extent(x, -1)).high <= lanes / 4;
    return rows <= MAX_ROWS && (few_channels || fr_lies_in_planes(x)) ? 0 : FR_DOES_NOT_APPLY;
}

static void plane_pool_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_pool_attrs *attrs = n->attrs;
    fr_val x = n->in[0], y = n->out[0];
    fr_kernel k = fr_kernel_begin(b, "plane_pool", &fr_template_plane_pool);
    fr_kernel_operand(&k, "INPUT", fr_channels_first(b, x));
    fr_kernel_size(&k, "PLANES", fr_dim_mul(fr_extent(y, 0), fr_extent(y, -1)));
    fr_window_parameters(&k, "DHW", x, y, attrs->taps, &attrs->window);
    fr_kernel_int(&k, "BY_TAPS", pools_by_taps(n));
    fr_kernel_float(&k, "FILL", attrs->kind == FR_MAX ? -INFINITY : 0);
    fr_kernel_define(&k, "COMBINE", attrs->kind == FR_MAX ? "fr_max" : "fr_sum");
    fr_kernel_define(&k, "COMBINE_LANES", attrs->kind == FR_MAX ? "fr_lane_max" : "fr_lane_sum");
    k.attrs.flops = fr_elements(b, y);
    for (int i = 0; i < attrs->taps.count; i++)
        k.attrs.flops = fr_dim_muli(k.attrs.flops, attrs->taps.at[i]);
    fr_kernel_stream(&k, fr_in_planes(y->type), fr_extent(y, -2));
    out[0] = fr_channels_last(b, fr_kernel_end(&k));
}

const fr_strategy fr_cpu_plane_pool = {"plane_pool", &fr_op_pool, plane_pool_cost, plane_pool_lower,
                                       .is_unlisted = true};
