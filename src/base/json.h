/* Reading JSON. */
#ifndef FR_BASE_JSON_H
#define FR_BASE_JSON_H

#include <jansson.h>

#include "base/file.h"

/* As json_loadb. The document lasts as long as the arena, and must not be changed. */
const json_t *fr_json_load(fr_arena *arena, fr_bytes text, size_t flags, json_error_t *error);

#endif
