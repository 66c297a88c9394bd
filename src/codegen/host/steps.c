/* A block's nodes as steps of the host program. */
#include <ctype.h>
#include <string.h>

#include "codegen/host/host.h"
#include "ops/data_movement.h"
#include "ops/transfer.h"

static int add_kernel(fr_host *h, const fr_call *call) {
    fr_arena *arena = h->graph->arena;
    fr_program *program = h->program;
    int number = call->on_device ? program->device.kernels.count : program->kernels.count;
    if (call->on_device) {
        fr_put_kernel(&h->device_source, &call->source, "k", number);
        FR_PUSH(arena, program->device.kernels,
                (fr_device_kernel){fr_format(arena, "k%d_entry", number), call->source.threads});
    } else {
        FR_PUSH(arena, program->kernels, fr_copy_kernel_source(arena, &call->source));
    }
    return number;
}

/* Equal kernels are built once. */
static int kernel_number(fr_host *h, const fr_call *call) {
    const int *known = fr_map_find(&h->kernel_numbers, call->source.text);
    if (known) return *known;
    int number = add_kernel(h, call);
    fr_map_set(&h->kernel_numbers, call->source.text, fr_copy(h->arena, &number, sizeof number));
    return number;
}

static double guess_bytes(const fr_host *h, fr_val v) {
    return v ? (double)fr_dim_guess(fr_type_bytes(h->graph->algebra, &v->type)) : 0;
}

static void add_word(fr_text *words, const char *word) {
    fr_printf(words, "%s%s", words->length ? " " : "", word);
}

static void add_operators(fr_text *words, const fr_body *body) {
    for (int i = 0; body && i < body->nodes.count; i++)
        add_word(words, body->nodes.at[i]->op->name);
}

static void add_nodes(fr_arena *arena, fr_step *step, const fr_body *body) {
    for (int i = 0; body && i < body->nodes.count; i++)
        FR_PUSH(arena, step->nodes, body->nodes.at[i]);
}

static void list_parts(fr_arena *arena, fr_step *step, const fr_call *call, const fr_node *kernel) {
    add_nodes(arena, step, call->prologue);
    if (kernel) FR_PUSH(arena, step->nodes, kernel);
    add_nodes(arena, step, call->body);
    for (int i = 0; i < call->buffers.count; i++)
        if (i != call->destination && call->buffers.at[i])
            FR_PUSH(arena, step->operands, call->buffers.at[i]);
}

static fr_step describe(const fr_host *h, const fr_call *call, const fr_node *kernel,
                        fr_val result) {
    fr_arena *arena = h->graph->arena;
    const fr_kernel_attrs *attrs = kernel ? kernel->attrs : NULL;
    const fr_node *main = kernel ? kernel : result->node;
    fr_step step = {.implementation = attrs ? attrs->name : "loop",
                    .origin = main ? main->origin : NULL,
                    .result = fr_type_str(arena, &result->type),
                    .flops = attrs ? (double)fr_dim_guess(attrs->flops) : 0,
                    .bytes = call->destination >= 0 ? guess_bytes(h, result) : 0,
                    .device = call->on_device ? h->target->device->name : "cpu"};
    step.value = result;
    list_parts(arena, &step, call, kernel);
    FR_EACH (v, call->buffers) step.bytes += guess_bytes(h, *v);
    fr_text operators = fr_text_in(arena);
    add_operators(&operators, call->prologue);
    if (attrs) add_word(&operators, attrs->name);
    add_operators(&operators, call->body);
    step.operators = operators.length ? operators.data : "copy";
    return step;
}

static const char *fault_message(fr_host *h, const fr_node *n) {
    if (!n) return "NULL";
    return fr_host_string(h, fr_format(h->arena, "%s: an index is out of range",
                                       fr_origin_label(n->origin, n->op->name)));
}

static fr_homes homes_for(fr_host *h, const fr_call *call, fr_home place) {
    fr_homes homes = {0};
    fr_home absent = {call->on_device ? "0" : "NULL"};
    for (int i = 0; i < call->buffers.count; i++) {
        fr_val v = call->buffers.at[i];
        FR_PUSH(h->arena, homes,
                i == call->destination ? place
                : v                    ? fr_home_of(h, v, call->on_device)
                                       : absent);
    }
    return homes;
}

static void call_on_host(fr_host *h, const fr_call *call, int kernel, fr_homes buffers,
                         const char *fault) {
    fr_host_line_of(h, "if (fr_run_step(run, %d, k%d_entry, (void *[]){%s}, %s, %s)) return 1;",
                    h->program->steps.count, kernel, fr_use_homes(h, buffers),
                    fr_host_sizes(h, "fr_index", call->sizes.count, call->sizes.at), fault);
    fr_measure_step(h, call, kernel);
}

