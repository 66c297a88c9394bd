#include "codegen/program.h"

#include <string.h>

#include "codegen/host/host.h"
#include "ops/transfer.h"
#include "passes/placement.h"

static bool known_on_entry(fr_val v) { return fr_known_on_entry(fr_rank(v), v->type.shape.at); }

/* The value that is stored anyway and can be stored in this output, or NULL. */
static fr_val stored_in_output(const fr_host *h, fr_val v) {
    while (fr_producer(v, &fr_op_reshape) && known_on_entry(v) && known_on_entry(v->node->in[0]))
        v = v->node->in[0];
    bool has_buffer = h->fusion->groups[v->id] || fr_producer(v, &fr_op_download) ||
                      (fr_producer(v, &fr_op_kernel) && h->fusion->fate[v->id] == FR_STORED);
    return has_buffer && !h->outputs[v->id] ? v : NULL;
}

static void host_graph(fr_host *h) {
    const fr_block *body = &h->graph->body;
    for (int i = 0; i < body->parameters.count; i++)
        h->homes[body->parameters.at[i]->id].address =
            fr_format(h->arena, "(char *)run->inputs[%d].data", i);
    bool *in_place = FR_NEW(h->arena, bool, body->results.count);
    for (int i = 0; i < body->results.count; i++) {
        fr_val v = stored_in_output(h, body->results.at[i]);
        if (v) h->outputs[v->id] = i + 1;
        in_place[i] = v != NULL;
    }
    fr_host_nodes(h, body);
    for (int i = 0; i < body->results.count; i++)
        if (!in_place[i]) fr_host_deliver(h, &body->results.at[i], fr_open_output(h, i));
}

static const char *describe_workspace(const fr_host *h, const fr_slots *slots) {
    fr_dim total = fr_dim_const(h->graph->algebra, 0);
    FR_EACH (slot, slots->fixed) {
        fr_dim largest = (*slot)->sizes.at[0];
        FR_EACH (size, (*slot)->sizes)
            if (fr_dim_guess(*size) > fr_dim_guess(largest)) largest = *size;
        total = fr_dim_add(total, largest);
    }
    return fr_dim_str(total);
}

static void finish_device(const fr_host *h) {
    fr_program *program = h->program;
    program->device.target = h->target->device;
    program->device.source =
        fr_format(h->graph->arena, "%s%s", h->target->device->prelude, h->device_source.data);
    if (h->memory.device.fixed.count > 0)
        program->workspace =
            fr_format(h->graph->arena, "%s, and %s on the device", program->workspace,
                      describe_workspace(h, &h->memory.device));
    FR_EACH (step, program->steps)
        if (step->kernel >= 0 && strcmp(step->device, "cpu") != 0)
            step->kernel += program->kernels.count;
}

fr_status fr_generate(fr_graph *g, const fr_target *target, fr_program *program, fr_error *err) {
    *program = (fr_program){.prelude = target->prelude};
    /* Outputs may have been added since the pipeline, to look inside the graph. */
    if (target->device) FR_TRY(fr_insert_copies(g, err));
    fr_sweep(g);
    fr_arena *arena = fr_arena_child(g->arena);
    fr_host h = {.graph = g,
                 .target = target,
                 .program = program,
                 .arena = arena,
                 .err = err,
                 .symbol_count = fr_symbol_count(g->algebra),
                 .entry_sizes = fr_text_in(arena),
                 .late_sizes = fr_text_in(arena),
                 .measure = fr_text_in(arena),
                 .measure_depth = 1,
                 .size_names = {arena},
                 .kernel_numbers = {arena},
                 .homes = FR_NEW(arena, fr_home, g->value_count),
                 .outputs = FR_NEW(arena, int, g->value_count),
                 .device_weights = FR_NEW(arena, fr_home, target->device ? g->value_count : 0),
                 .device_source = fr_text_in(arena),
                 .limited = {arena}};
    h.fusion = fr_fuse(g, arena);
    host_graph(&h);
    fr_plan_memory(&h.memory, arena);
    fr_measure_outputs(&h);
    fr_finish_host(&h);
    program->growing_buffers = h.memory.host.growing.count;
    program->has_late_sizes |= program->growing_buffers > 0;
    if (fr_algebra_take_overflow(g->algebra))
        h.status = fr_fail(err, FR_E_LIMIT, "a size is too large or too complicated");
    program->workspace = describe_workspace(&h, &h.memory.host);
    if (target->device) finish_device(&h);
    fr_arena_release(arena);
    return h.status;
}
