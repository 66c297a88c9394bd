/* Content hashes, which identify models and name cache entries. */
#ifndef FR_BASE_DIGEST_H
#define FR_BASE_DIGEST_H

#include <stddef.h>

enum { FR_DIGEST_LENGTH = 32 };

/* XXH3's 128 bits, in hexadecimal. */
typedef struct fr_digest {
    char text[FR_DIGEST_LENGTH + 1];
} fr_digest;

fr_digest fr_digest_of(const void *bytes, size_t size) __attribute__((nonnull));

#endif
