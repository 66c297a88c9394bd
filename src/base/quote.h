/* A model's text, which may hold any bytes, made safe for where it is written. */
#ifndef FR_BASE_QUOTE_H
#define FR_BASE_QUOTE_H

#include "base/text.h"

/* With a question mark for each byte that is not UTF-8. */
const char *fr_valid_text(fr_arena *arena, const char *text);

/* The same, and for each control character. */
const char *fr_printable(fr_arena *arena, const char *text);

/* Writes the valid text as a JSON string. */
void fr_put_json(fr_text *out, const char *text);

#endif
