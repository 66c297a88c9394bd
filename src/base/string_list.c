#include "base/string_list.h"

#include <string.h>

void fr_add_distinct(fr_arena *arena, fr_strings *list, const char *string) {
    FR_EACH (known, *list)
        if (strcmp(*known, string) == 0) return;
    FR_PUSH(arena, *list, string);
}
