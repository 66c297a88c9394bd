/* Operators that index by data, or give indices. */
#include <string.h>

#include "base/integer.h"
#include "import/onnx/importer.h"
#include "oplib/gather_scatter.h"
#include "oplib/math.h"
#include "oplib/slicing.h"

static int axis_of(fr_onnx_node *n, int64_t fallback) {
    return fr_onnx_axis(n, fr_onnx_int(n, "axis", fallback), fr_rank(n->in[0]));
}

/* The first operand and the attribute `axis`. Without that attribute, the operand is flattened and
 * the axis is 0. */
static fr_val flattened_unless_axis(fr_onnx_node *n, int *axis) {
    fr_val x = n->in[0];
    *axis = fr_onnx_has(n, "axis") ? axis_of(n, 0) : 0;
    return fr_onnx_has(n, "axis") ? x : fr_merge_axes(n->b, x, 0, fr_rank(x));
}

/* The indices of GatherND or ScatterND. The length of their tuples decides the result's rank, so it
 * must be known at compile time. */
static fr_val index_tuples(fr_onnx_node *n) {
    fr_val indices = n->in[1];
    if (fr_rank(indices) == 0) return indices;
    fr_shape shape = indices->type.shape;
    fr_dim *length = &shape.at[shape.rank - 1];
    *length = fr_int(n->b, fr_onnx_list_length(n, *length, "the length of an index"));
    return fr_reshape(n->b, indices, shape);
}

static bool takes_mean(fr_onnx_node *n) {
    return strcmp(fr_onnx_string(n, "reduction", ""), "mean") == 0;
}

static fr_reduction scatter_reduction(fr_onnx_node *n) {
    static const char *const names[] = {"none", "add", "mul", "max", "min", NULL};
    static const fr_reduction kinds[] = {FR_LAST, FR_SUM, FR_PRODUCT, FR_MAX, FR_MIN};
    fr_reduction kind = kinds[fr_onnx_choice(n, "reduction", names)];
    if (fr_dtype_of(n->in[0]) != FR_BOOL) return kind;
    return kind == FR_SUM ? FR_MAX : kind == FR_PRODUCT ? FR_MIN : kind;
}

static void gather(fr_onnx_node *n) {
    int axis = axis_of(n, 0);
    if (!fr_failed(n->b)) n->out[0] = fr_gather(n->b, n->in[0], n->in[1], axis);
}

static void gather_elements(fr_onnx_node *n) {
    n->out[0] = fr_gather_elements(n->b, n->in[0], n->in[1], axis_of(n, 0));
}

static void gather_nd(fr_onnx_node *n) {
    int batch_axes = (int)fr_max_int(-1, fr_min_int(fr_onnx_int(n, "batch_dims", 0), FR_MAX_RANK));
    n->out[0] = fr_gather_nd(n->b, n->in[0], index_tuples(n), batch_axes);
}

static void scatter_elements(fr_onnx_node *n) {
    fr_val x = n->in[0], indices = n->in[1], updates = n->in[2];
    int axis = axis_of(n, 0);
    n->out[0] = takes_mean(n)
                    ? fr_scatter_elements_mean(n->b, x, indices, updates, axis)
                    : fr_scatter_elements(n->b, x, indices, updates, axis, scatter_reduction(n));
}

static void scatter_nd(fr_onnx_node *n) {
    fr_val x = n->in[0], indices = index_tuples(n), updates = n->in[2];
    n->out[0] = takes_mean(n) ? fr_scatter_nd_mean(n->b, x, indices, updates)
                              : fr_scatter_nd(n->b, x, indices, updates, scatter_reduction(n));
}

/* Writes each sample's update into its cache, from that sample's own position. */
static void tensor_scatter(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val cache = n->in[0], update = n->in[1];
    int axis = axis_of(n, -2);
    if (!fr_expect(b, axis > 0, "the axis cannot be the batch axis")) return;
    fr_shape shape = cache->type.shape;
    fr_dim room = shape.at[axis], length = shape.at[axis] = fr_extent(update, axis);
    if (!fr_expect_rank(b, update, "the update", shape.rank)) return;
    fr_expect_shape(b, update, "the update", shape);

    fr_val at = fr_positions(b, length, 2, 3);
    if (n->in[2] && fr_expect_shape(b, n->in[2], "the write indices", FR_SHAPE(shape.at[0])))
        at = fr_add(b, at, fr_along(b, n->in[2], 0, 3));
    bool circular = fr_onnx_choice(n, "mode", (const char *const[]){"linear", "circular", NULL});
    at = circular ? fr_floor_mod(b, at, fr_from_size(b, room)) : fr_checked_index(b, at, room);
    fr_dim between = fr_shape_product(b->algebra, &shape, 1, axis);
    fr_val lines = fr_iota(b, fr_dim_mul(shape.at[0], between));
    lines = fr_reshape(b, lines, FR_SHAPE(shape.at[0], between, fr_int(b, 1)));
    fr_val rows = fr_add(b, fr_mul(b, lines, fr_from_size(b, room)), at);
    fr_val written = fr_scatter_nd(b, fr_merge_axes(b, cache, 0, axis + 1),
                                   fr_unsqueeze(b, rows, FR_AXIS(3)), update, FR_LAST);
    n->out[0] = fr_reshape(b, written, cache->type.shape);
}

