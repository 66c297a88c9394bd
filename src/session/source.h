/* A compile request kept with an open model, so that the model can be imported again later. */
#ifndef FR_SESSION_SOURCE_H
#define FR_SESSION_SOURCE_H

#include "driver/request.h"

/* The size and modification time of an external data file, to detect changes without reading it. */
typedef struct fr_stamp {
    const char *path;
    int64_t size, modified;
} fr_stamp;

typedef struct fr_source {
    fr_request request; /* without the model's bytes, if they are behind `fd` */
    int fd;             /* the model's file, readable even if deleted or replaced; or -1 */
    FR_LIST(fr_stamp) data;
} fr_source;

/* Records a stamp for each external data file that an import has read. */
void fr_source_stamp(fr_arena *arena, fr_source *source, const fr_import *report);

/* A copy that needs nothing outside `arena`. */
fr_status fr_source_copy(fr_arena *arena, const fr_source *source, fr_source *copy, fr_error *err);

/* Fills `request`, mapping the model's bytes again. Fails if the file, or its external data, has
 * been modified since it was opened. */
fr_status fr_source_read(fr_arena *arena, const fr_source *source, fr_request *request,
                         fr_error *err);

#endif
