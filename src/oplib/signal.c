#include "oplib/signal.h"

#include <math.h>

#include "ops/compose.h"
#include "ops/control.h"
#include "ops/matmul.h"

static fr_val real(fr_builder *b, fr_val x) { return fr_cast(b, x, FR_F64); }

static fr_val join(fr_builder *b, fr_val x, fr_val y, int axis) {
    return fr_concat(b, 2, (fr_val[]){x, y}, axis);
}

/* A reshape that first stores x in its own shape. A transpose then costs one tiled copy; fused, it
 * would cost each stage's loads their vectors, or each element a division. */
static fr_val stored_as(fr_builder *b, fr_val x, fr_shape shape) {
    return fr_reinterpret(b, x, (fr_type){fr_dtype_of(x), shape});
}

/* ---- The transform: mixed-radix Stockham, on [2, length * rest] with the real parts first. */

typedef struct rotation {
    fr_val cos, sin;
} rotation;

/* The cosines and sines of steps / period of a turn. The angles are negated for the forward
 * transform. */
static rotation rotation_by(fr_builder *b, fr_val steps, fr_dim period, bool inverse) {
    steps = real(b, fr_binary(b, &fr_op_rem, steps, fr_from_size(b, period)));
    fr_val turns = fr_div(b, steps, fr_size_as(b, period, FR_F64));
    fr_val angle = fr_mul_scalar(b, turns, inverse ? 2 * M_PI : -2 * M_PI);
    return (rotation){fr_unary(b, &fr_op_cos, angle), fr_unary(b, &fr_op_sin, angle)};
}

/* The rotations by i j / period of a turn, as [rows, columns]. */
static rotation angles(fr_builder *b, fr_dim rows, fr_dim columns, fr_dim period, bool inverse) {
    return rotation_by(b, fr_mul(b, fr_positions(b, rows, 0, 2), fr_iota(b, columns)), period,
                       inverse);
}

/* The complex product of x, which is [2, ..., rest], with factors that are the same along `rest`.
 */
static fr_val rotate(fr_builder *b, fr_val x, rotation by) {
    fr_dim one = fr_int(b, 1);
    fr_val re = fr_narrow(b, x, 0, fr_int(b, 0), one), im = fr_narrow(b, x, 0, one, one);
    fr_axes rest = FR_AXIS(fr_rank(by.cos));
    fr_val c = fr_unsqueeze(b, by.cos, rest), s = fr_unsqueeze(b, by.sin, rest);
    return join(b, fr_sub(b, fr_mul(b, re, c), fr_mul(b, im, s)),
                fr_add(b, fr_mul(b, re, s), fr_mul(b, im, c)), 0);
}

/* A butterfly up to this radix is unrolled, since a matmul that small costs more to set up than to
 * compute. */
enum { MAX_UNROLLED = 5 };

/* The sum over j of re[j] * of_re[j] + im[j] * of_im[j], where `parts` is re and then im. */
static fr_val combination(fr_builder *b, fr_val parts, fr_val of_re, fr_val of_im) {
    fr_val sum = NULL;
    for (int64_t j = 0; !fr_failed(b) && j < fr_dim_value(fr_extent(of_re, 0)); j++) {
        for (int part = 0; part < 2; part++) {
            fr_val term = fr_pick(b, fr_pick(b, parts, 0, fr_int(b, part)), 0, fr_int(b, j));
            sum = fr_scale_shift(b, term, fr_pick(b, part ? of_im : of_re, 0, fr_int(b, j)), sum);
        }
    }
    return sum ? fr_unsqueeze(b, sum, FR_AXIS(0)) : b->placeholder;
}

/* A stage as one elementwise expression. Each term's twiddle factor and butterfly coefficient
 * combine into one rotation: y[i, k] is the sum over j of x[j, i], rotated by k (j * inner + i) /
 * length of a turn. */
static fr_val unrolled_stage(fr_builder *b, fr_val x, fr_dim length, fr_dim radix, bool inverse) {
    fr_dim inner = fr_dim_div(length, radix), rest = fr_dim_div(fr_extent(x, 1), length),
           one = fr_int(b, 1);
    rotation r = angles(b, length, radix, length, inverse);
    fr_val c = fr_reshape(b, r.cos, FR_SHAPE(radix, inner, radix, one)),
           s = fr_reshape(b, r.sin, c->type.shape);
    fr_val parts = fr_reshape(b, x, FR_SHAPE(fr_int(b, 2), radix, inner, one, rest));
    fr_val re = combination(b, parts, c, fr_unary(b, &fr_op_neg, s));
    return fr_reshape(b, join(b, re, combination(b, parts, s, c), 0), x->type.shape);
}

