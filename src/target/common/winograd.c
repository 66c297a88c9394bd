#include "target/common/winograd.h"

#include <math.h>

#include "base/integer.h"

/* Besides 0 and infinity, the points come in pairs of opposite sign. For six points, these give
 * half the rounding error of the usual 1 and 2. All their products are exact in float32. */
static double positive_point(int points, int pair) {
    static const double pairs[][FR_WINOGRAD_PAIRS] = {{1}, {0.6875, 1.5}, {1, 2, 0.5}};
    return pairs[points / 2 - 2][pair];
}

double fr_winograd_point(int points, int i) {
    return i == 0 ? 0 : positive_point(points, (i - 1) / 2) * (i % 2 ? 1 : -1);
}

/* More points lose more to rounding, and each later layer magnifies the loss. Beside the direct
 * sum, 8 by 8 points lose ten times as much, and 6 by 6 or a single 8 about twice. With 2 by 2 taps
 * in phases, the longer tiles more than double that. */
static bool is_accurate_enough(const fr_lowering *l, const fr_winograd_form *f) {
    enum { LAYERS_FOR_TENFOLD = 24, LAYERS_FOR_TWOFOLD = 56 };
    int planes = f->planes;
    if (planes >= 6 * 6 && f->taps[0] * f->taps[1] == 2 * 2 && f->phases[0] * f->phases[1] > 1)
        return planes == 6 * 6 && l->convs_after <= LAYERS_FOR_TENFOLD;
    if (planes == 8 * 8) return l->convs_after <= LAYERS_FOR_TENFOLD;
    return (planes != 6 * 6 && planes != 8) || l->convs_after <= LAYERS_FOR_TWOFOLD;
}

bool fr_strided_winograd_form_of(const fr_lowering *l, const fr_node *conv, int points,
                                 fr_winograd_form *f) {
    enum { MOST_STRIDE = 4 };
    const fr_conv_attrs *attrs = conv->attrs;
    fr_val w = conv->in[1], y = conv->out[0];
    fr_ints taps = fr_conv_taps(conv);
    if (!l->precision.conv_transforms || fr_dtype_of(y) != FR_F32 || taps.count > 2 ||
        attrs->groups != 1 || !w->constant || fr_static_elements(&w->type.shape) == 0)
        return false;
    *f = (fr_winograd_form){{1, 1}, {1, 1}, {1, 1}, {1, 1}, .planes = 1, .tiles = fr_extent(y, 0)};
    f->channels = fr_dim_value(fr_extent(w, -2));
    f->outputs = fr_dim_value(fr_extent(w, -1));
    for (int i = 0, axis = 2 - taps.count; i < taps.count; i++, axis++) {
        int64_t stride = attrs->window.strides.at[i];
        if (stride > MOST_STRIDE || taps.at[i] > (points - 1) * stride ||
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
    return f->planes > 1 && is_accurate_enough(l, f);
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

/* What tap `tap` gives to the product at point `i`: the point's power, over Lagrange's divisor. */
static double tap_weight(int points, int taps, int i, int tap) {
    if (i == points - 1) return tap == taps - 1;
    double weight = pow(fr_winograd_point(points, i), tap);
    for (int j = 0; j < points - 1; j++)
        if (j != i) weight /= fr_winograd_point(points, i) - fr_winograd_point(points, j);
    return weight;
}

fr_val fr_winograd_taps(fr_builder *b, const fr_winograd_form *f) {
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
