/* From a group's nodes to statements: an index is pushed from the root down to the loads. */
#include "codegen/loops/body.h"

#include "ops/addressing.h"
#include "ops/data_movement.h"
#include "ops/elementwise.h"

typedef struct walker {
    const fr_fusion *f;
    const fr_group *group;
    fr_algebra *algebra;
    fr_body *body;
    fr_map done; /* the statement for each value and index seen so far */
} walker;

static int element(walker *w, fr_val v, const fr_shape *index);

static int add(walker *w, fr_statement statement) {
    FR_PUSH(w->body->arena, w->body->statements, statement);
    return w->body->statements.count - 1;
}

static int buffer_number(walker *w, fr_val v) {
    for (int i = 0; i < w->body->buffers.count; i++)
        if (w->body->buffers.at[i] == v) return i;
    FR_PUSH(w->body->arena, w->body->buffers, v);
    return w->body->buffers.count - 1;
}

static int load(walker *w, fr_val v, const fr_shape *index) {
    fr_dtype dtype = fr_dtype_of(v);
    bool single = fr_static_elements(&v->type.shape) == 1;
    if (single && v->kind == FR_LITERAL) return add(w, (fr_statement){FR_IMMEDIATE, dtype, v});
    if (single && v->kind == FR_SIZES)
        return add(w, (fr_statement){FR_INDEX, dtype, .index = v->sizes[0]});
    fr_shape strides = fr_dense_strides(w->algebra, &v->type.shape);
    fr_dim flat = fr_flatten(fr_dim_const(w->algebra, 0), index, &strides);
    return add(w, (fr_statement){FR_LOAD, dtype, v, flat, .buffer = buffer_number(w, v)});
}

static int look_up(walker *w, const fr_node *n, int raw, fr_dim limit) {
    fr_dim symbol = fr_dim_counter(FR_SYMBOL_INDEX, limit);
    return add(w, (fr_statement){FR_LOOK_UP, FR_I64, n->out[0], symbol, limit, .args = {raw}, 1});
}

static int gather(walker *w, const fr_node *n, const fr_shape *index) {
    int axis = ((const fr_axis_attrs *)n->attrs)->axis;
    fr_val x = n->in[0], indices = n->in[1];
    fr_shape which = fr_index_in_indices(n, index);
    int found = look_up(w, n, element(w, indices, &which), fr_extent(x, axis));
    fr_shape source = fr_index_in_data(n, index, w->body->statements.at[found].index);
    return element(w, x, &source);
}

static int compute(walker *w, const fr_node *n, const fr_shape *index) {
    fr_val v = n->out[0];
    if (n->op->flags & FR_VIEW) {
        fr_shape inner = fr_index_through(n, index);
        return element(w, n->in[0], &inner);
    }
    if (n->op == &fr_op_gather) return gather(w, n, index);
    if (n->op == &fr_op_iota) return add(w, (fr_statement){FR_INDEX, FR_I64, v, index->at[0]});
    fr_statement statement = {FR_COMPUTE, fr_dtype_of(v), v, .n_args = n->n_in};
    for (int i = 0; i < n->n_in; i++) {
        fr_shape inner = fr_unbroadcast(index, v, n->in[i]);
        statement.args[i] = element(w, n->in[i], &inner);
    }
    if (n->op == &fr_op_wrap_index)
        return look_up(w, n, statement.args[0], ((const fr_wrap_index_attrs *)n->attrs)->size);
    return add(w, statement);
}

static int element(walker *w, fr_val v, const fr_shape *index) {
    const void *key[1 + FR_MAX_RANK] = {v};
    for (int axis = 0; axis < index->rank; axis++) key[1 + axis] = index->at[axis];
    size_t length = (size_t)(1 + index->rank) * sizeof *key;
    const int *known = fr_map_get(&w->done, key, length);
    if (known) return *known;

    int statement;
    if (w->group->anchor && v == w->group->anchor->out[0]) {
        statement = add(w, (fr_statement){FR_STREAMED, fr_dtype_of(v), v});
    } else if (fr_computes(w->f, w->group, v)) {
        statement = compute(w, v->node, index);
        FR_PUSH(w->body->arena, w->body->nodes, v->node);
    } else {
        statement = load(w, v, index);
    }
    fr_map_put(&w->done, key, length, fr_copy(w->body->arena, &statement, sizeof statement));
    return statement;
}

fr_body *fr_body_at(const fr_fusion *f, const fr_group *group, const fr_shape *index,
                    fr_arena *arena) {
    fr_body *body = FR_NEW(arena, fr_body, 1);
    body->arena = arena;
    walker w = {f, group, f->graph->algebra, body, {arena}};
    fr_val root = group->root;
    fr_dim zero = fr_dim_const(w.algebra, 0);
    fr_shape kept = *index;
    if (fr_computes(f, group, root)) body->reduction = fr_producer(root, &fr_op_reduce);
    if (body->reduction) {
        fr_axes axes = ((const fr_reduce_attrs *)body->reduction->attrs)->axes;
        for (int axis = 0; axis < kept.rank; axis++)
            if (axes & FR_AXIS(axis)) kept.at[axis] = zero;
        body->result = element(&w, body->reduction->in[0], index);
        FR_PUSH(arena, body->nodes, body->reduction);
    } else {
        body->result = element(&w, root, index);
    }
    body->destination = fr_flatten(zero, &kept, &group->strides);
    return body;
}
