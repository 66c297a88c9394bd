#include "oplib/normalization.h"

#include "ops/compose.h"
#include "ops/window.h"

fr_moments fr_moments_of(fr_builder *b, fr_val x, fr_axes axes, bool rms) {
    x = fr_widen(b, x);
    fr_val mean = fr_mean(b, x, axes);
    if (!rms) x = fr_sub(b, x, mean);
    return (fr_moments){mean, fr_mean(b, fr_mul(b, x, x), axes)};
}

fr_val fr_inverse_deviation(fr_builder *b, fr_val variance, double epsilon) {
    fr_val deviation = fr_unary(b, &fr_op_sqrt, fr_add_scalar(b, variance, epsilon));
    return fr_div(b, fr_scalar_like(b, variance, 1), deviation);
}

static bool expect_channels(fr_builder *b, fr_val x) {
    return fr_expect_float(b, x, "the input") &&
           fr_expect_rank_within(b, x, "the input", 2, FR_MAX_RANK);
}

/* Casts a vector with a value for each channel to x's type, and reshapes it to broadcast along x's
 * channel axis. NULL stays NULL. */
static fr_val per_channel(fr_builder *b, fr_val v, const char *what, fr_val x) {
    if (!v) return NULL;
    if (!fr_expect_shape(b, v, what, FR_SHAPE(fr_extent(x, 1)))) return b->placeholder;
    return fr_along(b, fr_cast(b, v, fr_dtype_of(x)), 1, fr_rank(x));
}

static fr_affine affine_per_channel(fr_builder *b, fr_affine affine, fr_val x) {
    return (fr_affine){per_channel(b, affine.scale, "the scale", x),
                       per_channel(b, affine.shift, "the bias", x)};
}

fr_val fr_batch_norm(fr_builder *b, fr_val x, fr_moments moments, fr_affine affine,
                     double epsilon) {
    if (!expect_channels(b, x)) return b->placeholder;
    fr_val wide = fr_widen(b, x);
    affine = affine_per_channel(b, affine, wide);
    fr_val inverse =
        fr_inverse_deviation(b, per_channel(b, moments.variance, "the variance", wide), epsilon);
    fr_val scale = fr_scale_shift(b, inverse, affine.scale, NULL);
    fr_val mean = per_channel(b, moments.mean, "the mean", wide);
    fr_val shift = fr_scale_shift(b, fr_unary(b, &fr_op_neg, mean), scale, affine.shift);
    return fr_cast(b, fr_scale_shift(b, wide, scale, shift), fr_dtype_of(x));
}

static fr_val broadcasting(fr_builder *b, fr_val v, const char *what, fr_val x) {
    if (!v) return NULL;
    fr_expect_broadcast(b, v, what, x->type.shape);
    return fr_cast(b, v, fr_dtype_of(x));
}

fr_val fr_trailing_norm(fr_builder *b, fr_val x, int axis, fr_affine affine,
                        fr_layer_norm_attrs attrs) {
    if (!fr_expect_rank_within(b, x, "the input", axis + 1, FR_MAX_RANK)) return b->placeholder;
    fr_val rows = fr_merge_axes(b, fr_widen(b, x), axis, fr_rank(x));
    fr_val y = fr_reshape(b, fr_layer_norm(b, rows, attrs.epsilon, attrs.rms), x->type.shape);
    y = fr_scale_shift(b, y, broadcasting(b, affine.scale, "the scale", y),
                       broadcasting(b, affine.shift, "the bias", y));
    return fr_cast(b, y, fr_dtype_of(x));
}

fr_val fr_group_norm(fr_builder *b, fr_val x, fr_dim groups, fr_affine affine, double epsilon) {
    if (!expect_channels(b, x)) return b->placeholder;
    fr_val wide = fr_widen(b, x);
    fr_dim channels = fr_divide_evenly(b, fr_extent(x, 1), groups, "the number of channels");
    fr_dim width =
        fr_dim_mul(channels, fr_shape_product(b->algebra, &x->type.shape, 2, fr_rank(x)));
    fr_val rows = fr_reshape(b, wide, FR_SHAPE(fr_extent(x, 0), groups, width));
    fr_val y = fr_reshape(b, fr_layer_norm(b, rows, epsilon, false), x->type.shape);
    affine = affine_per_channel(b, affine, wide);
    return fr_cast(b, fr_scale_shift(b, y, affine.scale, affine.shift), fr_dtype_of(x));
}

fr_val fr_local_response_norm(fr_builder *b, fr_val x, int64_t size, double alpha, double beta,
                              double bias) {
    if (!expect_channels(b, x) || !fr_expect(b, size > 0, "the size must be positive"))
        return b->placeholder;
    /* The sum over neighbouring channels is a 1-D pool, with the channels as its spatial axis. */
    fr_val rows = fr_merge_axes(b, fr_widen(b, x), 2, fr_rank(x));
    fr_window window = {FR_INTS(1), FR_INTS(1), FR_SHAPE(fr_int(b, (size - 1) / 2)),
                        FR_SHAPE(fr_int(b, size / 2))};
    fr_val sums = fr_pool(b, fr_mul(b, rows, rows), (fr_pool_attrs){window, FR_INTS(size), FR_SUM});
    fr_val base = fr_add_scalar(b, fr_mul_scalar(b, sums, alpha / (double)size), bias);
    fr_val y = fr_mul(b, rows, fr_binary(b, &fr_op_pow, base, fr_scalar_like(b, base, -beta)));
    return fr_cast(b, fr_reshape(b, y, x->type.shape), fr_dtype_of(x));
}