static void add_step(fr_host *h, const fr_call *call, const fr_node *kernel, fr_val result,
                     fr_home place) {
    if (call->fault) h->status = fr_fail(h->err, FR_E_INTERNAL, "%s", call->fault);
    fr_homes buffers = homes_for(h, call, place);
    fr_step step = describe(h, call, kernel, result);
    step.kernel = kernel_number(h, call);
    (call->on_device ? fr_host_launch : call_on_host)(h, call, step.kernel, buffers,
                                                      fault_message(h, call->looks_up));
    FR_PUSH(h->graph->arena, h->program->steps, step);
}

static void call_template(fr_host *h, const fr_node *kernel, const fr_group *group, fr_home place) {
    fr_arena *scratch = fr_arena_child(h->arena);

    for (int i = group ? 1 : 0; i < kernel->n_out; i++) fr_open_home(h, kernel->out[i]);
    fr_call call = fr_template_call(h->fusion, kernel, group, scratch);
    add_step(h, &call, kernel, group ? group->root : kernel->out[0], place);
    fr_arena_release(scratch);
}

static void run_concat(fr_host *h, const fr_group *group, fr_home place) {
    const fr_node *n = group->root->node;
    int axis = ((const fr_axis_attrs *)n->attrs)->axis;
    fr_dim start = fr_dim_const(h->graph->algebra, 0);
    for (int i = 0; i < n->n_in; i++) {
        fr_dim offset = fr_dim_mul(start, group->strides.at[axis]);
        fr_host_deliver(h, &n->in[i], fr_home_at(h, place, offset, fr_dtype_of(n->in[i])));
        start = fr_dim_add(start, fr_extent(n->in[i], axis));
    }
}

static void run_group(fr_host *h, const fr_group *group, fr_home place) {
    fr_val root = group->root;
    if (fr_dim_is(fr_shape_elements(h->graph->algebra, &root->type.shape), 0)) return;
    if (group->anchor) {
        call_template(h, group->anchor, group, place);
    } else if (fr_producer(root, &fr_op_concat) && fr_computes(h->fusion, group, root)) {
        run_concat(h, group, place);
    } else {
        fr_arena *scratch = fr_arena_child(h->arena);
        fr_call call = group->on_device
                           ? fr_device_loop_call(h->fusion, group, h->target->device, scratch)
                           : fr_loop_call(h->fusion, group, h->target->lanes, scratch);
        add_step(h, &call, NULL, root, place);
        fr_arena_release(scratch);
    }
}

void fr_host_deliver(fr_host *h, const fr_val *use, fr_home place) {
    run_group(h, fr_delivery(h->fusion, use), place);
}

static void bind_symbols(fr_host *h, const fr_node *n) {
    for (int i = 0; i < n->bound.count; i++)
        fr_host_line_of(h, "%s = %s;", fr_host_size(h, n->bound.at[i]),
                        fr_host_element(h, n->in[0], i));
}

static void add_check(fr_host *h, const fr_check *check) {
    fr_host_line_of(h, "%s", fr_host_check(h, check));
    fr_measure_check(h, check);
}

static void host_node(fr_host *h, const fr_node *n) {
    const fr_group *group = n->n_out > 0 ? h->fusion->groups[n->out[0]->id] : NULL;
    if (group)
        run_group(h, group, fr_open_home(h, n->out[0]));
    else if (n->op == &fr_op_check)
        add_check(h, n->attrs);
    else if (n->op == &fr_op_bind)
        bind_symbols(h, n);
    else if (n->op == &fr_op_branch)
        fr_host_branch(h, n);
    else if (n->op == &fr_op_loop)
        fr_host_loop(h, n);
    else if (fr_is_transfer(n))
        fr_host_transfer(h, n);
    else if (n->op == &fr_op_seed)
        h->homes[n->out[0]->id].address = "(char *)&run->seed";
    else if (n->out[0]->constant || h->fusion->fate[n->out[0]->id] != FR_STORED)
        return;
    else if (n->op == &fr_op_kernel)
        call_template(h, n, NULL, (fr_home){0});
    else
        h->status = fr_fail(h->err, FR_E_INTERNAL, "%s has not been lowered", n->op->name);
}

void fr_host_nodes(fr_host *h, const fr_block *block) {
    FR_EACH (n, block->nodes) {
        if (h->status != FR_OK) return;
        /* A branch or a loop gives its results their sizes, so they are checked after it. */
        if ((*n)->n_blocks == 0) fr_host_limit_elements(h, *n);
        host_node(h, *n);
        if ((*n)->n_blocks > 0) fr_host_limit_elements(h, *n);
    }
}
