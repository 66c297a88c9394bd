/* Complex tensors, each kept as two real ones, and the Fourier transforms. */
#include "import/torch/importer.h"
#include "oplib/math.h"
#include "oplib/signal.h"
#include "oplib/slicing.h"

typedef struct parts {
    fr_val real, imaginary; /* the second is NULL for a real operand */
} parts;

static parts operand(fr_torch_node *n, int i) {
    fr_val imaginary = fr_torch_at(n, i)->imaginary;
    return (parts){fr_torch_working(n, n->in[i]),
                   imaginary ? fr_torch_working(n, imaginary) : NULL};
}

static parts filled(fr_builder *b, parts z) {
    if (!z.imaginary) z.imaginary = fr_full(b, fr_dtype_of(z.real), z.real->type.shape, 0);
    return z;
}

static fr_val give(fr_torch_node *n, fr_val real, fr_val imaginary) {
    fr_shape shape = fr_broadcast_shapes(n->b, &real->type.shape, &imaginary->type.shape);
    n->imaginary[0] = fr_broadcast(n->b, imaginary, shape);
    return fr_broadcast(n->b, real, shape);
}

/* Converts to the form of oplib/signal.h, which has the real and imaginary parts along a last
 * axis. */
static fr_val paired(fr_builder *b, parts z) {
    return fr_stack(b, z.imaginary ? 2 : 1, (fr_val[]){z.real, z.imaginary}, fr_rank(z.real));
}

static fr_val give_paired(fr_torch_node *n, fr_val pairs) {
    fr_builder *b = n->b;
    if (!fr_expect_rank_within(b, pairs, "the input", 1, FR_MAX_RANK)) return NULL;
    int last = fr_rank(pairs) - 1;
    bool is_complex = fr_torch_part_dtype(n->meta);
    fr_require_equal(b, fr_extent(pairs, last), fr_int(b, 1 + is_complex), "the numbers of parts");
    fr_val real = fr_pick(b, pairs, last, fr_int(b, 0));
    return is_complex ? give(n, real, fr_pick(b, pairs, last, fr_int(b, 1))) : real;
}

/* ---- Arithmetic. */

enum { REAL, IMAGINARY, AS_REAL, AS_COMPLEX };

static fr_val view(fr_torch_node *n) {
    parts z = operand(n, 0);
    if (z.imaginary || n->variant == AS_COMPLEX) fr_torch_forbid_writes(fr_torch_at(n, 0));
    if (n->variant == AS_COMPLEX) return give_paired(n, z.real);
    return n->variant == AS_REAL ? paired(n->b, z) : n->variant == REAL ? z.real : z.imaginary;
}

static fr_val convert(fr_torch_node *n) {
    parts z = filled(n->b, operand(n, 0));
    if (!fr_torch_part_dtype(n->meta))
        return fr_build_fail(n->b, FR_E_UNSUPPORTED, "take the real part, or abs, explicitly");
    return give(n, z.real, z.imaginary);
}

static fr_val from_parts(fr_torch_node *n) { return give(n, n->in[0], n->in[1]); }

static fr_val from_polar(fr_torch_node *n) {
    fr_builder *b = n->b;
    return give(n, fr_mul(b, n->in[0], fr_unary(b, &fr_op_cos, n->in[1])),
                fr_mul(b, n->in[0], fr_unary(b, &fr_op_sin, n->in[1])));
}

/* The absolute value. It is computed in float64, where the squares of float32 parts cannot
 * overflow. */
static fr_val magnitude(fr_torch_node *n) {
    fr_builder *b = n->b;
    parts z = filled(b, operand(n, 0));
    fr_val x = fr_cast(b, z.real, FR_F64), y = fr_cast(b, z.imaginary, FR_F64);
    return fr_unary(b, &fr_op_sqrt, fr_add(b, fr_mul(b, x, x), fr_mul(b, y, y)));
}

