/* Branches and loops as steps. */
#include "ops/control.h"
#include "codegen/schedule/scheduler.h"

static fr_buffer *temporary_for(fr_scheduler *s, fr_val v) {
    return fr_new_temporary(s, fr_bytes_of(s, v), v->on_device);
}

static bool binds(const fr_node *n, fr_dim size) {
    FR_EACH (symbol, n->bound)
        if (*symbol == size) return true;
    return false;
}

/* For each size of `targets` that the node binds: the same size of `values`. */
static fr_assignments sizes_from(fr_scheduler *s, const fr_node *n, int count,
                                 const fr_val *targets, const fr_val *values) {
    fr_assignments assignments = {0};
    for (int i = 0; i < count; i++)
        for (int axis = 0; axis < fr_rank(targets[i]); axis++)
            if (binds(n, fr_extent(targets[i], axis)))
                FR_PUSH(s->arena, assignments,
                        (fr_assignment){fr_extent(targets[i], axis), {fr_extent(values[i], axis)}});
    return assignments;
}

static void assign(fr_scheduler *s, fr_assignments assignments) {
    if (assignments.count > 0) fr_add_step(s, (fr_step){FR_STEP_ASSIGN, .assign = assignments});
}

/* ---- Branches. Both arms write their results to the same buffers. */

/* The reach of steps that run only if the condition is as wanted. */
static fr_reach reach_within(fr_reach outer, fr_host_integer condition, bool wanted) {
    if (!condition.size || !fr_known_on_entry(1, &condition.size))
        return (fr_reach){outer.on_entry, true};
    fr_dim truth = wanted ? condition.size : fr_dim_not(condition.size);
    if (fr_dim_is(truth, 1)) return outer;
    return (fr_reach){outer.on_entry ? fr_dim_and(outer.on_entry, truth) : truth,
                      outer.depends_on_data};
}

static void schedule_arm(fr_scheduler *s, const fr_node *n, const fr_block *arm) {
    fr_schedule_block(s, arm);
    assign(s, sizes_from(s, n, n->n_out, n->out, arm->results.at));
    for (int i = 0; i < n->n_out; i++) {
        fr_buffer *result = s->locations[n->out[i]->id].buffer;
        fr_deliver(s, &arm->results.at[i], fr_allocate(s, result, fr_bytes_of(s, n->out[i])));
    }
}

void fr_schedule_branch(fr_scheduler *s, const fr_node *n) {
    for (int i = 0; i < n->n_out; i++)
        s->locations[n->out[i]->id].buffer = temporary_for(s, n->out[i]);
    fr_host_integer condition = fr_element_of(s, n->in[0], 0);
    fr_step *step = fr_add_step(s, (fr_step){FR_STEP_BRANCH, .branch = {condition}});
    fr_steps *outer_steps = s->steps;
    fr_reach outer_reach = s->reach;
    for (int k = 0; k < 2; k++) {
        s->steps = &step->branch.arms[k];
        s->reach = reach_within(outer_reach, condition, k == 0);
        schedule_arm(s, n, n->blocks[k]);
    }
    s->steps = outer_steps;
    s->reach = outer_reach;
}

/* ---- Loops. A carried value has twin buffers, unless it is updated in place. A scanned value gets
 * a row an iteration. */

static bool is_updated_in_place(const fr_scheduler *s, const fr_node *n, int i) {
    fr_val parameter = n->blocks[0]->parameters.at[i], next = n->blocks[0]->results.at[1 + i];
    return fr_type_equal(&parameter->type, &next->type) &&
           fr_without_reshapes(s, next) != parameter && fr_first_in_memory(s, next) == parameter;
}

static fr_buffer *start_carried(fr_scheduler *s, const fr_node *n, int i) {
    fr_val parameter = n->blocks[0]->parameters.at[i];
    fr_buffer *buffer = temporary_for(s, parameter);
    if (!is_updated_in_place(s, n, i)) {
        buffer->twin = temporary_for(s, parameter);
        buffer->twin->twin = buffer;
    }
    fr_location location = fr_allocate(s, buffer, fr_bytes_of(s, parameter));
    s->locations[parameter->id] = s->locations[n->out[i]->id] = location;
    fr_deliver(s, &n->in[1 + i], location);
    return buffer;
}

