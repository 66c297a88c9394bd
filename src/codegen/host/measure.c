/* A second function beside the host program, for a caller that gives all the memory beforehand. It
 * asks for the workspace, the outputs and each kernel's scratch space, and computes nothing.
 *
 * Both sides of a branch count, and a loop's body once. Each block is a do-while, which ends at a
 * check that fails, since the sizes after that mean nothing. */
#include <string.h>

#include "codegen/host/host.h"

bool fr_known_on_entry(int count, const fr_dim *sizes) {
    for (int i = 0; i < count; i++)
        if (fr_dim_uses_kind(sizes[i], FR_SYMBOL_LATE)) return false;
    return true;
}

static void add_line(fr_host *h, const char *line) {
    fr_line(&h->measure, &h->measure_depth, line);
}

void fr_measure_step(fr_host *h, const fr_call *call, int kernel) {
    if (!call->source.uses_scratch) return;
    if (!fr_known_on_entry(call->sizes.count, call->sizes.at)) {
        h->program->has_late_sizes = true;
        return;
    }
    add_line(h, fr_format(h->arena, "k%d_entry(run, (void *[%d]){0}, %s);", kernel,
                          call->buffers.count,
                          fr_host_sizes(h, "fr_index", call->sizes.count, call->sizes.at)));
}

void fr_measure_check(fr_host *h, const fr_check *check) {
    if (!fr_known_on_entry(1, &check->truth)) return;
    add_line(h, fr_format(h->arena, "if (!%s) %s;", fr_host_size(h, check->truth),
                          h->measure_depth > 1 ? "break" : "return 1"));
}

void fr_measure_open(fr_host *h, fr_val condition, bool wanted) {
    add_line(h, "do {");
    if (condition->kind != FR_SIZES || !fr_known_on_entry(1, condition->sizes)) return;
    add_line(h, fr_format(h->arena, "if (%s%s) break;", wanted ? "!" : "",
                          fr_host_size(h, condition->sizes[0])));
}

void fr_measure_close(fr_host *h) { add_line(h, "} while (0);"); }

void fr_measure_outputs(fr_host *h) {
    const fr_block *body = &h->graph->body;
    for (int i = 0; i < body->results.count; i++) {
        const fr_shape *shape = &body->results.at[i]->type.shape;
        if (fr_known_on_entry(shape->rank, shape->at))
            add_line(h, fr_format(h->arena, "run->output(run, %d, %s);", i,
                                  fr_host_sizes(h, "fr_index", shape->rank, shape->at)));
        else
            h->program->has_late_sizes = true;
    }
}