static fr_val angle(fr_torch_node *n) {
    if (!fr_torch_at(n, 0)->imaginary)
        return fr_build_fail(n->b, FR_E_UNSUPPORTED, "it is supported only on complex tensors");
    return fr_atan2(n->b, operand(n, 0).imaginary, operand(n, 0).real);
}

static fr_val part_by_part(fr_torch_node *n) {
    fr_builder *b = n->b;
    parts x = filled(b, operand(n, 0)), y = filled(b, operand(n, 1));
    return give(n, fr_binary(b, n->row->op, x.real, y.real),
                fr_binary(b, n->row->op, x.imaginary, y.imaginary));
}

static fr_val multiply(fr_torch_node *n) {
    fr_builder *b = n->b;
    parts x = filled(b, operand(n, 0)), y = filled(b, operand(n, 1));
    return give(n, fr_sub(b, fr_mul(b, x.real, y.real), fr_mul(b, x.imaginary, y.imaginary)),
                fr_add(b, fr_mul(b, x.real, y.imaginary), fr_mul(b, x.imaginary, y.real)));
}

/* ---- Transforms. */

typedef struct transform {
    fr_ints axes;
    fr_shape lengths; /* if empty, the input's sizes */
    bool inverse;
    bool one_sided;   /* along the last of the axes */
    int64_t dividing; /* divide the result by: 0 nothing, 1 the root of the length, 2 the length */
} transform;

static fr_val apply(fr_torch_node *n, const transform *t) {
    fr_builder *b = n->b;
    fr_val x = paired(b, t->inverse ? filled(b, operand(n, 0)) : operand(n, 0));
    for (int step = 0; step < t->axes.count && !fr_failed(b); step++) {
        int i = t->inverse ? step : t->axes.count - 1 - step;
        int axis = fr_torch_wrap_axis(b, t->axes.at[i], fr_rank(n->in[0]));
        bool halved = t->one_sided && i == t->axes.count - 1;
        fr_dim length = fr_extent(x, axis);
        if (halved && t->inverse) length = fr_dim_muli(fr_dim_addi(length, -1), 2);
        if (i < t->lengths.rank && t->lengths.at[i] && !fr_dim_is(t->lengths.at[i], -1))
            length = t->lengths.at[i];
        x = fr_dft(b, x, axis, fr_as_extent(b, length), t->inverse, halved);
        /* fr_dft's inverse has divided by the length already */
        double power = t->inverse - (double)t->dividing / 2;
        if (power != 0)
            x = fr_mul(
                b, x,
                fr_power(b, fr_size_as(b, length, fr_dtype_of(x)), fr_scalar_like(b, x, power)));
    }
    return give_paired(n, x);
}

enum { INVERSE = 1, ONE_SIDED = 2, TWO_AXES = 4, ALL_AXES = 8 };

static fr_val core_transform(fr_torch_node *n) {
    transform t = {.axes = fr_torch_ints(n, "dim"),
                   .inverse = !fr_torch_flag(n, "forward", !(n->variant & INVERSE)),
                   .one_sided = fr_torch_flag(n, "onesided", n->variant & ONE_SIDED),
                   .dividing = fr_torch_int(n, "normalization", 0)};
    t.lengths.rank = t.axes.count;
    if (t.axes.count) t.lengths.at[t.axes.count - 1] = fr_torch_size(n, "last_dim_size", -1);
    return apply(n, &t);
}

static fr_val public_transform(fr_torch_node *n) {
    int norm = fr_torch_choice(n, "norm", (const char *[]){"backward", "ortho", "forward", NULL});
    transform t = {fr_torch_ints(n, "dim"), fr_torch_shape(n, n->variant < TWO_AXES ? "n" : "s"),
                   n->variant & INVERSE, n->variant & ONE_SIDED,
                   n->variant & INVERSE ? 2 - norm : norm};
    if (t.axes.count) return apply(n, &t);
    t.axes.count = n->variant & TWO_AXES ? 2 : 1;
    if (n->variant & ALL_AXES) t.axes.count = t.lengths.rank ? t.lengths.rank : fr_rank(n->in[0]);
    for (int i = 0; i < t.axes.count; i++) t.axes.at[i] = i - t.axes.count;
    return apply(n, &t);
}

