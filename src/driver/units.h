/* Divides a program into translation units that can be compiled side by side. */
#ifndef FR_DRIVER_UNITS_H
#define FR_DRIVER_UNITS_H

#include "codegen/program.h"

typedef struct fr_unit {
    const char *name; /* of its file, without ".c" */
    fr_text text;
    const char *level; /* the compiler's option for optimising it */
} fr_unit;

typedef FR_LIST(fr_unit) fr_units;

/* A small program is one unit: its kernels, and then the host program. */
fr_units fr_split_program(fr_arena *arena, const fr_program *program, int cores);

#endif
