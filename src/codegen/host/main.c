/* fr_main: each step of the schedule as C statements. Temporary n has its address in `bn`. */
#include "codegen/host/function.h"
#include "codegen/host/host.h"
#include "codegen/host/sizes.h"
#include "codegen/loops/printer.h"
#include "ops/custom.h"

/* ---- Operands. An address is a char *, or on the device an fr_address. */

static const char *buffer_address(fr_host_function *f, const fr_buffer *buffer) {
    int n = buffer->number;
    switch (buffer->kind) {
    case FR_BUFFER_INPUT:
        return fr_format(f->arena, buffer->on_device ? "input%d" : "(char *)run->inputs[%d].data",
                         n);
    case FR_BUFFER_OUTPUT: return fr_format(f->arena, "output%d", n);
    case FR_BUFFER_WEIGHT:
        if (!buffer->on_device) return fr_format(f->arena, "(char *)run->weights + weight%d", n);
        return fr_format(f->arena, "FR_DEVICE_WEIGHTS + %s",
                         fr_c_integer(f->arena, f->schedule->device.weights.at[n].offset));
    case FR_BUFFER_TEMPORARY: return fr_format(f->arena, "b%d", n);
    case FR_BUFFER_SIZES:
        return fr_format(
            f->arena, "(char *)%s",
            fr_host_sizes(f, fr_c_type(buffer->dtype), buffer->sizes.count, buffer->sizes.at));
    case FR_BUFFER_SEED: return "(char *)&run->seed";
    }
    return "NULL";
}

static const char *address(fr_host_function *f, fr_location location) {
    const char *start = buffer_address(f, location.buffer);
    if (!location.offset) return start;
    return fr_format(f->arena, "%s + %s", start, fr_host_size(f, location.offset));
}

static const char *scalar_text(fr_host_function *f, fr_host_integer scalar) {
    if (scalar.size) return fr_host_size(f, scalar.size);
    return fr_format(f->arena, "*(const %s *)(%s)", fr_c_type(scalar.dtype),
                     address(f, scalar.element));
}

/* ---- Allocation. */

/* Gives `buffer` the slot of `owner`, with room for `bytes`, of which the first `kept` stay. */
static void take_slot(fr_host_function *f, const fr_buffer *buffer, const fr_buffer *owner,
                      const char *bytes, const char *kept) {
    const fr_slot *slot = owner->slot;
    if (slot->grows)
        fr_host_line(f, "if (!(b%d = %s(run, %d, %s, %s))) return 1;", buffer->number,
                     fr_memory_words_for(buffer->on_device).allocator, slot->number + 1, bytes,
                     kept);
    else
        fr_host_line(f, "b%d = FR_IN_%sSLOT(%d, %s);", buffer->number,
                     buffer->on_device ? "DEVICE_" : "", slot->number, bytes);
}

static void allocate_temporary(fr_host_function *f, const fr_allocate_step *step) {
    const fr_buffer *buffer = step->buffer;
    const char *bytes = fr_host_size(f, step->bytes);
    if (step->kept_rows) {
        const char *rows = fr_host_size(f, step->kept_rows);
        take_slot(f, buffer, buffer,
                  fr_format(f->arena, "fr_times(fr_room_for(%s), %s)", rows, bytes),
                  fr_format(f->arena, "%s * %s", rows, bytes));
    } else if (step->iteration) {
        fr_host_line(f, "if (%s %% 2) {", fr_host_size(f, step->iteration));
        take_slot(f, buffer, buffer->twin, bytes, "0");
        fr_host_line(f, "} else {");
        take_slot(f, buffer, buffer, bytes, "0");
        fr_host_line(f, "}");
    } else {
        take_slot(f, buffer, buffer, bytes, "0");
    }
}

static void print_allocate(fr_host_function *f, const fr_allocate_step *step) {
    const fr_buffer *buffer = step->buffer;
    int n = buffer->number;
    if (buffer->kind == FR_BUFFER_OUTPUT) {
        fr_host_line(f, "%sconst output%d = run->%soutput(run, %d, %s);",
                     fr_memory_words_for(buffer->on_device).address_type, n,
                     buffer->on_device ? "device->" : "", n, fr_host_indices(f, buffer->sizes));
        fr_host_line(f, "if (!output%d) return 1;", n);
    } else if (buffer->takes_over) {
        fr_host_line(f, "b%d = b%d;", n, buffer->takes_over->number);
    } else {
        allocate_temporary(f, step);
    }
}

/* ---- Calls and copies. Those of a device (runtime/abi.h) are the same for every kind of device.
 */

static const char *arguments_text(fr_host_function *f, const fr_call_step *call) {
    fr_text text = fr_text_in(f->arena);
    FR_EACH (argument, call->arguments)
        fr_printf(&text, "%s%s", text.length ? ", " : "",
                  argument->buffer ? address(f, *argument)
                                   : fr_memory_words_for(call->on_device).null);
    return text.data;
}

/* Names the model's nodes that a step computes. Each name is a string literal, within a line
 * comment, which no such literal can end or continue. */
