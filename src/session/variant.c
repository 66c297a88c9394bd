#include "session/variant.h"

#include <string.h>

#include "artifact/manifest_writer.h"
#include "cache/cache.h"
#include "runtime/inputs.h"
#include "session/reference.h"

typedef struct fixed_size {
    int slot, axis;
    int64_t size;
} fixed_size;

typedef struct assumptions {
    fr_arena *arena; /* theirs alone */
    fr_array *pins;  /* by slot; without a name where nothing is assumed */
    /* What follows from sizes that share a name: they are equal, and a pin on one fixes them all.
     */
    fr_ties ties; /* between slots */
    FR_LIST(fixed_size) sizes;
} assumptions;

/* ---- Whether inputs meet them. */

static bool meets_pin(const fr_array *array, const fr_array *pin, const fr_port_info *port) {
    if (port->rank != 0 && array->rank != pin->rank) return false; /* a scalar may come as [1] */
    for (int axis = 0; axis < pin->rank; axis++)
        if (pin->shape[axis] >= 0 && pin->shape[axis] != array->shape[axis]) return false;
    size_t bytes = pin->data ? (size_t)fr_array_bytes(pin) : 0;
    return bytes == 0 || memcmp(pin->data, array->data, bytes) == 0;
}

static bool meets_sizes(const fr_array *const *fed, const assumptions *a) {
    FR_EACH (fixed, a->sizes)
        if (fed[fixed->slot]->shape[fixed->axis] != fixed->size) return false;
    FR_EACH (tie, a->ties)
        if (fed[tie->input[0]]->shape[tie->axis[0]] != fed[tie->input[1]]->shape[tie->axis[1]])
            return false;
    return true;
}

bool fr_variant_fits(const fr_model *variant, const fr_model *dispatcher,
                     const fr_array *const *fed) {
    const assumptions *a = variant->state;
    int required = fr_model_port_count(dispatcher, FR_PORT_INPUT),
        slots = fr_slot_count(dispatcher);
    for (int slot = 0; slot < slots; slot++) {
        const fr_array *pin = a->pins[slot].name ? &a->pins[slot] : NULL;
        if (slot >= required && !pin != !fed[slot]) return false;
        if (pin && !meets_pin(fed[slot], pin, fr_slot_port(dispatcher, slot))) return false;
    }
    return meets_sizes(fed, a);
}

/* ---- Making one. */

static assumptions *new_assumptions(fr_arena *parent, const fr_model *dispatcher) {
    fr_arena *arena = fr_arena_child(parent);
    assumptions *a = FR_NEW(arena, assumptions, 1);
    *a = (assumptions){arena, FR_NEW(arena, fr_array, dispatcher ? fr_slot_count(dispatcher) : 0)};
    return a;
}

static void free_assumptions(void *state) { fr_arena_release(((assumptions *)state)->arena); }

static void assume_sizes(assumptions *a, const fr_model *dispatcher, const fr_graph *g) {
    a->ties = fr_find_ties(a->arena, g);
    FR_EACH (tie, a->ties)
        for (int side = 0; side < 2; side++)
            tie->input[side] = fr_find_slot(dispatcher, g->inputs.at[tie->input[side]].name);
    a->sizes.count = 0;
    FR_EACH (input, g->inputs) {
        int slot = fr_find_slot(dispatcher, input->name);
        const fr_port_info *port = fr_slot_port(dispatcher, slot);
        for (int axis = 0; axis < port->rank; axis++) {
            fr_dim size = input->declared.shape.at[axis];
            if (port->shape[axis] < 0 && fr_dim_is_const(size))
                FR_PUSH(a->arena, a->sizes, (fixed_size){slot, axis, fr_dim_value(size)});
        }
    }
}

static fr_status realise(fr_arena *arena, assumptions *a, const fr_source *source,
                         const fr_imported *imported, fr_model **variant, fr_error *err) {
    if (fr_wants_reference(&source->request.options))
        FR_TRY(fr_reference_model(arena, a->arena, source, variant, err));
    else
        FR_TRY(fr_load_or_compile(arena, &source->request, imported, variant, err));
    fr_arena_detach(a->arena);
    (*variant)->state = a;
    (*variant)->free_state = free_assumptions;
    return FR_OK;
}

