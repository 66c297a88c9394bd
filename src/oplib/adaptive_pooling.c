#include "oplib/adaptive_pooling.h"

#include "oplib/gather_scatter.h"
#include "oplib/pooling.h"

static bool expect_sizes(fr_builder *b, fr_val x, const fr_shape *sizes) {
    return fr_expect_image(b, x) && fr_expect_rank(b, x, "the input", sizes->rank + 2);
}

static bool is_global(const fr_shape *sizes) { return fr_static_elements(sizes) == 1; }

/* Whether all the windows have the same size and do not overlap. If so, `*p` is the equivalent
 * ordinary pooling. */
static bool is_regular(fr_builder *b, fr_val x, const fr_shape *sizes, fr_pooling *p) {
    int axes = sizes->rank;
    *p = (fr_pooling){{{axes}, {axes}, {axes}, {axes}}, {axes}};
    for (int i = 0; i < axes; i++) {
        fr_dim from = fr_extent(x, i + 2), to = sizes->at[i];
        fr_dim taps = fr_dim_is(to, 0) ? NULL : fr_dim_exact_div(from, to);
        if (!taps || !fr_dim_is_const(taps) || fr_dim_value(taps) < 1) return false;
        p->taps.at[i] = p->window.strides.at[i] = fr_dim_value(taps);
        p->window.dilations.at[i] = 1;
        p->window.before.at[i] = p->window.after.at[i] = fr_int(b, 0);
    }
    return true;
}

/* The windows along one axis. Each is padded to the length of the longest by repeating its last
 * input. */
typedef struct windows {
    fr_val inputs;  /* int64[results, taps] */
    fr_val genuine; /* bool[results, taps]: false for that padding */
    fr_val lengths; /* int64[results, 1] */
} windows;

static windows windows_of(fr_builder *b, fr_dim from, fr_dim to) {
    fr_val n = fr_from_size(b, from), m = fr_from_size(b, to);
    fr_val scaled = fr_mul(b, fr_positions(b, to, 0, 2), n);
    fr_val first = fr_div(b, scaled, m);
    fr_val last = fr_div(b, fr_add_scalar(b, fr_add(b, scaled, n), -1), m);
    fr_dim taps = fr_dim_addi(fr_dim_ceil_div(from, fr_dim_maxi(to, 1)), 1);
    fr_val inputs = fr_add(b, first, fr_positions(b, taps, 1, 2));
    return (windows){fr_min(b, inputs, last), fr_le(b, inputs, last),
                     fr_add_scalar(b, fr_sub(b, last, first), 1)};
}

fr_val fr_adaptive_average(fr_builder *b, fr_val x, fr_shape sizes) {
    if (!expect_sizes(b, x, &sizes) || !fr_expect_float(b, x, "the input")) return b->placeholder;
    int rank = fr_rank(x);
    fr_pooling regular;
    if (is_global(&sizes)) return fr_mean(b, x, fr_axis_range(2, rank));
    fr_shape plane = fr_spatial_sizes(x);
    if (fr_shape_equal(&plane, &sizes)) return x;
    if (is_regular(b, x, &sizes, &regular)) return fr_average_pool(b, x, regular, false);
    fr_val y = fr_widen(b, x);
    for (int axis = 2; axis < rank; axis++) {
        windows w = windows_of(b, fr_extent(x, axis), sizes.at[axis - 2]);
        fr_axes later = fr_axis_range(2, rank + 1 - axis), taps = FR_AXIS(axis + 1);
        y = fr_select_or(b, fr_unsqueeze(b, w.genuine, later), fr_gather(b, y, w.inputs, axis), 0);
        fr_val lengths = fr_cast(b, fr_unsqueeze(b, w.lengths, later), fr_dtype_of(y));
        y = fr_squeeze(b, fr_div(b, fr_reduce(b, FR_SUM, y, taps), lengths), taps);
    }
    return fr_cast(b, y, fr_dtype_of(x));
}

/* Axes are reduced from the last to the first, so that among equal maxima the first in row-major
 * order wins. */
fr_val fr_adaptive_max(fr_builder *b, fr_val x, fr_shape sizes, fr_val *positions) {
    *positions = b->placeholder;
    if (!expect_sizes(b, x, &sizes)) return b->placeholder;
    int rank = fr_rank(x);
    fr_shape plane = fr_spatial_sizes(x);
    fr_val y = x, at = fr_reshape(b, fr_iota(b, fr_shape_elements(b->algebra, &plane)), plane);
    at = fr_broadcast(b, at, x->type.shape);
    for (int axis = rank - 1; axis >= 2; axis--) {
        fr_val inputs = windows_of(b, fr_extent(x, axis), sizes.at[axis - 2]).inputs;
        fr_axes taps = FR_AXIS(axis + 1);
        y = fr_gather(b, y, inputs, axis);
        fr_val best = fr_reduce(b, FR_ARGMAX, y, taps);
        at = fr_squeeze(b, fr_gather_elements(b, fr_gather(b, at, inputs, axis), best, axis + 1),
                        taps);
        y = fr_squeeze(b, fr_reduce(b, FR_MAX, y, taps), taps);
    }
    *positions = at;
    fr_pooling regular;
    if (is_global(&sizes)) return fr_reduce(b, FR_MAX, x, fr_axis_range(2, rank));
    return is_regular(b, x, &sizes, &regular) ? fr_max_pool(b, x, regular) : y;
}
