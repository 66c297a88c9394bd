#include "oplib/pooling.h"

#include "base/integer.h"
#include "ops/compose.h"

static fr_dim padded_size(fr_val x, const fr_window *window, int i) {
    return fr_dim_add(fr_extent(x, i + 2), fr_dim_add(window->before.at[i], window->after.at[i]));
}

/* How far `admits_small` lets the first window reach beyond the padding. */
static int64_t tolerance(const fr_pooling *p, int i) {
    int64_t span = fr_window_extent(p->taps.at[i], p->window.dilations.at[i]);
    return p->admits_small && !p->ceil_mode ? fr_min_int(p->window.strides.at[i], span) - 1 : 0;
}

/* How far it does reach. In this form the padded size becomes max(size, span), which stays short
 * through a series of pools. */
static fr_dim shortfall(fr_val x, const fr_pooling *p, int i) {
    fr_dim padded = fr_dim_refresh(padded_size(x, &p->window, i));
    int64_t span = fr_window_extent(p->taps.at[i], p->window.dilations.at[i]);
    return fr_dim_sub(fr_dim_maxi(padded, span), padded);
}

/* Expresses `ceil_mode` as extra padding at the end. The overhang is less than a stride, and a
 * window starts within the image exactly when less than its span lies beyond the image. So the
 * padding can be a constant even where the image's size is symbolic. */
static fr_window with_overhang(fr_val x, const fr_pooling *p) {
    fr_window window = p->window;
    for (int i = 0; i < p->taps.count; i++)
        if (tolerance(p, i))
            window.after.at[i] = fr_dim_add(window.after.at[i], shortfall(x, p, i));
    for (int i = 0; p->ceil_mode && i < p->taps.count; i++) {
        int64_t stride = window.strides.at[i],
                span = fr_window_extent(p->taps.at[i], window.dilations.at[i]);
        fr_dim after = fr_dim_mini(fr_dim_addi(window.after.at[i], stride - 1), span - 1);
        fr_dim padded = fr_dim_add(fr_extent(x, i + 2), fr_dim_add(window.before.at[i], after));
        fr_dim slack = fr_dim_addi(padded, -span);
        fr_dim unused = fr_dim_sub(slack, fr_dim_muli(fr_dim_divi(slack, stride), stride));
        if (fr_dim_is_const(unused)) after = fr_dim_sub(after, unused);
        window.after.at[i] = fr_dim_max(after, window.after.at[i]);
    }
    return window;
}

static bool expect_pooling(fr_builder *b, fr_val x, const fr_pooling *p) {
    if (!fr_expect_image(b, x) || !fr_expect_window(b, fr_rank(x) - 2, p->taps, &p->window))
        return false;
    for (int i = 0; i < p->taps.count; i++) {
        fr_dim padded = padded_size(x, &p->window, i);
        int64_t span = fr_window_extent(p->taps.at[i], p->window.dilations.at[i]);
        if (tolerance(p, i))
            fr_require(b, fr_dim_gei(padded, span - tolerance(p, i)),
                       "a window of {} does not fit in a padded size of {}",
                       FR_SHAPE(fr_int(b, span), padded));
    }
    return !fr_failed(b);
}

/* Pools a channels-first image. The result is channels-last. */
static fr_val pool(fr_builder *b, fr_val x, const fr_pooling *p, fr_reduction kind) {
    return fr_pool(b, fr_channels_last(b, x), (fr_pool_attrs){with_overhang(x, p), p->taps, kind});
}

fr_val fr_max_pool(fr_builder *b, fr_val x, fr_pooling p) {
    if (!expect_pooling(b, x, &p)) return b->placeholder;
    return fr_channels_first(b, pool(b, x, &p, FR_MAX));
}

fr_val fr_sum_pool(fr_builder *b, fr_val x, fr_pooling p) {
    if (!expect_pooling(b, x, &p)) return b->placeholder;
    return fr_channels_first(b, pool(b, x, &p, FR_SUM));
}

/* The channels-last shape of one channel of one image of x. */
static fr_shape plane_shape(fr_builder *b, fr_val x) {
    fr_shape shape = {.rank = fr_rank(x)};
    shape.at[0] = shape.at[shape.rank - 1] = fr_int(b, 1);
    for (int axis = 2; axis < shape.rank; axis++) shape.at[axis - 1] = fr_extent(x, axis);
    return shape;
}