/* One stage of the FFT: reduces transforms of `length` to `radix` times as many transforms of
 * length / radix. */
static fr_val stage(fr_builder *b, fr_val x, fr_dim length, fr_dim radix, bool inverse) {
    if (fr_dim_is_const(radix) && fr_dim_value(radix) <= MAX_UNROLLED)
        return unrolled_stage(b, x, length, radix, inverse);
    fr_dim total = fr_extent(x, 1), inner = fr_dim_div(length, radix);
    fr_dim rest = fr_dim_div(total, length);
    rotation f = angles(b, radix, radix, radix, inverse);
    fr_val matrix =
        join(b, join(b, f.cos, fr_unary(b, &fr_op_neg, f.sin), 1), join(b, f.sin, f.cos, 1), 0);
    fr_val y = fr_matmul(
        b, matrix, fr_reshape(b, x, FR_SHAPE(fr_dim_muli(radix, 2), fr_dim_mul(inner, rest))));
    if (fr_dim_is(inner, 1)) return fr_reshape(b, y, x->type.shape);

    y = fr_reshape(b, y, FR_SHAPE(fr_int(b, 2), radix, inner, rest));
    y = rotate(b, y, angles(b, radix, inner, length, inverse));
    return stored_as(b, fr_move_axis(b, y, 1, 2), x->type.shape);
}

/* The next radix for a static length: 4 if it divides, or else the least prime factor. One radix-4
 * stage costs as much arithmetic as two radix-2 stages, and reads the data once. */
static int64_t fixed_radix(int64_t length) {
    if (length % 4 == 0) return 4;
    for (int64_t radix = 2; radix <= length / radix; radix++)
        if (length % radix == 0) return radix;
    return length;
}

/* The next radix for a length that is known only at run time: its largest factor up to 16, which
 * suits a matmul, or else its least factor. */
static fr_dim late_radix(fr_builder *b, fr_dim length) {
    fr_val radix = fr_add_scalar(b, fr_iota(b, length), 1), whole = fr_from_size(b, length);
    fr_val divides = fr_eq(b, fr_binary(b, &fr_op_rem, whole, radix), fr_scalar_like(b, radix, 0));
    fr_val small = fr_and(b, divides, fr_le(b, radix, fr_scalar_like(b, radix, 16)));
    fr_val proper = fr_and(b, divides, fr_lt(b, fr_scalar_like(b, radix, 1), radix));
    fr_val best = fr_max(b, fr_reduce(b, FR_MAX, fr_select_or(b, small, radix, 1), FR_AXIS(0)),
                         fr_reduce(b, FR_MIN, fr_select(b, proper, radix, whole), FR_AXIS(0)));
    return fr_dim_maxi(fr_read_extent(b, best, "the transform is too long"), 1);
}

static fr_val fixed_stages(fr_builder *b, fr_val x, int64_t length, bool inverse) {
    fr_shape shape = x->type.shape;
    x = fr_merge_axes(b, x, 1, shape.rank);
    for (int64_t left = length; left > 1; left /= fixed_radix(left))
        x = stage(b, x, fr_int(b, left), fr_int(b, fixed_radix(left)), inverse);
    return fr_reshape(b, x, shape);
}

/* Bluestein's method. As 2 j k = j^2 + k^2 - (k - j)^2, the transform is a convolution with a
 * chirp, between two rotations. Transforms whose length is a power of two compute that. */
static fr_val chirp_transform(fr_builder *b, fr_val x, fr_dim length, bool inverse) {
    int64_t padded = 1;
    while (padded < 2 * fr_dim_value(length) - 1) padded *= 2;
    fr_dim zero = fr_int(b, 0), size = fr_int(b, padded), period = fr_dim_muli(length, 2);
    fr_val j = fr_iota(b, length), i = fr_iota(b, size);
    fr_val lag = fr_min(b, i, fr_sub(b, fr_from_size(b, size), i));
    rotation chirp = rotation_by(b, fr_mul(b, j, j), period, inverse);
    rotation taps = rotation_by(b, fr_mul(b, lag, lag), period, !inverse);
    fr_val filter = fr_reshape(b, join(b, taps.cos, taps.sin, 0), FR_SHAPE(fr_int(b, 2), size));
    filter = fr_mul_scalar(b, fixed_stages(b, filter, padded, false), 1 / (double)padded);
    rotation gains = {fr_pick(b, filter, 0, zero), fr_pick(b, filter, 0, fr_int(b, 1))};

    fr_val y = fr_split_axis(b, x, 1, FR_SHAPE(length, fr_dim_div(fr_extent(x, 1), length)));
    y = fr_pad_axis(b, rotate(b, y, chirp), 1, zero, fr_dim_sub(size, length), 0);
    y = fixed_stages(b, rotate(b, fixed_stages(b, y, padded, false), gains), padded, true);
    return fr_reshape(b, rotate(b, fr_narrow(b, y, 1, zero, length), chirp), x->type.shape);
}

