/* Growable text in an arena. */
#ifndef FR_BASE_TEXT_H
#define FR_BASE_TEXT_H

#include <stdarg.h>

#include "base/arena.h"

/* Start one with fr_text_in. `data` is always terminated. */
typedef struct fr_text {
    fr_arena *arena;
    char *data;
    size_t length, capacity;
} fr_text;

fr_text fr_text_in(fr_arena *arena);
void fr_put_bytes(fr_text *text, const void *bytes, size_t length);
void fr_put(fr_text *text, const char *string);
void fr_printf(fr_text *text, const char *format, ...) FR_PRINTF(2);
void fr_vprintf(fr_text *text, const char *format, va_list args);

/* Writes a C string literal of printable ASCII, whatever `string` holds. */
void fr_put_literal(fr_text *text, const char *string);

char *fr_format(fr_arena *arena, const char *format, ...) FR_PRINTF(2);

#endif
