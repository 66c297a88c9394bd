#include "base/digest.h"

#include <inttypes.h>
#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

fr_digest fr_digest_of(const void *bytes, size_t size) {
    XXH128_hash_t hash = XXH3_128bits(bytes, size);
    fr_digest digest;
    (void)snprintf(digest.text, sizeof digest.text, "%016" PRIx64 "%016" PRIx64, hash.high64,
                   hash.low64);
    return digest;
}
