/* The primitives that slide a window over images: conv and pool. */
#include <string.h>

#include "base/integer.h"
#include "ops/data_movement.h"
#include "ops/elementwise.h"
#include "ops/eval/matrix_product.h"
#include "ops/expect.h"
#include "ops/matmul.h"
#include "ops/view.h"
#include "ops/window.h"

#define WINDOW_FIELD(type, member, kind)                                                           \
    { #member, FR_FIELD_##kind, offsetof(type, window.member), NULL }
#define WINDOW_FIELDS(type)                                                                        \
    WINDOW_FIELD(type, strides, INTS), WINDOW_FIELD(type, dilations, INTS),                        \
        WINDOW_FIELD(type, before, SHAPE), WINDOW_FIELD(type, after, SHAPE)

fr_val fr_channels_last(fr_builder *b, fr_val x) { return fr_move_axis(b, x, 1, fr_rank(x) - 1); }
fr_val fr_channels_first(fr_builder *b, fr_val x) { return fr_move_axis(b, x, fr_rank(x) - 1, 1); }

fr_type fr_in_planes(fr_type image) {
    fr_type planes = image;
    int last = image.shape.rank - 1;
    for (int axis = 1; axis <= last; axis++)
        planes.shape.at[axis] = image.shape.at[axis == 1 ? last : axis - 1];
    return planes;
}

/* ---- Windows, for type inference and expansion. */

static bool check_positive(fr_builder *b, const fr_ints *values, int count, const char *what) {
    if (values->count != count)
        fr_build_fail(b, FR_E_SHAPE, "there are %d %s for %d spatial axes", values->count, what,
                      count);
    for (int k = 0; k < count && !fr_failed(b); k++)
        if (values->at[k] < 1 || values->at[k] > INT32_MAX)
            fr_build_fail(b, FR_E_SHAPE, "%s must be from 1 to %d, not %lld", what, INT32_MAX,
                          (long long)values->at[k]);
    return !fr_failed(b);
}

static bool check_window(fr_builder *b, fr_val x, const fr_ints *taps, const fr_window *window) {
    int spatial = fr_rank(x) - 2;
    if (spatial < 0)
        fr_build_fail(b, FR_E_SHAPE, "%s lacks a batch axis and a channel axis",
                      fr_type_str(b->arena, &x->type));
    return !fr_failed(b) && check_positive(b, taps, spatial, "window sizes") &&
           check_positive(b, &window->strides, spatial, "strides") &&
           check_positive(b, &window->dilations, spatial, "dilations") &&
           fr_expect_sizes(b, &window->before, spatial, "a padding") &&
           fr_expect_sizes(b, &window->after, spatial, "a padding");
}

static fr_dim padded_size(fr_val x, const fr_window *window, int k) {
    return fr_dim_add(fr_extent(x, 1 + k), fr_dim_add(window->before.at[k], window->after.at[k]));
}

static int64_t window_span(const fr_ints *taps, const fr_window *window, int k) {
    return window->dilations.at[k] * (taps->at[k] - 1) + 1;
}

static fr_dim result_size(fr_val x, const fr_ints *taps, const fr_window *window, int k) {
    fr_dim slack = fr_dim_addi(padded_size(x, window, k), -window_span(taps, window, k));
    return fr_dim_addi(fr_dim_divi(slack, window->strides.at[k]), 1);
}

static void require_windows_fit(fr_builder *b, fr_val x, const fr_ints *taps,
                                const fr_window *window) {
    for (int k = 0; k < taps->count; k++) {
        fr_dim size = padded_size(x, window, k), span = fr_int(b, window_span(taps, window, k));
        fr_require(b, fr_dim_le(span, size), "a window of {} does not fit in a padded size of {}",
                   FR_SHAPE(span, size));
    }
}

static void add_image_result(fr_builder *b, fr_node *n, const fr_ints *taps,
                             const fr_window *window, fr_dim channels) {
    fr_val x = n->in[0];
    fr_type type = x->type;
    require_windows_fit(b, x, taps, window);
    for (int k = 0; k < taps->count; k++) type.shape.at[1 + k] = result_size(x, taps, window, k);
    type.shape.at[1 + taps->count] = channels;
    fr_add_result(b, n, type);
}

fr_val fr_windows(fr_builder *b, fr_val x, fr_val fill, fr_ints taps, const fr_window *window) {
    int spatial = taps.count;
    if (!check_window(b, x, &taps, window) || !fr_expect_valid_rank(b, 2 * spatial + 2))
        return b->placeholder;
    fr_dim zero = fr_int(b, 0);
    fr_shape before = {spatial + 2}, after = {spatial + 2};
    for (int k = 0; k < spatial + 2; k++) {
        bool is_spatial = k >= 1 && k <= spatial;
        before.at[k] = is_spatial ? window->before.at[k - 1] : zero;
        after.at[k] = is_spatial ? window->after.at[k - 1] : zero;
    }
    fr_val padded = fr_pad(b, x, fill, before, after);
    if (fr_failed(b)) return b->placeholder;

    fr_shape dense = fr_dense_strides(b->algebra, &padded->type.shape);
    fr_view view = {{2 * spatial + 2, {fr_extent(x, 0)}}, {2 * spatial + 2, {dense.at[0]}}, zero};
    for (int k = 0; k < spatial; k++) {
        view.shape.at[1 + k] = result_size(x, &taps, window, k);
        view.strides.at[1 + k] = fr_dim_muli(dense.at[1 + k], window->strides.at[k]);
        view.shape.at[1 + spatial + k] = fr_int(b, taps.at[k]);
        view.strides.at[1 + spatial + k] = fr_dim_muli(dense.at[1 + k], window->dilations.at[k]);
    }
    view.shape.at[1 + 2 * spatial] = fr_extent(x, -1);
    view.strides.at[1 + 2 * spatial] = fr_int(b, 1);
    return fr_strided(b, padded, view);
}

/* ---- Windows, for the evaluator. Pixels are numbered across the whole batch. */

enum { IN_PADDING = -1 };

/* For each tap of the window that gives result `pixel`, writes to `sources` the input pixel that it
 * reads, or IN_PADDING. */
static void find_sources(const fr_evaluation *e, const fr_ints *taps, const fr_window *window,
                         int64_t pixel, int64_t *sources) {
    const int64_t *in = e->in[0].shape.at + 1, *out = e->out->shape.at + 1;
    int64_t corner[FR_MAX_RANK], count = 1;
    for (int k = taps->count - 1; k >= 0; pixel /= out[k--])
        corner[k] = pixel % out[k] * window->strides.at[k] -
                    fr_dim_evaluate(window->before.at[k], e->symbols);
    sources[0] = pixel;
    for (int k = 0; k < taps->count; count *= taps->at[k++]) {
        /* backwards, as `sources` grows in place */
        for (int64_t i = count * taps->at[k] - 1; i >= 0; i--) {
            int64_t outer = sources[i / taps->at[k]];
            int64_t at = corner[k] + i % taps->at[k] * window->dilations.at[k];
            bool inside = outer != IN_PADDING && at >= 0 && at < in[k];
            sources[i] = inside ? outer * in[k] + at : IN_PADDING;
        }
    }
}

static int64_t channels_of(const fr_tensor *t) { return t->shape.at[t->shape.count - 1]; }

/* ---- conv */

static fr_ints conv_taps(fr_val w) {
    fr_ints taps = {fr_rank(w) - 2};
    for (int k = 0; k < taps.count; k++) taps.at[k] = fr_dim_value(fr_extent(w, k));
    return taps;
}

static void conv_infer(fr_builder *b, fr_node *n) {
    const fr_conv_attrs *a = n->attrs;
    if (!fr_expect_operands(b, n, 2)) return;
    fr_val x = n->in[0], w = n->in[1];
    if (fr_rank(w) != fr_rank(x) || fr_rank(w) < 2)
        fr_build_fail(b, FR_E_SHAPE, "weights of rank %d cannot convolve a tensor of rank %d",
                      fr_rank(w), fr_rank(x));
    else if (!fr_shape_is_static(&w->type.shape))
        fr_build_fail(b, FR_E_UNSUPPORTED, "the weights of a convolution need fixed sizes, not %s",
                      fr_shape_str(b->arena, &w->type.shape));
    else if (a->groups < 1 || fr_dim_value(fr_extent(w, -1)) % a->groups != 0)
        fr_build_fail(b, FR_E_SHAPE, "%s output channels do not make %d groups",
                      fr_dim_str(fr_extent(w, -1)), a->groups);
    if (!fr_expect_same_dtype(b, n, x, w) || !fr_expect_dtype_in(b, n, fr_dtype_of(x), FR_NUMBERS))
        return;
    fr_ints taps = conv_taps(w);
    if (!check_window(b, x, &taps, &a->window)) return;
    fr_require_equal(b, fr_extent(x, -1), fr_dim_muli(fr_extent(w, -2), a->groups),
                     "the channels of the input and of the weights");
    add_image_result(b, n, &taps, &a->window, fr_extent(w, -1));
}

/* Loads `width` channels, from `first` on, of each pixel in `sources`. Padding loads zeros. */
static void load_patches(const fr_tensor *x, const int64_t *sources, int64_t count, int64_t first,
                         int64_t width, fr_number *to) {
    for (int64_t i = 0; i < count; i++, to += width) {
        if (sources[i] == IN_PADDING)
            memset(to, 0, (size_t)width * sizeof *to);
        else
            fr_load_numbers(x, (fr_span){sources[i] * channels_of(x) + first, 1, width}, to);
    }
}

static fr_status conv_evaluate(const fr_evaluation *e) {
    const fr_conv_attrs *a = e->node->attrs;
    if (fr_tensor_elements(e->out) == 0) return FR_OK;
    fr_ints taps = conv_taps(e->node->in[1]);
    int64_t tap_count = fr_ints_product(&taps, 0, taps.count), outputs = channels_of(e->out);
    int64_t width = channels_of(&e->in[0]) / a->groups,
            pixels = fr_tensor_elements(e->out) / outputs;
    fr_multiplier m = {&e->in[1], e->out, tap_count * width, outputs / a->groups, outputs};
    fr_multiplier_prepare(&m, pixels, e->scratch);
    int64_t *sources =
        FR_NEW(e->scratch, int64_t, fr_min_int(pixels, FR_MULTIPLY_ROWS) * tap_count);
    for (int64_t pixel = 0; pixel < pixels; pixel += FR_MULTIPLY_ROWS) {
        int64_t rows = fr_min_int(FR_MULTIPLY_ROWS, pixels - pixel);
        for (int64_t row = 0; row < rows; row++)
            find_sources(e, &taps, &a->window, pixel + row, sources + row * tap_count);
        for (int64_t group = 0; group < a->groups; group++) {
            load_patches(&e->in[0], sources, rows * tap_count, group * width, width, m.left);
            fr_multiply(&m, rows, group * m.columns, pixel * outputs + group * m.columns);
        }
    }
    return FR_OK;
}

/* patches[pixels, taps, channels] times w[taps * channels / groups, outputs], group by group. */
static fr_val multiply_groups(fr_builder *b, fr_val patches, fr_val w, int groups) {
    if (groups == 1) return fr_matmul(b, fr_merge_axes(b, patches, 1, 3), w);
    fr_dim count = fr_int(b, groups);
    fr_shape inputs = FR_SHAPE(count, fr_dim_divi(fr_extent(patches, 2), groups));
    fr_shape outputs = FR_SHAPE(count, fr_dim_divi(fr_extent(w, 1), groups));
    fr_val left =
        fr_merge_axes(b, fr_move_axis(b, fr_split_axis(b, patches, 2, inputs), 2, 0), 2, 4);
    fr_val right = fr_move_axis(b, fr_split_axis(b, w, 1, outputs), 1, 0);
    return fr_move_axis(b, fr_matmul(b, left, right), 0, 1);
}

/* A convolution as a product of patches and weights. Only the taps need be of fixed size. */
static fr_val multiply_patches(fr_builder *b, fr_val x, fr_val w, const fr_conv_attrs *a) {
    int spatial = fr_rank(x) - 2;
    fr_val windows = fr_windows(b, x, fr_scalar(b, fr_dtype_of(x), 0), conv_taps(w), &a->window);
    if (fr_failed(b)) return b->placeholder;
    fr_shape shape = windows->type.shape;
    shape.rank = spatial + 2;
    shape.at[spatial + 1] = fr_extent(w, -1);
    fr_val patches = fr_reshape(b, windows,
                                FR_SHAPE(fr_shape_product(b->algebra, &shape, 0, spatial + 1),
                                         fr_shape_product(b->algebra, &w->type.shape, 0, spatial),
                                         fr_extent(x, -1)));
    fr_val y = multiply_groups(b, patches, fr_merge_axes(b, w, 0, spatial + 1), a->groups);
    return fr_reshape(b, y, shape);
}

static void conv_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_conv_attrs *a = n->attrs;
    fr_val x = n->in[0], w = n->in[1];
    fr_dtype dtype = fr_dtype_of(x);
    if (fr_is_half(dtype)) { /* compute in float32, for which targets have kernels */
        fr_val wide = fr_cast(b, x, FR_F32);
        out[0] = fr_cast(b, fr_conv(b, wide, fr_cast(b, w, FR_F32), *a), dtype);
        return;
    }
    out[0] = multiply_patches(b, x, w, a);
}

