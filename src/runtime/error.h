/* Whoever finds a fault writes the message; everyone else passes the status up. */
#ifndef FR_RUNTIME_ERROR_H
#define FR_RUNTIME_ERROR_H

#include "ferrule/types.h"

#define FR_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define FR_TRY(call)                                                                               \
    do {                                                                                           \
        fr_status fr_tried = (call);                                                               \
        if (fr_tried != FR_OK) return fr_tried;                                                    \
    } while (0)

/* Fills `err`, which may be NULL, and returns `status`. Control characters other than the newline
 * are replaced, because messages quote names from model files and end up on terminals. */
fr_status fr_fail(fr_error *err, fr_status status, const char *format, ...) FR_PRINTF(3);

/* Failures that both generated code and the reference evaluator can end in. */
fr_status fr_fail_cancelled(fr_error *err);
fr_status fr_fail_memory_limit(fr_error *err, int64_t needed, int64_t limit);

/* The line of a compiler's output that has its first error. Warnings can come first, and would fill
 * a message. */
const char *fr_first_error_in(const char *output);

#endif
