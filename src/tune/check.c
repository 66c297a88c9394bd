/* Each candidate's node is copied into a new graph, with inputs and outputs of its own, so that one
 * build checks all candidates and none feeds another. */
#include "tune/check.h"

#include "ops/eval/evaluate.h"
#include "strategy/device.h"

/* The name given to each copy of a node that is kept on the CPU, for `on_cpu` to match. */
static const char *const cpu_node_name = "Host";

typedef struct copier {
    const fr_workload_model *model;
    fr_builder *b;
    fr_map sizes;     /* the copy of each size that is not constant */
    fr_arrays inputs; /* without data */
    bool keeps_any_on_cpu;
} copier;

/* A symbolic size stays symbolic, since a constant one would select a different kernel. */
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
    *size = copy ? copy : fr_int(c->b, fr_size_in_run(c->model, *size));
}

static fr_val copy_operand(copier *c, fr_val v) {
    fr_builder *b = c->b;
    fr_type type = v->type;
    int64_t *shape = FR_NEW(b->arena, int64_t, fr_rank(v));
    for (int axis = 0; axis < fr_rank(v); axis++) {
        type.shape.at[axis] = copy_extent(c, fr_extent(v, axis));
        shape[axis] = fr_size_in_run(c->model, fr_extent(v, axis));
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
    bool on_cpu = l->target->device && !l->device;
    c->keeps_any_on_cpu |= on_cpu;
    b->origin =
        fr_origin_tagged(b->arena, &(fr_origin){on_cpu ? cpu_node_name : "", ""}, space->number);
    const fr_node *added = fr_add_node(b, fr_node_new(b, n->op, copy.attrs, n->n_in, in));
    for (int i = 0; i < n->n_out; i++)
        fr_add_output(b, fr_format(b->arena, "result%d", b->graph->outputs.count),
                      fr_result(b, added, i));
}

static copier copy_nodes(fr_arena *arena, const fr_trial_runner *runner, fr_config config,
                         fr_error *err) {
    copier c = {&runner->model, fr_builder_new(fr_graph_new(arena), arena, err), {arena}};
    FR_EACH (space, runner->spaces.all)
        if (config[(*space)->number]) copy_node(&c, *space);
    return c;
}

/* ---- Making the compiler use the candidates. */

/* An adviser. A copy's workload may differ from the original's, so its tag identifies it. */
static const fr_choice *force_candidate(void *context, const fr_question *q) {
    fr_config unused = context; /* the candidates that have not been used yet */
    const fr_origin *origin = q->node->origin;
    int number = origin && origin->tag ? origin->tag->number : -1;
    const fr_candidate *c = number >= 0 ? unused[number] : NULL;
    if (!c || fr_chosen_strategy(q, &c->choice) != c->option->strategy) return NULL;
    unused[number] = NULL;
    return &c->choice;
}

fr_status fr_check_config(fr_arena *arena, fr_trial_runner *runner, fr_config config,
                          fr_error *err) {
    copier reference = copy_nodes(arena, runner, config, err);
    FR_TRY(reference.b->status);
    fr_test_data data = {reference.inputs};
    FR_EACH (input, data.inputs) fr_invent_operand(arena, &runner->model, input);
    FR_TRY(fr_evaluate_outputs(arena, reference.b->graph, &data, err));

    copier compiled = copy_nodes(arena, runner, config, err);
    FR_TRY(compiled.b->status);
    fr_config unused = fr_copy_config(arena, &runner->spaces, config);
    fr_request request = runner->model.request;
    request.adviser = (fr_adviser){force_candidate, (void *)unused};
    request.options.pin_count = 0;
    request.options.on_cpu = &cpu_node_name;
    request.options.on_cpu_count = compiled.keeps_any_on_cpu;
    FR_TRY(fr_check_compiled_graph(arena, runner, &request, compiled.b->graph, &data, err));
    if (fr_config_size(&runner->spaces, unused) == 0) return FR_OK;
    return fr_fail(err, FR_E_UNSUPPORTED, "it cannot be checked apart from its model");
}
