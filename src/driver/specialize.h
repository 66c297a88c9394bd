/* Imports a model whose structure depends on its inputs. An importer that meets such a dependence
 * fails with FR_E_SPECIALIZE and lists what it needs: an input's rank, shape or value. That much of
 * the actual input is then pinned, and the import is tried again.
 *
 *   y = ReduceSum(x, axes), run with x: f32[4, 8] and axes = [1]
 *   => `axes` is pinned to [1], and the sizes of `x` stay open
 *
 * Sessions and the tuner both come here, so the tuner times the kernels that a session will run. */
#ifndef FR_DRIVER_SPECIALIZE_H
#define FR_DRIVER_SPECIALIZE_H

#include "driver/request.h"

typedef struct fr_actual_input {
    const fr_port_info *port; /* as declared; only its name, rank and shape are read */
    const fr_array *array;    /* NULL if it is not given; without data if only its shape is known */
    fr_array *pin;            /* what has been pinned of it so far; without a name if nothing */
    bool keeps_rank;          /* a scalar that is given another rank is pinned to it */
} fr_actual_input;

typedef struct fr_specializer {
    fr_arena *arena;           /* for the contents of the pins */
    const fr_options *options; /* with the user's own pins */
    FR_LIST(fr_actual_input) inputs;
} fr_specializer;

/* Pins the rank, shape or value of an input that is given. Returns whether its pin has changed. */
bool fr_pin_input(fr_arena *arena, const fr_actual_input *input, fr_need_kind kind);

/* Imports the request's model, and leaves the pins that it took in the request's options. Fails
 * with FR_E_SPECIALIZE if the importer needs something that is not given. */
fr_status fr_import_specialized(fr_arena *arena, const fr_specializer *s, fr_request *request,
                                fr_imported *imported, fr_error *err);

#endif
