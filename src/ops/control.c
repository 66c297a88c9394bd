#include "ops/control.h"

#include "ops/data_movement.h"
#include "ops/eval/evaluate.h"
#include "ops/expect.h"

/* ---- bind */

static void bind_infer(fr_builder *b, fr_node *n) {
    if (!fr_expect_operands(b, n, 1)) return;
    const fr_type *type = &n->in[0]->type;
    int64_t count = fr_static_elements(&type->shape);
    bool is_truth = type->dtype == FR_BOOL;
    if (!is_truth && !fr_is_integer(type->dtype))
        fr_build_fail(b, FR_E_SHAPE, "sizes must be integers, not %s", fr_dtype_name(type->dtype));
    else if (count < 0 || count > FR_MAX_SIZES)
        fr_build_fail(b, FR_E_UNSUPPORTED, "sizes must come in a fixed number, at most %d, not %s",
                      FR_MAX_SIZES, fr_type_str(b->arena, type));
    else if (n->bound.count != 0 && n->bound.count != count)
        fr_build_fail(b, FR_E_SHAPE, "bind needs one symbol for each element");
    fr_range range = is_truth ? (fr_range){0, 1} : (fr_range){INT64_MIN, INT64_MAX};
    while (!fr_failed(b) && n->bound.count < count)
        FR_PUSH(b->arena, n->bound, fr_dim_symbol(b->algebra, FR_SYMBOL_LATE, NULL, range));
}

const fr_op fr_op_bind = {.name = "bind", .flags = FR_UNIQUE, .infer = bind_infer};

static const fr_dim *known_or_bound(fr_builder *b, fr_val v) {
    static const fr_dim none[1];
    int64_t count = fr_static_elements(&v->type.shape);
    if (count == 0) return none;
    fr_val literal = count <= FR_MAX_SIZES ? fr_as_literal(b, v) : NULL;
    const fr_dim *known = fr_known_sizes(b, literal ? literal : v);
    if (known) return known;
    for (const fr_block *block = b->block; block; block = block->parent)
        FR_EACH (n, block->nodes)
            if ((*n)->op == &fr_op_bind && (*n)->in[0] == v) return (*n)->bound.at;
    return fr_add_node(b, fr_node_new(b, &fr_op_bind, NULL, 1, &v))->bound.at;
}

/* A shape is often a concat of known parts and an unknown one. Each part is bound separately, so
 * that the known parts stay known. */
const fr_dim *fr_sizes_of(fr_builder *b, fr_val v) {
    if (fr_failed(b)) return NULL;
    const fr_node *joined = fr_producer(v, &fr_op_concat);
    int64_t count = fr_static_elements(&v->type.shape);
    if (!joined || fr_rank(v) != 1 || count <= 0 || count > FR_MAX_SIZES) {
        const fr_dim *sizes = known_or_bound(b, v);
        return fr_failed(b) ? NULL : sizes;
    }
    fr_dims all = {0};
    for (int i = 0; i < joined->n_in; i++) {
        int64_t length = fr_static_elements(&joined->in[i]->type.shape);
        const fr_dim *sizes = known_or_bound(b, length < 0 ? v : joined->in[i]);
        if (fr_failed(b)) return NULL;
        if (length < 0) return sizes;
        for (int64_t k = 0; k < length; k++) FR_PUSH(b->arena, all, sizes[k]);
    }
    return all.at;
}

const fr_dim *fr_extents_of(fr_builder *b, fr_val v) {
    if (fr_failed(b) || v->constant || v->kind == FR_SIZES) return fr_sizes_of(b, v);
    fr_node *n = fr_node_new(b, &fr_op_bind, NULL, 1, &v);
    for (int64_t i = fr_static_elements(&v->type.shape); i > 0; i--)
        FR_PUSH(b->arena, n->bound, fr_new_extent(b, FR_SYMBOL_LATE, NULL));
    fr_add_node(b, n);
    return fr_failed(b) ? NULL : n->bound.at;
}

/* ---- seed */

