#include "driver/standalone/placeholders.h"

#include <string.h>

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

fr_text *fr_placeholder(fr_map *placeholders, const char *key) {
    fr_text *text = fr_map_find(placeholders, key);
    if (text) return text;
    text = FR_NEW(placeholders->arena, fr_text, 1);
    *text = fr_text_in(placeholders->arena);
    fr_map_set(placeholders, key, text);
    return text;
}

const char *fr_fill_placeholders(const fr_map *placeholders, const char *template) {
    fr_text out = fr_text_in(placeholders->arena);
    for (const char *at; (at = strchr(template, '@'));) {
        size_t length = strspn(at + 1, LETTERS "_");
        bool is_placeholder = length > 0 && at[length + 1] == '@';
        const fr_text *text = is_placeholder ? fr_map_get(placeholders, at + 1, length) : NULL;
        fr_put_bytes(&out, template, (size_t)(at - template) + !is_placeholder);
        if (text) fr_put(&out, text->data);
        template = is_placeholder ? at + length + 2 : at + 1;
    }
    fr_put(&out, template);
    return out.data;
}

const char *fr_identifier(fr_arena *arena, const char *text) {
    enum { MAX_LENGTH = 64 };
    static const char kept[] = LETTERS "0123456789";
    fr_text out = fr_text_in(arena);
    for (const char *c = text; *c && out.length < MAX_LENGTH; c++) {
        if (!strchr(kept, *c)) continue;
        if (out.length > 0 && !strchr(kept, c[-1])) fr_put(&out, "_");
        fr_put_bytes(&out, c, 1);
    }
    return out.data;
}