/* A stage's time grows with its radix. The limit on the length keeps j^2 within int64. */
static bool needs_chirp(int64_t length) {
    enum { MAX_RADIX = 100, MAX_LENGTH = 1 << 29 };
    for (int64_t left = length; left > 1 && length < MAX_LENGTH; left /= fixed_radix(left))
        if (fixed_radix(left) > MAX_RADIX) return true;
    return false;
}

static fr_val transform(fr_builder *b, fr_val x, fr_dim length, bool inverse) {
    if (fr_failed(b)) return x;
    if (fr_dim_is_const(length))
        return needs_chirp(fr_dim_value(length))
                   ? chirp_transform(b, x, length, inverse)
                   : fixed_stages(b, x, fr_dim_value(length), inverse);
    fr_val left = fr_from_size(b, length);
    fr_loop loop = fr_loop_begin(b, NULL);
    x = fr_loop_carry(b, &loop, x, 0);
    length = fr_dim_maxi(
        fr_read_extent(b, fr_loop_carry(b, &loop, left, 0), "the transform is too long"), 1);
    fr_dim radix = late_radix(b, length);
    x = stage(b, x, length, radix, inverse);
    left = fr_from_size(b, fr_dim_div(length, radix));
    fr_val go = fr_lt(b, fr_scalar_like(b, left, 1), left);
    return fr_result(b, fr_loop_end(b, &loop, NULL, go, 2, (fr_val[]){x, left}), 0);
}

static fr_val fit_axis(fr_builder *b, fr_val x, int axis, fr_dim size) {
    fr_dim kept = fr_dim_min(size, fr_extent(x, axis)), zero = fr_int(b, 0);
    return fr_pad_axis(b, fr_narrow(b, x, axis, zero, kept), axis, zero,
                       fr_dim_maxi(fr_dim_sub(size, kept), 0), 0);
}

/* Doubles each frequency that has a mirror image in the missing half of a one-sided spectrum. The
 * real signal is then the real part of the inverse transform of this half alone. */
static fr_val double_mirrored_bins(fr_builder *b, fr_val x, fr_dim length) {
    fr_val twice = fr_mul_scalar(b, fr_positions(b, fr_extent(x, 1), 1, fr_rank(x)), 2);
    fr_val mirrored = fr_and(b, fr_lt(b, fr_scalar_like(b, twice, 0), twice),
                             fr_lt(b, twice, fr_from_size(b, length)));
    return fr_select(b, mirrored, fr_mul_scalar(b, x, 2), x);
}

fr_val fr_dft(fr_builder *b, fr_val x, int axis, fr_dim length, bool inverse, bool one_sided) {
    if (!fr_expect_float(b, x, "the signal") ||
        !fr_expect_rank_within(b, x, "the signal", axis + 2, FR_MAX_RANK))
        return b->placeholder;
    int last = fr_rank(x) - 1;
    fr_dim zero = fr_int(b, 0), two = fr_int(b, 2), parts = fr_extent(x, last);
    fr_require(b, fr_dim_and(fr_dim_gei(parts, 1), fr_dim_le(parts, two)),
               "the signal's last axis must have size 1 or 2, not {}", FR_SHAPE(parts));
    fr_require(b, fr_dim_gei(length, 1), "the length must be positive, not {}", FR_SHAPE(length));
    fr_dim half = fr_dim_addi(fr_dim_divi(length, 2), 1);

    fr_val y = fr_move_axis(b, fr_move_axis(b, real(b, x), axis, 0), last, 0);
    if (inverse && one_sided) y = double_mirrored_bins(b, fit_axis(b, y, 1, half), length);
    y = fit_axis(b, fit_axis(b, y, 1, length), 0, two);
    fr_shape shape = y->type.shape;
    shape.at[0] = two;
    shape.at[1] = length;
    y = stored_as(b, y, FR_SHAPE(two, fr_shape_product(b->algebra, &shape, 1, shape.rank)));
    y = fr_reshape(b, transform(b, y, length, inverse), shape);
    if (inverse) y = fr_div(b, y, fr_size_as(b, length, FR_F64));
    if (one_sided)
        y = inverse ? fr_narrow(b, y, 0, zero, fr_int(b, 1)) : fr_narrow(b, y, 1, zero, half);
    return fr_cast(b, fr_move_axis(b, fr_move_axis(b, y, 0, last), 0, axis), fr_dtype_of(x));
}