static void seed_infer(fr_builder *b, fr_node *n) {
    if (!fr_expect_operands(b, n, 0)) return;
    if (n->n_out != 1 || !fr_type_equal(&n->out[0]->type, &(fr_type){FR_U64}))
        fr_build_fail(b, FR_E_SHAPE, "seed gives one uint64 scalar");
}

const fr_op fr_op_seed = {.name = "seed", .flags = FR_UNIQUE | FR_TYPED, .infer = seed_infer};

fr_val fr_seed(fr_builder *b) {
    fr_node *n = fr_node_new(b, &fr_op_seed, NULL, 0, NULL);
    fr_add_result(b, n, (fr_type){FR_U64});
    return fr_result(b, fr_add_node(b, n), 0);
}

/* ---- What branch and loop share. */

static bool check_condition(fr_builder *b, fr_val condition) {
    if (fr_dtype_of(condition) != FR_BOOL || fr_rank(condition) != 0)
        fr_build_fail(b, FR_E_SHAPE, "a condition must be a bool scalar, not %s",
                      fr_type_str(b->arena, &condition->type));
    return !fr_failed(b);
}

static bool expect_alike(fr_builder *b, const fr_type *x, const fr_type *y, const char *what) {
    if (x->dtype != y->dtype || x->shape.rank != y->shape.rank)
        fr_build_fail(b, FR_E_SHAPE, "%s differ in type or rank: %s and %s", what,
                      fr_type_str(b->arena, x), fr_type_str(b->arena, y));
    return !fr_failed(b);
}

static bool is_among(fr_dim size, const fr_dims *symbols) {
    FR_EACH (symbol, *symbols)
        if (size == *symbol) return true;
    return false;
}

static bool uses_any(fr_dim size, const fr_dims *symbols) {
    FR_EACH (symbol, *symbols)
        if (fr_dim_uses(size, *symbol)) return true;
    return false;
}

static bool is_local_to(fr_dim size, const fr_block *block) {
    if (!fr_dim_uses_kind(size, FR_SYMBOL_LATE)) return false;
    FR_EACH (n, block->nodes)
        if (uses_any(size, &(*n)->bound)) return true;
    return false;
}

/* Validates that the block's value `inner` can become the node's value `outer`: each size of
 * `outer` is one of the node's bound symbols, or is not provably different from that of `inner`. */
static void expect_compatible(fr_builder *b, const fr_node *n, fr_val inner, fr_val outer,
                              const char *what) {
    if (!expect_alike(b, &inner->type, &outer->type, what)) return;
    for (int k = 0; k < fr_rank(outer); k++) {
        fr_dim size = fr_extent(outer, k);
        if (!is_among(size, &n->bound) && fr_dim_equal(size, fr_extent(inner, k)) == FR_NO)
            fr_build_fail(b, FR_E_SHAPE, "%s differ in shape: %s and %s", what,
                          fr_type_str(b->arena, &inner->type), fr_type_str(b->arena, &outer->type));
    }
}

/* ---- branch */

static void branch_infer(fr_builder *b, fr_node *n) {
    if (!fr_expect_operands(b, n, 1) || !check_condition(b, n->in[0])) return;
    if (n->n_blocks != 2) fr_build_fail(b, FR_E_SHAPE, "a branch takes two blocks");
    for (int k = 0; k < n->n_blocks; k++) {
        const fr_block *block = n->blocks[k];
        if (block->parameters.count != 0 || block->results.count != n->n_out)
            fr_build_fail(b, FR_E_SHAPE, "a branch's blocks take nothing, and give its results");
        for (int i = 0; i < n->n_out && !fr_failed(b); i++)
            expect_compatible(b, n, block->results.at[i], n->out[i], "the results of a branch");
    }
}

const fr_op fr_op_branch = {.name = "branch", .flags = FR_UNIQUE | FR_TYPED, .infer = branch_infer};