fr_status fr_first_variant(fr_arena *arena, const fr_model *dispatcher, const fr_source *source,
                           const fr_imported *imported, fr_model **variant, fr_error *err) {
    assumptions *a = new_assumptions(arena, dispatcher);
    if (dispatcher) assume_sizes(a, dispatcher, imported->graph);
    return realise(arena, a, source, imported, variant, err);
}

/* Returns whether that is more than was assumed. */
static bool assume(assumptions *a, const fr_model *dispatcher, const fr_array *const *fed, int slot,
                   fr_need_kind kind) {
    const fr_port_info *port = fr_slot_port(dispatcher, slot);
    fr_array *old = &a->pins[slot], pin = *fed[slot];
    if (old->data || (old->name && kind == FR_NEEDS_RANK)) return false;
    pin.name = port->name;
    if (port->rank == 0) pin.rank = 0;
    pin.data = kind != FR_NEEDS_VALUE ? NULL : pin.data ? pin.data : "";
    pin = fr_copy_array(a->arena, &pin);
    int64_t *shape = (int64_t *)pin.shape;
    bool news = !old->name || pin.data;
    for (int axis = 0; axis < pin.rank; axis++) {
        if (kind == FR_NEEDS_RANK) shape[axis] = port->rank < 0 ? -1 : port->shape[axis];
        news = news || shape[axis] != old->shape[axis];
    }
    *old = pin;
    return news;
}

static bool meet_needs(assumptions *a, const fr_model *dispatcher, const fr_array *const *fed,
                       const fr_import *report) {
    bool news = false;
    FR_EACH (need, report->needs) {
        int slot = fr_find_slot(dispatcher, need->name);
        if (slot >= 0 && fed[slot]) news |= assume(a, dispatcher, fed, slot, need->kind);
    }
    return news;
}

/* The assumptions take the place of the user's pins on the same inputs, which they imply. */
static void set_pins(fr_arena *arena, fr_options *options, const fr_options *users,
                     const assumptions *a, int slots) {
    fr_array *pins = FR_NEW(arena, fr_array, slots + users->pin_count);
    options->pins = pins;
    options->pin_count = 0;
    for (int slot = 0; slot < slots; slot++)
        if (a->pins[slot].name) pins[options->pin_count++] = a->pins[slot];
    for (int i = 0; i < users->pin_count; i++)
        if (!fr_find_pin(options, users->pins[i].name)) pins[options->pin_count++] = users->pins[i];
}

fr_status fr_variant_for(fr_arena *arena, const fr_model *dispatcher, const fr_source *source,
                         const fr_array *const *fed, fr_model **variant, fr_error *err) {
    fr_source special = *source;
    fr_request *request = &special.request;
    FR_TRY(fr_source_read(arena, source, request, err));
    assumptions *a = new_assumptions(arena, dispatcher);
    int slots = fr_slot_count(dispatcher);
    for (int slot = fr_model_port_count(dispatcher, FR_PORT_INPUT); slot < slots; slot++)
        if (fed[slot]) assume(a, dispatcher, fed, slot, FR_NEEDS_RANK);

    /* Each turn assumes more about some input, or gives up the ties, so this ends. */
    for (;;) {
        set_pins(arena, &request->options, &source->request.options, a, slots);
        fr_arena *attempt = fr_arena_child(arena);
        fr_imported imported;
        fr_status status = fr_import_model(attempt, request, &imported, err);
        if (status == FR_OK) {
            assume_sizes(a, dispatcher, imported.graph);
            if (meets_sizes(fed, a)) return realise(attempt, a, &special, &imported, variant, err);
            if (request->distinct_sizes)
                return fr_fail(err, FR_E_INTERNAL, "the importer fixed a size that is open");
            request->distinct_sizes = true;
        } else if (status != FR_E_SPECIALIZE || !meet_needs(a, dispatcher, fed, &imported.report)) {
            return status;
        }
        fr_arena_release(attempt);
    }
}