static void print_layers(fr_host_function *f, const fr_step_facts *facts) {
    enum { MAX_NAMES = 8 };
    fr_strings names = {0};
    FR_EACH (node, facts->nodes) {
        const fr_origin *origin = (*node)->origin;
        if (origin && *origin->name && names.count < MAX_NAMES)
            fr_add_distinct(f->arena, &names, origin->name);
    }
    fr_text text = fr_text_in(f->arena);
    FR_EACH (name, names)
        fr_printf(&text, "%s%s", name == names.at ? " for " : ", ", fr_host_string(f, *name));
    fr_host_line(f, "// %s%s", facts->operators, text.data);
}

static void print_call(fr_host_function *f, const fr_call_step *call) {
    const char *arguments = arguments_text(f, call), *sizes = fr_host_indices(f, call->sizes);
    const char *fault = fr_host_string(f, call->fault);
    print_layers(f, &f->schedule->facts.at[call->number]);
    if (call->on_device)
        fr_host_line(f,
                     "if (run->device->launch(run, &(fr_launch){%d, %d, %s, %d, "
                     "(const fr_address[]){%s}, %d, %s, %s})) return 1;",
                     call->number, call->kernel, fr_host_size(f, call->groups),
                     call->arguments.count, arguments, call->sizes.count, sizes, fault);
    else
        fr_host_line(f, "if (fr_run_step(run, %d, k%d_entry, (void *[]){%s%s}, %s, %s)) return 1;",
                     call->number, call->kernel, arguments, fr_host_parts(f, call->kernel), sizes,
                     fault);
}

static void print_transfer(fr_host_function *f, const fr_copy_step *copy) {
    const fr_buffer *to = copy->to.buffer;
    const char *from = address(f, copy->from);
    if (to->kind == FR_BUFFER_INPUT) {
        fr_host_line(f, "fr_address const input%d = run->device->input(run, %d);", to->number,
                     to->number);
        fr_host_line(f, "if (!input%d) return 1;", to->number);
    } else if (to->kind == FR_BUFFER_OUTPUT && to->on_device) {
        fr_host_line(f, "if (run->device->deliver(run, %d, %s)) return 1;", to->number, from);
    } else {
        fr_host_line(f, "if (run->device->%s(run, %s, %s, %s)) return 1;",
                     to->on_device ? "upload" : "download", address(f, copy->to), from,
                     fr_host_size(f, copy->bytes));
    }
}

static void print_copy(fr_host_function *f, const fr_copy_step *copy) {
    if (copy->number >= 0)
        fr_host_line(f, "if (run->profile) run->profile(run, %d);", copy->number);
    print_transfer(f, copy);
    if (copy->number >= 0) fr_host_line(f, "if (run->profile) run->profile(run, -1);");
}

/* ---- Calls of custom operators. */

static const char *custom_arguments(fr_host_function *f, const fr_function_step *call,
                                    fr_call_arguments arguments) {
    fr_text text = fr_text_in(f->arena);
    const fr_location *operand = call->operands.at;
    FR_EACH (a, arguments) {
        fr_shape shape = a->value ? a->value->type.shape : (fr_shape){0};
        fr_printf(&text, "{%s, %d, %d, %s, %s}, ", fr_host_string(f, a->name),
                  (int)fr_argument_dtype(a), shape.rank,
                  fr_host_sizes(f, "fr_index", shape.rank, shape.at),
                  a->value ? address(f, *operand++) : "NULL");
    }
    return text.length ? fr_format(f->arena, "(const fr_custom_argument[]){%s}", text.data)
                       : "NULL";
}

static const char *custom_result(fr_host_function *f, fr_val v, fr_location location) {
    fr_text sizes = fr_text_in(f->arena);
    for (int axis = 0; axis < fr_rank(v); axis++) {
        fr_dim size = fr_extent(v, axis);
        fr_printf(&sizes, "%s, ", fr_call_decides(v->node, size) ? "-1" : fr_host_size(f, size));
    }
    const char *place = fr_is_sized_by_call(v)
                            ? fr_format(f->arena, "NULL, %d", location.buffer->slot->number + 1)
                            : fr_format(f->arena, "%s, 0", address(f, location));
    return fr_format(f->arena, "{%d, %d, (fr_index[]){%s0}, %s, 0}, ", (int)fr_dtype_of(v),
                     fr_rank(v), sizes.data, place);
}

static void take_custom_result(fr_host_function *f, const fr_function_step *call, int i) {
    fr_val v = call->node->out[i];
    if (fr_is_sized_by_call(v))
        fr_host_line(f, "b%d = results[%d].data;", call->results.at[i].buffer->number, i);
    for (int axis = 0; axis < fr_rank(v); axis++) {
        fr_dim size = fr_extent(v, axis);
        if (!fr_call_decides(call->node, size)) continue;
        fr_host_line(f, "%s = results[%d].shape[%d];", fr_host_size(f, size), i, axis);
        fr_forget_sizes_of(f, size);
    }
}

