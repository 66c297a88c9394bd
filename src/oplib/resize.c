#include "oplib/resize.h"

#include <math.h>

#include "ops/compose.h"
#include "ops/control.h"

/* ---- Sizes. */

fr_dim fr_size_times(fr_builder *b, fr_dim size, double factor, int width) {
    if (!fr_expect(b, factor >= 0x1p-24 && factor <= 0x1p24, "a scale is out of range"))
        return size;
    /* These scales are by far the most common, and a polynomial lets sizes be proved equal. */
    int exponent;
    if (factor == floor(factor)) return fr_dim_muli(size, (int64_t)factor);
    if (frexp(factor, &exponent) == 0.5) return fr_dim_divi(size, (int64_t)(1 / factor));
    return fr_dim_scale(size, factor, width);
}

fr_dim fr_scaled_size(fr_builder *b, fr_dim size, fr_val scale) {
    double factor;
    if (fr_is_scalar_literal(scale, &factor)) return fr_size_times(b, size, factor, 32);
    fr_val positive = fr_lt(b, fr_scalar_like(b, scale, 0), scale);
    fr_val product = fr_mul(b, fr_size_as(b, size, FR_F32), scale);
    return fr_read_extent(b, fr_select_or(b, positive, product, -1), "a scale must be positive");
}

/* ---- Coordinates. They are float32, as in ONNX Runtime and PyTorch, unless the data is wider. */

/* The type in which pixels are filtered. */
static fr_dtype filter_type(fr_val x) {
    fr_dtype dtype = fr_dtype_of(x);
    return dtype == FR_F32 || fr_dtype_bits(dtype) <= 16 ? FR_F32 : FR_F64;
}

typedef struct axis_map {
    const fr_resize_options *options;
    int axis;
    fr_dim from, to;
    fr_val scale;
    fr_val at; /* [to]: the input's coordinate for each result */
} axis_map;

static fr_val half_pixel(fr_builder *b, fr_val i, fr_val scale) {
    return fr_add_scalar(b, fr_div(b, fr_add_scalar(b, i, 0.5), scale), -0.5);
}

/* i * length / (m - 1), or `alone` where m is 1. */
static fr_val spread(fr_builder *b, fr_val i, fr_val length, fr_val m, fr_val alone) {
    fr_val at = fr_div(b, fr_mul(b, i, length), fr_add_scalar(b, m, -1));
    return fr_select(b, fr_eq(b, m, fr_scalar_like(b, m, 1)), alone, at);
}

static fr_val coordinates(fr_builder *b, const axis_map *map, const fr_resize_axis *a) {
    fr_val scale = map->scale;
    fr_dtype dtype = fr_dtype_of(scale);
    fr_val i = fr_cast(b, fr_iota(b, map->to), dtype);
    fr_val n = fr_size_as(b, map->from, dtype), m = fr_size_as(b, map->to, dtype);
    fr_val last = fr_add_scalar(b, n, -1), exact = a->scale ? fr_mul(b, n, scale) : m;
    switch (map->options->mapping) {
    case FR_HALF_PIXEL: return half_pixel(b, i, scale);
    case FR_HALF_PIXEL_SYMMETRIC: {
        fr_val margin = fr_mul(b, fr_mul_scalar(b, n, 0.5), fr_one_minus(b, fr_div(b, m, exact)));
        return fr_add(b, margin, half_pixel(b, i, scale));
    }
    case FR_PYTORCH_HALF_PIXEL:
        return fr_select_or(b, fr_lt(b, fr_scalar_like(b, m, 1), m), half_pixel(b, i, scale), 0);
    case FR_ALIGN_CORNERS: return spread(b, i, last, m, fr_scalar_like(b, m, 0));
    case FR_ASYMMETRIC: return fr_div(b, i, scale);
    case FR_PIXEL_CENTRE: return fr_div(b, fr_add_scalar(b, i, 0.5), scale);
    case FR_CROP: break;
    }
    fr_val start = fr_cast(b, a->start, dtype), part = fr_sub(b, fr_cast(b, a->end, dtype), start);
    fr_val offset =
        spread(b, fr_mul(b, i, part), last, m, fr_mul(b, fr_mul_scalar(b, part, 0.5), last));
    return fr_add(b, fr_mul(b, start, last), offset);
}

