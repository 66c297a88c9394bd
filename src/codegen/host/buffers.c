/* Where values live: among the inputs, outputs and weights, or in the memory plan. */
#include "base/integer.h"
#include "codegen/host/host.h"
#include "ops/view.h"
#include "runtime/abi.h"

/* A model may test its sizes just because one branch would need too much memory. */
static fr_dim bytes_if_reached(const fr_host *h, fr_dim bytes) {
    if (!h->reached || fr_dim_is_const(bytes) || !fr_known_on_entry(1, &bytes)) return bytes;
    return fr_dim_select(h->reached, bytes, fr_dim_const(h->graph->algebra, 0));
}

fr_home fr_new_home(fr_host *h, fr_dim bytes, bool on_device) {
    bytes = bytes_if_reached(h, bytes);
    fr_buffer *buffer = FR_NEW(h->arena, fr_buffer, 1);
    *buffer = (fr_buffer){
        h->memory.buffers.count, bytes,          fr_dim_uses_kind(bytes, FR_SYMBOL_LATE),
        h->lines.count,          h->lines.count, on_device};
    FR_PUSH(h->arena, h->memory.buffers, buffer);
    return (fr_home){fr_format(h->arena, "b%d", buffer->number), buffer};
}

void fr_open_buffer(fr_host *h, const char *variable, fr_buffer *buffer, const char *bytes,
                    const char *keep) {
    buffer->last = h->lines.count;
    FR_PUSH(h->arena, h->lines, (fr_host_line){variable, buffer, bytes, keep});
}

fr_home fr_open_output(fr_host *h, int index) {
    const fr_shape *shape = &h->graph->body.results.at[index]->type.shape;
    fr_host_line_of(h, "char *const output%d = run->output(run, %d, %s);", index, index,
                    fr_host_sizes(h, "fr_index", shape->rank, shape->at));
    fr_host_line_of(h, "if (!output%d) return 1;", index);
    return (fr_home){fr_format(h->arena, "output%d", index)};
}

fr_home fr_open_home(fr_host *h, fr_val v) {
    if (h->outputs[v->id]) return h->homes[v->id] = fr_open_output(h, h->outputs[v->id] - 1);
    fr_dim bytes = fr_type_bytes(h->graph->algebra, &v->type);
    fr_home home = h->homes[v->id] = fr_new_home(h, bytes, v->on_device);
    fr_open_buffer(h, home.address, home.buffer, fr_host_size(h, bytes), "0");
    return home;
}

fr_home fr_home_at(fr_host *h, fr_home home, fr_dim elements, fr_dtype dtype) {
    if (!fr_dim_is(elements, 0))
        home.address = fr_format(h->arena, "%s + %s", home.address,
                                 fr_host_size(h, fr_dim_muli(elements, fr_dtype_bits(dtype) / 8)));
    return home;
}

static fr_home add_weight(fr_host *h, fr_val v, bool on_device) {
    fr_program *program = h->program;
    fr_weights *weights = on_device ? &program->device.weights : &program->weights;
    int64_t *total = on_device ? &program->device.weight_bytes : &program->weight_bytes;
    int64_t offset = fr_round_up_int(*total, on_device ? FR_DEVICE_ALIGNMENT : FR_ALIGNMENT);
    *total = offset + fr_dim_value(fr_type_bytes(h->graph->algebra, &v->type));
    FR_PUSH(h->graph->arena, *weights, (fr_weight){v, offset});
    if (on_device)
        return (fr_home){
            fr_format(h->arena, "FR_DEVICE_WEIGHTS + %s", fr_c_integer(h->arena, offset))};
    return (fr_home){fr_format(h->arena, "(char *)run->weights + weight%d", weights->count - 1)};
}

static fr_home home_of_sizes(fr_host *h, fr_val v, bool on_device) {
    int count = (int)fr_static_elements(&v->type.shape);
    if (on_device) return fr_upload_sizes(h, fr_dtype_of(v), count, v->sizes);
    const char *list = fr_host_sizes(h, fr_c_type(fr_dtype_of(v)), count, v->sizes);
    return (fr_home){fr_format(h->arena, "(char *)%s", list)};
}

fr_home fr_home_of(fr_host *h, fr_val v, bool on_device) {
    const fr_node *n = v->node;
    fr_home *home = &(v->constant && on_device ? h->device_weights : h->homes)[v->id];
    if (home->address) return *home;
    if (v->kind == FR_SIZES) return home_of_sizes(h, v, on_device);
    if (fr_producer(v, &fr_op_reshape) || fr_producer(v, &fr_op_reinterpret))
        return fr_home_of(h, n->in[0], on_device);
    if (v->constant) return *home = add_weight(h, v, on_device);
    if (h->fusion->fate[v->id] == FR_ALIAS)
        return fr_home_at(h, fr_home_of(h, n->in[0], on_device),
                          fr_view_of(h->graph->algebra, n).offset, fr_dtype_of(v));
    h->status = fr_fail(h->err, FR_E_INTERNAL, "a value is read before it is stored");
    return (fr_home){"NULL"};
}

const char *fr_use_home(fr_host *h, fr_home home) {
    if (home.buffer) home.buffer->last = h->lines.count;
    if (home.twin) home.twin->last = h->lines.count;
    return home.address;
}

const char *fr_use_homes(fr_host *h, fr_homes homes) {
    fr_text text = fr_text_in(h->arena);
    FR_EACH (home, homes) fr_printf(&text, "%s%s", text.length ? ", " : "", fr_use_home(h, *home));
    return text.data;
}

const char *fr_host_element(fr_host *h, fr_val v, int64_t i) {
    if (v->kind == FR_SIZES) return fr_host_size(h, v->sizes[i]);
    if (v->kind == FR_LITERAL)
        return fr_c_integer(h->arena, fr_get_int(fr_dtype_of(v), v->data, i));
    return fr_format(h->arena, "((const %s *)(%s))[%d]", fr_c_type(fr_dtype_of(v)),
                     fr_use_home(h, fr_home_of(h, v, false)), (int)i);
}