static double conv_terms(const fr_node *n) {
    double outputs = (double)fr_dim_value(fr_extent(n->in[1], -1));
    return (double)fr_static_elements(&n->in[1]->type.shape) / (outputs ? outputs : 1);
}

const fr_op fr_op_conv = {
    .name = "conv",
    FR_ATTRS(fr_conv_attrs, WINDOW_FIELDS(fr_conv_attrs), FR_FIELD(fr_conv_attrs, groups, INT)),
    .infer = conv_infer,
    .terms = conv_terms,
    .evaluate = conv_evaluate,
    .expand = conv_expand,
};

static bool has_open_channels_only(fr_val w) {
    fr_shape taps = w->type.shape;
    taps.rank -= 2;
    return taps.rank > 0 && fr_shape_is_static(&taps) && !fr_shape_is_static(&w->type.shape);
}

fr_val fr_conv(fr_builder *b, fr_val x, fr_val w, fr_conv_attrs attrs) {
    if (fr_failed(b) || fr_rank(x) != fr_rank(w) || attrs.groups < 1 || !has_open_channels_only(w))
        return FR_APPLY(b, &fr_op_conv, &attrs, x, w);
    fr_ints taps = conv_taps(w);
    if (!check_window(b, x, &taps, &attrs.window)) return b->placeholder;
    require_windows_fit(b, x, &taps, &attrs.window);
    fr_require_equal(b, fr_extent(x, -1), fr_dim_muli(fr_extent(w, -2), attrs.groups),
                     "the channels of the input and of the weights");
    return multiply_patches(b, x, w, &attrs);
}

