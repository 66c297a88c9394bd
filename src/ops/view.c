#include "ops/view.h"

#include "ops/eval/broadcasting.h"
#include "ops/expect.h"
#include "ops/fold_sizes.h"

static bool check_operand(fr_builder *b, const fr_node *n) {
    return fr_expect_operands(b, n, 1) &&
           fr_expect_dtype_in(b, n, fr_dtype_of(n->in[0]), FR_MOVABLE);
}

static bool has_size(const fr_shape *shape, fr_dim size) {
    for (int k = 0; k < shape->rank; k++)
        if (shape->at[k] == size) return true;
    return false;
}

/* Requires that no size of `shape` is negative. One that the operand also has needs no check, even
 * if it cannot be proved here. */
static bool expect_valid_shape(fr_builder *b, const fr_node *n, const fr_shape *shape) {
    if (!fr_expect_valid_rank(b, shape->rank)) return false;
    for (int k = 0; k < shape->rank; k++)
        if (!has_size(&n->in[0]->type.shape, shape->at[k]))
            fr_expect_size(b, shape->at[k], "a size");
    return !fr_failed(b);
}

static void add_result(fr_builder *b, fr_node *n, fr_shape shape) {
    fr_add_result(b, n, (fr_type){fr_dtype_of(n->in[0]), shape});
}

static bool keeps_type(const fr_node *n) {
    return fr_type_equal(&n->in[0]->type, &n->out[0]->type);
}

static fr_val fold_unless(fr_builder *b, const fr_node *n, bool is_identity) {
    return is_identity ? n->in[0] : fr_fold_by_moving(b, n, 1);
}

static fr_val same_shape_fold(fr_builder *b, const fr_node *n) {
    return fold_unless(b, n, keeps_type(n));
}

/* Whether all the elements that the strides pick are among the first `limit`. */
static bool stays_within(const fr_ints *shape, const fr_ints *strides, int64_t offset,
                         int64_t limit) {
    int64_t low = offset, high = offset;
    for (int k = 0; k < shape->count; k++) {
        int64_t reach, *end = strides->at[k] < 0 ? &low : &high;
        if (__builtin_mul_overflow(shape->at[k] - 1, strides->at[k], &reach) ||
            __builtin_add_overflow(*end, reach, end))
            return false;
    }
    return low >= 0 && high < limit;
}

static fr_status copy_view(const fr_evaluation *e, const fr_ints *strides, int64_t offset) {
    if (fr_tensor_elements(e->out) == 0) return FR_OK;
    if (!stays_within(&e->out->shape, strides, offset, fr_tensor_elements(&e->in[0])))
        return fr_fail(e->err, FR_E_INTERNAL, "%s reaches outside its operand", e->node->op->name);
    fr_walk walk = fr_walk_strided(&e->out->shape, strides, offset);
    fr_walk_copy(&walk, e->in[0].data, e->out);
    return FR_OK;
}

/* ---- reshape */

static void reshape_infer(fr_builder *b, fr_node *n) {
    const fr_shape_attrs *a = n->attrs;
    if (!check_operand(b, n) || !expect_valid_shape(b, n, &a->shape)) return;
    fr_dim before = fr_elements(b, n->in[0]), after = fr_shape_elements(b->algebra, &a->shape);
    if (fr_dim_equal(before, after) == FR_NO)
        fr_build_fail(b, FR_E_SHAPE, "cannot reshape %s to %s",
                      fr_shape_str(b->arena, &n->in[0]->type.shape),
                      fr_shape_str(b->arena, &a->shape));
    fr_require_equal(b, before, after, "the numbers of elements before and after reshaping");
    add_result(b, n, a->shape);
}

const fr_op fr_op_reshape = {
    .name = "reshape",
    .flags = FR_VIEW,
    FR_ATTRS(fr_shape_attrs, FR_FIELD(fr_shape_attrs, shape, SHAPE)),
    .infer = reshape_infer,
    .fold = same_shape_fold,
    .evaluate = fr_evaluate_same_bytes,
};

fr_val fr_reshape(fr_builder *b, fr_val x, fr_shape shape) {
    return FR_APPLY(b, &fr_op_reshape, &(fr_shape_attrs){shape}, x);
}

/* ---- transpose */

