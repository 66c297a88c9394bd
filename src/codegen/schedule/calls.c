/* The steps that do work: a fused group or a template becomes a call, and a transfer a copy. */
#include "codegen/loops/parts.h"
#include "codegen/loops/printer.h"
#include "codegen/schedule/scheduler.h"
#include "ops/custom.h"
#include "ops/data_movement.h"
#include "ops/transfer.h"

/* Equal kernels are built once. */
static int kernel_number(fr_scheduler *s, const fr_call *call) {
    const int *known = fr_map_find(&s->kernel_numbers, call->source.text);
    if (known) return *known;
    fr_processor *p = call->on_device ? &s->schedule->device : &s->schedule->host;
    int number = p->kernels.count;
    FR_PUSH(s->arena, p->kernels, fr_copy_kernel_source(s->arena, &call->source));
    fr_map_set(&s->kernel_numbers, call->source.text, fr_copy(s->scratch, &number, sizeof number));
    return number;
}

static void add_caller(fr_scheduler *s, const fr_call *call, fr_call_step *step) {
    if (step->kernel == s->callers.count) FR_PUSH(s->scratch, s->callers, (fr_callers){0});
    fr_caller caller = {.sizes = &step->sizes};
    FR_EACH (hole, call->holes) FR_PUSH(s->scratch, caller.holes, *hole);
    FR_PUSH(s->scratch, s->callers.at[step->kernel], caller);
}

void fr_finish_kernels(fr_scheduler *s) {
    fr_complete_kernels(s->arena, s->graph->algebra, s->target, &s->schedule->host.kernels,
                        s->callers.at);
}

/* ---- Facts. */

static int add_facts(fr_scheduler *s, fr_step_facts facts) {
    FR_PUSH(s->arena, s->schedule->facts, facts);
    return s->schedule->facts.count - 1;
}

static void add_nodes(fr_arena *arena, fr_step_facts *facts, const fr_body *body) {
    for (int i = 0; body && i < body->nodes.count; i++)
        FR_PUSH(arena, facts->nodes, body->nodes.at[i]);
}

static fr_step_facts facts_of_call(fr_scheduler *s, const fr_call *call, const fr_node *anchor,
                                   fr_val result) {
    const fr_node *main = anchor ? anchor : result->node;
    fr_step_facts facts = {.kernel = kernel_number(s, call),
                           .implementation =
                               anchor ? ((const fr_kernel_attrs *)anchor->attrs)->name : "loop",
                           .origin = main ? main->origin : NULL,
                           .device = call->on_device ? s->target->device->name : "cpu",
                           .value = result,
                           .anchor = anchor};
    add_nodes(s->arena, &facts, call->prologue);
    if (anchor) FR_PUSH(s->arena, facts.nodes, anchor);
    add_nodes(s->arena, &facts, call->body);
    for (int i = 0; i < call->buffers.count; i++)
        if (i != call->destination && call->buffers.at[i])
            FR_PUSH(s->arena, facts.operands, call->buffers.at[i]);
    return facts;
}

/* ---- Working in place. */

/* Whether each element of the body's buffer is read only to compute the element of the result that
 * lies at the same offset. */
static bool is_read_in_step(const fr_body *body, int buffer, fr_dtype result) {
    FR_EACH (load, body->statements)
        if (load->kind == FR_LOAD && load->buffer == buffer &&
            (load->index != body->destination ||
             fr_dtype_bits(load->dtype) != fr_dtype_bits(result)))
            return false;
    return true;
}

/* The call's arguments end with the buffers of its body, and then the destination. A template or
 * a prologue reads the arguments before those in an order of its own. */
static bool can_overwrite(const fr_call *call, const fr_call_step *step, const fr_buffer *buffer,
                          fr_dtype result) {
    int first = call->destination - call->body->buffers.count;
    for (int i = 0; i < step->arguments.count; i++) {
        fr_location argument = step->arguments.at[i];
        if (argument.buffer != buffer) continue;
        if (i < first || argument.offset || !is_read_in_step(call->body, i - first, result))
            return false;
    }
    return true;
}