static void print_custom(fr_host_function *f, const fr_function_step *call) {
    const fr_node *n = call->node;
    const fr_custom_attrs *attrs = n->attrs;
    fr_call_arguments arguments = fr_arguments_of(f->arena, n);
    int inputs = fr_input_count(arguments);
    const char *passed = custom_arguments(f, call, arguments);
    fr_text results = fr_text_in(f->arena);
    for (int i = 0; i < n->n_out; i++)
        fr_put(&results, custom_result(f, n->out[i], call->results.at[i]));
    fr_host_line(f, "{");
    fr_host_line(f, "fr_custom_result results[] = {%s};", results.data);
    fr_host_line(f,
                 "if (fr_run_custom(run, %d, &(fr_custom_step){%s, %s, %s, %d, %d, %d, %s, "
                 "results})) return 1;",
                 call->number, fr_host_string(f, attrs->domain), fr_host_string(f, attrs->name),
                 fr_host_string(f, fr_origin_label(n->origin, attrs->name)), inputs,
                 arguments.count - inputs, n->n_out, passed);
    for (int i = 0; i < n->n_out; i++) take_custom_result(f, call, i);
    fr_host_line(f, "}");
}

/* ---- Control. */

static void print_assignments(fr_host_function *f, fr_assignments assignments) {
    if (assignments.count == 0) return;
    fr_host_line(f, "{");
    for (int i = 0; i < assignments.count; i++)
        fr_host_line(f, "const fr_index next%d = %s;", i, scalar_text(f, assignments.at[i].value));
    for (int i = 0; i < assignments.count; i++)
        fr_host_line(f, "%s = next%d;", fr_host_size(f, assignments.at[i].symbol), i);
    fr_host_line(f, "}");
    FR_EACH (assignment, assignments) fr_forget_sizes_of(f, assignment->symbol);
}

static void print_steps(fr_host_function *f, fr_steps steps);

static void print_branch(fr_host_function *f, const fr_branch_step *branch) {
    fr_host_line(f, "if (%s) {", scalar_text(f, branch->condition));
    print_steps(f, branch->arms[0]);
    fr_host_line(f, "} else {");
    print_steps(f, branch->arms[1]);
    fr_host_line(f, "}");
}

static void print_loop(fr_host_function *f, const fr_loop_step *loop) {
    const char *index = fr_host_size(f, loop->index);
    const char *limit = loop->limit ? fr_host_size(f, loop->limit) : "INT64_MAX";
    fr_host_line(f, "int go_%s = %s;", index, scalar_text(f, loop->first));
    fr_forget_sizes_of(f, loop->index);
    FR_EACH (update, loop->updates) fr_forget_sizes_of(f, update->symbol);
    fr_host_line(f, "for (%s = 0; go_%s && %s < %s; %s++) {", index, index, index, limit, index);
    fr_host_line(f, "if (fr_must_stop(run)) return fr_cancelled(run);");
    print_steps(f, loop->body);
    fr_host_line(f, "go_%s = %s;", index, scalar_text(f, loop->again));
    print_assignments(f, loop->updates);
    FR_EACH (buffer, loop->carried)
        fr_host_line(f, "b%d = b%d;", (*buffer)->number, (*buffer)->twin->number);
    fr_host_line(f, "}");
}

static void print_steps(fr_host_function *f, fr_steps steps) {
    FR_EACH (item, steps) {
        const fr_step *step = *item;
        switch (step->kind) {
        case FR_STEP_ALLOCATE: print_allocate(f, &step->allocate); break;
        case FR_STEP_CALL: print_call(f, &step->call); break;
        case FR_STEP_CUSTOM: print_custom(f, &step->custom); break;
        case FR_STEP_COPY: print_copy(f, &step->copy); break;
        case FR_STEP_CHECK: fr_host_check(f, &step->check); break;
        case FR_STEP_ASSIGN: print_assignments(f, step->assign); break;
        case FR_STEP_BRANCH: print_branch(f, &step->branch); break;
        case FR_STEP_LOOP: print_loop(f, &step->loop); break;
        }
    }
}

/* Tests define these otherwise, to give each buffer an allocation whose ends a sanitizer sees. */
static const char slot_macros[] =
    "#ifndef FR_IN_SLOT\n"
    "#define FR_IN_SLOT(n, bytes) (workspace + slot##n)\n"
    "#endif\n"
    "#ifndef FR_IN_DEVICE_SLOT\n"
    "#define FR_IN_DEVICE_SLOT(n, bytes) (device_workspace + device_slot##n)\n"
    "#endif\n";

const char *fr_print_main(fr_arena *arena, const fr_schedule *schedule) {
    fr_host_function f = fr_begin_function(arena, schedule);
    FR_EACH (buffer, schedule->temporaries) {
        fr_memory_words words = fr_memory_words_for((*buffer)->on_device);
        fr_host_line(&f, "%sb%d = %s;", words.address_type, (*buffer)->number, words.null);
    }
    if (schedule->graph->keeps_denormals)
        fr_host_line(&f,
                     "if (run->size > offsetof(fr_run, keep_denormals)) run->keep_denormals(run);");
    print_steps(&f, schedule->steps);
    return fr_format(arena, "%s%s", slot_macros, fr_end_function(arena, &f, "fr_main"));
}
