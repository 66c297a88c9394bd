/* The strategy `plane_conv`: a convolution with pixels across the lanes, in kernels/plane_conv.c.
 * It pays where a group has few channels, and either those would leave lanes idle, or the other
 * strategies would need transposes that this one does not. */
#include <math.h>

#include "base/integer.h"
#include "ops/compose.h"
#include "target/cpu/strategies.h"

/* A convolution along one axis: the results, or a guess of them, and how they read the input. */
typedef struct axis {
    int64_t results, taps, stride, dilation;
    bool is_open;
} axis;

/* The kernel's parameters of the same names, and the cycles for each vector of the result. */
typedef struct plan {
    axis h, w;
    int64_t layers, group_outputs, rows, row_vectors, run, band, piece, pitch;
    double cycles;
} plan;

static axis axis_from_end(const fr_node *n, int back) {
    enum { OPEN_SIZE = 64, OPEN_LENGTH = 1024 };
    const fr_window *window = &((const fr_conv_attrs *)n->attrs)->window;
    fr_ints taps = fr_conv_taps(n);
    int i = taps.count - back;
    if (i < 0) return (axis){1, 1, 1, 1};
    fr_dim size = fr_extent(n->out[0], 1 + i);
    bool is_open = !fr_dim_is_const(size);
    int64_t results = !is_open ? fr_dim_value(size) : taps.count > 1 ? OPEN_SIZE : OPEN_LENGTH;
    return (axis){fr_min_int(fr_max_int(results, 1), INT32_MAX), taps.at[i], window->strides.at[i],
                  window->dilations.at[i], is_open};
}

/* The pixels of the input under a run of results. */
static int64_t span_of(axis a, int64_t results) {
    return (results - 1) * a.stride + (a.taps - 1) * a.dilation + 1;
}

/* The size of equal parts of an axis that are whole tiles, and about `most` or less. */
static int64_t part_of(axis a, int64_t most, int64_t tile) {
    most = fr_max_int(most, 1);
    if (!a.is_open) most = fr_ceil_div_int(a.results, fr_ceil_div_int(a.results, most));
    return fr_round_up_int(most, tile);
}

/* The work that is done for each result, since the last tile is partly wasted. */
static double waste_of(axis a, int64_t tile) {
    double done = a.is_open ? (double)a.results + 0.5 * (double)tile
                            : (double)fr_round_up_int(a.results, tile);
    return done / (double)a.results;
}

/* A tile is bound by its multiply-adds, by their latency, or by its loads, which are unaligned. */
static double tile_cycles(const plan *p, int lanes) {
    enum { LATENCY = 4, EMIT = 3 };
    double vectors = (double)(p->rows * p->row_vectors), run = (double)p->run;
    double rows_read = fmin((double)((p->rows - 1) * p->h.stride + p->run), (double)p->rows * run);
    double step =
        fmax(fmax(0.55 * vectors, LATENCY) * run, rows_read * (double)p->row_vectors + 0.5 * run) +
        1;
    double steps = (double)(p->layers * p->h.taps * p->w.taps) / run;
    return (steps * step / vectors + EMIT) * waste_of(p->h, p->rows) *
           waste_of(p->w, p->row_vectors * lanes);
}

/* Half of the registers hold sums, and the others the rows that taps share. */
static void choose_tile(const fr_lowering *l, plan *p) {
    enum { MAX_RUN = 8, MAX_ROW_VECTORS = 8 };
    int64_t sums = l->target->registers > 16 ? 14 : 7;
    int64_t runs = p->h.dilation > 1 ? p->h.taps : fr_ceil_div_int(p->h.taps, MAX_RUN);
    plan tried = *p;
    tried.run = fr_ceil_div_int(p->h.taps, runs);
    if (tried.run == 1) sums = fr_max_int(sums, MAX_ROW_VECTORS);
    p->cycles = INFINITY;
    for (tried.rows = 1; tried.rows <= sums; tried.rows++) {
        int64_t most = fr_min_int(sums / tried.rows, MAX_ROW_VECTORS);
        for (tried.row_vectors = 1; tried.row_vectors <= most; tried.row_vectors++) {
            tried.cycles = tile_cycles(&tried, l->target->lanes);
            if (tried.cycles < p->cycles) *p = tried;
        }
    }
}

static int64_t block_floats(const plan *p) {
    return p->layers * span_of(p->h, p->band) * p->w.stride * p->pitch;
}

/* The time to fill one line of a block. At a stride, one of under a vector takes masks. */
static double line_cycles(const plan *p, int lanes) {
    enum { PICKING = 4 };
    double vectors = (double)p->pitch / lanes;
    if (p->w.stride == 1) return 1.5 * vectors;
    return 3 * vectors + (p->w.results < lanes ? PICKING : 0);
}

/* A block should fit the first cache, but not be mostly the margin that it shares with the next.
 * An odd pitch spreads its rows over the cache's sets. */
static void choose_block(int lanes, plan *p) {
    enum { BLOCK = 6 << 10, MAX_PIECE = 2048, MIN_PIECE = 128 };
    int64_t margin = (span_of(p->w, 1) - 1) / p->w.stride;
    int64_t piece = BLOCK / (p->layers * span_of(p->h, p->rows) * p->w.stride);
    piece = fr_max_int(fr_min_int(piece, MAX_PIECE), fr_max_int(2 * margin, MIN_PIECE));
    p->piece = part_of(p->w, piece, p->row_vectors * lanes);
    p->pitch = ((fr_ceil_div_int(p->piece + margin, lanes) + 1) | 1) * lanes;
    int64_t rows = BLOCK / (p->layers * p->w.stride * p->pitch) - span_of(p->h, 1);
    p->band = part_of(p->h, fr_max_int(rows, span_of(p->h, 1)) / p->h.stride, p->rows);
    double results = (double)(p->band * p->piece * p->group_outputs);
    p->cycles +=
        line_cycles(p, lanes) * (double)block_floats(p) / (double)p->pitch * lanes / results;
}

