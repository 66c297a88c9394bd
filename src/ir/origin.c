#include "ir/origin.h"

#include <string.h>

#include "base/text.h"

const fr_origin *fr_origin_new(fr_arena *arena, const char *name, const char *op,
                               const char *label) {
    fr_origin origin = {fr_format(arena, "%s", name), fr_format(arena, "%s", op), label};
    return fr_copy(arena, &origin, sizeof origin);
}

const fr_origin *fr_origin_tagged(fr_arena *arena, const fr_origin *origin, int number) {
    fr_origin tagged = origin ? *origin : (fr_origin){"", ""};
    tagged.tag = fr_copy(arena, &(fr_tag){number, tagged.tag}, sizeof(fr_tag));
    return fr_copy(arena, &tagged, sizeof tagged);
}

const char *fr_origin_label(const fr_origin *origin, const char *otherwise) {
    return origin && origin->label ? origin->label : otherwise;
}

bool fr_origin_matches(const fr_origin *origin, const char *name) {
    size_t length = strlen(name);
    if (!origin || length == 0) return false;
    if (strcmp(origin->name, name) == 0) return true;
    return strncmp(origin->op, name, length) == 0 &&
           (origin->op[length] == '\0' || origin->op[length] == '.');
}
