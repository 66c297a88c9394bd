/* Pooling, and convolution that is depthwise or in narrow groups, which share a kernel. */
#include <math.h>

#include "target/gpu/strategies.h"

enum { MOST_PIXELS = 8, MOST_SPAN = 24, MOST_TERMS = 512 };

typedef struct sliding {
    fr_val x, y;
    fr_ints taps;
    const fr_window *window;
    int64_t members, outputs; /* of a group */
} sliding;

static double terms_of(const sliding *s) {
    double terms = (double)s->members;
    for (int i = 0; i < s->taps.count; i++) terms *= (double)s->taps.at[i];
    return terms;
}

/* One thread takes all of a result's terms, so long sums are better left to others. */
static bool fits_kernel(const sliding *s) {
    return fr_dtype_of(s->y) == FR_F32 && s->taps.count <= 3 && s->outputs > 0 && terms_of(s) > 0 &&
           terms_of(s) <= MOST_TERMS;
}

/* The pixels of a row that a thread holds at once. */
static double span_of(const sliding *s, int pixels) {
    int last = s->taps.count - 1;
    return (pixels - 1) * (double)s->window->strides.at[last] +
           (double)(s->taps.at[last] - 1) * (double)s->window->dilations.at[last] + 1;
}

static fr_dim threads_of(const sliding *s, int pixels) {
    const fr_shape *shape = &s->y->type.shape;
    fr_dim runs = fr_dim_ceil_divi(fr_extent(s->y, -2), pixels);
    fr_dim lines = fr_shape_product(fr_algebra_of(runs), shape, 0, shape->rank - 2);
    return fr_dim_mul(fr_dim_mul(lines, runs), fr_extent(s->y, -1));
}

/* More pixels share more loads, as long as enough threads are left to fill the device. */
static int choose_pixels(const fr_lowering *l, const sliding *s) {
    enum { USUAL_PIXELS = 4, THREADS_A_UNIT = 512 };
    int most = MOST_PIXELS, pixels = USUAL_PIXELS;
    while (most > 1 && span_of(s, most) > MOST_SPAN) most /= 2;
    while (pixels > 1 &&
           (pixels > fr_gpu_guess(fr_extent(s->y, -2)) ||
            fr_gpu_guess(threads_of(s, pixels)) < THREADS_A_UNIT * l->target->device->units))
        pixels /= 2;
    return fr_power_knob(l, "pixels", pixels, most);
}

static fr_val slide(const fr_lowering *l, fr_kernel *k, const sliding *s) {
    int pixels = choose_pixels(l, s);
    bool weighted = k->operands.count > 1;
    fr_window_parameters(k, "DHW", s->x, s->y, s->taps, s->window);
    fr_kernel_size(k, "IMAGES", fr_extent(s->y, 0));
    fr_kernel_size(k, "CHANNELS", fr_extent(s->y, -1));
    fr_kernel_int(k, "MEMBERS", s->members);
    fr_kernel_int(k, "OUTPUTS", s->outputs);
    fr_kernel_int(k, "WEIGHTED", weighted);
    fr_kernel_int(k, "PIXELS", pixels);
    fr_kernel_int(k, "TAPS_AT_ONCE",
                  span_of(s, pixels) <= MOST_SPAN ? s->taps.at[s->taps.count - 1] : 1);
    k->attrs.flops = fr_dim_muli(fr_elements(k->b, s->y), (int64_t)terms_of(s) * (1 + weighted));
    fr_flat_grid(k, threads_of(s, pixels),
                 fr_power_knob(l, "threads", fr_flat_threads(l), l->target->device->max_threads));
    fr_kernel_stream(k, s->y->type, fr_extent(s->y, -1));
    return fr_kernel_end(k);
}

static sliding of_conv(const fr_node *n) {
    const fr_conv_attrs *attrs = n->attrs;
    return (sliding){n->in[0],
                     n->out[0],
                     fr_conv_taps(n),
                     &attrs->window,
                     fr_dim_value(fr_extent(n->in[1], -2)),
                     fr_dim_value(fr_extent(n->in[1], -1)) / attrs->groups};
}

static double depthwise_cost(const fr_lowering *l, const fr_node *n) {
    enum { LOAD = 4, ROWS_AT_ONCE = 4 };
    sliding s = of_conv(n);
    if (((const fr_conv_attrs *)n->attrs)->groups == 1 || !fits_kernel(&s))
        return FR_DOES_NOT_APPLY;
    int pixels = choose_pixels(l, &s), threads = fr_flat_threads(l);
    double taps = (double)s.taps.at[s.taps.count - 1], rows = terms_of(&s) / taps;
    double loads = fmin(span_of(&s, pixels), pixels * taps) + taps;
    double floats = 2.0 * (double)fr_guess_product(s.y, 0, fr_rank(s.y));
    return fr_gpu_cycles(l, &(fr_gpu_work){ceil(fr_gpu_guess(threads_of(&s, pixels)) / threads),
                                           threads,
                                           .instructions = rows * (pixels * taps + LOAD * loads),
                                           .waits = 1 + rows / ROWS_AT_ONCE, .floats_read = floats,
                                           .floats_new = floats / 2});
}

static void depthwise_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    sliding s = of_conv(n);
    fr_kernel k = fr_kernel_begin(b, "depthwise", &fr_template_gpu_window);
    fr_kernel_operand(&k, n->in[0]);
    fr_kernel_operand(&k, n->in[1]);
    fr_kernel_float(&k, "FILL", 0);
    fr_kernel_define(&k, "STEP(total, x, weight)", "fr_fma(x, weight, total)");
    out[0] = slide(l, &k, &s);
}

const fr_strategy fr_gpu_depthwise = {"depthwise", &fr_op_conv, depthwise_cost, depthwise_lower};

static sliding of_pool(const fr_node *n) {
    const fr_pool_attrs *attrs = n->attrs;
    return (sliding){n->in[0], n->out[0], attrs->taps, &attrs->window, 1, 1};
}

static double pool_cost(const fr_lowering *l, const fr_node *n) {
    sliding s = of_pool(n);
    return fits_kernel(&s) ? 0 : FR_DOES_NOT_APPLY;
}

static void pool_lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    bool largest = ((const fr_pool_attrs *)n->attrs)->kind == FR_MAX;
    sliding s = of_pool(n);
    fr_kernel k = fr_kernel_begin(b, "pool", &fr_template_gpu_window);
    fr_kernel_operand(&k, n->in[0]);
    fr_kernel_float(&k, "FILL", largest ? -INFINITY : 0);
    fr_kernel_define(&k, "STEP(total, x, weight)", largest ? "fr_max(total, x)" : "(total + x)");
    out[0] = slide(l, &k, &s);
}

const fr_strategy fr_gpu_pool = {"pool", &fr_op_pool, pool_cost, pool_lower};
