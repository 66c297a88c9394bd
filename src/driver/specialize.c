#include "driver/specialize.h"

#include <string.h>

/* An empty array's value is known even without data. */
static const void *data_of(const fr_array *array) {
    return !array->data && fr_array_bytes(array) == 0 ? "" : array->data;
}

bool fr_pin_input(fr_arena *arena, const fr_actual_input *input, fr_need_kind kind) {
    const fr_port_info *port = input->port;
    fr_array *old = input->pin, pin = *input->array;
    if (old->data || (old->name && kind == FR_NEEDS_RANK)) return false;
    pin.name = port->name;
    if (port->rank == 0 && !input->keeps_rank) pin.rank = 0; /* it may be given the shape [1] */
    pin.data = kind == FR_NEEDS_VALUE ? data_of(&pin) : NULL;
    pin = fr_copy_array(arena, &pin);
    int64_t *shape = (int64_t *)pin.shape;
    bool changed = !old->name || pin.data;
    for (int axis = 0; axis < pin.rank; axis++) {
        if (kind == FR_NEEDS_RANK && port->rank != 0)
            shape[axis] = port->rank < 0 ? -1 : port->shape[axis];
        if (kind == FR_NEEDS_RANK && port->rank == 0 && shape[axis] != 1) shape[axis] = -1;
        changed = changed || shape[axis] != old->shape[axis];
    }
    *old = pin;
    return changed;
}

/* Returns whether any pin has changed. */
static bool meet_needs(const fr_specializer *s, const fr_import *report) {
    bool changed = false;
    FR_EACH (need, report->needs)
        FR_EACH (input, s->inputs)
            if (input->array && strcmp(input->port->name, need->name) == 0)
                changed |= fr_pin_input(s->arena, input, need->kind);
    return changed;
}

/* A pin from an actual input replaces the user's pin on that input, which it implies. */
static void set_pins(fr_arena *arena, const fr_specializer *s, fr_options *options) {
    const fr_options *users = s->options;
    fr_array *pins = FR_NEW(arena, fr_array, s->inputs.count + users->pin_count);
    options->pins = pins;
    options->pin_count = 0;
    FR_EACH (input, s->inputs)
        if (input->pin->name) pins[options->pin_count++] = *input->pin;
    for (int i = 0; i < users->pin_count; i++)
        if (!fr_find_pin(options, users->pins[i].name)) pins[options->pin_count++] = users->pins[i];
}

fr_status fr_import_specialized(fr_arena *arena, const fr_specializer *s, fr_request *request,
                                fr_imported *imported, fr_error *err) {
    /* Each attempt pins more of some input than the last, so the loop ends. */
    for (;;) {
        set_pins(arena, s, &request->options);
        fr_arena *attempt = fr_arena_child(arena);
        fr_status status = fr_import_model(attempt, request, imported, err);
        if (status != FR_E_SPECIALIZE || !meet_needs(s, &imported->report)) return status;
        fr_arena_release(attempt);
    }
}
