/* Makes up the inputs of a model that its caller has not given. */
#include <string.h>

#include "base/options.h"
#include "ir/random_data.h"
#include "measure/result.h"
#include "runtime/inputs.h"

typedef struct call {
    const fr_model *model;
    fr_arrays given, shapes;
    const fr_invented_inputs **inputs;
} call;

static const fr_array *find_array(fr_arrays arrays, const char *name) {
    FR_EACH (array, arrays)
        if (strcmp(array->name, name) == 0) return array;
    return NULL;
}

/* The value that one of the arrays has for the size of that name, or -1. */
static int64_t size_named(const fr_model *model, fr_arrays arrays, const char *name) {
    FR_EACH (array, arrays) {
        int slot = fr_find_slot(model, array->name);
        const fr_port_info *port = slot >= 0 ? fr_slot_port(model, slot) : NULL;
        for (int axis = 0; *name && port && port->rank == array->rank && axis < port->rank; axis++)
            if (strcmp(port->size_names[axis], name) == 0) return array->shape[axis];
    }
    return -1;
}

/* The name, type and shape of the array for `port`. `known` holds the inputs so far. */
static fr_array describe_input(fr_arena *arena, const call *c, fr_arrays known,
                               const fr_port_info *port) {
    const fr_array *wanted = find_array(c->shapes, port->name);
    int rank = wanted ? wanted->rank : port->rank;
    int64_t *shape = FR_NEW(arena, int64_t, rank);
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = wanted ? wanted->shape[axis] : -1;
        if (size < 0 && axis < port->rank) size = port->shape[axis];
        if (size < 0 && axis < port->rank)
            size = size_named(c->model, known, port->size_names[axis]);
        shape[axis] = size < 0 ? 1 : size;
    }
    return (fr_array){fr_format(arena, "%s", port->name), port->dtype, rank, shape};
}

/* Appends to `known`, which starts as the given inputs. */
static fr_status add_missing(fr_arena *arena, const call *c, fr_arrays *known, fr_error *err) {
    if (known->count == 1 && fr_takes_any_name(c->model, known->at[0].name)) return FR_OK;
    unsigned short random_state[3] = {1, 2, 3};
    const fr_port_info *port;
    for (int i = 0; (port = fr_model_port(c->model, FR_PORT_INPUT, i)); i++) {
        if (find_array(*known, port->name)) continue;
        if (port->rank < 0)
            return fr_fail(err, FR_E_INPUT, "input \"%s\" has no declared shape: give its --shape",
                           port->name);
        fr_array array = describe_input(arena, c, *known, port);
        if (fr_array_bytes(&array) < 0)
            return fr_fail(err, FR_E_LIMIT, "input \"%s\" is too large", port->name);
        fr_invent_data(arena, &array, fr_data_range_for(array.dtype, FR_ONES), random_state);
        FR_PUSH(arena, *known, array);
    }
    return FR_OK;
}

static fr_status invent(fr_arena *arena, void *context, fr_error *err) {
    const call *c = context;
    fr_arena *result_arena;
    fr_invented_inputs *inputs = fr_analysis_new(arena, sizeof *inputs, &result_arena);
    fr_arrays known = {0};
    FR_EACH (array, c->given) FR_PUSH(result_arena, known, *array);
    FR_TRY(add_missing(result_arena, c, &known, err));
    inputs->count = known.count - c->given.count;
    if (inputs->count > 0) inputs->at = known.at + c->given.count;
    *c->inputs = fr_analysis_detach(inputs);
    return FR_OK;
}

static bool are_named_and_shaped(fr_arrays arrays) {
    if (arrays.count < 0 || (arrays.count > 0 && !arrays.at)) return false;
    FR_EACH (array, arrays)
        if (!array->name || array->rank < 0 || (array->rank > 0 && !array->shape)) return false;
    return true;
}

fr_status fr_invent_inputs(const fr_model *model, const fr_array *given, int given_count,
                           const fr_array *shapes, int shape_count,
                           const fr_invented_inputs **inputs, fr_error *err) {
    if (!model || !inputs) return fr_fail(err, FR_E_ARGUMENT, "the model or the result is NULL");
    *inputs = NULL;
    call c = {model, {(fr_array *)given, given_count}, {(fr_array *)shapes, shape_count}, inputs};
    if (!are_named_and_shaped(c.given) || !are_named_and_shaped(c.shapes))
        return fr_fail(err, FR_E_ARGUMENT, "each array in a list needs a name and a shape");
    return fr_with_arena(invent, &c, err);
}
