/* A kernel's text as a list of definitions, so that a function can be taken out with all it needs.
 *
 * This is no parser of C. It counts on the project's formatting, and on every name at file scope
 * being a macro or starting with `k_`. A definition that it misses is an error of the C compiler's,
 * and never a wrong result. */
#ifndef FR_CODEGEN_LOOPS_DEFINITIONS_H
#define FR_CODEGEN_LOOPS_DEFINITIONS_H

#include "base/string_list.h"

/* A directive, a declaration or a function. */
typedef struct fr_definition {
    const char *text;        /* whole lines, from the comments before it */
    const char *code;        /* where those comments end */
    fr_strings names, words; /* the identifiers that it defines, and all that it has */
} fr_definition;

typedef FR_LIST(fr_definition) fr_definitions;

fr_definitions fr_split_definitions(fr_arena *arena, const char *text);

/* For each of `all`, whether `name` needs it, perhaps through a macro of the prelude. */
bool *fr_needed_for(fr_arena *arena, const char *name, fr_definitions all, fr_definitions prelude);

#endif
