/* Fills in the message of a failed check, such as "sizes do not broadcast: {} and {}". This header
 * needs only the C library, because standalone C carries a copy. */
#ifndef FR_RUNTIME_MESSAGE_H
#define FR_RUNTIME_MESSAGE_H

#include <stdint.h>
#include <stdio.h>

/* Copies `message` to `text`, with the next of the `count` values in place of each "{}". What does
 * not fit in `size` bytes is cut off. */
static inline void fr_fill_message(char *text, size_t size, const char *message, int32_t count,
                                   const int64_t *values) {
    enum { LONGEST_NUMBER = 21 };
    size_t length = 0;
    for (int32_t next = 0; *message && length + LONGEST_NUMBER < size; message++) {
        if (next < count && message[0] == '{' && message[1] == '}') {
            length +=
                (size_t)snprintf(text + length, LONGEST_NUMBER, "%lld", (long long)values[next++]);
            message++;
        } else {
            text[length++] = *message;
        }
    }
    text[length] = '\0';
}

#endif