static void add_branch_result(fr_builder *b, fr_node *n, fr_type type, const fr_type *other) {
    if (!expect_alike(b, &type, other, "the results of the two branches")) return;
    for (int k = 0; k < type.shape.rank; k++) {
        fr_dim size = fr_dim_refresh(type.shape.at[k]);
        if (fr_dim_equal(size, fr_dim_refresh(other->shape.at[k])) != FR_YES ||
            is_local_to(size, n->blocks[0])) {
            size = fr_new_extent(b, FR_SYMBOL_LATE, NULL);
            FR_PUSH(b->arena, n->bound, size);
        }
        type.shape.at[k] = size;
    }
    fr_add_result(b, n, type);
}

fr_node *fr_branch(fr_builder *b, fr_val condition, fr_block *yes, fr_block *no) {
    fr_node *n = fr_node_new(b, &fr_op_branch, NULL, 1, &condition);
    n->n_blocks = 2;
    n->blocks[0] = yes;
    n->blocks[1] = no;
    if (yes->results.count != no->results.count)
        fr_build_fail(b, FR_E_SHAPE, "one branch gives %d results, and the other %d",
                      yes->results.count, no->results.count);
    for (int i = 0; i < yes->results.count && !fr_failed(b); i++)
        add_branch_result(b, n, yes->results.at[i]->type, &no->results.at[i]->type);
    return fr_add_node(b, n);
}

/* ---- loop */

static fr_type stacked_type(fr_builder *b, fr_dim trips, fr_val v) {
    fr_type type = {fr_dtype_of(v), FR_SHAPE(trips)};
    if (!fr_expect_valid_rank(b, fr_rank(v) + 1)) return type;
    for (int k = 0; k < fr_rank(v); k++) type.shape.at[type.shape.rank++] = fr_extent(v, k);
    return type;
}

static void check_scanned(fr_builder *b, const fr_node *n, fr_val v, fr_val stacked) {
    const fr_loop_attrs *a = n->attrs;
    if (!fr_expect_dtype_in(b, n, fr_dtype_of(v), FR_MOVABLE)) return;
    for (int k = 0; k < fr_rank(v); k++)
        if (uses_any(fr_extent(v, k), &n->bound) || is_local_to(fr_extent(v, k), n->blocks[0]))
            fr_build_fail(b, FR_E_UNSUPPORTED,
                          "a loop stacks a value whose shape may change between iterations");
    fr_type expected = stacked_type(b, a->trips, v);
    expect_alike(b, &expected, &stacked->type, "a stacked value and the loop's result");
}

static void loop_infer(fr_builder *b, fr_node *n) {
    const fr_loop_attrs *a = n->attrs;
    const fr_block *body = n->blocks[0];
    if (n->n_blocks != 1 || !a->trips || !is_among(a->index, &n->bound) || a->carried < 0 ||
        body->parameters.count != a->carried || n->n_out < a->carried ||
        body->results.count != 1 + n->n_out) {
        fr_build_fail(b, FR_E_SHAPE, "a loop's body does not match its attributes and results");
        return;
    }
    if (!fr_expect_operands(b, n, 1 + a->carried) || !check_condition(b, n->in[0]) ||
        !check_condition(b, body->results.at[0]))
        return;
    for (int i = 0; i < a->carried; i++) {
        fr_val parameter = body->parameters.at[i];
        expect_compatible(b, n, n->in[1 + i], parameter, "a loop's first and carried values");
        expect_compatible(b, n, body->results.at[1 + i], parameter, "a loop's carried values");
        expect_compatible(b, n, n->out[i], parameter, "a loop's last and carried values");
    }
    for (int i = a->carried; i < n->n_out; i++)
        check_scanned(b, n, body->results.at[1 + i], n->out[i]);
}

const fr_op fr_op_loop = {
    .name = "loop",
    .flags = FR_UNIQUE | FR_TYPED,
    FR_ATTRS(fr_loop_attrs, FR_FIELD(fr_loop_attrs, limit, DIM),
             FR_FIELD(fr_loop_attrs, index, DIM), FR_FIELD(fr_loop_attrs, trips, DIM),
             FR_FIELD(fr_loop_attrs, carried, INT)),
    .infer = loop_infer,
};

