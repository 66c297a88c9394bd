/* What the host program asks of a device: launches and copies. The calls (runtime/abi.h) are the
 * same for every kind of device. */
#include "codegen/host/host.h"
#include "ir/polynomial.h"
#include "ops/elementwise.h"

fr_home fr_upload_sizes(fr_host *h, fr_dtype dtype, int count, const fr_dim *sizes) {
    int64_t bytes = (int64_t)count * fr_dtype_bits(dtype) / 8;
    const char *text = fr_c_integer(h->arena, bytes);
    fr_home home = fr_new_home(h, fr_dim_const(h->graph->algebra, bytes), true);
    fr_open_buffer(h, home.address, home.buffer, text, "0");
    fr_host_line_of(h, "if (run->device->upload(run, %s, %s, %s)) return 1;", fr_use_home(h, home),
                    fr_host_sizes(h, fr_c_type(dtype), count, sizes), text);
    return home;
}

void fr_host_launch(fr_host *h, const fr_call *call, int kernel, fr_homes buffers,
                    const char *fault) {
    int size_count = call->sizes_in_memory ? 0 : call->sizes.count;
    if (call->sizes_in_memory)
        FR_PUSH(h->arena, buffers, fr_upload_sizes(h, FR_I64, call->sizes.count, call->sizes.at));
    fr_host_line_of(h,
                    "if (run->device->launch(run, &(fr_launch){%d, %d, %s, %d, (const "
                    "fr_address[]){%s}, %d, %s, %s})) return 1;",
                    h->program->steps.count, kernel, fr_host_size(h, call->groups), buffers.count,
                    fr_use_homes(h, buffers), size_count,
                    fr_host_sizes(h, "fr_index", size_count, call->sizes.at), fault);
}

static fr_step describe_transfer(const fr_host *h, const fr_node *n, fr_dim bytes) {
    fr_arena *arena = h->graph->arena;
    fr_step step = {.kernel = -1,
                    .implementation = n->op->name,
                    .operators = n->op->name,
                    .origin = n->origin,
                    .result = fr_type_str(arena, &n->out[0]->type),
                    .bytes = (double)fr_dim_guess(bytes),
                    .device = h->target->device->name,
                    .value = n->out[0]};
    FR_PUSH(arena, step.operands, n->in[0]);
    FR_PUSH(arena, step.nodes, n);
    return step;
}

void fr_host_transfer(fr_host *h, const fr_node *n) {
    fr_dim bytes = fr_type_bytes(h->graph->algebra, &n->out[0]->type);
    fr_home to = fr_open_home(h, n->out[0]), from = fr_home_of(h, n->in[0], n->in[0]->on_device);
    fr_host_line_of(h, "if (run->profile) run->profile(run, %d);", h->program->steps.count);
    fr_host_line_of(h, "if (run->device->%s(run, %s, %s, %s)) return 1;", n->op->name,
                    fr_use_home(h, to), fr_use_home(h, from), fr_host_size(h, bytes));
    fr_host_line_of(h, "if (run->profile) run->profile(run, -1);");
    FR_PUSH(h->graph->arena, h->program->steps, describe_transfer(h, n, bytes));
}

static void limit_elements(fr_host *h, const fr_node *n, fr_dim count) {
    if (fr_dim_range(count).high <= FR_DEVICE_MAX_ELEMENTS ||
        fr_map_get(&h->limited, &count->id, sizeof count->id))
        return;
    /* What the graph's own block has checked stays true. */
    if (n->block == &h->graph->body) fr_map_put(&h->limited, &count->id, sizeof count->id, count);
    const char *text = fr_host_size(h, count);
    fr_host_line_of(h,
                    "if (%s > %d) return run->fail(run, %d, \"a tensor on the device would have {} "
                    "elements, and the limit is %d\", 1, %s);",
                    text, FR_DEVICE_MAX_ELEMENTS, FR_E_LIMIT, FR_DEVICE_MAX_ELEMENTS,
                    fr_host_sizes(h, "fr_index", 1, &count));
}

void fr_host_limit_elements(fr_host *h, const fr_node *n) {
    for (int i = 0; i < n->n_out; i++)
        if (n->out[i]->on_device)
            limit_elements(h, n, fr_shape_elements(h->graph->algebra, &n->out[i]->type.shape));
    if (n->op == &fr_op_wrap_index &&
        n->out[0]->on_device) /* into a tensor that may be the host's */
        limit_elements(h, n, ((const fr_wrap_index_attrs *)n->attrs)->size);
}