static bool is_permutation(const fr_ints *perm, int rank) {
    if (perm->count != rank) return false;
    fr_axes seen = 0;
    for (int k = 0; k < rank; k++)
        if (perm->at[k] >= 0 && perm->at[k] < rank) seen |= FR_AXIS(perm->at[k]);
    return seen == FR_AXIS(rank) - 1;
}

static void transpose_infer(fr_builder *b, fr_node *n) {
    const fr_transpose_attrs *a = n->attrs;
    if (!check_operand(b, n)) return;
    if (is_permutation(&a->perm, fr_rank(n->in[0])))
        add_result(b, n, fr_shape_permute(&n->in[0]->type.shape, a->perm));
    else
        fr_build_fail(b, FR_E_SHAPE, "the permutation does not name each of the %d axes once",
                      fr_rank(n->in[0]));
}

static fr_val transpose_fold(fr_builder *b, const fr_node *n) {
    const fr_transpose_attrs *a = n->attrs;
    return fold_unless(b, n, fr_perm_is_identity(a->perm));
}

static fr_status transpose_evaluate(const fr_evaluation *e) {
    const fr_transpose_attrs *a = e->node->attrs;
    fr_ints dense = fr_strides_of(&e->in[0].shape), strides = fr_ints_permute(&dense, a->perm);
    return copy_view(e, &strides, 0);
}

const fr_op fr_op_transpose = {
    .name = "transpose",
    .flags = FR_VIEW,
    FR_ATTRS(fr_transpose_attrs, FR_FIELD(fr_transpose_attrs, perm, INTS)),
    .infer = transpose_infer,
    .fold = transpose_fold,
    .evaluate = transpose_evaluate,
};

fr_val fr_transpose(fr_builder *b, fr_val x, fr_ints perm) {
    return FR_APPLY(b, &fr_op_transpose, &(fr_transpose_attrs){perm}, x);
}

fr_val fr_before_transpose(fr_val x, int *axis) {
    const fr_node *transpose = fr_producer(x, &fr_op_transpose);
    if (!transpose) return x;
    *axis = (int)((const fr_transpose_attrs *)transpose->attrs)->perm.at[*axis];
    return transpose->in[0];
}

/* ---- broadcast */

static void broadcast_infer(fr_builder *b, fr_node *n) {
    const fr_shape_attrs *a = n->attrs;
    if (!check_operand(b, n) || !expect_valid_shape(b, n, &a->shape)) return;
    const fr_shape *from = &n->in[0]->type.shape;
    if (from->rank > a->shape.rank) {
        fr_build_fail(b, FR_E_SHAPE, "cannot broadcast %s to %s", fr_shape_str(b->arena, from),
                      fr_shape_str(b->arena, &a->shape));
        return;
    }
    for (int k = 0; k < from->rank; k++) {
        fr_dim size = from->at[k], target = a->shape.at[a->shape.rank - from->rank + k];
        if (size == target) continue;
        fr_require(b, fr_dim_or(fr_dim_eqi(size, 1), fr_dim_eq(size, target)),
                   "cannot broadcast a size of {} to {}", FR_SHAPE(size, target));
    }
    add_result(b, n, a->shape);
}

static fr_status broadcast_evaluate(const fr_evaluation *e) {
    fr_walk walk = fr_walk_broadcast(&e->in[0].shape, &e->out->shape);
    fr_walk_copy(&walk, e->in[0].data, e->out);
    return FR_OK;
}

const fr_op fr_op_broadcast = {
    .name = "broadcast",
    .flags = FR_VIEW,
    FR_ATTRS(fr_shape_attrs, FR_FIELD(fr_shape_attrs, shape, SHAPE)),
    .infer = broadcast_infer,
    .fold = same_shape_fold,
    .evaluate = broadcast_evaluate,
};

fr_val fr_broadcast(fr_builder *b, fr_val x, fr_shape shape) {
    return FR_APPLY(b, &fr_op_broadcast, &(fr_shape_attrs){shape}, x);
}

/* ---- slice */

static bool slice_stays_within(int64_t start, int64_t count, int64_t step, int64_t size) {
    return count <= 0 || stays_within(&FR_INTS(count), &FR_INTS(step), start, size);
}

