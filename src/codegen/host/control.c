/* Branches and loops in the host program. */
#include "ops/control.h"
#include "codegen/host/host.h"

static fr_dim bytes_of(const fr_host *h, fr_val v) {
    return fr_type_bytes(h->graph->algebra, &v->type);
}

static fr_home new_home_for(fr_host *h, fr_val v) {
    return fr_new_home(h, bytes_of(h, v), v->on_device);
}

static bool binds(const fr_node *n, fr_dim size) {
    FR_EACH (symbol, n->bound)
        if (*symbol == size) return true;
    return false;
}

/* Gives the node's symbols in `targets` the sizes of `values`, all at once, since the new sizes may
 * be written in terms of the old. */
static void take_sizes(fr_host *h, const fr_node *n, int count, const fr_val *targets,
                       const fr_val *values) {
    fr_dims symbols = {0}, sizes = {0};
    for (int i = 0; i < count; i++) {
        for (int axis = 0; axis < fr_rank(targets[i]); axis++) {
            if (!binds(n, fr_extent(targets[i], axis))) continue;
            FR_PUSH(h->arena, symbols, fr_extent(targets[i], axis));
            FR_PUSH(h->arena, sizes, fr_extent(values[i], axis));
        }
    }
    int list = h->lines.count;
    if (sizes.count > 0)
        fr_host_line_of(h, "const fr_index *sizes%d = %s;", list,
                        fr_host_sizes(h, "fr_index", sizes.count, sizes.at));
    for (int i = 0; i < symbols.count; i++)
        fr_host_line_of(h, "%s = sizes%d[%d];", fr_host_size(h, symbols.at[i]), list, i);
}

static void open_for(fr_host *h, const char *variable, fr_buffer *buffer, fr_val v) {
    fr_open_buffer(h, variable, buffer, fr_host_size(h, bytes_of(h, v)), "0");
}

static fr_dim reached_within(fr_dim outer, fr_val condition, bool wanted) {
    if (condition->kind != FR_SIZES || !fr_known_on_entry(1, condition->sizes)) return outer;
    fr_dim truth = wanted ? condition->sizes[0] : fr_dim_not(condition->sizes[0]);
    return outer ? fr_dim_and(outer, truth) : truth;
}

void fr_host_branch(fr_host *h, const fr_node *n) {
    fr_dim outer = h->reached;
    for (int i = 0; i < n->n_out; i++) h->homes[n->out[i]->id] = new_home_for(h, n->out[i]);
    fr_host_line_of(h, "if (%s) {", fr_host_element(h, n->in[0], 0));
    for (int side = 0; side < 2; side++) {
        const fr_block *block = n->blocks[side];
        fr_measure_open(h, n->in[0], side == 0);
        h->reached = reached_within(outer, n->in[0], side == 0);
        fr_host_nodes(h, block);
        take_sizes(h, n, n->n_out, n->out, block->results.at);
        for (int i = 0; i < n->n_out; i++) {
            fr_home home = h->homes[n->out[i]->id];
            open_for(h, home.address, home.buffer, n->out[i]);
            fr_host_deliver(h, &block->results.at[i], home);
        }
        fr_measure_close(h);
        fr_host_line_of(h, side == 0 ? "} else {" : "}");
    }
    h->reached = outer;
}

/* ---- Loops. A carried value has two buffers: the body reads one while it writes the other. */

static void start_carried(fr_host *h, const fr_node *n, int i) {
    fr_val parameter = n->blocks[0]->parameters.at[i];
    fr_home home = new_home_for(h, parameter);
    home.twin = new_home_for(h, parameter).buffer;
    h->homes[parameter->id] = h->homes[n->out[i]->id] = home;
    open_for(h, home.address, home.buffer, parameter);
    fr_host_deliver(h, &n->in[1 + i], home);
}

static const char *twin_variable(const fr_host *h, fr_home home) {
    return fr_format(h->arena, "b%d", home.twin->number);
}

