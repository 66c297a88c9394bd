#include "base/quote.h"

/* The length of the UTF-8 character that `c` starts with, or 0 if it is none. */
static int character_length(const unsigned char *c) {
    if (*c < 0x80) return 1;
    if (*c < 0xc2 || *c > 0xf4) return 0;
    int length = *c < 0xe0 ? 2 : *c < 0xf0 ? 3 : 4;
    for (int i = 1; i < length; i++)
        if ((c[i] & 0xc0) != 0x80) return 0;
    bool overlong = (*c == 0xe0 && c[1] < 0xa0) || (*c == 0xf0 && c[1] < 0x90);
    bool not_unicode = (*c == 0xed && c[1] >= 0xa0) || (*c == 0xf4 && c[1] >= 0x90);
    return overlong || not_unicode ? 0 : length;
}

static const char *cleaned(fr_arena *arena, const char *text, bool keep_controls) {
    fr_text out = fr_text_in(arena);
    for (const unsigned char *c = (const unsigned char *)text; *c;) {
        int length = character_length(c);
        bool control = *c < ' ' || *c == 0x7f || (*c == 0xc2 && c[1] < 0xa0);
        if (length > 0 && (keep_controls || !control))
            fr_put_bytes(&out, c, (size_t)length);
        else
            fr_put(&out, "?");
        c += length > 0 ? length : 1;
    }
    return out.data;
}

const char *fr_valid_text(fr_arena *arena, const char *text) { return cleaned(arena, text, true); }
const char *fr_printable(fr_arena *arena, const char *text) { return cleaned(arena, text, false); }

void fr_put_json(fr_text *out, const char *text) {
    fr_put(out, "\"");
    for (const unsigned char *c = (const unsigned char *)fr_valid_text(out->arena, text); *c; c++) {
        if (*c < ' ' || *c == 0x7f)
            fr_printf(out, "\\u%04x", *c);
        else if (*c == '"' || *c == '\\')
            fr_printf(out, "\\%c", *c);
        else
            fr_put_bytes(out, c, 1);
    }
    fr_put(out, "\"");
}
