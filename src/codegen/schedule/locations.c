/* Where each value lies: in an input, an output, a weight or a temporary. */
#include "base/integer.h"
#include "codegen/schedule/scheduler.h"
#include "ops/view.h"
#include "runtime/abi.h"

fr_dim fr_bytes_of(const fr_scheduler *s, fr_val v) {
    return fr_type_bytes(s->graph->algebra, &v->type);
}

static fr_buffer *keep(const fr_scheduler *s, fr_buffer buffer) {
    return fr_copy(s->arena, &buffer, sizeof buffer);
}

/* Steps that a run does not reach get no memory, unless it is very little: a model may branch just
 * because one arm would need too much. */
fr_buffer *fr_new_temporary(fr_scheduler *s, fr_dim bytes, bool on_device) {
    enum { LITTLE = 1 << 16 };
    bool on_demand = !fr_known_on_entry(1, &bytes);
    if (!on_demand && fr_dim_range(bytes).high > LITTLE) {
        on_demand = s->reach.depends_on_data && !s->target->plans_every_path;
        if (s->reach.on_entry && !on_demand)
            bytes = fr_dim_select(s->reach.on_entry, bytes, fr_dim_const(s->graph->algebra, 0));
    }
    fr_buffer *buffer = keep(s, (fr_buffer){FR_BUFFER_TEMPORARY, s->schedule->temporaries.count,
                                            on_device, .bytes = bytes, .on_demand = on_demand});
    FR_PUSH(s->arena, s->schedule->temporaries, buffer);
    return buffer;
}

fr_location fr_allocate(fr_scheduler *s, fr_buffer *buffer, fr_dim bytes) {
    fr_add_step(s, (fr_step){FR_STEP_ALLOCATE, .allocate = {buffer, bytes}});
    return (fr_location){buffer};
}

fr_location fr_allocate_value(fr_scheduler *s, fr_val v) {
    if (s->outputs[v->id]) return s->locations[v->id] = fr_allocate(s, s->outputs[v->id], NULL);
    fr_val donor = fr_memory_donor(s, v);
    if (donor) return s->locations[v->id] = s->locations[donor->id];
    fr_dim bytes = fr_bytes_of(s, v);
    return s->locations[v->id] = fr_allocate(s, fr_new_temporary(s, bytes, v->on_device), bytes);
}

fr_location fr_offset_by(fr_location location, fr_dim elements, fr_dtype dtype) {
    if (fr_dim_is(elements, 0)) return location;
    fr_dim bytes = fr_dim_muli(elements, fr_dtype_bits(dtype) / 8);
    location.offset = location.offset ? fr_dim_add(location.offset, bytes) : bytes;
    return location;
}

static fr_location add_weight(fr_scheduler *s, fr_val v, bool on_device) {
    fr_processor *p = on_device ? &s->schedule->device : &s->schedule->host;
    int64_t offset =
        fr_round_up_int(p->weight_bytes, on_device ? FR_DEVICE_ALIGNMENT : FR_ALIGNMENT);
    p->weight_bytes = offset + fr_dim_value(fr_bytes_of(s, v));
    FR_PUSH(s->arena, p->weights, (fr_weight){v, offset});
    return (fr_location){keep(s, (fr_buffer){FR_BUFFER_WEIGHT, p->weights.count - 1, on_device})};
}

fr_location fr_locate_sizes(fr_scheduler *s, fr_dtype dtype, fr_dims sizes, bool on_device) {
    fr_location on_host = {keep(s, (fr_buffer){FR_BUFFER_SIZES, .dtype = dtype})};
    FR_EACH (size, sizes) FR_PUSH(s->arena, on_host.buffer->sizes, *size);
    if (!on_device) return on_host;
    fr_dim bytes = fr_dim_const(s->graph->algebra, (int64_t)sizes.count * fr_dtype_bits(dtype) / 8);
    fr_location uploaded = fr_allocate(s, fr_new_temporary(s, bytes, true), bytes);
    fr_add_step(s, (fr_step){FR_STEP_COPY, .copy = {-1, uploaded, on_host, bytes}});
    return uploaded;
}

fr_location fr_locate_value(fr_scheduler *s, fr_val v, bool on_device) {
    const fr_node *n = v->node;
    fr_location *known = &(v->constant && on_device ? s->device_weights : s->locations)[v->id];
    if (known->buffer) return *known;
    if (v->kind == FR_SIZES) {
        fr_dims sizes = {.at = (fr_dim *)v->sizes,
                         .count = (int)fr_static_elements(&v->type.shape)};
        return fr_locate_sizes(s, fr_dtype_of(v), sizes, on_device);
    }
    if (fr_producer(v, &fr_op_reshape) || fr_producer(v, &fr_op_reinterpret))
        return fr_locate_value(s, n->in[0], on_device);
    if (v->constant) return *known = add_weight(s, v, on_device);
    if (s->fusion->storage[v->id] == FR_ALIAS)
        return fr_offset_by(fr_locate_value(s, n->in[0], on_device),
                            fr_view_of(s->graph->algebra, n).offset, fr_dtype_of(v));
    s->status = fr_fail(s->err, FR_E_INTERNAL, "a value is read before it is stored");
    return (fr_location){0};
}

fr_host_integer fr_element_of(fr_scheduler *s, fr_val v, int64_t i) {
    fr_algebra *algebra = s->graph->algebra;
    fr_dtype dtype = fr_dtype_of(v);
    if (v->kind == FR_SIZES) return (fr_host_integer){v->sizes[i]};
    if (v->kind == FR_LITERAL)
        return (fr_host_integer){fr_dim_const(algebra, fr_get_int(dtype, v->data, i))};
    fr_location first = fr_locate_value(s, v, false);
    return (fr_host_integer){NULL, fr_offset_by(first, fr_dim_const(algebra, i), dtype), dtype};
}