static axis_map map_axis(fr_builder *b, fr_val x, int axis, const fr_resize_axis *a,
                         const fr_resize_options *options) {
    fr_dtype dtype = options->kind == FR_NEAREST ? FR_F32 : filter_type(x);
    axis_map map = {options, axis, fr_extent(x, axis), a->size};
    map.scale = a->scale ? fr_cast(b, a->scale, dtype)
                         : fr_div(b, fr_size_as(b, map.to, dtype), fr_size_as(b, map.from, dtype));
    map.at = coordinates(b, &map, a);
    return map;
}

static fr_val clamp_to_input(fr_builder *b, const axis_map *map, fr_val pixel) {
    fr_val last = fr_size_as(b, fr_dim_addi(map->from, -1), fr_dtype_of(pixel));
    return fr_max(b, fr_min(b, pixel, last), fr_scalar_like(b, pixel, 0));
}

static fr_val is_inside(fr_builder *b, const axis_map *map, fr_val pixel) {
    return fr_eq(b, clamp_to_input(b, map, pixel), pixel);
}

static fr_val read_pixels(fr_builder *b, fr_val x, const axis_map *map, fr_val pixel) {
    return fr_gather(b, x, fr_cast(b, clamp_to_input(b, map, pixel), FR_I64), map->axis);
}

/* ---- Nearest. */

static fr_val nearest_pixel(fr_builder *b, const axis_map *map) {
    fr_val at = map->at;
    fr_val down = fr_unary(b, &fr_op_floor, at), up = fr_unary(b, &fr_op_ceil, at);
    fr_val fraction = fr_sub(b, at, down), half = fr_scalar_like(b, at, 0.5);
    switch (map->options->nearest) {
    case FR_TIES_DOWN: return fr_select(b, fr_le(b, fraction, half), down, up);
    case FR_TIES_UP: return fr_select(b, fr_lt(b, fraction, half), down, up);
    case FR_ALWAYS_DOWN: return down;
    case FR_ALWAYS_UP: return up;
    case FR_UP_IF_SHRINKING: break;
    }
    return fr_select(b, fr_lt(b, map->scale, fr_scalar_like(b, at, 1)), up, down);
}

/* The integer factor by which the axis grows, or 0 if there is none. */
static int64_t whole_factor(fr_dim from, const fr_resize_axis *a) {
    fr_dim factor = fr_dim_is(from, 0) ? NULL : fr_dim_exact_div(a->size, from);
    if (!factor || !fr_dim_is_const(factor)) return 0;
    double scale;
    if (a->scale &&
        !(fr_is_scalar_literal(a->scale, &scale) && scale == (double)fr_dim_value(factor)))
        return 0;
    return fr_dim_value(factor);
}

/* Whether, for an integer factor, result i is simply input i / factor. */
static bool repeats_pixels(const fr_resize_options *o) {
    if (o->kind != FR_NEAREST) return false;
    if (o->mapping == FR_ASYMMETRIC || o->mapping == FR_PIXEL_CENTRE)
        return o->nearest == FR_ALWAYS_DOWN || o->nearest == FR_UP_IF_SHRINKING;
    return o->mapping != FR_ALIGN_CORNERS && o->mapping != FR_CROP &&
           (o->nearest == FR_TIES_DOWN || o->nearest == FR_TIES_UP);
}

/* ---- Filters. */

/* The filter's weight for each tap. `pixels` and the result are [taps, to]. `zoom` is NULL, or
 * scales the distances down, which widens the filter for antialiasing. */