static void deliver_carried(fr_host *h, const fr_node *n, int i, const char *index) {
    const fr_val *next = &n->blocks[0]->results.at[1 + i];
    fr_home home = h->homes[n->out[i]->id];
    home.address = twin_variable(h, home);
    fr_host_line_of(h, "if (%s %% 2) {", index);
    open_for(h, home.address, home.buffer, *next);
    fr_host_line_of(h, "} else {");
    open_for(h, home.address, home.twin, *next);
    fr_host_line_of(h, "}");
    fr_host_deliver(h, next, home);
}

static void deliver_scanned(fr_host *h, const fr_node *n, int i, const char *index) {
    const fr_loop_attrs *attrs = n->attrs;
    const fr_val *row = &n->blocks[0]->results.at[1 + i];
    fr_home home = h->homes[n->out[i]->id];
    if (binds(n, attrs->trips)) {
        const char *bytes = fr_host_size(h, bytes_of(h, *row));
        fr_open_buffer(h, home.address, home.buffer,
                       fr_format(h->arena, "fr_times(fr_room_for(%s), %s)", index, bytes),
                       fr_format(h->arena, "%s * %s", index, bytes));
    }
    fr_dim length = fr_shape_elements(h->graph->algebra, &(*row)->type.shape);
    fr_host_deliver(h, row,
                    fr_home_at(h, home, fr_dim_mul(attrs->index, length), fr_dtype_of(*row)));
}

static void host_iteration(fr_host *h, const fr_node *n, const char *index, const char *go) {
    const fr_block *body = n->blocks[0];
    int carried = ((const fr_loop_attrs *)n->attrs)->carried;
    fr_host_line_of(h, "if (fr_must_stop(run)) return fr_cancelled(run);");
    fr_host_nodes(h, body);
    for (int i = 0; i < n->n_out; i++)
        (i < carried ? deliver_carried : deliver_scanned)(h, n, i, index);
    fr_host_line_of(h, "%s = %s;", go, fr_host_element(h, body->results.at[0], 0));
    take_sizes(h, n, carried, body->parameters.at, body->results.at + 1);
    for (int i = 0; i < carried; i++) {
        fr_home home = h->homes[n->out[i]->id];
        fr_host_line_of(h, "%s = %s;", fr_use_home(h, home), twin_variable(h, home));
    }
}

void fr_host_loop(fr_host *h, const fr_node *n) {
    const fr_loop_attrs *attrs = n->attrs;
    const char *index = fr_host_size(h, attrs->index);
    if (binds(n, attrs->trips)) fr_host_line_of(h, "%s = 0;", fr_host_size(h, attrs->trips));
    take_sizes(h, n, attrs->carried, n->blocks[0]->parameters.at, n->in + 1);
    for (int i = 0; i < n->n_out; i++) {
        if (i < attrs->carried)
            start_carried(h, n, i);
        else
            fr_open_home(h, n->out[i]);
    }
    const char *go = fr_format(h->arena, "go%d", h->lines.count);
    fr_host_line_of(h, "int %s = %s;", go, fr_host_element(h, n->in[0], 0));

    int start = h->lines.count;
    fr_host_line_of(h, "for (%s = 0; %s && %s < %s; %s++) {", index, go, index,
                    attrs->limit ? fr_host_size(h, attrs->limit) : "INT64_MAX", index);
    fr_measure_open(h, n->in[0], true);
    host_iteration(h, n, index, go);
    fr_measure_close(h);
    fr_host_line_of(h, "}");
    FR_EACH (buffer, h->memory.buffers) /* what one iteration read, the next reads again */
        if ((*buffer)->first < start && (*buffer)->last >= start) (*buffer)->last = h->lines.count;
    if (binds(n, attrs->trips))
        fr_host_line_of(h, "%s = %s;", fr_host_size(h, attrs->trips), index);
}
