#include "ops/addressing.h"

#include "ops/data_movement.h"

fr_dim fr_flatten(fr_dim start, const fr_shape *index, const fr_shape *strides) {
    for (int axis = 0; axis < index->rank; axis++)
        start = fr_dim_add(start, fr_dim_mul(index->at[axis], strides->at[axis]));
    return start;
}

fr_shape fr_unflatten(fr_dim flat, const fr_shape *shape) {
    fr_shape index = {shape->rank};
    for (int axis = shape->rank - 1; axis > 0; axis--) {
        fr_dim above = fr_dim_div(flat, shape->at[axis]);
        index.at[axis] = fr_dim_sub(flat, fr_dim_mul(above, shape->at[axis]));
        flat = above;
    }
    if (shape->rank > 0) index.at[0] = flat;
    return index;
}

/* Where a size may or may not be 1, the index is multiplied by (size != 1). That is loop-invariant,
 * so the loop needs no branch. */
fr_shape fr_unbroadcast(const fr_shape *index, fr_val whole, fr_val part) {
    fr_shape inner = {fr_rank(part)};
    for (int back = 1; back <= inner.rank; back++) {
        fr_dim i = index->at[index->rank - back], size = fr_extent(part, -back);
        if (fr_dim_equal(size, fr_extent(whole, -back)) != FR_YES)
            i = fr_dim_mul(i, fr_dim_not(fr_dim_eqi(size, 1)));
        inner.at[inner.rank - back] = i;
    }
    return inner;
}

fr_shape fr_index_through(const fr_node *view, const fr_shape *index) {
    fr_val x = view->in[0];
    if (fr_rank(x) == 0) return x->type.shape;
    if (view->op == &fr_op_broadcast) return fr_unbroadcast(index, view->out[0], x);
    if (view->op == &fr_op_transpose)
        return fr_shape_permute(index,
                                fr_perm_inverse(((const fr_transpose_attrs *)view->attrs)->perm));
    if (view->op == &fr_op_slice) {
        const fr_slice_attrs *slice = view->attrs;
        fr_shape inner = *index;
        inner.at[slice->axis] =
            fr_dim_add(slice->start, fr_dim_mul(index->at[slice->axis], slice->step));
        return inner;
    }
    fr_view steps = fr_view_of(fr_algebra_of(fr_extent(x, 0)), view);
    return fr_unflatten(fr_flatten(steps.offset, index, &steps.strides), &x->type.shape);
}

fr_shape fr_index_in_indices(const fr_node *gather, const fr_shape *index) {
    int axis = ((const fr_axis_attrs *)gather->attrs)->axis;
    fr_shape inner = {fr_rank(gather->in[1])};
    for (int k = 0; k < inner.rank; k++) inner.at[k] = index->at[axis + k];
    return inner;
}

fr_shape fr_index_in_data(const fr_node *gather, const fr_shape *index, fr_dim found) {
    int axis = ((const fr_axis_attrs *)gather->attrs)->axis, skipped = fr_rank(gather->in[1]) - 1;
    fr_shape inner = {fr_rank(gather->in[0])};
    for (int k = 0; k < inner.rank; k++)
        inner.at[k] = k == axis ? found : index->at[k < axis ? k : k + skipped];
    return inner;
}

int64_t fr_index_weight(const fr_shape *index) {
    int64_t weight = 0;
    for (int axis = 0; index && axis < index->rank; axis++)
        weight += fr_dim_index_weight(index->at[axis]);
    return weight;
}

fr_shape fr_counters(const fr_shape *shape) {
    fr_shape counters = {shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) {
        fr_dim size = shape->at[axis];
        counters.at[axis] =
            fr_dim_is(size, 1) ? fr_dim_addi(size, -1) : fr_dim_counter(FR_SYMBOL_INDEX, size);
    }
    return counters;
}

bool fr_as_strides(fr_dim flat, const fr_shape *counters, fr_view *view) {
    view->strides.rank = counters->rank;
    for (int axis = 0; axis < counters->rank; axis++) {
        fr_dim counter = counters->at[axis];
        fr_dim stride = fr_dim_is_const(counter) ? counter : fr_dim_slope(flat, counter);
        if (!stride || fr_dim_uses_kind(stride, FR_SYMBOL_INDEX)) return false;
        view->strides.at[axis] = stride;
        flat = fr_dim_sub(flat, fr_dim_mul(counter, stride));
    }
    view->offset = flat;
    return !fr_dim_uses_kind(flat, FR_SYMBOL_INDEX);
}

bool fr_view_is_dense(const fr_view *view) {
    fr_shape dense = fr_dense_strides(fr_algebra_of(view->offset), &view->shape);
    for (int axis = 0; axis < dense.rank; axis++)
        if (!fr_dim_is(view->shape.at[axis], 1) &&
            fr_dim_equal(view->strides.at[axis], dense.at[axis]) != FR_YES)
            return false;
    return true;
}

fr_located fr_locate_within(fr_val v, fr_val limit) {
    fr_algebra *algebra = fr_algebra_of(fr_extent(v, 0));
    fr_shape counters = fr_counters(&v->type.shape), index = counters;
    fr_located found = {0}, next = {v, {v->type.shape}};
    for (;; next.base = next.base->node->in[0]) {
        fr_shape dense = fr_dense_strides(algebra, &next.base->type.shape);
        if (fr_as_strides(fr_flatten(fr_dim_const(algebra, 0), &index, &dense), &counters,
                          &next.view))
            found = next;
        const fr_node *n = next.base->node;
        if (next.base == limit || !n || !(n->op->flags & FR_VIEW)) return found;
        index = fr_index_through(n, &index);
        if (fr_index_weight(&index) > FR_MAX_INDEX_WEIGHT) return found;
    }
}

fr_located fr_locate(fr_val v) { return fr_locate_within(v, NULL); }