static fr_val filter_weights(fr_builder *b, const axis_map *map, fr_val pixels, fr_val zoom) {
    const fr_resize_options *o = map->options;
    fr_val distance = fr_scale_shift(b, fr_sub(b, pixels, map->at), zoom, NULL);
    fr_val weights = fr_interpolation_weight(b, o->kind, distance, o->cubic_a);
    if (o->exclude_outside) weights = fr_select_or(b, is_inside(b, map, pixels), weights, 0);
    if (!o->exclude_outside && !zoom) return weights;
    fr_val sum = fr_reduce(b, FR_SUM, weights, FR_AXIS(0));
    return fr_div(b, weights, fr_select_or(b, fr_lt(b, fr_scalar_like(b, sum, 0), sum), sum, 1));
}

/* A widened filter has spare taps, beyond its support or the image. Their weight of zero would pass
 * on a NaN from where it should not reach, and make one of an infinity. So they read the nearest
 * pixel again, with a weight too small to change a finite sum. That adds no work for each pixel. */
static void redirect_spare_taps(fr_builder *b, const axis_map *map, fr_val zoom, fr_val *pixels,
                                fr_val *weights) {
    double radius = fr_interpolation_radius(map->options->kind);
    fr_val distance = fr_mul(b, fr_sub(b, *pixels, map->at), zoom);
    fr_val counts = fr_and(b, fr_lt(b, fr_scalar_like(b, zoom, -radius), distance),
                           fr_le(b, distance, fr_scalar_like(b, zoom, radius)));
    if (map->options->exclude_outside) counts = fr_and(b, counts, is_inside(b, map, *pixels));
    *pixels = fr_select(b, counts, *pixels, fr_unary(b, &fr_op_round, map->at));
    *weights = fr_select_or(b, counts, *weights, 0x1p-70);
}

/* Integers are converted once they are picked, so that a whole image is never stored as floats. */
static fr_val read_taps(fr_builder *b, fr_val x, const axis_map *map, fr_val pixel) {
    return fr_cast(b, read_pixels(b, x, map, pixel), filter_type(x));
}

static fr_val filter_axis(fr_builder *b, fr_val x, const axis_map *map) {
    enum { MAX_UNROLLED = 4 };
    fr_dim radius = fr_int(b, fr_interpolation_radius(map->options->kind));
    fr_dtype dtype = fr_dtype_of(map->at);
    fr_val zoom = NULL;
    if (map->options->antialias) {
        fr_val any = fr_lt(b, fr_scalar(b, dtype, 0), map->scale);
        zoom = fr_select_or(b, any, fr_min(b, map->scale, fr_scalar(b, dtype, 1)), 1);
        fr_val reach = fr_unary(b, &fr_op_ceil, fr_div(b, fr_size_as(b, radius, dtype), zoom));
        radius = fr_read_extent(b, reach, "a scale is too small");
    }
    int rank = fr_rank(x), axis = map->axis;
    fr_dim taps = fr_dim_muli(radius, 2);
    fr_val steps = fr_sub(b, fr_positions(b, taps, 0, 2), fr_from_size(b, fr_dim_addi(radius, -1)));
    fr_val pixels = fr_add(b, fr_unary(b, &fr_op_floor, map->at), fr_cast(b, steps, dtype));
    fr_val weights = filter_weights(b, map, pixels, zoom);
    if (zoom) redirect_spare_taps(b, map, zoom, &pixels, &weights);
    if (!fr_dim_is_const(taps) || fr_dim_value(taps) > MAX_UNROLLED) {
        weights = fr_unsqueeze(b, weights, fr_axis_range(2, rank + 1 - axis));
        fr_val terms = fr_mul(b, read_taps(b, x, map, pixels), weights);
        return fr_squeeze(b, fr_reduce(b, FR_SUM, terms, FR_AXIS(axis)), FR_AXIS(axis));
    }
    fr_val sum = NULL;
    for (int64_t t = 0; t < fr_dim_value(taps); t++) {
        fr_val term = read_taps(b, x, map, fr_pick(b, pixels, 0, fr_int(b, t)));
        sum = fr_scale_shift(b, term, fr_along(b, fr_pick(b, weights, 0, fr_int(b, t)), axis, rank),
                             sum);
    }
    return sum ? sum : b->placeholder;
}

