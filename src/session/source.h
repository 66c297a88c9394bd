/* A request that lasts, so that its model can be imported again long after it was opened. */
#ifndef FR_SESSION_SOURCE_H
#define FR_SESSION_SOURCE_H

#include "driver/request.h"

/* A file of external data as it was. Comparing its content would mean reading it all once more. */
typedef struct fr_stamp {
    const char *path;
    int64_t size, modified;
} fr_stamp;

typedef struct fr_source {
    fr_request request; /* without the model's bytes, if they are behind `fd` */
    int fd;             /* or -1. It still reads the model after that is deleted or replaced */
    FR_LIST(fr_stamp) data;
} fr_source;

/* Notes the files that an import has read. */
void fr_source_stamp(fr_arena *arena, fr_source *source, const fr_import *report);

/* A copy that needs nothing outside `arena`. */
fr_status fr_source_copy(fr_arena *arena, const fr_source *source, fr_source *copy, fr_error *err);

/* The request with its bytes. Fails if the file, or its external data, has been written to since it
 * was opened. */
fr_status fr_source_read(fr_arena *arena, const fr_source *source, fr_request *request,
                         fr_error *err);

#endif
