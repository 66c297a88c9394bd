#include "random_graph.h"

#include <math.h>

#include "ir/parse.h"
#include "ops/control.h"
#include "ops/data_movement.h"
#include "ops/elementwise.h"
#include "ops/layers.h"
#include "ops/matmul.h"
#include "ops/view.h"
#include "ops/window.h"
#include "testing.h"

enum { MOST_ELEMENTS = 40000, MOST_AXES = 5 };

/* Every value in the pool is float32, has at least one axis, and is not empty. */
typedef struct maker {
    fr_builder *b;
    uint64_t state;
    fr_dim symbols[2];
    fr_vals pool;
    int depth; /* of blocks */
} maker;

static int below(maker *m, int limit) {
    m->state = m->state * 6364136223846793005U + 1442695040888963407U;
    return (int)((m->state >> 33) % (uint64_t)limit);
}

#define ONE_OF(m, type, ...) ((type[]){__VA_ARGS__})[below(m, FR_COUNT(((type[]){__VA_ARGS__})))]

static int64_t largest(fr_dim size) {
    enum { SYMBOLS = 256 };
    int64_t values[SYMBOLS];
    for (int id = 0; id < SYMBOLS; id++) values[id] = RANDOM_GRAPH_LARGEST_SIZE;
    return fr_dim_evaluate(size, values);
}

static fr_dim some_size(maker *m) {
    if (below(m, 4) == 0) return m->symbols[below(m, 2)];
    return fr_int(m->b, ONE_OF(m, int, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 24, 33));
}

static int some_axis(maker *m, fr_val x) { return below(m, fr_rank(x)); }

/* ---- Operands. */

static fr_val weights(maker *m, fr_type type) {
    fr_tensor t = fr_tensor_new(m->b->arena, &type, NULL);
    fr_fill_random(&t, (uint64_t)below(m, INT32_MAX));
    return fr_literal(m->b, type, t.data);
}

/* New data of that shape: weights, or an input, broadcast along sizes that no input can have. */
static fr_val fresh(maker *m, fr_dtype dtype, fr_shape shape) {
    fr_type type = {dtype, shape};
    if (fr_shape_is_static(&shape) && below(m, 2)) return weights(m, type);
    for (int k = 0; k < shape.rank; k++)
        if (!fr_dim_is_const(shape.at[k]) && shape.at[k] != m->symbols[0] &&
            shape.at[k] != m->symbols[1])
            type.shape.at[k] = fr_int(m->b, 1);
    const char *name = fr_format(m->b->arena, "x%d", m->b->graph->inputs.count);
    return fr_broadcast(m->b, fr_add_input(m->b, name, type), shape);
}

static fr_shape thinned(maker *m, fr_shape shape) {
    for (int k = 0; k < shape.rank; k++)
        if (below(m, 3) == 0) shape.at[k] = fr_int(m->b, 1);
    return shape;
}

/* Something that broadcasts to x. */
static fr_val partner(maker *m, fr_val x) {
    for (int tries = 0; tries < 4; tries++) {
        fr_val y = m->pool.at[below(m, m->pool.count)];
        if (fr_type_equal(&x->type, &y->type)) return y;
    }
    return fresh(m, FR_F32, below(m, 6) ? thinned(m, x->type.shape) : (fr_shape){0});
}

/* Valid indices into an axis, of either sign. */
static fr_val indices(maker *m, fr_dim count, fr_dim size) {
    return fr_binary(m->b, &fr_op_rem, fresh(m, FR_I64, FR_SHAPE(count)), fr_from_size(m->b, size));
}

/* ---- Steps. Each gives a value for the pool. */

static fr_val step(maker *m, fr_val x);

static fr_val unary(maker *m, fr_val x) {
    if (below(m, 3) == 0) return fr_clamp_scalar(m->b, x, 0, ONE_OF(m, double, 0.5, INFINITY));
    return fr_unary(m->b,
                    ONE_OF(m, const fr_op *, &fr_op_neg, &fr_op_abs, &fr_op_tanh, &fr_op_erf,
                           &fr_op_sigmoid, &fr_op_sin),
                    x);
}

static fr_val binary(maker *m, fr_val x) {
    fr_val y = partner(m, x);
    if (below(m, 6) == 0) return fr_div(m->b, x, fr_unary(m->b, &fr_op_cosh, unary(m, y)));
    const fr_op *op =
        ONE_OF(m, const fr_op *, &fr_op_add, &fr_op_sub, &fr_op_mul, &fr_op_min, &fr_op_max);
    return below(m, 2) ? fr_binary(m->b, op, x, y) : fr_binary(m->b, op, y, x);
}