static void slice_infer(fr_builder *b, fr_node *n) {
    const fr_slice_attrs *a = n->attrs;
    if (!check_operand(b, n) || !fr_expect_axis(b, a->axis, fr_rank(n->in[0]))) return;
    if (!a->start || !a->count || !a->step) {
        fr_build_fail(b, FR_E_SHAPE, "a slice needs a start, a count and a step");
        return;
    }
    fr_shape shape = n->in[0]->type.shape;
    fr_dim size = shape.at[a->axis];
    if (fr_dim_range(a->count).high < 0 ||
        (fr_shape_is_static(&FR_SHAPE(a->start, a->count, a->step, size)) &&
         !slice_stays_within(fr_dim_value(a->start), fr_dim_value(a->count), fr_dim_value(a->step),
                             fr_dim_value(size))))
        fr_build_fail(b, FR_E_SHAPE, "an axis of %s has no %s elements from %s in steps of %s",
                      fr_dim_str(size), fr_dim_str(a->count), fr_dim_str(a->start),
                      fr_dim_str(a->step));
    shape.at[a->axis] = a->count;
    add_result(b, n, shape);
}

static fr_val slice_fold(fr_builder *b, const fr_node *n) {
    const fr_slice_attrs *a = n->attrs;
    bool in_order = fr_dim_is(a->count, 1) || (fr_dim_is(a->start, 0) && fr_dim_is(a->step, 1));
    return fold_unless(b, n, in_order && keeps_type(n));
}

static fr_status slice_evaluate(const fr_evaluation *e) {
    const fr_slice_attrs *a = e->node->attrs;
    int64_t start = fr_dim_evaluate(a->start, e->symbols), count = e->out->shape.at[a->axis];
    int64_t step = count == 1 ? 1 : fr_dim_evaluate(a->step, e->symbols);
    if (fr_tensor_elements(e->out) == 0) return FR_OK;
    if (!slice_stays_within(start, count, step, e->in[0].shape.at[a->axis]))
        return fr_fail(e->err, FR_E_INTERNAL, "slice reaches outside its operand");
    fr_ints strides = fr_strides_of(&e->in[0].shape);
    int64_t offset = start * strides.at[a->axis];
    strides.at[a->axis] *= step;
    return copy_view(e, &strides, offset);
}

const fr_op fr_op_slice = {
    .name = "slice",
    .flags = FR_VIEW,
    FR_ATTRS(fr_slice_attrs, FR_FIELD(fr_slice_attrs, axis, INT),
             FR_FIELD(fr_slice_attrs, start, DIM), FR_FIELD(fr_slice_attrs, count, DIM),
             FR_FIELD(fr_slice_attrs, step, DIM)),
    .infer = slice_infer,
    .fold = slice_fold,
    .evaluate = slice_evaluate,
};

fr_val fr_slice(fr_builder *b, fr_val x, int axis, fr_dim start, fr_dim count, fr_dim step) {
    if (count && fr_dim_is(count, 1)) step = fr_int(b, 1); /* unused, and might overflow a stride */
    fr_slice_attrs attrs = {axis, start, count, step};
    return FR_APPLY(b, &fr_op_slice, &attrs, x);
}

/* ---- strided */

static fr_ints evaluate_sizes(const fr_shape *sizes, const int64_t *symbols) {
    fr_ints values = {sizes->rank};
    for (int k = 0; k < sizes->rank; k++) values.at[k] = fr_dim_evaluate(sizes->at[k], symbols);
    return values;
}

static bool is_known_to_stray(const fr_view *view, fr_val x) {
    int64_t limit = fr_static_elements(&x->type.shape);
    if (limit < 0 || fr_static_elements(&view->shape) <= 0 || !fr_dim_is_const(view->offset) ||
        !fr_shape_is_static(&view->strides))
        return false;
    fr_ints shape = evaluate_sizes(&view->shape, NULL);
    fr_ints strides = evaluate_sizes(&view->strides, NULL);
    return !stays_within(&shape, &strides, fr_dim_value(view->offset), limit);
}

static void strided_infer(fr_builder *b, fr_node *n) {
    const fr_view *a = n->attrs;
    if (!check_operand(b, n) || !expect_valid_shape(b, n, &a->shape)) return;
    if (!a->offset || a->strides.rank != a->shape.rank)
        fr_build_fail(b, FR_E_SHAPE, "a strided view needs an offset, and a stride for each axis");
    else if (is_known_to_stray(a, n->in[0]))
        fr_build_fail(b, FR_E_SHAPE, "a strided view reaches outside its operand");
    add_result(b, n, a->shape);
}

