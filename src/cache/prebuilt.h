/* Artifacts that were built elsewhere: those of the request, and those in FERRULE_PREBUILT_DIR. */
#ifndef FR_CACHE_PREBUILT_H
#define FR_CACHE_PREBUILT_H

#include "driver/request.h"

/* NULL if the variable is not set. */
const char *fr_prebuilt_folder(void);

/* The one for that content and those targets that makes most of this machine, or NULL if it can run
 * none. */
fr_model *fr_load_prebuilt(fr_arena *arena, const fr_request *request, const fr_digest *content);

#endif
