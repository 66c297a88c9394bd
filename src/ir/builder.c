/* The builder's state, its blocks, and how a node is typed, folded, merged and appended. */
#include "ir/builder.h"

#include <string.h>

#include "runtime/abi.h"

/* A node is folded into a constant only if its result has at most this many elements, or at most
 * twice as many as its operands, which allows for padding. Anything larger is a broadcast, and is
 * cheaper to compute in the run than to store. */
enum { SMALL_CONSTANT = 16384 };

/* Limits that keep a small model from making its compile endless. A constant has at most MAX_GROWTH
 * times as many elements as the model's literals, and takes at most MAX_WORK operations to
 * compute. */
enum { MAX_GROWTH = 16, MAX_WORK = 1 << 26 };

fr_builder *fr_builder_new(fr_graph *g, fr_arena *scratch, fr_error *err) {
    fr_builder *b = FR_NEW(scratch, fr_builder, 1);
    *b = (fr_builder){.graph = g,
                      .arena = g->arena,
                      .algebra = g->algebra,
                      .block = &g->body,
                      .err = err,
                      .placeholder = fr_value_new(g, FR_PARAMETER, (fr_type){FR_F32}),
                      .nodes = {scratch},
                      .key = fr_text_in(scratch)};
    for (int axis = 0; axis < FR_MAX_RANK; axis++)
        b->placeholder->type.shape.at[axis] = fr_int(b, 1);
    return b;
}

fr_val fr_build_fail(fr_builder *b, fr_status status, const char *format, ...) {
    if (fr_failed(b)) return b->placeholder;
    fr_text message = fr_text_in(b->arena);
    const char *label = fr_origin_label(b->origin, NULL);
    if (label) fr_printf(&message, "%s: ", label);
    va_list args;
    va_start(args, format);
    fr_vprintf(&message, format, args);
    va_end(args);
    b->status = fr_fail(b->err, status, "%s", message.data);
    return b->placeholder;
}

void fr_fail_on_overflow(fr_builder *b) {
    if (fr_algebra_take_overflow(b->algebra)) fr_build_fail(b, FR_E_LIMIT, FR_OVERFLOW_MESSAGE);
}

void fr_builder_recover(fr_builder *b) {
    b->status = FR_OK;
    fr_algebra_take_overflow(b->algebra);
}

/* ---- The graph's inputs and outputs. */

/* Guesses a symbolic input size for the cost models: 1 for a batch axis, since models mostly run
 * one sample at a time, and a common size for the axes of an image. */
static void guess_extent(const fr_symbol *symbol, int axis, int rank) {
    enum { IMAGE_RANK = 4, USUAL_SIDE = 320 };
    if ((axis == 0 && rank > 1) || (symbol->name && strcasestr(symbol->name, "batch")))
        fr_dim_set_guess(symbol->dim, 1);
    else if (rank == IMAGE_RANK && axis > 0)
        fr_dim_set_guess(symbol->dim, USUAL_SIDE);
}

fr_val fr_add_input(fr_builder *b, const char *name, fr_type type) {
    for (int axis = 0; axis < type.shape.rank; axis++) {
        const fr_symbol *symbol = fr_dim_as_symbol(type.shape.at[axis]);
        if (symbol) guess_extent(symbol, axis, type.shape.rank);
    }
    fr_val v = fr_value_new(b->graph, FR_PARAMETER, type);
    FR_PUSH(b->arena, b->graph->inputs, (fr_port){name, type});
    FR_PUSH(b->arena, b->graph->body.parameters, v);
    return v;
}

void fr_add_output(fr_builder *b, const char *name, fr_val v) {
    FR_PUSH(b->arena, b->graph->outputs, (fr_port){name});
    FR_PUSH(b->arena, b->graph->body.results, v);
    v->uses++;
}

fr_dim fr_elements(fr_builder *b, fr_val v) {
    return fr_shape_elements(b->algebra, &v->type.shape);
}

fr_dim fr_new_extent(fr_builder *b, fr_symbol_kind kind, const char *name) {
    return fr_dim_symbol(b->algebra, kind, name, (fr_range){0, FR_MAX_EXTENT});
}

/* ---- Nodes. */

static void refresh_dim(fr_dim *dim, void *unused) { *dim = fr_dim_refresh(*dim); }

static void refresh_type(fr_val v) {
    for (int axis = 0; axis < fr_rank(v); axis++) refresh_dim(&v->type.shape.at[axis], NULL);
}

