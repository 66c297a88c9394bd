/* A model's text, which may hold any bytes, made safe for where it is written. */
#ifndef FR_BASE_QUOTE_H
#define FR_BASE_QUOTE_H

#include "base/text.h"

/* A copy of the text with a question mark for each byte that is not valid UTF-8. */
const char *fr_valid_text(fr_arena *arena, const char *text);

/* As fr_valid_text, and replaces control characters too. */
const char *fr_printable(fr_arena *arena, const char *text);

/* Writes the valid text as a JSON string. */
void fr_put_json(fr_text *out, const char *text);

#endif
