/* The target `reference`: a model that the reference evaluator runs, as imported. */
#ifndef FR_SESSION_REFERENCE_H
#define FR_SESSION_REFERENCE_H

#include "session/source.h"

bool fr_wants_reference(const fr_options *options);

/* Imports the source into `kept`, which must last as long as the model. */
fr_status fr_reference_model(fr_arena *arena, fr_arena *kept, const fr_source *source,
                             fr_model **model, fr_error *err);

/* The source of a model from fr_reference_model, with the pins that it was imported with. */
const fr_source *fr_reference_source(const fr_model *model);

#endif
