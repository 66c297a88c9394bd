#include "runtime/error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

fr_status fr_fail(fr_error *err, fr_status status, const char *format, ...) {
    if (!err) return status;
    char message[sizeof err->message]; /* an argument may be the previous message */
    va_list args;
    va_start(args, format);
    int length = vsnprintf(message, sizeof message, format, args);
    va_end(args);
    if (length >= (int)sizeof message) memcpy(message + sizeof message - 4, "...", 4);
    for (char *c = message; *c; c++)
        if (((unsigned char)*c < ' ' && *c != '\n') || *c == 0x7f) *c = '?';
    memcpy(err->message, message, strlen(message) + 1);
    err->status = status;
    return status;
}

fr_status fr_fail_cancelled(fr_error *err) {
    return fr_fail(err, FR_E_CANCELLED, "the run was cancelled");
}

fr_status fr_fail_memory_limit(fr_error *err, int64_t needed, int64_t limit) {
    return fr_fail(err, FR_E_LIMIT,
                   "these inputs need at least %" PRId64
                   " bytes of memory, and the workspace limit is %" PRId64,
                   needed, limit);
}

const char *fr_first_error_in(const char *output) {
    const char *error = strstr(output, "error");
    if (!error) return output;
    while (error > output && error[-1] != '\n') error--;
    return error;
}