fr_val fr_max_pool_positions(fr_builder *b, fr_val x, fr_pooling p) {
    if (!expect_pooling(b, x, &p)) return b->placeholder;
    fr_window window = with_overhang(x, &p);
    fr_axes taps = fr_axis_range(1 + p.taps.count, 1 + 2 * p.taps.count);
    fr_shape plane = plane_shape(b, x);
    fr_val nowhere = fr_scalar_int(b, FR_I64, INT64_MAX);
    fr_val positions = fr_reshape(b, fr_iota(b, fr_shape_elements(b->algebra, &plane)), plane);
    positions = fr_windows(b, positions, nowhere, p.taps, &window);
    fr_val values = fr_windows(b, fr_channels_last(b, x), fr_scalar_like(b, x, 0), p.taps, &window);
    fr_val best = fr_eq(b, values, fr_unsqueeze(b, pool(b, x, &p, FR_MAX), taps));
    if (fr_is_float(fr_dtype_of(x))) best = fr_or(b, best, fr_not(b, fr_eq(b, values, values)));
    fr_val first = fr_reduce(b, FR_MIN, fr_select(b, best, positions, nowhere), taps);
    return fr_channels_first(b, fr_squeeze(b, first, taps));
}

/* The divisor for each window of an average pool, found by sum-pooling a plane of ones. */
static fr_val window_sizes(fr_builder *b, fr_val x, const fr_pooling *p, bool count_padding) {
    fr_window uncounted = with_overhang(x, p);
    fr_shape plane = plane_shape(b, x);
    bool uniform = true;
    double taps = 1;
    for (int i = 0; i < p->taps.count; i++) {
        if (count_padding) {
            fr_dim padding = fr_dim_add(p->window.before.at[i], p->window.after.at[i]);
            plane.at[i + 1] = fr_dim_add(plane.at[i + 1], padding);
            uncounted.before.at[i] = fr_int(b, 0);
            uncounted.after.at[i] = fr_dim_sub(uncounted.after.at[i], p->window.after.at[i]);
        }
        uniform &= fr_dim_is(uncounted.before.at[i], 0) && fr_dim_is(uncounted.after.at[i], 0);
        taps *= (double)p->taps.at[i];
    }
    if (uniform || (count_padding && p->counts_overhang)) return fr_scalar_like(b, x, taps);
    fr_val ones = fr_full(b, fr_dtype_of(x), plane, 1);
    return fr_pool(b, ones, (fr_pool_attrs){uncounted, p->taps, FR_SUM});
}

fr_val fr_average_pool(fr_builder *b, fr_val x, fr_pooling p, bool count_padding) {
    if (!fr_expect_float(b, x, "the input") || !expect_pooling(b, x, &p)) return b->placeholder;
    fr_val wide = fr_widen(b, x);
    fr_val sizes = window_sizes(b, wide, &p, count_padding);
    fr_val mean = fr_div(b, pool(b, wide, &p, FR_SUM), sizes);
    return fr_channels_first(b, fr_cast(b, mean, fr_dtype_of(x)));
}

static fr_val magnitude_power(fr_builder *b, fr_val x, double order) {
    fr_expect_float(b, x, "the input");
    fr_expect(b, order > 0, "the order of the norm must be positive");
    x = fr_widen(b, x);
    if (order == 2) return fr_mul(b, x, x);
    x = fr_unary(b, &fr_op_abs, x);
    return order == 1 ? x : fr_binary(b, &fr_op_pow, x, fr_scalar_like(b, x, order));
}

static fr_val root(fr_builder *b, fr_val x, double order) {
    if (order == 2) return fr_unary(b, &fr_op_sqrt, x);
    return order == 1 ? x : fr_binary(b, &fr_op_pow, x, fr_scalar_like(b, x, 1 / order));
}

fr_val fr_lp_pool(fr_builder *b, fr_val x, fr_pooling p, double order) {
    fr_val powers = magnitude_power(b, x, order);
    if (!expect_pooling(b, powers, &p)) return b->placeholder;
    fr_val norms = root(b, pool(b, powers, &p, FR_SUM), order);
    return fr_channels_first(b, fr_cast(b, norms, fr_dtype_of(x)));
}

fr_val fr_lp_norm(fr_builder *b, fr_val x, fr_axes axes, double order) {
    fr_val sum = fr_reduce(b, FR_SUM, magnitude_power(b, x, order), axes);
    return fr_cast(b, root(b, sum, order), fr_dtype_of(x));
}