/* ---- pool */

static void pool_infer(fr_builder *b, fr_node *n) {
    const fr_pool_attrs *a = n->attrs;
    if (a->kind != FR_MAX && a->kind != FR_SUM)
        fr_build_fail(b, FR_E_SHAPE, "pool gives only maxima and sums");
    if (!fr_expect_operands(b, n, 1)) return;
    fr_val x = n->in[0];
    if (fr_expect_dtype_in(b, n, fr_dtype_of(x), a->kind == FR_MAX ? FR_COMPUTABLE : FR_NUMBERS) &&
        check_window(b, x, &a->taps, &a->window))
        add_image_result(b, n, &a->taps, &a->window, fr_extent(x, -1));
}

static double pool_terms(const fr_node *n) {
    const fr_pool_attrs *a = n->attrs;
    double terms = 1;
    for (int k = 0; k < a->taps.count; k++) terms *= (double)a->taps.at[k];
    return terms;
}

static fr_status pool_evaluate(const fr_evaluation *e) {
    const fr_pool_attrs *a = e->node->attrs;
    const fr_tensor *x = &e->in[0];
    int64_t tap_count = fr_ints_product(&a->taps, 0, a->taps.count), channels = channels_of(x);
    int64_t *sources = FR_NEW(e->scratch, int64_t, tap_count);
    fr_number *totals = FR_NEW(e->scratch, fr_number, 2 * channels), *row = totals + channels;
    fr_number identity = fr_identity_number(a->kind, x->dtype);
    fr_domain domain = fr_domain_of(x->dtype);
    for (int64_t pixel = 0; pixel * channels < fr_tensor_elements(e->out); pixel++) {
        find_sources(e, &a->taps, &a->window, pixel, sources);
        for (int64_t c = 0; c < channels; c++) totals[c] = identity;
        for (int64_t tap = 0; tap < tap_count; tap++) {
            if (sources[tap] == IN_PADDING) continue;
            fr_load_numbers(x, (fr_span){sources[tap] * channels, 1, channels}, row);
            for (int64_t c = 0; c < channels; c++)
                totals[c] = fr_combine(a->kind, domain, totals[c], row[c]);
        }
        fr_store_numbers(e->out, pixel * channels, channels, totals);
    }
    return FR_OK;
}

