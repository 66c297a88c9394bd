#include "ops/eval/interpreter.h"

typedef struct fr_memory {
    fr_arena *arena;
    int64_t shares;
} fr_memory;

/* The storage of one parameter or node result. It is released after the last node of its own block
 * that uses it, directly or from a nested block, has run. */
typedef struct slot {
    const fr_block *block;
    int uses, uses_left;
    fr_held held;
} slot;

fr_interpreter fr_interpreter_new(fr_arena *arena, fr_error *err) {
    fr_arena *scratch = fr_arena_child(arena);
    return (fr_interpreter){.arena = arena, .scratch = scratch, .err = err, .slots = {scratch}};
}

fr_held fr_held_new(fr_interpreter *m, fr_dtype dtype, fr_ints shape) {
    fr_arena *arena = fr_arena_child(m->arena);
    fr_held held = {{dtype, shape}, FR_NEW(arena, fr_memory, 1)};
    *held.memory = (fr_memory){arena, 1};
    held.tensor.data = fr_alloc_raw(arena, fr_tensor_bytes(&held.tensor), 1);
    return held;
}

fr_held fr_held_share(fr_held held) {
    if (held.memory) held.memory->shares++;
    return held;
}

void fr_held_drop(fr_held held) {
    if (held.memory && --held.memory->shares == 0) fr_arena_release(held.memory->arena);
}

static slot *slot_of(const fr_interpreter *m, fr_val v) {
    return fr_map_get(&m->slots, &v, sizeof(fr_val));
}

static void add_slot(fr_interpreter *m, const fr_block *block, fr_val v) {
    fr_map_put(&m->slots, &v, sizeof(fr_val), fr_copy(m->scratch, &(slot){block}, sizeof(slot)));
}

static void count_use(fr_interpreter *m, fr_val v) {
    slot *s = slot_of(m, v);
    if (s) s->uses++;
}

void fr_interpreter_prepare(fr_interpreter *m, const fr_block *block) {
    FR_EACH (parameter, block->parameters) add_slot(m, block, *parameter);
    for (int at = 0; at < block->nodes.count; at++) {
        const fr_node *n = block->nodes.at[at];
        for (int i = 0; i < n->n_in; i++) count_use(m, n->in[i]);
        for (int i = 0; i < n->n_blocks; i++) fr_interpreter_prepare(m, n->blocks[i]);
        for (int i = 0; i < n->n_out; i++) add_slot(m, block, n->out[i]);
    }
    FR_EACH (result, block->results) count_use(m, *result);
}

static void define(fr_interpreter *m, fr_val v, fr_held held) {
    slot *s = slot_of(m, v);
    s->held = held;
    s->uses_left = s->uses;
    if (s->uses == 0) fr_held_drop(held);
}

static void end_use(fr_interpreter *m, const fr_block *running, fr_val v) {
    slot *s = slot_of(m, v);
    if (s && s->block == running && --s->uses_left == 0) fr_held_drop(s->held);
}

static void end_uses(fr_interpreter *m, const fr_block *running, const fr_node *n) {
    for (int i = 0; i < n->n_in; i++) end_use(m, running, n->in[i]);
    for (int i = 0; i < n->n_blocks; i++) {
        FR_EACH (inner, n->blocks[i]->nodes) end_uses(m, running, *inner);
        FR_EACH (result, n->blocks[i]->results) end_use(m, running, *result);
    }
}

/* Gets the contents of a value, as a new reference. */
static fr_status fetch(fr_interpreter *m, fr_val v, fr_held *held) {
    *held = (fr_held){0};
    if (!v) return FR_OK;
    if (v->kind == FR_LITERAL) {
        held->tensor = fr_tensor_over(&v->type, NULL, v->data);
    } else if (v->kind == FR_SIZES) {
        *held = fr_held_new(m, fr_dtype_of(v), fr_tensor_over(&v->type, NULL, NULL).shape);
        for (int64_t i = 0; i < fr_tensor_elements(&held->tensor); i++)
            fr_set_int(fr_dtype_of(v), held->tensor.data, i,
                       fr_dim_evaluate(v->sizes[i], m->symbols));
    } else {
        const slot *s = slot_of(m, v);
        if (!s || s->uses_left == 0)
            return fr_fail(m->err, FR_E_INTERNAL, "value %d is used out of its scope", v->id);
        *held = fr_held_share(s->held);
    }
    return FR_OK;
}

static fr_status run_node(fr_interpreter *m, const fr_block *block, const fr_node *n) {
    FR_TRY(fr_arena_poll(m->arena, m->err));
    fr_arena *scratch = fr_arena_child(m->scratch);
    fr_held *in = FR_NEW(scratch, fr_held, n->n_in), *out = FR_NEW(scratch, fr_held, n->n_out);
    for (int i = 0; i < n->n_in; i++) FR_TRY(fetch(m, n->in[i], &in[i]));
    FR_TRY(fr_interpret_node(&(fr_node_run){m, n, in, out, scratch}));
    for (int i = 0; i < n->n_in; i++) fr_held_drop(in[i]);
    for (int i = 0; i < n->n_out; i++) define(m, n->out[i], out[i]);
    end_uses(m, block, n);
    fr_arena_release(scratch);
    return FR_OK;
}

fr_status fr_interpret_block(fr_interpreter *m, const fr_block *block, const fr_held *in,
                             fr_held *out) {
    for (int i = 0; i < block->parameters.count; i++) define(m, block->parameters.at[i], in[i]);
    /* here too, so that a loop with an empty body can be cancelled */
    FR_TRY(fr_arena_poll(m->arena, m->err));
    FR_EACH (n, block->nodes) FR_TRY(run_node(m, block, *n));
    for (int i = 0; i < block->results.count; i++) {
        FR_TRY(fetch(m, block->results.at[i], &out[i]));
        end_use(m, block, block->results.at[i]);
    }
    return FR_OK;
}
