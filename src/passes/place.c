/* Places each node of a lowered graph on the host or the device (passes/placement.h), and inserts
 * the copies between them.
 *
 *   p = exp x                        u = upload x
 *   s = kernel "scan" p       =>     p = exp u
 *                                    d = download p
 *                                    s = kernel "scan" d
 *
 * A value is copied at most once, in the block that defines it. A copy waits for the device to
 * finish its work, so the model's inputs are copied before it has any, and other values as late as
 * possible. */
#include <string.h>

#include "ops/transfer.h"
#include "passes/passes.h"
#include "passes/placement.h"

typedef struct copier {
    fr_builder *b;
    fr_arena *scratch;
    fr_val *copies;    /* by value id */
    fr_block **owners; /* by value id: the block of which it is a parameter */
    int inputs_copied;
} copier;

static void move_last_to(fr_block *block, int position) {
    fr_node **nodes = block->nodes.at, *last = nodes[block->nodes.count - 1];
    memmove(nodes + position + 1, nodes + position,
            (size_t)(block->nodes.count - 1 - position) * sizeof(fr_node *));
    nodes[position] = last;
}

static fr_val make_copy(copier *c, fr_val v) {
    fr_builder *b = c->b;
    b->block = v->node ? v->node->block : c->owners[v->id];
    b->origin = v->node ? v->node->origin : NULL;
    fr_val copy = FR_APPLY(b, v->on_device ? &fr_op_download : &fr_op_upload, NULL, v);
    copy->on_device = !v->on_device;
    if (!v->node && b->block == &b->graph->body) move_last_to(b->block, c->inputs_copied++);
    return copy;
}

/* Replaces an operand by its copy if it is not where `receiver` is. A NULL receiver is the host. */
static void copy_if_elsewhere(copier *c, fr_val *use, fr_val receiver) {
    fr_val v = *use;
    if (!fr_is_placed(v) || v->on_device == (receiver && receiver->on_device)) return;
    if (!c->copies[v->id]) c->copies[v->id] = make_copy(c, v);
    *use = c->copies[v->id];
}

/* The block's nodes are appended again one by one, so a copy lands just before its first user. */
static void copy_in_block(copier *c, fr_block *block, const fr_node *owner) {
    FR_EACH (parameter, block->parameters) c->owners[(*parameter)->id] = block;
    int count = block->nodes.count;
    fr_node **nodes = fr_copy(c->scratch, block->nodes.at, (size_t)count * sizeof(fr_node *));
    block->nodes.count = 0;
    for (fr_node **n = nodes; n < nodes + count; n++) {
        for (int i = 0; i < (*n)->n_in && !fr_is_transfer(*n); i++)
            copy_if_elsewhere(c, &(*n)->in[i], fr_operand_receiver(*n, i));
        for (int k = 0; k < (*n)->n_blocks; k++) copy_in_block(c, (*n)->blocks[k], *n);
        FR_PUSH(c->b->arena, block->nodes, *n);
    }
    for (int i = 0; i < block->results.count; i++)
        copy_if_elsewhere(c, &block->results.at[i], fr_result_receiver(owner, i));
}

fr_status fr_insert_copies(fr_graph *g, fr_error *err) {
    fr_arena *scratch = fr_arena_child(g->arena);
    copier c = {fr_builder_new(g, scratch, err), scratch, FR_NEW(scratch, fr_val, g->value_count),
                FR_NEW(scratch, fr_block *, g->value_count)};
    copy_in_block(&c, &g->body, NULL);
    fr_status status = c.b->status;
    fr_arena_release(scratch);
    return status;
}

static fr_status run(fr_graph *g, const fr_pass_context *context, fr_error *err) {
    fr_choose_placement(g, context);
    return fr_insert_copies(g, err);
}

const fr_pass fr_pass_place = {"place", run, .needs_device = true};