static fr_val strided_fold(fr_builder *b, const fr_node *n) {
    const fr_view *a = n->attrs;
    fr_shape dense = fr_dense_strides(b->algebra, &a->shape);
    return fold_unless(
        b, n, keeps_type(n) && fr_dim_is(a->offset, 0) && fr_shape_equal(&dense, &a->strides));
}

static fr_status strided_evaluate(const fr_evaluation *e) {
    const fr_view *a = e->node->attrs;
    fr_ints strides = evaluate_sizes(&a->strides, e->symbols);
    return copy_view(e, &strides, fr_dim_evaluate(a->offset, e->symbols));
}

const fr_op fr_op_strided = {
    .name = "strided",
    .flags = FR_VIEW,
    FR_ATTRS(fr_view, FR_FIELD(fr_view, shape, SHAPE), FR_FIELD(fr_view, strides, SHAPE),
             FR_FIELD(fr_view, offset, DIM)),
    .infer = strided_infer,
    .fold = strided_fold,
    .evaluate = strided_evaluate,
};

fr_val fr_strided(fr_builder *b, fr_val x, fr_view view) {
    return FR_APPLY(b, &fr_op_strided, &view, x);
}

/* ---- reinterpret */

static void reinterpret_infer(fr_builder *b, fr_node *n) {
    const fr_reinterpret_attrs *a = n->attrs;
    if (!fr_expect_operands(b, n, 1) || !expect_valid_shape(b, n, &a->shape)) return;
    if (fr_dtype_bits(a->to) == 0) {
        fr_build_fail(b, FR_E_SHAPE, "%d is no element type", (int)a->to);
        return;
    }
    fr_type type = {a->to, a->shape};
    fr_require_equal(b, fr_type_bytes(b->algebra, &n->in[0]->type),
                     fr_type_bytes(b->algebra, &type), "the numbers of bytes");
    fr_add_result(b, n, type);
}

static fr_val reinterpret_fold(fr_builder *b, const fr_node *n) {
    return keeps_type(n) ? n->in[0] : NULL;
}

const fr_op fr_op_reinterpret = {
    .name = "reinterpret",
    FR_ATTRS(fr_reinterpret_attrs, FR_FIELD(fr_reinterpret_attrs, to, DTYPE),
             FR_FIELD(fr_reinterpret_attrs, shape, SHAPE)),
    .infer = reinterpret_infer,
    .fold = reinterpret_fold,
    .evaluate = fr_evaluate_same_bytes,
};

fr_val fr_reinterpret(fr_builder *b, fr_val x, fr_type type) {
    fr_reinterpret_attrs attrs = {type.dtype, type.shape};
    return FR_APPLY(b, &fr_op_reinterpret, &attrs, x);
}

/* ---- Any view as strides. */

static fr_shape broadcast_strides(fr_algebra *algebra, const fr_shape *from, const fr_shape *to) {
    fr_dim zero = fr_dim_const(algebra, 0);
    fr_shape dense = fr_dense_strides(algebra, from), strides = {to->rank};
    for (int k = 0; k < to->rank; k++) {
        int axis = k - (to->rank - from->rank);
        if (axis < 0 || fr_dim_is(from->at[axis], 1))
            strides.at[k] = zero;
        else if (fr_dim_equal(from->at[axis], to->at[k]) == FR_YES)
            strides.at[k] = dense.at[axis];
        else
            strides.at[k] = fr_dim_select(fr_dim_eqi(from->at[axis], 1), zero, dense.at[axis]);
    }
    return strides;
}

fr_view fr_view_of(fr_algebra *algebra, const fr_node *n) {
    if (n->op == &fr_op_strided) return *(const fr_view *)n->attrs;
    const fr_shape *from = &n->in[0]->type.shape, *to = &n->out[0]->type.shape;
    fr_view view = {*to, fr_dense_strides(algebra, from), fr_dim_const(algebra, 0)};
    if (n->op == &fr_op_transpose) {
        view.strides = fr_shape_permute(&view.strides, ((fr_transpose_attrs *)n->attrs)->perm);
    } else if (n->op == &fr_op_slice) {
        const fr_slice_attrs *a = n->attrs;
        view.offset = fr_dim_mul(a->start, view.strides.at[a->axis]);
        view.strides.at[a->axis] = fr_dim_mul(a->step, view.strides.at[a->axis]);
    } else if (n->op == &fr_op_broadcast) {
        view.strides = broadcast_strides(algebra, from, to);
    } else {
        view.strides = fr_dense_strides(algebra, to);
    }
    return view;
}