/* stft. A window that is shorter than the frame is centred in it. The result has the frequency axis
 * before the frames. */
static fr_val short_time(fr_torch_node *n) {
    fr_builder *b = n->b;
    int64_t size = fr_torch_int(n, "n_fft", 1);
    fr_dim length = fr_as_extent(b, fr_int(b, size));
    fr_val window = fr_torch_optional(n, "window");
    fr_dim used = fr_as_extent(b, fr_torch_size(n, "win_length", size));
    fr_dim spare = fr_as_extent(b, fr_dim_sub(length, used)), before = fr_dim_divi(spare, 2);
    if (!window) window = fr_full(b, n->dtype, FR_SHAPE(used), 1);
    if (!fr_expect_shape(b, window, "the window", FR_SHAPE(used))) return NULL;
    const fr_torch_value *given = fr_torch_find(n, "window");
    if (given && given->imaginary)
        return fr_build_fail(b, FR_E_UNSUPPORTED, "the window is complex");
    window = fr_pad_axis(b, window, 0, before, fr_dim_sub(spare, before), 0);
    parts x = operand(n, 0);
    fr_val y =
        fr_stft(b, fr_with_rank(b, paired(b, x), 3), fr_torch_size(n, "hop_length", size / 4),
                length, window, fr_torch_flag(n, "onesided", !x.imaginary));
    if (fr_torch_flag(n, "normalized", false))
        y = fr_div(b, y, fr_unary(b, &fr_op_sqrt, fr_size_as(b, length, fr_dtype_of(y))));
    y = fr_move_axis(b, y, 1, 2);
    if (fr_rank(n->in[0]) == 1) y = fr_squeeze(b, y, FR_AXIS(0));
    return fr_torch_part_dtype(n->meta) ? give_paired(n, y) : y;
}

/* clang-format off */
#define ROW(names, function, operands, ...) \
    {names, function, operands, .flags = FR_TORCH_COMPLEX, __VA_ARGS__}
#define SHARES(names, how) {names, view, 1, .flags = FR_TORCH_COMPLEX | FR_TORCH_VIEW, .variant = (how)}
#define FOR_AXES(suffix, axes) \
    ROW("fft_fft" suffix, public_transform, 1, .min_rank = 1, .variant = (axes)), \
    ROW("fft_ifft" suffix, public_transform, 1, .min_rank = 1, .variant = (axes) | INVERSE), \
    ROW("fft_rfft" suffix, public_transform, 1, .min_rank = 1, .variant = (axes) | ONE_SIDED), \
    ROW("fft_irfft" suffix, public_transform, 1, .min_rank = 1, \
        .variant = (axes) | ONE_SIDED | INVERSE)
FR_TORCH_ROWS(complex, "Complex numbers and Fourier transforms",
    SHARES("real", REAL), SHARES("imag", IMAGINARY),
    SHARES("view_as_real", AS_REAL), SHARES("view_as_complex", AS_COMPLEX),
    ROW("complex", from_parts, 2),
    ROW("polar", from_polar, 2),
    ROW("angle", angle, 1),
    ROW("complex._to_copy complex.to", convert, 1),
    ROW("complex.abs", magnitude, 1),
    ROW("complex.add", part_by_part, 2, .op = &fr_op_add),
    ROW("complex.sub", part_by_part, 2, .op = &fr_op_sub),
    ROW("complex.mul", multiply, 2),
    ROW("_fft_r2c _fft_c2c", core_transform, 1, .min_rank = 1),
    ROW("_fft_c2r", core_transform, 1, .min_rank = 1, .variant = ONE_SIDED | INVERSE),
    FOR_AXES("", 0), FOR_AXES("2", TWO_AXES), FOR_AXES("n", ALL_AXES),
    ROW("stft.default", short_time, 1, .min_rank = 1, .ignored = "return_complex"));
/* clang-format on */