static void reverse_sequence(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    int time = fr_onnx_axis(n, fr_onnx_int(n, "time_axis", 0), 2);
    int batch = fr_onnx_axis(n, fr_onnx_int(n, "batch_axis", 1), 2);
    if (!fr_expect(b, time != batch && fr_rank(x) >= 2, "it needs a time axis and a batch axis"))
        return;
    fr_expect_shape(b, n->in[1], "the lengths", FR_SHAPE(fr_extent(x, batch)));
    fr_val length = fr_checked_index(b, n->in[1], fr_dim_addi(fr_extent(x, time), 1));
    length = fr_along(b, length, batch, 2);
    fr_val step = fr_positions(b, fr_extent(x, time), time, 2), at[2];
    at[time] =
        fr_select(b, fr_lt(b, step, length), fr_sub(b, fr_add_scalar(b, length, -1), step), step);
    at[batch] = fr_positions(b, fr_extent(x, batch), batch, 2);
    fr_val rows = fr_add(b, fr_mul(b, at[0], fr_from_size(b, fr_extent(x, 1))), at[1]);
    n->out[0] = fr_gather(b, fr_merge_axes(b, x, 0, 2), rows, 0);
}

static void compress(fr_onnx_node *n) {
    int axis;
    fr_val x = flattened_unless_axis(n, &axis);
    fr_val mask = fr_merge_axes(n->b, n->in[1], 0, fr_rank(n->in[1])); /* as in ONNX Runtime */
    /* If the mask and the axis differ in length, the excess of the longer is ignored. */
    fr_dim common = fr_dim_min(fr_extent(mask, 0), fr_extent(x, axis));
    mask = fr_narrow(n->b, mask, 0, fr_int(n->b, 0), common);
    n->out[0] = fr_gather(n->b, x, fr_nonzero(n->b, mask), axis);
}

static void non_zero(fr_onnx_node *n) { n->out[0] = fr_nonzero_coordinates(n->b, n->in[0]); }

static void one_hot(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val indices = fr_cast(b, n->in[0], FR_I64), values = n->in[2];
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "axis", -1), fr_rank(indices) + 1);
    fr_dim depth = fr_as_extent(b, fr_onnx_size_of(n, n->in[1]));
    if (!fr_expect_shape(b, values, "the values", FR_SHAPE(fr_int(b, 2)))) return;
    if (n->opset >= 11) {
        fr_val negative = fr_lt(b, indices, fr_scalar_like(b, indices, 0));
        indices = fr_select(b, negative, fr_add(b, indices, fr_from_size(b, depth)), indices);
    }
    n->out[0] = fr_select(b, fr_one_hot(b, indices, depth, axis),
                          fr_pick(b, values, 0, fr_int(b, 1)), fr_pick(b, values, 0, fr_int(b, 0)));
}

static void unique(fr_onnx_node *n) {
    int axis;
    fr_val x = flattened_unless_axis(n, &axis);
    if (fr_failed(n->b)) return;
    fr_distinct distinct = fr_unique(n->b, x, axis, fr_onnx_flag(n, "sorted", true));
    n->out[0] = distinct.values;
    n->out[1] = distinct.first;
    n->out[2] = distinct.inverse;
    n->out[3] = distinct.counts;
}

/* clang-format off */
FR_ONNX_ROWS(indexing, "",
    {"Compress", 9, compress, 2, 2},
    {"Gather", 1, gather, 2, 2},
    {"GatherElements", 11, gather_elements, 2, 2},
    {"GatherND", 11, gather_nd, 2, 2},
    {"NonZero", 9, non_zero, 1, 1},
    {"OneHot", 9, one_hot, 3, 3},
    {"ReverseSequence", 10, reverse_sequence, 2, 2},
    {"Scatter", 9, scatter_elements, 3, 3},
    {"ScatterElements", 11, scatter_elements, 3, 3},
    {"ScatterND", 11, scatter_nd, 3, 3},
    {"TensorScatter", 24, tensor_scatter, 2, 3},
    {"Unique", 11, unique, 1, 1});
/* clang-format on */