fr_loop fr_loop_begin(fr_builder *b, fr_dim limit) {
    fr_loop loop = {.attrs.limit = limit};
    /* The index gets `limit` as its bound only if that allows two values. An empty range is
     * invalid, although the body must be built even if it never runs; and an index with a single
     * value would simplify to a constant. */
    if (limit && fr_dim_range(limit).high > 1)
        loop.attrs.index = fr_dim_counter(FR_SYMBOL_LATE, limit);
    else
        loop.attrs.index =
            fr_dim_symbol(b->algebra, FR_SYMBOL_LATE, NULL, (fr_range){0, FR_MAX_COUNT - 1});
    FR_PUSH(b->arena, loop.bound, loop.attrs.index);
    loop.body = fr_open_block(b);
    return loop;
}

fr_val fr_loop_carry(fr_builder *b, fr_loop *loop, fr_val initial, fr_axes growing) {
    fr_type type = initial->type;
    for (int k = 0; k < type.shape.rank; k++) {
        if (!(growing & FR_AXIS(k))) continue;
        type.shape.at[k] = fr_new_extent(b, FR_SYMBOL_LATE, NULL);
        FR_PUSH(b->arena, loop->bound, type.shape.at[k]);
    }
    FR_PUSH(b->arena, loop->initial, initial);
    loop->attrs.carried++;
    return fr_add_parameter(b, type);
}

static void require_sizes_stay(fr_builder *b, const fr_loop *loop, fr_val parameter, fr_val next) {
    if (!expect_alike(b, &parameter->type, &next->type, "the values that a loop carries")) return;
    for (int k = 0; k < fr_rank(next); k++)
        if (!is_among(fr_extent(parameter, k), &loop->bound))
            fr_require_equal(b, fr_extent(parameter, k), fr_extent(next, k),
                             "the sizes of a loop's value before and after an iteration");
}

static bool is_true(fr_val condition) {
    double value;
    return fr_is_scalar_literal(condition, &value) && value != 0;
}

static fr_dim count_trips(fr_builder *b, fr_loop *loop, bool always_goes) {
    if (always_goes && loop->attrs.limit) return fr_dim_maxi(loop->attrs.limit, 0);
    if (always_goes) fr_build_fail(b, FR_E_SHAPE, "a loop has no limit and no way to stop");
    FR_PUSH(b->arena, loop->bound, fr_new_extent(b, FR_SYMBOL_LATE, NULL));
    return loop->bound.at[loop->bound.count - 1];
}

fr_node *fr_loop_end(fr_builder *b, fr_loop *loop, fr_val go_first, fr_val go_next, int count,
                     const fr_val *results) {
    int carried = loop->attrs.carried;
    if (!go_first) go_first = fr_scalar_int(b, FR_BOOL, 1);
    if (!go_next) go_next = fr_scalar_int(b, FR_BOOL, 1);
    if (count < carried)
        fr_build_fail(b, FR_E_SHAPE, "a loop carries %d values, and gives %d", carried, count);
    for (int i = 0; i < carried && !fr_failed(b); i++)
        require_sizes_stay(b, loop, loop->body->parameters.at[i], results[i]);
    fr_yield(b, go_next);
    for (int i = 0; i < count; i++) fr_yield(b, results[i]);
    fr_close_block(b);

    loop->attrs.trips = count_trips(b, loop, is_true(go_first) && is_true(go_next));
    fr_vals in = {0};
    FR_PUSH(b->arena, in, go_first);
    FR_EACH (initial, loop->initial) FR_PUSH(b->arena, in, *initial);
    fr_node *n = fr_node_new(b, &fr_op_loop, &loop->attrs, in.count, in.at);
    n->n_blocks = 1;
    n->blocks[0] = loop->body;
    n->bound = loop->bound;
    for (int i = 0; i < count; i++)
        fr_add_result(b, n,
                      i < carried ? loop->body->parameters.at[i]->type
                                  : stacked_type(b, loop->attrs.trips, results[i]));
    return fr_add_node(b, n);
}
