/* Operators that read a shape, or rearrange elements into another shape. */
#include "base/integer.h"
#include "import/onnx/importer.h"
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

/* ---- Reshape. In its target shape, 0 copies the operand's size, and -1 is inferred from the
 * number of elements. */

/* Whether a size of the target comes from tensor data, so that it may turn out to be 0 or -1 with
 * their special meanings. Any other size is computed from shapes, and is taken literally. */
static bool is_read_from_data(fr_dim size) {
    return fr_dim_uses_kind(size, FR_SYMBOL_LATE) && fr_dim_range(size).low < 0;
}

static fr_dim resolve_zero(fr_builder *b, fr_dim size, fr_dim copied) {
    fr_dim is_zero = fr_dim_eqi(size, 0);
    if (fr_dim_is_const(size) || is_read_from_data(size))
        return fr_dim_select(is_zero, copied, size);
    if (fr_dim_equal(size, copied) != FR_YES)
        fr_require(b, fr_dim_or(fr_dim_not(is_zero), fr_dim_eqi(copied, 0)),
                   "a computed size of 0 would stand for the operand's {}", FR_SHAPE(copied));
    return size;
}

/* Resolves a target in which only the run can tell which size, if any, is -1. */
static fr_shape resolve_late_minus_one(fr_builder *b, fr_shape target, fr_dim total) {
    fr_dim given = fr_int(b, 1);
    for (int axis = 0; axis < target.rank; axis++) {
        fr_dim is_open = fr_dim_eqi(target.at[axis], -1);
        given = fr_dim_mul(given, fr_dim_select(is_open, fr_int(b, 1), target.at[axis]));
    }
    fr_dim rest = fr_dim_div(total, fr_dim_maxi(given, 1));
    for (int axis = 0; axis < target.rank; axis++) {
        fr_dim is_open = fr_dim_eqi(target.at[axis], -1);
        target.at[axis] = fr_as_extent(b, fr_dim_select(is_open, rest, target.at[axis]));
    }
    return target;
}

static void reshape(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    fr_onnx_sizes sizes = fr_onnx_moved_sizes(n, "shape", 1, 5);
    if (sizes.count > FR_MAX_RANK)
        fr_build_fail(b, FR_E_LIMIT, "a tensor has more than %d axes", FR_MAX_RANK);
    bool zero_copies = !fr_onnx_flag(n, "allowzero", false), late = false;
    fr_shape target = {0};
    int open = -1;
    for (int axis = 0; axis < sizes.count && !fr_failed(b); axis++) {
        fr_dim wanted = sizes.at[axis];
        late |= is_read_from_data(wanted);
        if (fr_dim_is(wanted, -1) && fr_expect(b, open < 0, "the shape has -1 twice")) open = axis;
        if (zero_copies && axis < fr_rank(x)) wanted = resolve_zero(b, wanted, fr_extent(x, axis));
        target.at[target.rank++] = wanted;
    }
    if (late && open < 0) {
        target = resolve_late_minus_one(b, target, fr_elements(b, x));
    } else {
        for (int axis = 0; axis < target.rank; axis++)
            if (axis != open) target.at[axis] = fr_as_extent(b, target.at[axis]);
    }
    if (!fr_failed(b)) n->out[0] = fr_reshape_open(b, x, target, open);
}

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

/* Whether Squeeze removes an axis of this size. If that depends on tensor data, the rank cannot
 * follow it, so a run-time check requires that the size is not 1. */
static bool is_one(fr_onnx_node *n, fr_dim extent) {
    fr_dim truth = fr_dim_eqi(extent, 1);
    bool one = fr_onnx_constant_size(n, truth, "the rank of its result") != 0;
    if (n->b->status != FR_E_UNSUPPORTED) return one;
    fr_builder_recover(n->b);
    fr_require(n->b, fr_dim_not(truth),
               "the data makes a size 1, which would change the rank: list the axes to squeeze",
               (fr_shape){0});
    return false;
}

static void squeeze(fr_onnx_node *n) {
    fr_val x = n->in[0];
    fr_onnx_integers listed = fr_onnx_moved_ints(n, "axes", 1, 13);
    fr_axes axes = fr_onnx_axes(n, listed, fr_rank(x));
    for (int axis = 0; axis < fr_rank(x) && listed.count == 0 && !fr_failed(n->b); axis++)
        if (is_one(n, fr_extent(x, axis))) axes |= FR_AXIS(axis);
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

static void concat(fr_onnx_node *n) {
    if (n->opset >= 4) fr_onnx_needs(n, "axis");
    /* PyTorch lets an empty vector be concatenated with a tensor of any rank, and its exports keep
     * those operands. */
    int count = 0;
    for (int i = 0; i < n->n_in; i++)
        if (fr_rank(n->in[i]) != 1 || !fr_dim_is(fr_extent(n->in[i], 0), 0))
            n->in[count++] = n->in[i];
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "axis", 1), fr_rank(n->in[0]));
    n->out[0] = fr_concat(n->b, count ? count : 1, n->in, axis);
}

static const char narrow[] = "types narrower than a byte";

/* clang-format off */
FR_ONNX_ROWS(shape, "",
    {"Concat", 1, concat, 1, FR_ONNX_MANY},
    {"Expand", 8, expand, 2, 2},
    {"Flatten", 1, flatten, 1, 1, narrow},
    {"Reshape", 1, reshape, 1, 1},
    {"Reshape", 5, reshape, 2, 2, narrow},
    {"Shape", 1, shape, 1, 1},
    {"Size", 1, size, 1, 1},
    {"Squeeze", 1, squeeze, 1, 1},
    {"Squeeze", 13, squeeze, 1, 2, narrow},
    {"Tile", 6, tile, 2, 2},
    {"Transpose", 1, transpose, 1, 1, narrow},
    {"Unsqueeze", 1, unsqueeze, 1, 1},
    {"Unsqueeze", 13, unsqueeze, 2, 2, narrow});
/* clang-format on */