/* Filters the last axis by first swapping it with the one before. Along the last axis, each tap of
 * a wide filter would be a gather; along the one before, it is a contiguous row. */
static fr_val filter_transposed(fr_builder *b, fr_val x, axis_map map) {
    int last = map.axis--;
    return fr_move_axis(b, filter_axis(b, fr_move_axis(b, x, last, map.axis), &map), map.axis,
                        last);
}

/* ---- All the axes. */

static bool widens_last_filter(fr_val x, const fr_resize_axis *axes, const fr_resize_options *o) {
    fr_dim size = fr_rank(x) > 1 ? axes[fr_rank(x) - 1].size : NULL;
    if (!size || !o->antialias || o->kind == FR_NEAREST) return false;
    /* If the sizes do not tell, assume that the image shrinks, since that is what antialiasing is
     * for. */
    return fr_dim_holds(fr_dim_le(fr_extent(x, -1), size)) != FR_YES;
}

/* An image of any size is usually made smaller on its way to a fixed one. */
static bool likely_shrinks(fr_dim from, fr_dim to) {
    fr_truth shrinks = fr_dim_holds(fr_dim_lt(to, from));
    return shrinks == FR_YES || (shrinks == FR_UNKNOWN && fr_dim_is_const(to));
}

/* The last axis costs the most, so it is resized when the image is smallest: after the axes that
 * shrink, and before the others. If its filter is `widened`, it comes last. */
static fr_ints order_of_axes(fr_val x, const fr_resize_axis *axes, bool widened) {
    fr_ints order = {0}, late = {0};
    for (int axis = 0; axis < fr_rank(x); axis++) {
        fr_dim size = axes[axis].size;
        bool shrinks = size && axis < fr_rank(x) - 1 && likely_shrinks(fr_extent(x, axis), size);
        fr_ints *list = widened || shrinks ? &order : &late;
        list->at[list->count++] = axis;
    }
    while (late.count > 0) order.at[order.count++] = late.at[--late.count];
    return order;
}

fr_val fr_resize(fr_builder *b, fr_val x, const fr_resize_axis *axes, fr_resize_options options) {
    bool filters = options.kind != FR_NEAREST, crops = options.mapping == FR_CROP;
    fr_val y = filters ? fr_widen(b, x) : x, inside = NULL;
    bool shrinks = widens_last_filter(x, axes, &options);
    fr_ints order = order_of_axes(x, axes, shrinks);
    for (int i = 0, last = fr_rank(x) - 1; i <= last && !fr_failed(b); i++) {
        int axis = (int)order.at[i];
        const fr_resize_axis *a = &axes[axis];
        if (!a->size) continue;
        int64_t factor = whole_factor(fr_extent(y, axis), a);
        if (factor == 1 && !crops) continue;
        if (factor > 1 && repeats_pixels(&options)) {
            y = fr_repeat_each(b, y, axis, fr_int(b, factor));
            continue;
        }
        axis_map map = map_axis(b, y, axis, a, &options);
        if (filters)
            y = shrinks && axis == last ? filter_transposed(b, y, map) : filter_axis(b, y, &map);
        else
            y = read_pixels(b, y, &map, nearest_pixel(b, &map));
        if (!crops) continue;
        fr_val within = fr_along(b, is_inside(b, &map, map.at), axis, fr_rank(x));
        inside = inside ? fr_and(b, inside, within) : within;
    }
    if (inside) y = fr_select_or(b, inside, y, options.outside);
    if (fr_is_float(fr_dtype_of(y)) && !fr_is_float(fr_dtype_of(x)))
        y = fr_unary(b, &fr_op_round, y);
    return fr_cast(b, y, fr_dtype_of(x));
}
