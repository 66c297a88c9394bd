#include "passes/transposes.h"

/* transpose(transpose(x, p), q) => transpose(x, r), where r[i] = p[q[i]] */
fr_val fr_merge_transposes(fr_builder *b, const fr_node *n) {
    const fr_node *inner = fr_producer(n->in[0], &fr_op_transpose);
    if (!inner) return NULL;
    return fr_transpose(b, inner->in[0], fr_perm_compose(fr_perm_of(inner), fr_perm_of(n)));
}

/* slice(transpose(x)) => transpose(slice(x)) */
fr_val fr_sink_through_slice(fr_builder *b, const fr_node *n) {
    const fr_node *inner = fr_producer(n->in[0], &fr_op_transpose);
    const fr_slice_attrs *s = n->attrs;
    if (!inner) return NULL;
    int axis = (int)fr_perm_of(inner).at[s->axis];
    return fr_transpose(b, fr_slice(b, inner->in[0], axis, s->start, s->count, s->step),
                        fr_perm_of(inner));
}

/* broadcast(transpose(x)) => transpose(broadcast(x)) */
fr_val fr_sink_through_broadcast(fr_builder *b, const fr_node *n) {
    const fr_node *inner = fr_producer(n->in[0], &fr_op_transpose);
    if (!inner || fr_rank(n->in[0]) != fr_rank(n->out[0])) return NULL;
    fr_shape before = fr_shape_permute(&n->out[0]->type.shape, fr_perm_inverse(fr_perm_of(inner)));
    return fr_transpose(b, fr_broadcast(b, inner->in[0], before), fr_perm_of(inner));
}

/* A run is a group of axes that are adjacent both before and after a transpose, which therefore
 * moves them as one block. */
typedef struct run {
    int first, last; /* its axes in the transpose's operand */
    fr_dim size;
    int begin, end; /* its axes in the result of the reshape that follows */
} run;

typedef struct runs {
    run at[FR_MAX_RANK];
    int count;
} runs;

/* Whether only axes of size 1 lie between two axes of x. */
static bool are_neighbours(fr_val x, int first, int second) {
    for (int axis = first + 1; axis < second; axis++)
        if (!fr_dim_is(fr_extent(x, axis), 1)) return false;
    return first < second;
}

static runs find_runs(fr_val x, fr_ints perm) {
    runs found = {.count = 0};
    for (int i = 0; i < perm.count; i++) {
        int axis = (int)perm.at[i];
        fr_dim size = fr_extent(x, axis);
        if (fr_dim_is(size, 1)) continue;
        if (found.count > 0 && are_neighbours(x, found.at[found.count - 1].last, axis)) {
            run *previous = &found.at[found.count - 1];
            *previous = (run){previous->first, axis, fr_dim_mul(previous->size, size)};
        } else {
            found.at[found.count++] = (run){axis, axis, size};
        }
    }
    return found;
}

/* Assigns the axes of the reshape's `shape` to the runs. False if an axis would straddle two runs.
 * An axis of size 1 joins the run before it, because a later broadcast that repeats that run
 * stretches it. */
static bool assign_axes(fr_builder *b, runs *found, const fr_shape *shape) {
    int axis = 0;
    for (run *r = found->at; r < found->at + found->count; r++) {
        r->begin = axis;
        fr_dim size = fr_int(b, 1);
        while (axis < shape->rank && (size != r->size || fr_dim_is(shape->at[axis], 1)))
            size = fr_dim_mul(size, shape->at[axis++]);
        if (size != r->size) return false;
        r->end = axis;
    }
    return axis == shape->rank;
}

/* reshape(transpose(x)) => transpose(reshape(x)), if the reshape splits and merges axes only within
 * runs */
fr_val fr_sink_through_reshape(fr_builder *b, const fr_node *n) {
    const fr_node *inner = fr_producer(n->in[0], &fr_op_transpose);
    if (!inner) return NULL;
    fr_val x = inner->in[0];
    const fr_shape *shape = &n->out[0]->type.shape;
    runs found = find_runs(x, fr_perm_of(inner));
    if (!assign_axes(b, &found, shape)) return NULL;

    fr_ints order = {0}; /* the result's axes, in the order that they have in x */
    if (shape->rank > 1 && fr_dim_is(shape->at[0], 1) &&
        found.count > 0) /* a batch of 1 stays first */
        order.at[order.count++] = found.at[0].begin++;
    for (int source = 0; source < fr_rank(x); source++)
        for (const run *r = found.at; r < found.at + found.count; r++)
            for (int axis = r->begin; r->first == source && axis < r->end; axis++)
                order.at[order.count++] = axis;
    return fr_transpose(b, fr_reshape(b, x, fr_shape_permute(shape, order)),
                        fr_perm_inverse(order));
}