/* A device's kernels load through its read-only cache, so they must not write what they read. */
static fr_buffers find_overwritable(fr_scheduler *s, const fr_call *call, const fr_call_step *step,
                                    const fr_group *group) {
    fr_buffers found = {0};
    if (!group || !group->owns_root || call->on_device || call->body->reduction) return found;
    for (int i = 0; i < call->destination; i++) {
        fr_buffer *buffer = step->arguments.at[i].buffer;
        if (buffer && buffer->kind == FR_BUFFER_TEMPORARY &&
            can_overwrite(call, step, buffer, fr_dtype_of(group->root)))
            FR_PUSH(s->arena, found, buffer);
    }
    return found;
}

/* ---- Calls. */

static void pass_arguments(fr_scheduler *s, const fr_call *call, fr_location to,
                           fr_call_step *step) {
    for (int i = 0; i < call->buffers.count; i++) {
        fr_val v = call->buffers.at[i];
        fr_location argument = v ? fr_locate_value(s, v, call->on_device) : (fr_location){0};
        FR_PUSH(s->arena, step->arguments, i == call->destination ? to : argument);
    }
    if (call->sizes_in_memory)
        FR_PUSH(s->arena, step->arguments, fr_locate_sizes(s, FR_I64, call->sizes, true));
    else
        FR_EACH (size, call->sizes) FR_PUSH(s->arena, step->sizes, *size);
}

static const char *fault_message(const fr_scheduler *s, const fr_node *n) {
    if (!n) return NULL;
    return fr_format(s->arena, "%s: an index is out of range",
                     fr_origin_label(n->origin, n->op->name));
}

/* `anchor` is NULL for a loop, and `group` for a template without an epilogue. */
static void add_call(fr_scheduler *s, const fr_call *call, const fr_node *anchor,
                     const fr_group *group, fr_location to) {
    if (call->fault) s->status = fr_fail(s->err, FR_E_INTERNAL, "%s", call->fault);
    fr_step_facts facts = facts_of_call(s, call, anchor, group ? group->root : anchor->out[0]);
    fr_call_step step = {.number = add_facts(s, facts),
                         .kernel = facts.kernel,
                         .on_device = call->on_device,
                         .destination = call->destination,
                         .groups = call->groups,
                         .fault = fault_message(s, call->looks_up)};
    pass_arguments(s, call, to, &step);
    step.overwritable = find_overwritable(s, call, &step, group);
    fr_step *added = fr_add_step(s, (fr_step){FR_STEP_CALL, .call = step});
    if (!call->on_device) add_caller(s, call, &added->call);
}

static void call_template(fr_scheduler *s, const fr_node *kernel, const fr_group *group,
                          fr_location to) {
    for (int i = group ? 1 : 0; i < kernel->n_out; i++) fr_allocate_value(s, kernel->out[i]);
    fr_arena *scratch = fr_arena_child(s->scratch);
    fr_call call = fr_template_call(s->fusion, kernel, group, scratch);
    add_call(s, &call, kernel, group, to);
    fr_arena_release(scratch);
}

static void call_loop(fr_scheduler *s, const fr_group *group, fr_location to) {
    fr_arena *scratch = fr_arena_child(s->scratch);
    fr_call call = group->on_device
                       ? fr_device_loop_call(s->fusion, group, s->target->device, scratch)
                       : fr_loop_call(s->fusion, group, s->target->lanes, scratch);
    add_call(s, &call, NULL, group, to);
    fr_arena_release(scratch);
}