static void deliver_carried(fr_scheduler *s, const fr_node *n, int i) {
    const fr_loop_attrs *attrs = n->attrs;
    const fr_val *next = &n->blocks[0]->results.at[1 + i];
    fr_allocate_step twin = {s->locations[n->out[i]->id].buffer->twin, fr_bytes_of(s, *next),
                             .iteration = attrs->index};
    if (!twin.buffer) return;
    fr_add_step(s, (fr_step){FR_STEP_ALLOCATE, .allocate = twin});
    fr_deliver(s, next, (fr_location){twin.buffer});
}

static void deliver_scanned(fr_scheduler *s, const fr_node *n, int i) {
    const fr_loop_attrs *attrs = n->attrs;
    const fr_val *row = &n->blocks[0]->results.at[1 + i];
    fr_location rows = s->locations[n->out[i]->id];
    if (binds(n, attrs->trips)) { /* the number of rows is not known in advance */
        fr_allocate_step grown = {rows.buffer, fr_bytes_of(s, *row), .kept_rows = attrs->index};
        fr_add_step(s, (fr_step){FR_STEP_ALLOCATE, .allocate = grown});
    }
    fr_dim length = fr_shape_elements(s->graph->algebra, &(*row)->type.shape);
    fr_deliver(s, row, fr_offset_by(rows, fr_dim_mul(attrs->index, length), fr_dtype_of(*row)));
}

static void schedule_body(fr_scheduler *s, const fr_node *n, fr_loop_step *loop) {
    const fr_block *body = n->blocks[0];
    int carried = ((const fr_loop_attrs *)n->attrs)->carried;
    fr_steps *outer = s->steps;
    fr_reach outer_reach = s->reach;
    s->steps = &loop->body;
    s->reach = reach_within(s->reach, loop->first, true);
    if (loop->limit)
        s->reach = reach_within(s->reach, (fr_host_integer){fr_dim_gei(loop->limit, 1)}, true);
    fr_schedule_block(s, body);
    for (int i = 0; i < n->n_out; i++) (i < carried ? deliver_carried : deliver_scanned)(s, n, i);
    loop->again = fr_element_of(s, body->results.at[0], 0);
    loop->updates = sizes_from(s, n, carried, body->parameters.at, body->results.at + 1);
    s->steps = outer;
    s->reach = outer_reach;
}

static void set_trips(fr_scheduler *s, const fr_node *n, fr_dim value) {
    fr_dim trips = ((const fr_loop_attrs *)n->attrs)->trips;
    fr_assignments assignments = {0};
    if (binds(n, trips)) FR_PUSH(s->arena, assignments, (fr_assignment){trips, {value}});
    assign(s, assignments);
}

void fr_schedule_loop(fr_scheduler *s, const fr_node *n) {
    const fr_loop_attrs *attrs = n->attrs;
    fr_loop_step loop = {attrs->index, attrs->limit};
    set_trips(s, n, fr_dim_const(s->graph->algebra, 0));
    assign(s, sizes_from(s, n, attrs->carried, n->blocks[0]->parameters.at, n->in + 1));
    for (int i = 0; i < attrs->carried; i++) {
        fr_buffer *buffer = start_carried(s, n, i);
        if (buffer->twin) FR_PUSH(s->arena, loop.carried, buffer);
    }
    for (int i = attrs->carried; i < n->n_out; i++) fr_allocate_value(s, n->out[i]);
    loop.first = fr_element_of(s, n->in[0], 0);
    schedule_body(s, n, &loop);
    fr_add_step(s, (fr_step){FR_STEP_LOOP, .loop = loop});
    set_trips(s, n, attrs->index);
}
