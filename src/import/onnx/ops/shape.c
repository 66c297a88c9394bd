/* Operators that read a shape, or rearrange elements into another shape. */
#include "base/integer.h"
#include "import/onnx/fork.h"
#include "oplib/slicing.h"

static int clamp_to_rank(int64_t axis, int rank) {
    return (int)fr_max_int(0, fr_min_int(axis < 0 ? axis + rank : axis, rank));
}

static void shape(fr_onnx_node *n) {
    fr_val x = n->in[0];
    int start = clamp_to_rank(fr_onnx_int(n, "start", 0), fr_rank(x));
    int end = clamp_to_rank(fr_onnx_int(n, "end", fr_rank(x)), fr_rank(x));
    fr_type type = {FR_I64, FR_SHAPE(fr_int(n->b, fr_max_int(end - start, 0)))};
    n->out[0] = fr_from_sizes(n->b, type, x->type.shape.at + start);
}

static void size(fr_onnx_node *n) { n->out[0] = fr_from_size(n->b, fr_elements(n->b, n->in[0])); }

static void flatten(fr_onnx_node *n) {
    fr_builder *b = n->b;
    const fr_shape *from = &n->in[0]->type.shape;
    int64_t given = fr_onnx_int(n, "axis", 1);
    int axis = given == from->rank ? from->rank : fr_onnx_axis(n, given, from->rank);
    n->out[0] = fr_reshape(b, n->in[0],
                           FR_SHAPE(fr_shape_product(b->algebra, from, 0, axis),
                                    fr_shape_product(b->algebra, from, axis, from->rank)));
}

/* ---- Axes of size 1. */

/* Whether Squeeze removes an axis. Where the inputs' shapes alone decide the rank, they are asked
 * for, since a fork on each open size would multiply the code of most models for nothing. */
static bool is_one(fr_onnx_node *n, fr_val x, int axis) {
    fr_dim truth = fr_dim_eqi(fr_extent(x, axis), 1);
    for (int k = 0; k < fr_rank(x); k++)
        if (fr_dim_uses_kind(fr_extent(x, k), FR_SYMBOL_LATE))
            return fr_onnx_decide(n, truth, "a size of 1", "a size other than 1");
    return fr_onnx_constant_size(n, truth, "the rank of its result") != 0;
}

static void squeeze(fr_onnx_node *n) {
    fr_val x = n->in[0];
    fr_onnx_integers listed = fr_onnx_moved_ints(n, "axes", 1, 13);
    fr_axes axes = fr_onnx_axis_set(n, listed, fr_rank(x));
    for (int axis = 0; axis < fr_rank(x) && listed.count == 0 && !fr_failed(n->b); axis++)
        if (is_one(n, x, axis)) axes |= FR_AXIS(axis);
    n->out[0] = fr_squeeze(n->b, x, axes);
}

static void unsqueeze(fr_onnx_node *n) {
    if (n->opset < 13) fr_onnx_needs(n, "axes");
    fr_onnx_integers listed = fr_onnx_moved_ints(n, "axes", 1, 13);
    fr_axes axes = fr_onnx_axes(n, listed, fr_rank(n->in[0]) + listed.count);
    n->out[0] = fr_unsqueeze(n->b, n->in[0], axes);
}

/* ---- Moving and repeating. */

static void transpose(fr_onnx_node *n) {
    int rank = fr_rank(n->in[0]);
    bool given = fr_onnx_int_list(n, "perm").count > 0;
    fr_ints perm = fr_onnx_ints(n, "perm", rank, 0);
    for (int axis = 0; axis < rank; axis++)
        perm.at[axis] = given ? fr_onnx_axis(n, perm.at[axis], rank) : rank - 1 - axis;
    n->out[0] = fr_transpose(n->b, n->in[0], perm);
}

static void expand(fr_onnx_node *n) {
    fr_shape target = fr_onnx_shape_of(n, n->in[1]);
    target = fr_broadcast_shapes(n->b, &n->in[0]->type.shape, &target);
    n->out[0] = fr_broadcast(n->b, n->in[0], target);
}

static void tile(fr_onnx_node *n) {
    n->out[0] = fr_tile(n->b, n->in[0], fr_onnx_shape_of(n, n->in[1]));
}

/* clang-format off */
FR_ONNX_ROWS(shape, "",
    {"Expand", 8, expand, 2, 2},
    {"Flatten", 1, flatten, 1, 1, .moves = true},
    {"Shape", 1, shape, 1, 1},
    {"Size", 1, size, 1, 1},
    {"Squeeze", 1, squeeze, 1, 1},
    {"Squeeze", 13, squeeze, 1, 2, .moves = true},
    {"Tile", 6, tile, 2, 2},
    {"Transpose", 1, transpose, 1, 1, .moves = true},
    {"Unsqueeze", 1, unsqueeze, 1, 1},
    {"Unsqueeze", 13, unsqueeze, 2, 2, .moves = true});
/* clang-format on */