/* A concat has no step of its own: each part is computed into its place in the whole. */
static void deliver_parts(fr_scheduler *s, const fr_group *group, fr_location to) {
    const fr_node *n = group->root->node;
    int axis = ((const fr_axis_attrs *)n->attrs)->axis;
    fr_dim start = fr_dim_const(s->graph->algebra, 0);
    for (int i = 0; i < n->n_in; i++) {
        fr_dim offset = fr_dim_mul(start, group->strides.at[axis]);
        fr_deliver(s, &n->in[i], fr_offset_by(to, offset, fr_dtype_of(n->in[i])));
        start = fr_dim_add(start, fr_extent(n->in[i], axis));
    }
}

void fr_schedule_group(fr_scheduler *s, const fr_group *group, fr_location to) {
    fr_val root = group->root;
    if (fr_dim_is(fr_shape_elements(s->graph->algebra, &root->type.shape), 0)) return;
    if (group->anchor)
        call_template(s, group->anchor, group, to);
    else if (fr_producer(root, &fr_op_concat) && fr_computes(s->fusion, group, root))
        deliver_parts(s, group, to);
    else
        call_loop(s, group, to);
}

void fr_schedule_template(fr_scheduler *s, const fr_node *kernel) {
    call_template(s, kernel, NULL, (fr_location){0});
}

void fr_deliver(fr_scheduler *s, const fr_val *use, fr_location to) {
    fr_schedule_group(s, fr_group_for_use(s->fusion, use), to);
}

void fr_schedule_custom(fr_scheduler *s, const fr_node *n) {
    fr_step_facts facts = {.kernel = -1,
                           .implementation = n->op->name,
                           .origin = n->origin,
                           .device = "cpu",
                           .value = n->out[0]};
    fr_function_step step = {.node = n};
    FR_PUSH(s->arena, facts.nodes, n);
    for (int i = 0; i < n->n_in; i++) {
        FR_PUSH(s->arena, facts.operands, n->in[i]);
        FR_PUSH(s->arena, step.operands, fr_locate_value(s, n->in[i], false));
    }
    for (int i = 0; i < n->n_out; i++) {
        fr_val v = n->out[i];
        if (fr_is_sized_by_call(v)) {
            s->locations[v->id].buffer = fr_new_temporary(s, fr_bytes_of(s, v), false);
            s->locations[v->id].buffer->on_demand = true; /* even if another size is 0 */
        } else {
            fr_allocate_value(s, v);
        }
        FR_PUSH(s->arena, step.results, s->locations[v->id]);
    }
    step.number = add_facts(s, facts);
    fr_add_step(s, (fr_step){FR_STEP_CUSTOM, .custom = step});
}

/* ---- Copies. */

static fr_location destination_of(fr_scheduler *s, const fr_node *transfer) {
    fr_val v = transfer->out[0];
    int input = fr_input_number(s, v);
    if (input >= 0) {
        fr_buffer *buffer =
            fr_copy(s->arena, &(fr_buffer){FR_BUFFER_INPUT, input, true}, sizeof *buffer);
        if (transfer->in[0]->uses == 1) FR_PUSH(s->arena, s->schedule->device_inputs, buffer);
        return s->locations[v->id] = (fr_location){buffer};
    }
    fr_buffer *output = s->outputs[v->id];
    if (output && output->on_device && fr_locate_value(s, transfer->in[0], true).buffer == output)
        return (fr_location){output};
    return fr_allocate_value(s, v);
}

void fr_schedule_transfer(fr_scheduler *s, const fr_node *n) {
    fr_step_facts facts = {.kernel = -1,
                           .is_transfer = true,
                           .implementation = n->op->name,
                           .origin = n->origin,
                           .device = s->target->device->name,
                           .value = n->out[0]};
    FR_PUSH(s->arena, facts.operands, n->in[0]);
    FR_PUSH(s->arena, facts.nodes, n);
    fr_location to = destination_of(s, n);
    fr_location from = fr_locate_value(s, n->in[0], n->in[0]->on_device);
    fr_copy_step copy = {add_facts(s, facts), to, from, fr_bytes_of(s, n->out[0])};
    fr_add_step(s, (fr_step){FR_STEP_COPY, .copy = copy});
}