/* Integers and truths come from new data, so that rounding cannot tip them. */
static fr_val mixed(maker *m, fr_val x) {
    fr_builder *b = m->b;
    fr_dtype dtype = ONE_OF(m, fr_dtype, FR_I8, FR_U8, FR_I32, FR_I64, FR_F16, FR_F32, FR_F64);
    fr_val p = fresh(m, dtype, thinned(m, x->type.shape));
    fr_val q = fresh(m, dtype, thinned(m, x->type.shape));
    if (below(m, 2)) return fr_select(b, fr_lt(b, p, q), x, partner(m, x));
    const fr_op *op = ONE_OF(m, const fr_op *, &fr_op_add, &fr_op_mul, &fr_op_max);
    return fr_add(b, x, fr_mul_scalar(b, fr_cast(b, fr_binary(b, op, p, q), FR_F32), 0.0625));
}

static fr_val transpose(maker *m, fr_val x) {
    int from = some_axis(m, x);
    return fr_move_axis(m->b, x, from, some_axis(m, x));
}

static fr_val reshape(maker *m, fr_val x) {
    int axis = some_axis(m, x);
    fr_dim part = some_size(m), rest = fr_dim_exact_div(fr_extent(x, axis), part);
    if (rest) return fr_split_axis(m->b, x, axis, FR_SHAPE(part, rest));
    return fr_merge_axes(m->b, x, axis, axis + 1 < fr_rank(x) ? axis + 2 : axis);
}

static fr_val slice(maker *m, fr_val x) {
    int axis = some_axis(m, x), stride = 1 + below(m, 3);
    if (below(m, 4) == 0) return fr_flip(m->b, x, axis);
    fr_dim size = fr_extent(x, axis), start = fr_dim_divi(size, 2 + below(m, 3));
    fr_dim count = fr_dim_ceil_divi(fr_dim_sub(size, start), stride);
    return fr_slice(m->b, x, axis, start, count, fr_int(m->b, stride));
}

static fr_val broadcast(maker *m, fr_val x) {
    int axis = some_axis(m, x);
    fr_val thin = fr_unsqueeze(m->b, x, FR_AXIS(axis));
    fr_shape shape = thin->type.shape;
    shape.at[axis] = some_size(m);
    return fr_broadcast(m->b, thin, shape);
}

static fr_val concat(maker *m, fr_val x) {
    int axis = some_axis(m, x);
    fr_shape shape = x->type.shape;
    shape.at[axis] = some_size(m);
    fr_val parts[3] = {fresh(m, FR_F32, shape), x};
    parts[2] = fr_broadcast(m->b, partner(m, x), x->type.shape);
    int first = below(m, 2);
    return fr_concat(m->b, 2 + (first == 0 && below(m, 2)), parts + first, axis);
}

static fr_shape paddings(maker *m, int rank) {
    fr_shape amounts = {rank};
    for (int k = 0; k < rank; k++) amounts.at[k] = fr_int(m->b, ONE_OF(m, int, 0, 0, 1, 1, 2));
    return amounts;
}

static fr_val pad(maker *m, fr_val x) {
    fr_shape before = paddings(m, fr_rank(x)), after = paddings(m, fr_rank(x));
    return fr_pad(m->b, x, fr_scalar(m->b, FR_F32, below(m, 2)), before, after);
}

static fr_val gather(maker *m, fr_val x) {
    int axis = some_axis(m, x);
    return fr_gather(m->b, x, indices(m, some_size(m), fr_extent(x, axis)), axis);
}

static fr_val scatter(maker *m, fr_val x) {
    fr_val rows = fr_merge_axes(m->b, x, 1, fr_rank(x));
    fr_dim count = some_size(m);
    fr_val updates = fresh(m, FR_F32, FR_SHAPE(count, fr_extent(rows, 1)));
    fr_val at = indices(m, count, fr_extent(rows, 0));
    return fr_scatter(m->b, rows, at, updates, ONE_OF(m, fr_reduction, FR_SUM, FR_MAX, FR_LAST));
}

static fr_val reduce(maker *m, fr_val x) {
    fr_axes axes = FR_AXIS(some_axis(m, x));
    if (below(m, 2)) axes |= FR_AXIS(some_axis(m, x));
    fr_val y = fr_reduce(m->b, ONE_OF(m, fr_reduction, FR_SUM, FR_MAX, FR_MIN), x, axes);
    y = fr_unary(m->b, &fr_op_tanh, fr_mul_scalar(m->b, y, 0.125));
    return below(m, 2) ? y : fr_sub(m->b, x, y);
}

