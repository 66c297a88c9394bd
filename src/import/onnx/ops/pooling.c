/* Pools over windows and over whole images. */
#include "import/onnx/ops/window.h"

#include "import/onnx/importer.h"
#include "ops/compose.h"

/* Converts row-major positions within a plane to column-major ones. */
static fr_val column_major(fr_builder *b, fr_val positions, const fr_shape *plane) {
    fr_val result = fr_scalar_int(b, FR_I64, 0);
    for (int axis = plane->rank - 1; axis >= 0; axis--) {
        fr_val size = fr_from_size(b, plane->at[axis]);
        result = fr_scale_shift(b, result, size, fr_binary(b, &fr_op_rem, positions, size));
        positions = fr_div(b, positions, size);
    }
    return result;
}

static void max_pool(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    fr_pooling p = fr_onnx_pooling(n, x);
    n->out[0] = fr_max_pool(b, x, p);
    bool by_columns = fr_onnx_flag(n, "storage_order", false);
    if (!fr_onnx_wants(n, 1) || fr_failed(b)) return;

    /* ONNX's indices count across the whole tensor, so each plane's offset is added. */
    fr_shape plane = fr_spatial_sizes(x), planes = FR_SHAPE(fr_extent(x, 0), fr_extent(x, 1));
    fr_val positions = fr_max_pool_positions(b, x, p);
    if (by_columns) positions = column_major(b, positions, &plane);
    fr_val index = fr_positions(b, fr_shape_elements(b->algebra, &planes), 0, fr_rank(x) - 1);
    fr_val area = fr_from_size(b, fr_shape_elements(b->algebra, &plane));
    n->out[1] = fr_scale_shift(b, fr_split_axis(b, index, 0, planes), area, positions);
}

/* The smallest shape that pools to that of x. */
static fr_shape unpooled_shape(fr_val x, const fr_pooling *p) {
    fr_shape shape = x->type.shape;
    for (int i = 0; i < p->taps.count; i++) {
        fr_dim last_start = fr_dim_muli(fr_dim_addi(shape.at[i + 2], -1), p->window.strides.at[i]);
        fr_dim padding = fr_dim_add(p->window.before.at[i], p->window.after.at[i]);
        shape.at[i + 2] =
            fr_dim_maxi(fr_dim_sub(fr_dim_addi(last_start, p->taps.at[i]), padding), 0);
    }
    return shape;
}

/* The indices count within the result, whether its shape is stated or inferred. */
static void max_unpool(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    fr_pooling p = fr_onnx_pooling(n, x);
    if (!fr_expect_window(b, fr_rank(x) - 2, p.taps, &p.window) ||
        !fr_expect_shape(b, n->in[1], "the indices", x->type.shape))
        return;
    fr_shape shape = n->in[2] ? fr_onnx_shape_of(n, n->in[2]) : unpooled_shape(x, &p);
    if (!fr_expect(b, shape.rank == fr_rank(x), "output_shape must have a size for each axis"))
        return;
    fr_dim total = fr_shape_elements(b->algebra, &shape);
    fr_val zeros = fr_full(b, fr_dtype_of(x), FR_SHAPE(total, fr_int(b, 1)), 0);
    fr_val indices = fr_checked_index(b, fr_along(b, n->in[1], 0, 1), total);
    n->out[0] = fr_reshape(b, fr_scatter(b, zeros, indices, fr_along(b, x, 0, 2), FR_LAST), shape);
}

static void average_pool(fr_onnx_node *n) {
    fr_pooling p = fr_onnx_pooling(n, n->in[0]);
    p.counts_overhang = n->opset < 19 && !p.ceil_mode; /* as in ONNX Runtime */
    n->out[0] = fr_average_pool(n->b, n->in[0], p, fr_onnx_flag(n, "count_include_pad", false));
}

static void lp_pool(fr_onnx_node *n) {
    fr_pooling p = fr_onnx_pooling(n, n->in[0]);
    n->out[0] = fr_lp_pool(n->b, n->in[0], p, (double)fr_onnx_int(n, "p", 2));
}

static fr_axes spatial_axes(fr_onnx_node *n) {
    if (!fr_expect_rank_within(n->b, n->in[0], "the input", 2, FR_MAX_RANK)) return 0;
    return fr_axis_range(2, fr_rank(n->in[0]));
}

static void global_average_pool(fr_onnx_node *n) {
    fr_expect_float(n->b, n->in[0], "the input");
    n->out[0] = fr_mean(n->b, n->in[0], spatial_axes(n));
}

static void global_max_pool(fr_onnx_node *n) {
    n->out[0] = fr_reduce(n->b, FR_MAX, n->in[0], spatial_axes(n));
}

static void global_lp_pool(fr_onnx_node *n) {
    n->out[0] = fr_lp_norm(n->b, n->in[0], spatial_axes(n), (double)fr_onnx_int(n, "p", 2));
}

/* clang-format off */
FR_ONNX_ROWS(pooling, "",
    {"AveragePool", 1, average_pool, 1, 1},
    {"GlobalAveragePool", 1, global_average_pool, 1, 1},
    {"GlobalLpPool", 2, global_lp_pool, 1, 1},
    {"GlobalMaxPool", 1, global_max_pool, 1, 1},
    {"LpPool", 2, lp_pool, 1, 1},
    {"MaxPool", 1, max_pool, 1, 1},
    {"MaxUnpool", 9, max_unpool, 2, 3});
/* clang-format on */
