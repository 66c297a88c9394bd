/* Layout assignment: chooses the order of axes for the operators that can work in any order.
 *
 * Convolutions and pools are channels-last, and importers wrap them in transposes. The connected
 * groups of operators between them are regions. Each region takes the order that leaves the fewest
 * elements to transpose at its border, and `tidy` then cancels adjacent transposes.
 *
 *   y = conv (to_last (max (to_first c), 0)), w       =>       y = conv (max c, 0), w
 */
#include "ops/data_movement.h"
#include "ops/layers.h"
#include "passes/rewrite.h"
#include "passes/transposes.h"

/* A value that enters or leaves a region. `outer` is the order of the region's axes in which the
 * value needs no transpose there. */
typedef struct crossing {
    fr_shape shape;
    fr_ints outer;
    bool enters;
} crossing;

typedef struct region {
    struct region *parent; /* union-find: the region that this was merged into, or NULL */
    FR_LIST(crossing) border;
    fr_ints order; /* its count is 0 until it has been chosen */
} region;

typedef struct analysis {
    fr_arena *arena;
    region **regions; /* by the id of a node's result */
} analysis;

/* Whether the node can work with its axes in any order. */
static bool is_flexible(const fr_node *n) {
    if (n->n_out != 1 || n->out[0]->constant || fr_rank(n->out[0]) < 2) return false;
    if (n->op == &fr_op_gather) return fr_rank(n->in[1]) == 1;
    return n->op->flags & FR_ELEMENTWISE || n->op == &fr_op_concat || n->op == &fr_op_slice ||
           n->op == &fr_op_broadcast || n->op == &fr_op_pad || n->op == &fr_op_reduce ||
           n->op == &fr_op_softmax || n->op == &fr_op_quantize || n->op == &fr_op_dequantize;
}

/* Whether an operand is permuted with the node. The indices of a gather and the fill of a pad are
 * not. */
static bool follows_layout(const fr_node *n, int operand) {
    return operand == 0 || (n->op != &fr_op_gather && n->op != &fr_op_pad);
}

static region *region_of(const analysis *s, fr_val v) {
    region *r = s->regions[v->id];
    while (r && r->parent) {
        if (r->parent->parent) r->parent = r->parent->parent;
        r = r->parent;
    }
    return r;
}

static bool is_inner_edge(const analysis *s, const fr_node *n, int operand) {
    fr_val v = n->in[operand];
    return is_flexible(n) && follows_layout(n, operand) && s->regions[v->id] &&
           fr_rank(v) == fr_rank(n->out[0]);
}

/* ---- Finding the regions and their borders. */

static void find_regions(analysis *s, const fr_block *block) {
    FR_EACH (item, block->nodes) {
        const fr_node *n = *item;
        for (int k = 0; k < n->n_blocks; k++) find_regions(s, n->blocks[k]);
        if (!is_flexible(n)) continue;
        region *own = s->regions[n->out[0]->id] = FR_NEW(s->arena, region, 1);
        for (int i = 0; i < n->n_in; i++)
            if (is_inner_edge(s, n, i) && region_of(s, n->in[i]) != own)
                region_of(s, n->in[i])->parent = own;
    }
}

static void note_entry(analysis *s, region *r, fr_val v, int rank) {
    if (v->constant || fr_rank(v) == 0) return;
    const fr_node *transpose = fr_rank(v) == rank ? fr_producer(v, &fr_op_transpose) : NULL;
    crossing c = {
        {rank}, transpose ? fr_perm_inverse(fr_perm_of(transpose)) : fr_perm_identity(rank), true};
    for (int back = 1; back <= rank; back++)
        c.shape.at[rank - back] = back <= fr_rank(v)
                                      ? fr_extent(v, -back)
                                      : fr_dim_const(fr_algebra_of(fr_extent(v, 0)), 1);
    FR_PUSH(s->arena, r->border, c);
}

/* Records that `v` leaves its region, if it has one. `user` is NULL if `v` is the result of a
 * block. */
static void note_exit(analysis *s, fr_val v, const fr_node *user) {
    region *r = region_of(s, v);
    bool transposed = user && user->op == &fr_op_transpose;
    if (r)
        FR_PUSH(s->arena, r->border,
                (crossing){v->type.shape,
                           transposed ? fr_perm_of(user) : fr_perm_identity(fr_rank(v))});
}

static void find_borders(analysis *s, const fr_block *block) {
    FR_EACH (item, block->nodes) {
        const fr_node *n = *item;
        for (int k = 0; k < n->n_blocks; k++) find_borders(s, n->blocks[k]);
        for (int i = 0; i < n->n_in; i++) {
            if (!n->in[i] || is_inner_edge(s, n, i)) continue;
            note_exit(s, n->in[i], n);
            if (is_flexible(n) && follows_layout(n, i))
                note_entry(s, region_of(s, n->out[0]), n->in[i], fr_rank(n->out[0]));
        }
    }
    FR_EACH (result, block->results) note_exit(s, *result, NULL);
}

