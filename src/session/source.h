/* A compile request kept with an open model, so that the model can be imported again later. */
#ifndef FR_SESSION_SOURCE_H
#define FR_SESSION_SOURCE_H

#include "driver/request.h"

typedef struct fr_source {
    fr_request request; /* with a file set. In a copy, it may lack the model's bytes */
} fr_source;

/* A copy that needs nothing outside `arena`. Only for the reference evaluator, which reads weights
 * in place, does it keep large files in memory. */
fr_status fr_source_copy(fr_arena *arena, const fr_source *source, fr_source *copy, fr_error *err);

/* Fills `request` with the model as it was opened. If the file has changed since then, and was not
 * kept, this fails; if its external data has, importing the request does. */
fr_status fr_source_read(fr_arena *arena, const fr_source *source, fr_request *request,
                         fr_error *err);

#endif
