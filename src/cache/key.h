/* Names for all that goes into an artifact. */
#ifndef FR_CACHE_KEY_H
#define FR_CACHE_KEY_H

#include "driver/request.h"

/* What the artifact computes: the model, its external data and the options, but no target. Exported
 * stores are looked up by it, so it must stay the same from one release to the next. */
fr_status fr_content_key(fr_arena *arena, const fr_request *request, const fr_import *report,
                         fr_digest *digest, fr_error *err);

/* That, and how it is built here: the targets, what is kept off a device, the tuning winners, the
 * compilers and this build of Ferrule. */
fr_status fr_cache_key(fr_arena *arena, const fr_request *request, const fr_digest *content,
                       fr_digest *digest, fr_error *err);

#endif