fr_node *fr_node_new(fr_builder *b, const fr_op *op, const void *attrs, int n_in,
                     const fr_val *in) {
    fr_node *n = FR_NEW(b->arena, fr_node, 1);
    *n = (fr_node){.op = op, .n_in = n_in, .origin = b->origin};
    n->in = fr_copy(b->arena, in, (size_t)n_in * sizeof(fr_val));
    if (op->attrs_size) n->attrs = fr_alloc(b->arena, op->attrs_size, 1);
    if (op->attrs_size && attrs) memcpy(n->attrs, attrs, op->attrs_size);
    return n;
}

static void check_result_type(fr_builder *b, const fr_type *type) {
    for (int axis = 0; axis < type->shape.rank; axis++)
        if (fr_dim_range(type->shape.at[axis]).high < 0)
            fr_build_fail(b, FR_E_SHAPE, "the result would have a negative size: %s",
                          fr_type_str(b->arena, type));
    if (fr_static_elements(&type->shape) >= FR_MAX_COUNT)
        fr_build_fail(b, FR_E_LIMIT,
                      "the result is too large: %s, and the limit is 2^57 - 1 elements",
                      fr_type_str(b->arena, type));
}

fr_val fr_add_result(fr_builder *b, fr_node *n, fr_type type) {
    if (type.shape.rank > FR_MAX_RANK)
        fr_build_fail(b, FR_E_LIMIT, "a tensor would have more than %d axes", FR_MAX_RANK);
    if (fr_failed(b)) return b->placeholder;
    fr_val v = fr_value_new(b->graph, FR_RESULT, type);
    v->node = n;
    refresh_type(v);
    check_result_type(b, &v->type);
    if ((n->n_out & (n->n_out - 1)) == 0) { /* the array is full at each power of two */
        fr_val *grown = FR_NEW(b->arena, fr_val, n->n_out ? 2 * n->n_out : 1);
        for (int i = 0; i < n->n_out; i++) grown[i] = n->out[i];
        n->out = grown;
    }
    return n->out[n->n_out++] = v;
}

fr_val fr_result(fr_builder *b, const fr_node *n, int index) {
    return !fr_failed(b) && index < n->n_out ? n->out[index] : b->placeholder;
}

static void note_dynamic(fr_dim *dim, void *dynamic) {
    if (!fr_dim_is_const(*dim)) *(bool *)dynamic = true;
}

static bool is_too_costly_to_fold(const fr_builder *b, const fr_node *n, int64_t elements,
                                  int64_t given) {
    if (n->op->terms && (double)elements * n->op->terms(n) > MAX_WORK) return true;
    return elements > SMALL_CONSTANT &&
           (elements > 2 * given || elements / MAX_GROWTH > b->graph->literal_elements);
}

static bool is_constant_node(const fr_builder *b, const fr_node *n) {
    bool dynamic = n->op->flags & (FR_UNIQUE | FR_EFFECT);
    fr_each_attr_dim(n, note_dynamic, &dynamic);
    int64_t given = 0;
    for (int i = 0; i < n->n_in && !dynamic; i++) {
        if (n->in[i] && !n->in[i]->constant) return false;
        if (n->in[i] && given < INT64_MAX / 8) given += fr_static_elements(&n->in[i]->type.shape);
    }
    for (int i = 0; i < n->n_out && !dynamic; i++) {
        int64_t elements = fr_static_elements(&n->out[i]->type.shape);
        bool exempt = b->packing > 0 || n->out[i]->constant;
        dynamic = elements < 0 || (!exempt && is_too_costly_to_fold(b, n, elements, given));
    }
    return !dynamic;
}

/* Whether a node in a nested block would fail if it were evaluated. It must not become a constant:
 * that would fail the compile, although a run may never reach the block. */
static bool fails_only_if_reached(fr_builder *b, const fr_node *n) {
    return fr_is_nested(b) && n->op->fails && n->op->fails(b, n);
}

/* Evaluates a node whose result is a small constant, and returns it as a literal; otherwise
 * NULL. */
static fr_val evaluate_now(fr_builder *b, const fr_node *n) {
    const fr_type *type = &n->out[0]->type;
    if (!n->op->evaluate || !n->out[0]->constant || fr_static_elements(&type->shape) > FR_MAX_SIZES)
        return NULL;
    if (b->graph->carries_halves && fr_is_half(type->dtype) &&
        !(n->op->flags & (FR_VIEW | FR_ROUNDS)))
        return NULL;
    for (int i = 0; i < n->n_in; i++)
        if (n->in[i] && n->in[i]->kind != FR_LITERAL) return NULL;
    fr_arena *scratch = fr_arena_child(b->arena);
    fr_tensor *in = FR_NEW(scratch, fr_tensor, n->n_in), out = fr_tensor_new(scratch, type, NULL);
    for (int i = 0; i < n->n_in; i++)
        if (n->in[i]) in[i] = fr_tensor_over(&n->in[i]->type, NULL, n->in[i]->data);
    fr_error ignored; /* the node stays, and fails the run if it is ever reached */
    fr_status status = n->op->evaluate(&(fr_evaluation){n, in, &out, NULL, scratch, &ignored});
    fr_val literal = status == FR_OK ? fr_literal(b, *type, out.data) : NULL;
    fr_arena_release(scratch);
    return literal;
}