fr_val fr_stft(fr_builder *b, fr_val x, fr_dim step, fr_dim length, fr_val window, bool one_sided) {
    if (!fr_expect_float(b, x, "the signal") || !fr_expect_rank(b, x, "the signal", 3))
        return b->placeholder;
    fr_dim samples = fr_extent(x, 1), parts = fr_extent(x, 2);
    fr_require(b, fr_dim_gei(step, 1), "the step must be positive, not {}", FR_SHAPE(step));
    fr_require(b, fr_dim_and(fr_dim_gei(length, 1), fr_dim_le(length, samples)),
               "a frame of {} does not fit in a signal of {}", FR_SHAPE(length, samples));
    fr_dim count = fr_dim_addi(fr_dim_div(fr_dim_sub(samples, length), step), 1);
    fr_view view = {
        FR_SHAPE(fr_extent(x, 0), count, length, parts),
        FR_SHAPE(fr_dim_mul(samples, parts), fr_dim_mul(step, parts), parts, fr_int(b, 1)),
        fr_int(b, 0)};
    fr_val frames = real(b, fr_strided(b, x, view));
    if (window && fr_expect_shape(b, window, "the window", FR_SHAPE(length)))
        frames = fr_mul(b, frames, fr_along(b, real(b, window), 0, 2));
    return fr_cast(b, fr_dft(b, frames, 2, length, false, one_sided), fr_dtype_of(x));
}

/* ---- Windows and filters. */

fr_val fr_cosine_window(fr_builder *b, fr_dim size, fr_dim period, const double terms[3]) {
    fr_val turns = fr_div(b, real(b, fr_iota(b, size)), fr_size_as(b, period, FR_F64));
    fr_val sum = fr_scalar(b, FR_F64, terms[0]);
    for (int k = 1; k < 3; k++) {
        fr_val wave = fr_unary(b, &fr_op_cos, fr_mul_scalar(b, turns, 2 * M_PI * k));
        if (terms[k] != 0) sum = fr_add(b, sum, fr_mul_scalar(b, wave, terms[k]));
    }
    return sum;
}

/* Converts hertz to mels, up to a constant factor. */
static fr_val pitch(fr_builder *b, fr_val hertz) {
    return fr_unary(b, &fr_op_log1p, fr_mul_scalar(b, real(b, hertz), 1.0 / 700));
}

fr_val fr_mel_weights(fr_builder *b, fr_dim bands, fr_dim dft_length, fr_val sample_rate,
                      fr_val low, fr_val high) {
    fr_dim corners = fr_dim_addi(bands, 2);
    fr_val first = pitch(b, low);
    fr_val step = fr_div(b, fr_sub(b, pitch(b, high), first), fr_size_as(b, corners, FR_F64));
    fr_val pitches = fr_scale_shift(b, real(b, fr_iota(b, corners)), step, first);
    fr_val hertz = fr_mul_scalar(b, fr_unary(b, &fr_op_expm1, pitches), 700);
    fr_val bins = fr_mul(b, hertz, fr_size_as(b, fr_dim_addi(dft_length, 1), FR_F64));
    bins = fr_unary(b, &fr_op_floor, fr_div(b, bins, real(b, sample_rate)));

    fr_val left = fr_narrow(b, bins, 0, fr_int(b, 0), bands),
           peak = fr_narrow(b, bins, 0, fr_int(b, 1), bands);
    fr_val right = fr_narrow(b, bins, 0, fr_int(b, 2), bands);
    fr_val bin = real(b, fr_positions(b, fr_dim_addi(fr_dim_divi(dft_length, 2), 1), 0, 2));
    fr_val foot = fr_select(b, fr_lt(b, bin, peak), left, right);
    fr_val height = fr_div(b, fr_sub(b, bin, foot), fr_sub(b, peak, foot));
    fr_val weights = fr_max(b, height, fr_scalar(b, FR_F64, 0));
    weights = fr_select_or(b, fr_and(b, fr_lt(b, left, bin), fr_lt(b, bin, right)), weights, 0);
    return fr_select(b, fr_eq(b, bin, peak), fr_scalar(b, FR_F64, 1), weights);
}
