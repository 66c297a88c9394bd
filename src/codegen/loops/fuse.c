/* Nodes are visited in reverse, so that all uses of a value are known when its storage is
 * chosen. */
#include "codegen/loops/fuse.h"

#include "base/integer.h"
#include "codegen/loops/body.h"
#include "ops/addressing.h"
#include "ops/control.h"
#include "ops/data_movement.h"
#include "passes/placement.h"

/* Larger groups run out of registers, and take the C compiler long. */
enum { MAX_GROUP_SIZE = 96 };

/* On a device, each buffer is a kernel parameter, and their number is limited. So a device group's
 * size counts the operands that it may load, and the limit leaves room for a prologue and an
 * epilogue in one kernel. */
enum { MAX_DEVICE_GROUP_SIZE = 48, DEVICE_ALIGNMENT = 16 };

/* How a group's root depends on a value: through which index mapping. */
typedef struct route {
    fr_group *group;
    const void *map; /* identifies the mapping: routes that share it read the same element */
    bool in_order;   /* the value's elements line up one to one with the root's */
    bool repeats;    /* elements may be asked for more than once */
    /* The value's index in terms of the root's counters, as far as views have made it long; or
     * NULL.
     */
    const fr_shape *index;
} route;

/* What the users of a value ask of it. */
typedef struct demand {
    route route;
    bool in_memory; /* some user needs it stored */
    bool shared;    /* it is reached by different routes */
} demand;

typedef struct fuser {
    fr_fusion *f;
    fr_algebra *algebra;
    demand *demands; /* by value id */
    FR_LIST(const fr_node *) anchors;
} fuser;

static void need_in_memory(fuser *z, fr_val v) {
    if (v) z->demands[v->id].in_memory = true;
}

static void reach(fuser *z, fr_val v, route r) {
    demand *d = &z->demands[v->id];
    if (d->route.group) {
        d->shared |= d->route.map != r.map;
        r.repeats |= d->route.repeats;
        if (fr_index_weight(d->route.index) > fr_index_weight(r.index)) r.index = d->route.index;
    }
    d->route = r;
}

static route start_route(fuser *z, fr_val root, const fr_block *block, const fr_shape *strides) {
    fr_group *group = FR_NEW(z->f->arena, fr_group, 1);
    *group = (fr_group){.root = root, .block = block};
    group->strides = strides ? *strides : fr_dense_strides(z->algebra, &root->type.shape);
    return (route){group, group, .in_order = true};
}

static route store(fuser *z, fr_val v) {
    route r = start_route(z, v, v->node->block, NULL);
    r.group->owns_root = true;
    r.group->on_device = v->on_device;
    z->f->groups[v->id] = r.group;
    return r;
}

static route inline_value(fuser *z, fr_val v) {
    z->f->storage[v->id] = FR_INLINED;
    fr_group *group = z->demands[v->id].route.group;
    group->size += group->on_device && v->node->n_in > 1 ? 2 * (v->node->n_in - 1) : 1;
    return z->demands[v->id].route;
}

static bool has_room(const fr_group *group) {
    return group->size < (group->on_device ? MAX_DEVICE_GROUP_SIZE : MAX_GROUP_SIZE);
}

/* Starts a group that writes a value to where `use` needs it. The group runs on the processor that
 * holds `receiver`, or on the host if that is NULL. */
static fr_group *write_for_use(fuser *z, const fr_val *use, fr_val receiver, const fr_block *block,
                               const fr_shape *strides) {
    route r = start_route(z, *use, block, strides);
    r.group->on_device = receiver && receiver->on_device;
    fr_map_put(&z->f->use_groups, &use, sizeof use, r.group);
    reach(z, *use, r);
    return r.group;
}

const fr_group *fr_group_for_use(const fr_fusion *f, const fr_val *use) {
    return fr_map_get(&f->use_groups, &use, sizeof use);
}

/* Whether inlining `v` would compute each of its elements at most once. */
static bool is_wanted_once(const fuser *z, fr_val v) {
    const demand *d = &z->demands[v->id];
    return d->route.group && !d->in_memory && !d->shared && !d->route.repeats &&
           d->route.group->block == v->node->block;
}

static bool same_count(const fuser *z, fr_val x, fr_val y) {
    return fr_dim_equal(fr_shape_elements(z->algebra, &x->type.shape),
                        fr_shape_elements(z->algebra, &y->type.shape)) == FR_YES;
}

