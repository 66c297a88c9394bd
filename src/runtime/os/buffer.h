/* Memory that only grows, so that runs after the first allocate nothing. */
#ifndef FR_RUNTIME_OS_BUFFER_H
#define FR_RUNTIME_OS_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

/* Zeroed, it is empty. `data` is on a boundary of FR_ALIGNMENT. */
typedef struct fr_buffer {
    char *data;
    size_t capacity;
    size_t charged; /* against the context's limit, in this run */
} fr_buffer;

/* Makes room for `bytes`, of which the first `keep` survive a move. False if memory runs out. */
bool fr_buffer_grow(fr_buffer *buffer, size_t bytes, size_t keep);

static inline bool fr_buffer_reserve(fr_buffer *buffer, size_t bytes, size_t keep) {
    return (buffer->data && bytes <= buffer->capacity) || fr_buffer_grow(buffer, bytes, keep);
}

void fr_buffer_free(fr_buffer *buffer);

#endif
