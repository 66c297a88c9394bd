/* Divides a program into translation units that can be compiled side by side. */
#ifndef FR_TOOLCHAIN_UNITS_H
#define FR_TOOLCHAIN_UNITS_H

#include "codegen/program.h"

typedef struct fr_unit {
    const char *name; /* of its file, without ".c" */
    fr_text text;
    const char *level; /* the compiler's option for optimising it */
    /* If not NULL, where its object file is kept. Without any text, that exists already. */
    const char *object;
} fr_unit;

typedef FR_LIST(fr_unit) fr_units;

/* A small program is one unit: its kernels, and then the host program. */
fr_units fr_split_program(fr_arena *arena, const fr_program *program, int cores);

/* Another way to divide a program, for one who builds many that are alike. */
typedef struct fr_splitter {
    fr_units (*split)(void *context, fr_arena *arena, const fr_program *program);
    void *context;
} fr_splitter;

#endif
