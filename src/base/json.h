/* Reading JSON. */
#ifndef FR_BASE_JSON_H
#define FR_BASE_JSON_H

#include <jansson.h>

#include "base/file.h"

/* As json_loadb, but the document is freed with the arena, and a lack of memory ends the call as it
 * does for any allocation in an arena. NULL therefore means that the text is not valid. */
const json_t *fr_json_load(fr_arena *arena, fr_bytes text, size_t flags, json_error_t *error);

#endif
