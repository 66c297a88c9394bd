#include "base/text.h"

#include <stdio.h>
#include <string.h>

static void reserve(fr_text *text, size_t extra) {
    if (extra < text->capacity - text->length) return;
    size_t capacity = 2 * text->capacity + extra + 1;
    char *data = fr_alloc_raw(text->arena, capacity, 1);
    memcpy(data, text->data, text->length + 1);
    text->data = data;
    text->capacity = capacity;
}

fr_text fr_text_in(fr_arena *arena) {
    enum { FIRST_CAPACITY = 32 };
    return (fr_text){arena, fr_alloc(arena, FIRST_CAPACITY, 1), 0, FIRST_CAPACITY};
}

void fr_put_bytes(fr_text *text, const void *bytes, size_t length) {
    if (length == 0) return;
    reserve(text, length);
    memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void fr_put(fr_text *text, const char *string) { fr_put_bytes(text, string, strlen(string)); }

void fr_vprintf(fr_text *text, const char *format, va_list args) {
    char line[256]; /* most texts fit, and are then formatted only once */
    va_list again;
    va_copy(again, args);
    int length = vsnprintf(line, sizeof line, format, again);
    va_end(again);
    if (length <= 0) return;
    if ((size_t)length < sizeof line) {
        fr_put_bytes(text, line, (size_t)length);
        return;
    }
    reserve(text, (size_t)length);
    text->length += (size_t)vsnprintf(text->data + text->length, (size_t)length + 1, format, args);
}

void fr_printf(fr_text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fr_vprintf(text, format, args);
    va_end(args);
}

void fr_put_literal(fr_text *text, const char *string) {
    fr_put(text, "\"");
    for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
        if (strchr("\"\\?", *c)) /* two question marks could start a trigraph */
            fr_printf(text, "\\%c", *c);
        else if (*c < ' ' || *c > '~')
            fr_printf(text, "\\%03o", *c);
        else
            fr_put_bytes(text, c, 1);
    }
    fr_put(text, "\"");
}

char *fr_format(fr_arena *arena, const char *format, ...) {
    fr_text text = fr_text_in(arena);
    va_list args;
    va_start(args, format);
    fr_vprintf(&text, format, args);
    va_end(args);
    return text.data;
}