static void pool_expand(fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_pool_attrs *a = n->attrs;
    fr_val fill = fr_reduction_identity(b, a->kind, fr_dtype_of(n->in[0]));
    fr_val windows = fr_windows(b, n->in[0], fill, a->taps, &a->window);
    fr_axes tap_axes = 0;
    for (int k = 0; k < a->taps.count; k++) tap_axes |= FR_AXIS(1 + a->taps.count + k);
    out[0] = fr_reshape(b, fr_reduce(b, a->kind, windows, tap_axes), n->out[0]->type.shape);
}

const fr_op fr_op_pool = {
    .name = "pool",
    FR_ATTRS(fr_pool_attrs, WINDOW_FIELDS(fr_pool_attrs), FR_FIELD(fr_pool_attrs, taps, INTS),
             FR_ENUM_FIELD(fr_pool_attrs, kind, fr_reduction_names)),
    .infer = pool_infer,
    .terms = pool_terms,
    .evaluate = pool_evaluate,
    .expand = pool_expand,
};

fr_val fr_pool(fr_builder *b, fr_val x, fr_pool_attrs attrs) {
    return FR_APPLY(b, &fr_op_pool, &attrs, x);
}

fr_ints fr_conv_taps(const fr_node *conv) {
    fr_ints taps = {fr_rank(conv->in[1]) - 2};
    for (int i = 0; i < taps.count; i++) taps.at[i] = fr_dim_value(fr_extent(conv->in[1], i));
    return taps;
}

bool fr_window_is_padded(const fr_window *window) {
    for (int i = 0; i < window->before.rank; i++)
        if (!fr_dim_is(window->before.at[i], 0) || !fr_dim_is(window->after.at[i], 0)) return true;
    return false;
}

bool fr_is_pointwise(const fr_node *conv) {
    const fr_conv_attrs *attrs = conv->attrs;
    const fr_window *window = &attrs->window;
    for (int i = 0; i < window->strides.count; i++)
        if (!fr_dim_is(fr_extent(conv->in[1], i), 1) || window->strides.at[i] != 1 ||
            !fr_dim_is(window->before.at[i], 0) || !fr_dim_is(window->after.at[i], 0))
            return false;
    return attrs->groups == 1;
}