static void make_alias(fuser *z, const fr_node *n) {
    z->f->storage[n->out[0]->id] = FR_ALIAS;
    need_in_memory(z, n->in[0]);
}

static bool can_alias(const fr_view *view, fr_val v) {
    if (!fr_view_is_dense(view)) return false;
    if (!v->on_device) return true;
    fr_dim bits = fr_dim_muli(view->offset, fr_dtype_bits(fr_dtype_of(v)));
    return fr_dim_is(fr_dim_mod(bits, fr_dim_const(fr_algebra_of(bits), 8 * DEVICE_ALIGNMENT)), 0);
}

static const fr_shape *keep_index(fuser *z, fr_shape index) {
    return fr_copy(z->f->arena, &index, sizeof index);
}

static const fr_shape *index_through(fuser *z, const fr_node *view, const fr_shape *index) {
    if (!index) index = keep_index(z, fr_counters(&view->out[0]->type.shape));
    return keep_index(z, fr_index_through(view, index));
}

/* A device gets shorter indices: PoCL's compiler crashes on long chains of divisions. */
static int max_index_weight(fr_val v) { return FR_MAX_INDEX_WEIGHT / (v->on_device ? 8 : 1); }

/* Whether a transpose reads long rows that another has shuffled, as after a transposed convolution.
 * Copying the rows and then turning squares is faster than gathering each element. */
static bool turns_shuffled_rows(const fr_node *n, const fr_view *view) {
    enum { MIN_ROW_LENGTH = 16 };
    fr_val rows = n->in[0];
    const fr_node *merge = fr_producer(rows, &fr_op_reshape);
    if (n->op != &fr_op_transpose || !merge || !fr_producer(merge->in[0], &fr_op_transpose) ||
        rows->on_device || fr_rank(rows) == 0)
        return false;
    fr_view shuffled = fr_locate(merge->in[0]).view;
    return fr_dim_guess(fr_extent(rows, -1)) >= MIN_ROW_LENGTH &&
           !fr_dim_is(view->strides.at[fr_rank(rows) - 1], 1) &&
           fr_dim_is(shuffled.strides.at[shuffled.strides.rank - 1], 1) &&
           fr_locate(rows).base == merge->in[0];
}

static void visit_view(fuser *z, const fr_node *n) {
    fr_val v = n->out[0];
    const demand *d = &z->demands[v->id];
    bool stored = d->in_memory || !d->route.group || !has_room(d->route.group) ||
                  fr_index_weight(d->route.index) > max_index_weight(v);
    fr_view view = fr_view_of(z->algebra, n);
    if (stored && can_alias(&view, v)) {
        make_alias(z, n);
        return;
    }
    if (turns_shuffled_rows(n, &view)) need_in_memory(z, n->in[0]);
    route r = stored ? store(z, v) : inline_value(z, v);
    r.map = n;
    r.index = index_through(z, n, r.index);
    r.in_order &= n->op == &fr_op_reshape;
    r.repeats |= n->op == &fr_op_broadcast || n->op == &fr_op_strided || (!stored && d->shared);
    reach(z, n->in[0], r);
}

/* Whether a node costs no more to recompute than to load. */
static bool is_free(const fr_node *n) {
    return n->op == &fr_op_iota || (n->op == &fr_op_cast && n->in[0]->kind == FR_SIZES);
}

static route place_expression(fuser *z, const fr_node *n) {
    fr_val v = n->out[0];
    const demand *d = &z->demands[v->id];
    if (is_free(n) && !d->in_memory && d->route.group) return inline_value(z, v);
    bool fits = is_wanted_once(z, v) && has_room(d->route.group);
    return fits ? inline_value(z, v) : store(z, v);
}

static void visit_elementwise(fuser *z, const fr_node *n) {
    route r = place_expression(z, n);
    for (int i = 0; i < n->n_in; i++) {
        route operand = r;
        operand.repeats |= !same_count(z, n->in[i], n->out[0]);
        if (r.index) operand.index = keep_index(z, fr_unbroadcast(r.index, n->out[0], n->in[i]));
        reach(z, n->in[i], operand);
    }
}

/* Whether to store a transposed operand before gathering rows from it, which would otherwise be
 * read an element at a time. That pays if the gather reads about half of it or more, or runs in a
 * loop. */