/* ---- Choosing each region's order. */

/* Whether two orders of axes give the same memory layout. Axes of size 1 make no difference. */
static bool same_in_memory(const fr_shape *shape, fr_ints x, fr_ints y) {
    for (int i = 0, j = 0;; i++, j++) {
        while (i < x.count && fr_dim_is(shape->at[x.at[i]], 1)) i++;
        while (j < y.count && fr_dim_is(shape->at[y.at[j]], 1)) j++;
        if (i == x.count) return true;
        if (x.at[i] != y.at[j]) return false;
    }
}

/* The number of elements that must be transposed at the border if the region has this order. A
 * transpose at an entry counts 10% more, since it keeps the region from fusing into the epilogue of
 * the kernel before it. */
static double cost_of(const region *r, fr_ints order) {
    double cost = 0;
    FR_EACH (c, r->border) {
        if (same_in_memory(&c->shape, order, c->outer)) continue;
        double elements = c->enters ? 1.1 : 1;
        for (int axis = 0; axis < c->shape.rank; axis++)
            elements *= (double)fr_dim_guess(c->shape.at[axis]);
        cost += elements;
    }
    return cost;
}

/* The cheapest order, of the present one and those that some border value prefers. */
static fr_ints order_of(const analysis *s, region *r, int rank) {
    if (r->order.count) return r->order;
    r->order = fr_perm_identity(rank);
    double least = cost_of(r, r->order);
    fr_map tried = {s->arena};
    FR_EACH (c, r->border) {
        size_t length = (size_t)rank * sizeof *c->outer.at;
        if (fr_map_get(&tried, c->outer.at, length)) continue;
        fr_map_put(&tried, c->outer.at, length, c);
        double cost = cost_of(r, c->outer);
        if (cost >= least) continue;
        least = cost;
        r->order = c->outer;
    }
    return r->order;
}

/* ---- The rewrite. */

static void permute_attrs(fr_node *n, fr_ints order) {
    fr_ints place = fr_perm_inverse(order);
    if (n->op == &fr_op_concat || n->op == &fr_op_gather) {
        fr_axis_attrs *attrs = n->attrs;
        attrs->axis = (int)place.at[attrs->axis];
    } else if (n->op == &fr_op_slice) {
        fr_slice_attrs *attrs = n->attrs;
        attrs->axis = (int)place.at[attrs->axis];
    } else if (n->op == &fr_op_softmax) {
        fr_softmax_attrs *attrs = n->attrs;
        attrs->axis = (int)place.at[attrs->axis];
    } else if (n->op == &fr_op_broadcast) {
        fr_shape_attrs *attrs = n->attrs;
        attrs->shape = fr_shape_permute(&attrs->shape, order);
    } else if (n->op == &fr_op_pad) {
        fr_pad_attrs *attrs = n->attrs;
        *attrs = (fr_pad_attrs){fr_shape_permute(&attrs->before, order),
                                fr_shape_permute(&attrs->after, order)};
    } else if (n->op == &fr_op_reduce) {
        fr_reduce_attrs *attrs = n->attrs;
        fr_axes axes = 0;
        for (int axis = 0; axis < order.count; axis++)
            if (attrs->axes & FR_AXIS(axis)) axes |= FR_AXIS(place.at[axis]);
        attrs->axes = axes;
    }
}

/* f(x) => transpose(f(transpose(x, order)), inverse of order), in the order of f's region. This can
 * change the order in which a reduction or a softmax adds its terms. */
static fr_val reorder_axes(fr_builder *b, const fr_node *n, const void *guide) {
    const analysis *s = guide;
    region *r = region_of(s, n->out[0]);
    if (!r) return NULL;
    fr_ints order = order_of(s, r, fr_rank(n->out[0]));
    if (fr_perm_is_identity(order)) return NULL;
    fr_node *moved = fr_node_new(b, n->op, n->attrs, n->n_in, n->in);
    for (int i = 0; i < n->n_in; i++)
        if (follows_layout(n, i) && fr_rank(n->in[i]) > 0)
            moved->in[i] = fr_transpose(b, fr_with_rank(b, n->in[i], order.count), order);
    permute_attrs(moved, order);
    return fr_transpose(b, fr_result(b, fr_add_node(b, moved), 0), fr_perm_inverse(order));
}

static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    fr_arena *scratch = fr_arena_child(g->arena);
    analysis s = {scratch, FR_NEW(scratch, region *, g->value_count)};
    find_regions(&s, &g->body);
    find_borders(&s, &g->body);
    fr_status status =
        fr_apply_guided_rule(g, FR_GUIDED_RULE(reorder_axes, &s, FR_MAY_ROUND), context, err);
    fr_arena_release(scratch);
    return status;
}

const fr_pass fr_pass_layout = {"layout", run};