static fr_val folded(fr_builder *b, const fr_node *n) {
    if (n->n_out != 1) return NULL;
    fr_val v = evaluate_now(b, n);
    return v || !n->op->fold ? v : n->op->fold(b, n);
}

/* Common-subexpression elimination: returns an equal node that is in scope, or else appends `n` and
 * returns it. */
static fr_node *merge_or_append(fr_builder *b, fr_node *n) {
    if (!(n->op->flags & (FR_UNIQUE | FR_TYPED))) {
        b->key.length = 0;
        fr_node_key(&b->key, n);
        fr_node *equal = fr_map_get(&b->nodes, b->key.data, b->key.length);
        if (equal && equal != n && equal->block->open) return equal;
        fr_map_put(&b->nodes, b->key.data, b->key.length, n);
    }
    n->block = b->block;
    FR_PUSH(b->arena, b->block->nodes, n);
    return n;
}

/* Folds, merges or appends `n`. Returns the node that holds the results: `n`, an earlier equal node
 * or, if `n` folded, a dummy whose result is the folded value. */
static fr_node *place(fr_builder *b, fr_node *n) {
    bool constant = is_constant_node(b, n) && !fails_only_if_reached(b, n);
    for (int i = 0; i < n->n_out; i++) n->out[i]->constant = constant;
    fr_val v = folded(b, n);
    fr_fail_on_overflow(b);
    if (fr_failed(b)) return n;
    if (!v) return merge_or_append(b, n);
    fr_node dummy = {.op = n->op, .n_out = 1, .out = fr_copy(b->arena, &v, sizeof(fr_val))};
    return fr_copy(b->arena, &dummy, sizeof dummy);
}

fr_node *fr_add_node(fr_builder *b, fr_node *n) {
    if (!fr_failed(b) && ++b->added > FR_MAX_NODES)
        fr_build_fail(b, FR_E_LIMIT, "the model becomes more than %d primitive nodes",
                      FR_MAX_NODES);
    if (fr_failed(b)) return n;
    fr_each_attr_dim(n, refresh_dim, NULL);
    for (int i = 0; i < n->n_in; i++)
        if (n->in[i]) refresh_type(n->in[i]);
    n->op->infer(b, n);
    fr_fail_on_overflow(b);
    if (fr_failed(b)) return n;
    fr_node *placed = place(b, n);
    for (int i = 0; placed == n && i < n->n_in; i++)
        if (n->in[i]) n->in[i]->uses++;
    return placed;
}

fr_val fr_apply(fr_builder *b, const fr_op *op, const void *attrs, int n_in, const fr_val *in) {
    if (fr_failed(b)) return b->placeholder;
    return fr_result(b, fr_add_node(b, fr_node_new(b, op, attrs, n_in, in)), 0);
}

void fr_reinsert(fr_builder *b, fr_node *n) {
    fr_each_attr_dim(n, refresh_dim, NULL);
    for (int i = 0; i < n->n_out; i++) refresh_type(n->out[i]);
    const fr_node *placed = place(b, n);
    for (int i = 0; placed != n && i < n->n_out; i++) fr_replace(n->out[i], placed->out[i]);
}

/* ---- Nested blocks. */

fr_block *fr_open_block(fr_builder *b) {
    fr_block *block = FR_NEW(b->arena, fr_block, 1);
    fr_enter_block(b, block);
    return block;
}

void fr_enter_block(fr_builder *b, fr_block *block) {
    block->parent = b->block;
    block->open = true;
    b->block = block;
}

fr_val fr_add_parameter(fr_builder *b, fr_type type) {
    fr_val v = fr_value_new(b->graph, FR_PARAMETER, type);
    FR_PUSH(b->arena, b->block->parameters, v);
    return v;
}

void fr_yield(fr_builder *b, fr_val v) {
    FR_PUSH(b->arena, b->block->results, v);
    v->uses++;
}

void fr_close_block(fr_builder *b) {
    b->block->open = false;
    b->block = b->block->parent;
}
