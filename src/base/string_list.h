/* A list of strings in an arena. */
#ifndef FR_BASE_STRING_LIST_H
#define FR_BASE_STRING_LIST_H

#include "base/arena.h"

typedef FR_LIST(const char *) fr_strings;

/* Appends the string, without copying it, unless the list has an equal one. */
void fr_add_distinct(fr_arena *arena, fr_strings *list, const char *string);

#endif
