/* The compilation cache: the user's private folder of artifacts, each named by a hash of everything
 * that determines it. */
#ifndef FR_CACHE_CACHE_H
#define FR_CACHE_CACHE_H

#include "driver/request.h"

/* Loads the request's artifact, prebuilt or cached, compiling the graph first if there is none or
 * it is damaged. Where the cache cannot be written, the artifact is kept in memory. */
fr_status fr_load_or_compile(fr_arena *arena, const fr_request *request,
                             const fr_imported *imported, fr_model **model, fr_error *err);

/* The same for a known content key, but NULL in place of compiling. */
fr_model *fr_load_if_compiled(fr_arena *arena, const fr_request *request, const fr_digest *content);

#endif