static fr_val scan(maker *m, fr_val x) {
    return fr_unary(m->b, &fr_op_atan, fr_scan(m->b, FR_SUM, x, some_axis(m, x)));
}

static fr_val normalize(maker *m, fr_val x) {
    switch (below(m, 3)) {
    case 0: return fr_layer_norm(m->b, x, 0.1, below(m, 2));
    case 1: return fr_gelu(m->b, x, below(m, 2));
    default: return fr_softmax(m->b, x, some_axis(m, x), false);
    }
}

static fr_val scaled_down(maker *m, fr_val sum, fr_dim terms) {
    return fr_mul_scalar(m->b, sum, 1 / sqrt((double)largest(terms)));
}

static fr_val matmul(maker *m, fr_val x) {
    if (fr_rank(x) < 2) return x;
    fr_shape shape = below(m, 2) ? thinned(m, x->type.shape) : (fr_shape){2};
    shape.at[shape.rank - 2] = fr_extent(x, -1);
    shape.at[shape.rank - 1] = some_size(m);
    fr_val y = below(m, 5) ? fresh(m, FR_F32, shape)
                           : fr_move_axis(m->b, unary(m, x), fr_rank(x) - 1, fr_rank(x) - 2);
    return scaled_down(m, fr_matmul(m->b, x, y), fr_extent(x, -1));
}

/* The padding is enough for a size of 1. */
static fr_window some_window(maker *m, int spatial, fr_ints *taps) {
    fr_window window = {{spatial}, {spatial}, {spatial}, {spatial}};
    bool usual = below(m, 2);
    *taps = (fr_ints){spatial};
    for (int k = 0; k < spatial; k++) {
        taps->at[k] = usual ? 3 : ONE_OF(m, int, 1, 1, 2, 3, 5);
        window.strides.at[k] = usual ? 1 : ONE_OF(m, int, 1, 1, 2, 3);
        window.dilations.at[k] = usual ? 1 : ONE_OF(m, int, 1, 1, 2);
        int64_t reach = (taps->at[k] - 1) * window.dilations.at[k];
        int64_t before = taps->at[k] / 2 * window.dilations.at[k];
        window.before.at[k] = fr_int(m->b, before);
        window.after.at[k] = fr_int(m->b, reach - before);
    }
    return window;
}

static fr_val conv(maker *m, fr_val x) {
    if (fr_rank(x) < 3 || !fr_dim_is_const(fr_extent(x, -1))) return x;
    fr_ints taps;
    int channels = (int)fr_dim_value(fr_extent(x, -1));
    fr_conv_attrs attrs = {some_window(m, fr_rank(x) - 2, &taps)};
    attrs.groups = ONE_OF(m, int, 1, 1, channels, channels % 2 ? 1 : 2);
    int outputs = attrs.groups == channels ? ONE_OF(m, int, 1, 1, 2) : ONE_OF(m, int, 3, 16, 40);
    fr_shape shape = {0};
    for (int k = 0; k < taps.count; k++) shape.at[shape.rank++] = fr_int(m->b, taps.at[k]);
    shape.at[shape.rank++] = fr_int(m->b, channels / attrs.groups);
    fr_dim terms = fr_shape_elements(m->b->algebra, &shape);
    shape.at[shape.rank++] = fr_int(m->b, attrs.groups * outputs);
    fr_val w = below(m, 4) ? weights(m, (fr_type){FR_F32, shape}) : fresh(m, FR_F32, shape);
    return scaled_down(m, fr_conv(m->b, x, w, attrs), terms);
}

static fr_val pool(maker *m, fr_val x) {
    if (fr_rank(x) < 3) return x;
    fr_pool_attrs attrs = {.kind = below(m, 2) ? FR_MAX : FR_SUM};
    attrs.window = some_window(m, fr_rank(x) - 2, &attrs.taps);
    return fr_mul_scalar(m->b, fr_pool(m->b, x, attrs), 0.25);
}