static bool should_store_transpose(const fuser *z, const fr_node *gather) {
    enum { MIN_ROW_LENGTH = 4 };
    fr_val v = gather->in[0];
    if (((const fr_axis_attrs *)gather->attrs)->axis == fr_rank(v) - 1) return false;
    if (fr_dim_guess(fr_extent(v, -1)) < MIN_ROW_LENGTH) return false;
    while (fr_producer(v, &fr_op_reshape)) v = v->node->in[0];
    if (!fr_producer(v, &fr_op_transpose)) return false;
    if (fr_dim_is(fr_view_of(z->algebra, v->node).strides.at[fr_rank(v) - 1], 1)) return false;
    return v->node->block != gather->block ||
           fr_dim_guess(fr_shape_elements(z->algebra, &gather->out[0]->type.shape)) >=
               fr_dim_guess(fr_shape_elements(z->algebra, &v->type.shape)) / 2;
}

/* Whether the gather's operand picks rows on an earlier axis. Looking those up again costs less
 * than storing them whole. */
static bool reads_picked_rows(const fr_node *gather) {
    const fr_node *rows = fr_producer(gather->in[0], &fr_op_gather);
    return rows && fr_rank(rows->in[1]) == 1 &&
           ((const fr_axis_attrs *)rows->attrs)->axis <
               ((const fr_axis_attrs *)gather->attrs)->axis;
}

static void visit_gather(fuser *z, const fr_node *n) {
    const fr_axis_attrs *attrs = n->attrs;
    route r = place_expression(z, n);
    /* An index is computed once for a whole row, but again for each position of the outer axes. */
    fr_dim outer = fr_shape_product(z->algebra, &n->in[0]->type.shape, 0, attrs->axis);
    if (should_store_transpose(z, n)) need_in_memory(z, n->in[0]);
    route data = {r.group, &n->in[0], .repeats = !reads_picked_rows(n)};
    route indices = {r.group, &n->in[1], .repeats = !fr_dim_is(outer, 1)};
    if (r.index) {
        fr_dim found = fr_dim_counter(FR_SYMBOL_INDEX, fr_extent(n->in[0], attrs->axis));
        data.index = keep_index(z, fr_index_in_data(n, r.index, found));
        indices.index = keep_index(z, fr_index_in_indices(n, r.index));
    }
    reach(z, n->in[0], data);
    reach(z, n->in[1], indices);
}

/* Chooses the group of a reduction or a concat. These determine the loops, so they can only be the
 * root of a group. */
static fr_group *place_root(fuser *z, const fr_node *n) {
    fr_val v = n->out[0];
    const fr_group *group = z->demands[v->id].route.group;
    bool is_written_for_use = is_wanted_once(z, v) && group->root == v && !group->is_prologue;
    return (is_written_for_use ? inline_value(z, v) : store(z, v)).group;
}

static void visit_block(fuser *z, const fr_block *block, const fr_node *owner);

static void visit_loop(fuser *z, const fr_node *n) {
    visit_block(z, n->blocks[0], n);
    need_in_memory(z, n->in[0]);
    for (int i = 1; i < n->n_in; i++)
        write_for_use(z, &n->in[i], fr_operand_receiver(n, i), n->block, NULL);
}

/* Whether `v` ends a chain of single-use elementwise nodes that starts at a kernel, and so could be
 * that kernel's epilogue. */
static bool follows_kernel(fr_val v, int depth) {
    enum { MAX_DEPTH = 16 };
    const fr_node *n = v->node;
    if (!n || v->uses > 1 || depth == MAX_DEPTH) return false;
    for (int i = 0; (n->op->flags & FR_ELEMENTWISE || n->op == &fr_op_reshape) && i < n->n_in; i++)
        if (follows_kernel(n->in[i], depth + 1)) return true;
    return n->op == &fr_op_kernel;
}

static bool makes_a_prologue(fr_val v) {
    if (!v->node || v->constant || v->uses > 1 || follows_kernel(v, 0)) return false;
    return v->node->op == &fr_op_gather || v->node->op == &fr_op_add;
}

static void visit_kernel(fuser *z, const fr_node *n) {
    const fr_kernel_attrs *attrs = n->attrs;
    bool has_prologue = attrs->reads_rows && makes_a_prologue(n->in[0]);
    if (has_prologue) write_for_use(z, &n->in[0], n->out[0], n->block, NULL)->is_prologue = true;
    for (int i = has_prologue; i < n->n_in; i++) need_in_memory(z, n->in[i]);
    if (attrs->columns) FR_PUSH(z->f->arena, z->anchors, n);
}

