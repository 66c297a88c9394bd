#include "target/common/winograd.h"

#include <math.h>

#include "base/integer.h"
#include "ops/compose.h"

/* The interpolation points are 0, infinity, and pairs of opposite sign. With six points, 11/16 and
 * 3/2 give half the rounding error of the usual 1 and 2. All products of the points are exact in
 * float32. */
static double positive_point(int points, int pair) {
    static const double pairs[][FR_WINOGRAD_PAIRS] = {{1}, {0.6875, 1.5}, {1, 2, 0.5}};
    return pairs[points / 2 - 2][pair];
}

double fr_winograd_point(int points, int i) {
    return i == 0 ? 0 : positive_point(points, (i - 1) / 2) * (i % 2 ? 1 : -1);
}

/* A form with more points has a larger rounding error, and each later convolution magnifies that
 * error. So a form is used only if few enough convolutions follow. Relative to the direct sum, the
 * error of one layer is (docs/architecture.md has the measurements):
 *
 *   up to 10x   8x8 points; or 6x6 for 2x2 taps in phases, where 8x8 is never used
 *   about 2x    6x6 points; or 8 points along one axis
 *   no larger   any form with fewer points
 *
 * The two limits are empirical, not derived from an error bound. They were set so that the deep
 * networks of the benchmarks stay within 1e-4 of ONNX Runtime, the tolerance of the precision
 * policy; tests/models and bench/race.py check that. */
bool fr_winograd_is_accurate(const fr_lowering *l, const fr_winograd_form *f) {
    enum { MAX_CONVS_AFTER_10X = 24, MAX_CONVS_AFTER_2X = 56 };
    int planes = f->planes;
    if (planes >= 6 * 6 && f->taps[0] * f->taps[1] == 2 * 2 && f->phases[0] * f->phases[1] > 1)
        return planes == 6 * 6 && l->risks.convs_after <= MAX_CONVS_AFTER_10X;
    if (planes == 8 * 8) return l->risks.convs_after <= MAX_CONVS_AFTER_10X;
    return (planes != 6 * 6 && planes != 8) || l->risks.convs_after <= MAX_CONVS_AFTER_2X;
}

double fr_winograd_handicap(const fr_lowering *l, const fr_winograd_form *f) {
    enum { MORE_THAN_ANY_FORM_SAVES = 8 };
    bool is_stem = f->phases[0] * f->phases[1] > 1 && l->risks.convs_after > 0;
    bool rounds_more = fr_max_int(f->points[0], f->points[1]) > 4;
    return l->risks.raw_input && rounds_more && !is_stem ? MORE_THAN_ANY_FORM_SAVES : 1;
}

bool fr_strided_winograd_form_of(const fr_lowering *l, const fr_node *conv, int points,
                                 fr_winograd_form *f) {
    enum { MAX_STRIDE = 4 };
    const fr_conv_attrs *attrs = conv->attrs;
    fr_val w = conv->in[1], y = conv->out[0];
    fr_ints taps = fr_conv_taps(conv);
    if (!l->precision.allows_transforms || l->risks.counts || fr_dtype_of(y) != FR_F32 ||
        taps.count > 2 || attrs->groups != 1 || !w->constant ||
        fr_static_elements(&w->type.shape) == 0)
        return false;
    *f = (fr_winograd_form){{1, 1}, {1, 1}, {1, 1}, {1, 1}, .planes = 1, .tiles = fr_extent(y, 0)};
    f->channels = fr_dim_value(fr_extent(w, -2));
    f->outputs = fr_dim_value(fr_extent(w, -1));
    for (int i = 0, axis = 2 - taps.count; i < taps.count; i++, axis++) {
        int64_t stride = attrs->window.strides.at[i];
        if (stride > MAX_STRIDE || taps.at[i] > (points - 1) * stride ||
            attrs->window.dilations.at[i] != 1)
            return false;
        f->taps[axis] = (int)fr_ceil_div_int(taps.at[i], stride);
        f->phases[axis] = (int)fr_min_int(taps.at[i], stride);
        f->channels *= f->phases[axis];
        f->points[axis] = f->taps[axis] > 1 ? points : 1;
        f->tile[axis] = f->points[axis] - f->taps[axis] + 1;
        f->planes *= f->points[axis];
        f->tiles = fr_dim_mul(f->tiles, fr_dim_ceil_divi(fr_extent(y, 1 + i), f->tile[axis]));
    }
    return f->planes > 1 && fr_winograd_is_accurate(l, f);
}

bool fr_winograd_form_of(const fr_lowering *l, const fr_node *conv, int points,
                         fr_winograd_form *f) {
    const fr_ints *strides = &((const fr_conv_attrs *)conv->attrs)->window.strides;
    for (int i = 0; i < strides->count; i++)
        if (strides->at[i] != 1) return false;
    return fr_strided_winograd_form_of(l, conv, points, f);
}

fr_product_size fr_winograd_size(const fr_winograd_form *f) {
    fr_algebra *algebra = fr_algebra_of(f->tiles);
    return (fr_product_size){fr_dim_const(algebra, f->planes), f->tiles,
                             fr_dim_const(algebra, f->channels), fr_dim_const(algebra, f->outputs)};
}

/* The weight of a tap in the transformed filter at point `i`: the point to the power `tap`, divided
 * by the Lagrange denominator of that point. */
static double tap_weight(int points, int taps, int i, int tap) {
    if (i == points - 1) return tap == taps - 1;
    double weight = pow(fr_winograd_point(points, i), tap);
    for (int j = 0; j < points - 1; j++)
        if (j != i) weight /= fr_winograd_point(points, i) - fr_winograd_point(points, j);
    return weight;
}

fr_val fr_winograd_weight_matrix(fr_builder *b, const fr_winograd_form *f) {
    int taps = f->taps[0] * f->taps[1], planes = f->planes;
    float *matrix = FR_NEW(b->arena, float, (size_t)planes *(size_t)taps);
    for (int plane = 0; plane < planes; plane++)
        for (int tap = 0; tap < taps; tap++)
            matrix[plane * taps + tap] =
                (float)(tap_weight(f->points[0], f->taps[0], plane / f->points[1],
                                   tap / f->taps[1]) *
                        tap_weight(f->points[1], f->taps[1], plane % f->points[1],
                                   tap % f->taps[1]));
    return fr_literal(b, (fr_type){FR_F32, FR_SHAPE(fr_int(b, planes), fr_int(b, taps))}, matrix);
}

/* The most that a tile's peak may exceed a window's keeps the window's error, with the largest
 * form, within the tolerance of the precision policy. Below the largest peak, no transform
 * overflows. */
void fr_winograd_check_parameters(fr_kernel *k) {
    fr_kernel_float(k, "MAX_RATIO", 16);
    fr_kernel_float(k, "MAX_PEAK", 1e24);
}

fr_val fr_channel_gains(fr_builder *b, fr_val w) {
    int axis = fr_rank(w) - 2;
    w = fr_before_transpose(w, &axis);
    fr_axes others = fr_axis_range(0, fr_rank(w)) & ~FR_AXIS(axis);
    return fr_flattened(b, fr_reduce(b, FR_MAX, fr_unary(b, &fr_op_abs, w), others));
}
