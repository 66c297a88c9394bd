/* A function of the host program while it is printed. Each starts alike: it reads the inputs'
 * sizes, tests the graph's checks, and asks for the workspace. */
#ifndef FR_CODEGEN_HOST_FUNCTION_H
#define FR_CODEGEN_HOST_FUNCTION_H

#include "codegen/schedule/schedule.h"

/* A size that a constant of the function holds (host/sizes.h). */
typedef struct fr_named_size {
    fr_dim size;
    const char *name; /* NULL once it is out of scope, or out of date */
    int depth;
} fr_named_size;

typedef struct fr_host_function {
    const fr_schedule *schedule;
    fr_arena *arena; /* for what is needed only until the function ends */
    fr_text body;
    int depth;

    fr_map size_names; /* by a size's id */
    int size_count;
    fr_text entry_sizes;                 /* statements for the start of the function */
    FR_LIST(fr_named_size *) late_sizes; /* those of the open blocks */
} fr_host_function;

/* Prints that start. Then slot n lies at `workspace + slotn` or `device_workspace + device_slotn`.
 */
fr_host_function fr_begin_function(fr_arena *arena, const fr_schedule *schedule);

/* Returns the whole text, in `arena`. */
const char *fr_end_function(fr_arena *arena, fr_host_function *f, const char *name);

/* Prints an indented line. A leading } lowers the depth, and a trailing { raises it. */
void fr_host_line(fr_host_function *f, const char *format, ...) FR_PRINTF(2);

const char *fr_host_indices(fr_host_function *f, fr_dims sizes);   /* an array of fr_index */
const char *fr_host_string(fr_host_function *f, const char *text); /* a literal, or "NULL" */
const char *fr_host_parts(fr_host_function *f, int kernel); /* one more buffer, if it has parts */
void fr_host_check(fr_host_function *f, const fr_check_step *check);

/* How the text speaks of the host's memory, or of the device's. */
typedef struct fr_memory_words {
    const char *prefix, *address_type, *allocator, *null;
} fr_memory_words;

fr_memory_words fr_memory_words_for(bool on_device);

#endif