static void visit_opaque(fuser *z, const fr_node *n) {
    for (int k = 0; k < n->n_blocks; k++) visit_block(z, n->blocks[k], n);
    for (int i = 0; i < n->n_in; i++) need_in_memory(z, n->in[i]);
}

static void visit_node(fuser *z, const fr_node *n) {
    if (n->n_out > 0 && n->out[0]->constant) return;
    if (n->op->flags & FR_VIEW) {
        visit_view(z, n);
    } else if (n->op->flags & FR_ELEMENTWISE || n->op == &fr_op_iota) {
        visit_elementwise(z, n);
    } else if (n->op == &fr_op_gather) {
        visit_gather(z, n);
    } else if (n->op == &fr_op_reduce) {
        reach(z, n->in[0], (route){place_root(z, n), n});
    } else if (n->op == &fr_op_concat) {
        const fr_group *whole = place_root(z, n);
        for (int i = 0; i < n->n_in; i++)
            write_for_use(z, &n->in[i], n->out[0], n->block, &whole->strides);
    } else if (n->op == &fr_op_reinterpret) {
        make_alias(z, n);
    } else if (n->op == &fr_op_kernel) {
        visit_kernel(z, n);
    } else if (n->op == &fr_op_loop) {
        visit_loop(z, n);
    } else {
        visit_opaque(z, n);
    }
}

static void visit_block(fuser *z, const fr_block *block, const fr_node *owner) {
    for (int i = 0; i < block->results.count; i++) {
        if (i == 0 && owner && owner->op == &fr_op_loop)
            need_in_memory(z, block->results.at[i]);
        else
            write_for_use(z, &block->results.at[i], fr_result_receiver(owner, i), block, NULL);
    }
    for (int i = block->nodes.count - 1; i >= 0; i--) visit_node(z, block->nodes.at[i]);
}

/* Makes the group that uses a kernel's result its epilogue, if possible. This runs last, because
 * only a complete group shows whether it vectorizes. If several kernels feed one group, the last of
 * them gets it. */
static bool take_as_epilogue(fuser *z, const fr_node *kernel) {
    fr_val v = kernel->out[0];
    route r = z->demands[v->id].route;
    if (!is_wanted_once(z, v) || !r.in_order || r.group->anchor || r.group->is_prologue)
        return false;
    for (int i = 1; i < kernel->n_out; i++)
        if (kernel->out[i]->uses > 0) return false; /* fusing would delay it past those uses */
    r.group->anchor = kernel;
    if (r.group->on_device) return true; /* a device's epilogue is scalar */
    fr_arena *scratch = fr_arena_child(z->f->arena);
    if (!fr_row_body(z->f, r.group, kernel, scratch)->vectorized) r.group->anchor = NULL;
    fr_arena_release(scratch);
    return r.group->anchor != NULL;
}

/* A minor kernel does at most a 256th of any run's operations, and all of them together a 16th. */
static int64_t minor_flops(const fr_block *body) {
    int64_t least = 0, closed = 0;
    FR_EACH (node, body->nodes) {
        const fr_kernel_attrs *attrs = (*node)->attrs;
        if ((*node)->op != &fr_op_kernel || attrs->groups) continue;
        int64_t flops = fr_max_int(fr_dim_range(attrs->flops).low, 0);
        least += fr_min_int(flops, INT64_MAX / body->nodes.count);
        closed += attrs->closed_if_light;
    }
    return least / (16 * fr_max_int(closed, 16));
}

fr_fusion *fr_fuse(fr_graph *g, fr_arena *arena) {
    fr_fusion *f = FR_NEW(arena, fr_fusion, 1);
    *f = (fr_fusion){g,
                     arena,
                     FR_NEW(arena, fr_storage, g->value_count),
                     FR_NEW(arena, fr_group *, g->value_count),
                     {arena},
                     minor_flops(&g->body)};
    fuser z = {f, g->algebra, FR_NEW(arena, demand, g->value_count)};
    visit_block(&z, &g->body, NULL);
    FR_EACH (kernel, z.anchors) {
        fr_val v = (*kernel)->out[0];
        if (take_as_epilogue(&z, *kernel))
            f->storage[v->id] = FR_INLINED;
        else
            store(&z, v).group->anchor = *kernel;
    }
    return f;
}