static plan plan_for(const fr_lowering *l, const fr_node *n) {
    fr_val w = n->in[1];
    plan p = {axis_from_end(n, 2), axis_from_end(n, 1)};
    p.layers = fr_dim_value(fr_extent(w, -2)) * axis_from_end(n, 3).taps;
    p.group_outputs = fr_dim_value(fr_extent(w, -1)) / ((const fr_conv_attrs *)n->attrs)->groups;
    choose_tile(l, &p);
    choose_block(l->target->lanes, &p);
    return p;
}

/* With more pairs of an input and an output in a group, a product's tile reuses its loads better.
 */
static bool suits_kernel(const fr_node *n) {
    enum { MAX_STEP = 1 << 12, MAX_TERMS = 1 << 12, MAX_PAIRS = 64 };
    const fr_conv_attrs *attrs = n->attrs;
    fr_val w = n->in[1];
    int rank = fr_rank(w);
    for (int i = 0; i < rank - 2; i++)
        if (attrs->window.strides.at[i] > MAX_STEP || attrs->window.dilations.at[i] > MAX_STEP)
            return false;
    return fr_dtype_of(w) == FR_F32 && rank >= 3 && rank <= 5 && !fr_is_pointwise(n) &&
           fr_static_elements(&w->type.shape) > 0 &&
           fr_guess_product(w, 0, rank - 1) <= MAX_TERMS &&
           fr_guess_product(w, rank - 2, rank) / attrs->groups <= MAX_PAIRS;
}

/* What this strategy spends on a transpose of `v`, or saves if the others need it instead. */
static double transpose_cycles(const fr_lowering *l, fr_val v, bool in_planes) {
    if (fr_dim_is(fr_extent(v, -1), 1)) return 0;
    double each = l->target->lanes > 8 ? 0.75 : 1.25;
    return (in_planes ? -each : each) * (double)fr_guess_product(v, 0, fr_rank(v));
}

static double cost(const fr_lowering *l, const fr_node *n) {
    enum { MAX_BLOCK = 1 << 16 };
    fr_val x = n->in[0], y = n->out[0];
    if (!suits_kernel(n) || l->target->saves_memory) return FR_DOES_NOT_APPLY;
    /* `depthwise` fills its lanes with channels. It skips more padding among channels-last
     * neighbours, and is far faster if an open row turns out short. */
    if (fr_is_depthwise(n) && fr_dim_guess(fr_extent(y, -1)) >= l->target->lanes &&
        (axis_from_end(n, 1).is_open || (!fr_lies_in_planes(x) && !l->is_wanted_in_planes)))
        return FR_DOES_NOT_APPLY;
    plan p = plan_for(l, n);
    if (block_floats(&p) > MAX_BLOCK) return FR_DOES_NOT_APPLY;
    double vectors = (double)fr_guess_product(y, 0, fr_rank(y)) / l->target->lanes;
    return fmax(p.cycles * vectors + transpose_cycles(l, x, fr_lies_in_planes(x)) +
                    transpose_cycles(l, y, l->is_wanted_in_planes),
                0);
}

static void lower(const fr_lowering *l, fr_builder *b, const fr_node *n, fr_val *out) {
    const fr_conv_attrs *attrs = n->attrs;
    fr_val x = n->in[0], w = n->in[1], y = n->out[0];
    int rank = fr_rank(y);
    plan p = plan_for(l, n);
    fr_kernel k = fr_kernel_begin(b, "plane_conv", &fr_template_plane_conv);
    fr_kernel_operand(&k, "INPUT", fr_channels_first(b, x));
    fr_kernel_operand(&k, "WEIGHTS", fr_move_axis(b, fr_move_axis(b, w, rank - 2, 0), rank - 1, 0));
    fr_window_parameters(&k, "DHW", x, y, fr_conv_taps(n), &attrs->window);
    fr_kernel_size(&k, "GROUPS", fr_dim_muli(fr_extent(y, 0), attrs->groups));
    fr_kernel_size(&k, "GROUP_INPUTS", fr_extent(w, -2));
    fr_kernel_int(&k, "GROUP_OUTPUTS", p.group_outputs);
    fr_kernel_size(&k, "OUTPUTS", fr_extent(w, -1));
    fr_kernel_int(&k, "ROWS", p.rows);
    fr_kernel_int(&k, "ROW_VECTORS", p.row_vectors);
    fr_kernel_int(&k, "RUN", p.run);
    fr_kernel_int(&k, "BAND", p.band);
    fr_kernel_int(&k, "PIECE", p.piece);
    fr_kernel_int(&k, "PITCH", p.pitch);
    fr_kernel_int(&k, "BLOCK_FLOATS", block_floats(&p));
    k.attrs.flops = fr_dim_muli(fr_elements(b, y), 2 * p.layers * p.h.taps * p.w.taps);
    fr_kernel_stream(&k, fr_in_planes(y->type),
                     fr_shape_product(b->algebra, &y->type.shape, 1, rank - 1));
    out[0] = fr_channels_last(b, fr_kernel_end(&k));
}

const fr_strategy fr_cpu_plane_conv = {"plane_conv", &fr_op_conv, cost, lower, .is_unlisted = true};
