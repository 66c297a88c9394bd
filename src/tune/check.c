/* The nodes are copied side by side into a graph of their own, so that one build serves them all.
 */
#include "tune/check.h"

#include "ops/eval/evaluate.h"
#include "strategy/device.h"

/* The name of each copied node that is kept on the CPU. */
static const char *const host_side = "Host";

typedef struct copier {
    const fr_workload_model *subject;
    fr_builder *b;
    fr_map sizes;     /* the copy of each size that is not constant */
    fr_arrays inputs; /* without data */
    bool pins_to_host;
} copier;

/* A size that may vary still does, since the kernel for a constant one is another. */
static fr_dim copy_extent(copier *c, fr_dim size) {
    if (fr_dim_is_const(size)) return fr_int(c->b, fr_dim_value(size));
    fr_dim copy = fr_map_get(&c->sizes, (const void *)&size, sizeof size);
    if (copy) return copy;
    copy = fr_new_extent(c->b, FR_SYMBOL_ENTRY, NULL);
    fr_dim_set_guess(copy, fr_dim_guess(size));
    fr_map_put(&c->sizes, (const void *)&size, sizeof size, copy);
    return copy;
}

static void copy_attribute(fr_dim *size, void *context) {
    copier *c = context;
    fr_dim copy = fr_map_get(&c->sizes, (const void *)size, sizeof *size);
    *size = copy ? copy : fr_int(c->b, fr_size_in_run(c->subject, *size));
}

static fr_val copy_operand(copier *c, fr_val v) {
    fr_builder *b = c->b;
    fr_type type = v->type;
    int64_t *shape = FR_NEW(b->arena, int64_t, fr_rank(v));
    for (int axis = 0; axis < fr_rank(v); axis++) {
        type.shape.at[axis] = copy_extent(c, fr_extent(v, axis));
        shape[axis] = fr_size_in_run(c->subject, fr_extent(v, axis));
    }
    if (v->constant) {
        fr_tensor contents;
        fr_status status = fr_evaluate_constant(v, b->arena, &contents, NULL);
        if (status == FR_OK) return fr_literal(b, type, contents.data);
        return fr_build_fail(b, status, "cannot compute a weight");
    }
    const char *name = fr_format(b->arena, "operand%d", c->inputs.count);
    FR_PUSH(b->arena, c->inputs, (fr_array){name, type.dtype, fr_rank(v), shape});
    return fr_add_input(b, name, type);
}

static void copy_node(copier *c, const fr_space *space) {
    fr_builder *b = c->b;
    const fr_node *n = space->question.node;
    fr_val *in = FR_NEW(b->arena, fr_val, n->n_in);
    for (int i = 0; i < n->n_in; i++) in[i] = n->in[i] ? copy_operand(c, n->in[i]) : NULL;
    fr_node copy = {n->op, n->attrs ? fr_copy(b->arena, n->attrs, n->op->attrs_size) : NULL};
    fr_each_attr_dim(&copy, copy_attribute, c);
    const fr_lowering *l = &space->question.lowering;
    bool pinned = l->target->device && !l->device;
    c->pins_to_host |= pinned;
    b->origin =
        fr_origin_tagged(b->arena, &(fr_origin){pinned ? host_side : "", ""}, space->number);
    const fr_node *added = fr_add_node(b, fr_node_new(b, n->op, copy.attrs, n->n_in, in));
    for (int i = 0; i < n->n_out; i++)
        fr_add_output(b, fr_format(b->arena, "result%d", b->graph->outputs.count),
                      fr_result(b, added, i));
}

static copier copy_nodes(fr_arena *arena, const fr_trial_runner *runner, fr_plan plan,
                         fr_error *err) {
    copier c = {&runner->subject, fr_builder_new(fr_graph_new(arena), arena, err), {arena}};
    FR_EACH (space, runner->spaces.all)
        if (plan[(*space)->number]) copy_node(&c, *space);
    return c;
}

/* ---- Seeing to it that what is checked is the candidate. */

static const fr_choice *enforce(void *context, const fr_question *q) {
    fr_plan waiting = context; /* those that have not been taken yet */
    const fr_origin *origin = q->node->origin;
    int number = origin && origin->tag ? origin->tag->number : -1;
    const fr_candidate *c = number >= 0 ? waiting[number] : NULL;
    if (!c || fr_chosen_strategy(q, &c->choice) != c->option->strategy) return NULL;
    waiting[number] = NULL;
    return &c->choice;
}

fr_status fr_check_plan(fr_arena *arena, fr_trial_runner *runner, fr_plan plan, fr_error *err) {
    copier plain = copy_nodes(arena, runner, plan, err);
    FR_TRY(plain.b->status);
    fr_sample sample = {plain.inputs};
    FR_EACH (input, sample.inputs) fr_invent_operand(arena, &runner->subject, input);
    FR_TRY(fr_evaluate_sample(arena, plain.b->graph, &sample, err));

    copier compiled = copy_nodes(arena, runner, plan, err);
    FR_TRY(compiled.b->status);
    fr_plan waiting = fr_copy_plan(arena, &runner->spaces, plan);
    fr_request request = runner->subject.request;
    request.adviser = (fr_adviser){enforce, (void *)waiting};
    request.options.pin_count = 0;
    request.options.on_cpu = &host_side;
    request.options.on_cpu_count = compiled.pins_to_host;
    FR_TRY(fr_try_graph(arena, runner, &request, compiled.b->graph, &sample, err));
    if (fr_plan_size(&runner->spaces, waiting) == 0) return FR_OK;
    return fr_fail(err, FR_E_UNSUPPORTED, "it cannot be checked apart from its model");
}
