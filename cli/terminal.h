/* Terminal handling: progress, Ctrl-C, and printing a model's text safely. */
#ifndef FR_CLI_TERMINAL_H
#define FR_CLI_TERMINAL_H

#include <jansson.h>

#include "base/text.h"
#include "ferrule/runtime.h"

/* Installs handlers so that a signal during a compile cancels it, leaving no file or compiler
 * process behind. At any other time, or if it is repeated, the signal kills the process at once. */
void catch_interrupts(void);
void die_if_interrupted(void);

/* An fr_progress_fn. It writes only if standard error is a terminal. */
bool show_progress(void *user, const char *stage, int64_t done, int64_t total);

/* Prints to standard error, with each line of the message made printable. */
void show_message(const char *label, const char *message);
void show_warning(void *user, const char *message);

/* A copy of the text with control characters, and bytes that are not UTF-8, replaced. */
const char *printable(fr_arena *arena, const char *text);

/* "float32[batch, 3]". `size_names` may be NULL. */
const char *type_text(fr_arena *arena, fr_dtype dtype, int rank, const int64_t *shape,
                      const char *const *size_names);
const char *array_type_text(fr_arena *arena, const fr_array *array);

/* "1.5 MB" */
const char *bytes_text(fr_arena *arena, int64_t bytes);

/* ---- JSON. A NULL anywhere means that memory ran out. */

json_t *text_json(fr_arena *arena, const char *text);
json_t *port_json(fr_arena *arena, const fr_port_info *port);
json_t *step_json(fr_arena *arena, const fr_step_info *step);

/* Prints the value and frees it. */
fr_status print_json(json_t *value, fr_error *err);

#endif
