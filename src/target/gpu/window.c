/* Pooling, depthwise convolution, and convolution in narrow groups. All three use
 * kernels/gpu_window.c. */
#include <math.h>

#include "target/gpu/strategies.h"

enum { MAX_PIXELS = 8, MAX_SPAN = 24, MAX_TERMS = 512 };

typedef struct window_op {
    fr_val x, y;
    fr_ints taps;
    const fr_window *window;
    int64_t group_inputs, group_outputs; /* channels */
} window_op;

static double terms_of(const window_op *s) {
    double terms = (double)s->group_inputs;
    for (int i = 0; i < s->taps.count; i++) terms *= (double)s->taps.at[i];
    return terms;
}

/* One thread sums all the terms of an output, so other strategies suit long sums better. */
static bool fits_kernel(const window_op *s) {
    return fr_dtype_of(s->y) == FR_F32 && s->taps.count <= 3 && s->group_outputs > 0 &&
           terms_of(s) > 0 && terms_of(s) <= MAX_TERMS;
}

/* The input pixels along a row that a thread holds, to compute `pixels` outputs. */
static double span_of(const window_op *s, int pixels) {
    int last = s->taps.count - 1;
    return (pixels - 1) * (double)s->window->strides.at[last] +
           (double)(s->taps.at[last] - 1) * (double)s->window->dilations.at[last] + 1;
}

static fr_dim threads_of(const window_op *s, int pixels) {
    const fr_shape *shape = &s->y->type.shape;
    fr_dim runs = fr_dim_ceil_divi(fr_extent(s->y, -2), pixels);
    fr_dim lines = fr_shape_product(fr_algebra_of(runs), shape, 0, shape->rank - 2);
    return fr_dim_mul(fr_dim_mul(lines, runs), fr_extent(s->y, -1));
}

/* The output pixels of a thread. More of them share more loads, but enough threads must be left to
 * fill the device. */
static int choose_pixels(const fr_lowering *l, const window_op *s) {
    enum { DEFAULT_PIXELS = 4, THREADS_PER_UNIT = 512 };
    int limit = MAX_PIXELS, pixels = DEFAULT_PIXELS;
    while (limit > 1 && span_of(s, limit) > MAX_SPAN) limit /= 2;
    while (pixels > 1 &&
           (pixels > fr_gpu_guess(fr_extent(s->y, -2)) ||
            fr_gpu_guess(threads_of(s, pixels)) < THREADS_PER_UNIT * l->device->units))
        pixels /= 2;
    return fr_pow2_knob(l, "pixels", pixels, limit);
}

static fr_val end_window_kernel(const fr_lowering *l, fr_kernel *k, const window_op *s) {
    int pixels = choose_pixels(l, s);
    bool weighted = k->operands.count > 1;
    fr_window_parameters(k, "DHW", s->x, s->y, s->taps, s->window);
    fr_kernel_size(k, "IMAGES", fr_extent(s->y, 0));
    fr_kernel_size(k, "CHANNELS", fr_extent(s->y, -1));
    fr_kernel_int(k, "GROUP_INPUTS", s->group_inputs);
    fr_kernel_int(k, "GROUP_OUTPUTS", s->group_outputs);
    fr_kernel_int(k, "PIXELS", pixels);
    fr_kernel_int(k, "TAPS_AT_ONCE",
                  span_of(s, pixels) <= MAX_SPAN ? s->taps.at[s->taps.count - 1] : 1);
    k->attrs.flops = fr_dim_muli(fr_elements(k->b, s->y), (int64_t)terms_of(s) * (1 + weighted));
    fr_flat_grid(k, threads_of(s, pixels),
                 fr_pow2_knob(l, "threads", fr_flat_threads(l), l->device->max_threads));
    fr_kernel_stream(k, s->y->type, fr_extent(s->y, -1));
    return fr_kernel_end(k);
}

static window_op conv_window(const fr_node *n) {
    const fr_conv_attrs *attrs = n->attrs;
    return (window_op){n->in[0],
                       n->out[0],
                       fr_conv_taps(n),
                       &attrs->window,
                       fr_dim_value(fr_extent(n->in[1], -2)),
                       fr_dim_value(fr_extent(n->in[1], -1)) / attrs->groups};
}

static double depthwise_cost(const fr_lowering *l, const fr_node *n) {
    enum { LOAD = 4, ROWS_AT_ONCE = 4 };
    window_op s = conv_window(n);
    if (((const fr_conv_attrs *)n->attrs)->groups == 1 || !fits_kernel(&s))
        return FR_DOES_NOT_APPLY;
    int pixels = choose_pixels(l, &s), threads = fr_flat_threads(l);
    double taps = (double)s.taps.at[s.taps.count - 1], rows = terms_of(&s) / taps;
    double loads = fmin(span_of(&s, pixels), pixels * taps) + taps;
    double floats = 2.0 * (double)fr_guess_product(s.y, 0, fr_rank(s.y));
    return fr_gpu_cycles(l, &(fr_gpu_work){ceil(fr_gpu_guess(threads_of(&s, pixels)) / threads),
                                           threads,
                                           .instructions = rows * (pixels * taps + LOAD * loads),
                                           .waits = 1 + rows / ROWS_AT_ONCE, .floats_moved = floats,
                                           .floats_uncached = floats / 2});
}

static void depthwise_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    window_op s = conv_window(n);
    fr_kernel k = fr_kernel_begin(b, "depthwise", &fr_template_gpu_window);
    fr_kernel_operand(&k, "INPUT", n->in[0]);
    fr_kernel_operand(&k, "WEIGHTS", n->in[1]);
    fr_kernel_float(&k, "FILL", 0);
    fr_kernel_macro(&k, "STEP", "(total, x, weight)", "fr_fma(x, weight, total)");
    out[0] = end_window_kernel(l, &k, &s);
}

const fr_strategy fr_gpu_depthwise = {"depthwise", &fr_op_conv, depthwise_cost, depthwise_lower};

static window_op pool_window(const fr_node *n) {
    const fr_pool_attrs *attrs = n->attrs;
    return (window_op){n->in[0], n->out[0], attrs->taps, &attrs->window, 1, 1};
}

static double pool_cost(const fr_lowering *l, const fr_node *n) {
    window_op s = pool_window(n);
    return fits_kernel(&s) ? 0 : FR_DOES_NOT_APPLY;
}

static void pool_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    bool largest = ((const fr_pool_attrs *)n->attrs)->kind == FR_MAX;
    window_op s = pool_window(n);
    fr_kernel k = fr_kernel_begin(b, "pool", &fr_template_gpu_window);
    fr_kernel_operand(&k, "INPUT", n->in[0]);
    fr_kernel_float(&k, "FILL", largest ? -INFINITY : 0);
    fr_kernel_macro(&k, "STEP", "(total, x, weight)", largest ? "fr_max(total, x)" : "(total + x)");
    out[0] = end_window_kernel(l, &k, &s);
}

const fr_strategy fr_gpu_pool = {"pool", &fr_op_pool, pool_cost, pool_lower};