static fr_val attention(maker *m, fr_val x) {
    if (fr_rank(x) != 4) return x;
    fr_shape shape = x->type.shape;
    shape.at[2] = some_size(m);
    fr_val k = fresh(m, FR_F32, shape);
    shape.at[3] = some_size(m);
    fr_val v = fresh(m, FR_F32, shape);
    fr_shape scores = FR_SHAPE(shape.at[0], shape.at[1], fr_extent(x, 2), shape.at[2]);
    fr_val bias = below(m, 2) ? fresh(m, FR_F32, thinned(m, scores)) : NULL;
    fr_attention_attrs attrs = {0.25, below(m, 3) ? NULL : fr_int(m->b, below(m, 3))};
    return fr_attention(m->b, x, k, v, bias, attrs);
}

/* A few steps that end in x's shape, and leave nothing in the pool. */
static fr_val body_from(maker *m, fr_val x) {
    m->depth++;
    fr_val detour = step(m, step(m, x));
    m->depth--;
    fr_val peak = fr_reduce(m->b, FR_MAX, detour, FR_AXIS(fr_rank(detour)) - 1);
    return fr_add(m->b, unary(m, x), fr_reshape(m->b, peak, (fr_shape){0}));
}

static fr_val branch(maker *m, fr_val x) {
    if (m->depth > 1) return x;
    fr_val condition = fresh(m, FR_BOOL, (fr_shape){0});
    fr_block *blocks[2];
    for (int k = 0; k < 2; k++) {
        blocks[k] = fr_open_block(m->b);
        fr_yield(m->b, below(m, 4) ? body_from(m, x) : x);
        fr_close_block(m->b);
    }
    return fr_result(m->b, fr_branch(m->b, condition, blocks[0], blocks[1]), 0);
}

/* Its two carried values change places, which a careless update would get wrong. */
static fr_val loop(maker *m, fr_val x) {
    if (m->depth > 0) return x;
    fr_val other = unary(m, x);
    fr_loop l = fr_loop_begin(m->b, fr_dim_mini(some_size(m), 3));
    fr_val first = fr_loop_carry(m->b, &l, x, 0), second = fr_loop_carry(m->b, &l, other, 0);
    fr_val next = body_from(m, first);
    fr_node *n = fr_loop_end(m->b, &l, NULL, NULL, 3, (fr_val[]){second, next, first});
    return fr_result(m->b, n, below(m, 3));
}

static fr_val step(maker *m, fr_val x) {
    static fr_val (*const steps[])(maker *, fr_val) = {
        unary,  binary, binary,    binary, mixed,  transpose, transpose, reshape, reshape,
        slice,  concat, broadcast, pad,    gather, scatter,   reduce,    reduce,  scan,
        matmul, matmul, normalize, conv,   conv,   pool,      attention, branch,  loop};
    fr_val y = steps[below(m, FR_COUNT(steps))](m, x);
    bool too_large = fr_rank(y) > MOST_AXES || largest(fr_elements(m->b, y)) > MOST_ELEMENTS;
    return too_large || fr_failed(m->b) ? x : y;
}

fr_graph *random_graph(fr_arena *arena, unsigned seed, int steps) {
    fr_error err;
    fr_graph *g = fr_graph_new(arena);
    fr_builder *b = fr_builder_new(g, arena, &err);
    maker m = {b, (seed + 1) * 0x9e3779b97f4a7c15U};
    m.symbols[0] = fr_new_extent(b, FR_SYMBOL_ENTRY, "m");
    m.symbols[1] = fr_new_extent(b, FR_SYMBOL_ENTRY, "n");
    fr_add_input(b, "sizes", (fr_type){FR_U8, FR_SHAPE(m.symbols[0], m.symbols[1])});
    for (int k = 0; k < 2; k++)
        fr_require(b, fr_dim_gei(m.symbols[k], 1), "a size is 0", (fr_shape){0});

    fr_shape shape = {1 + below(&m, 4)};
    do {
        for (int k = 0; k < shape.rank; k++) shape.at[k] = some_size(&m);
    } while (largest(fr_shape_elements(b->algebra, &shape)) > MOST_ELEMENTS / 4);
    FR_PUSH(arena, m.pool, fr_add_input(b, "x", (fr_type){FR_F32, shape}));
    for (int i = 0; i < steps; i++) {
        int back = below(&m, 4) ? 0 : below(&m, m.pool.count);
        fr_val y = step(&m, m.pool.at[m.pool.count - 1 - back]);
        FR_PUSH(arena, m.pool, y);
        if (i == steps - 1 || below(&m, 5) == 0) fr_add_output(b, fr_format(arena, "y%d", i), y);
    }
    assert_ok(b->status, &err);
    fr_sweep(g);
    return g;
}
