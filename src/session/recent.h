/* A session's LRU cache of variants. Any number of threads may search it without a lock, while one
 * thread adds. So a run that finds its variant never waits, even in a forked child. */
#ifndef FR_SESSION_RECENT_H
#define FR_SESSION_RECENT_H

#include <stdatomic.h>

#include "session/variant.h"

/* Beyond this many, the least recently used variant is evicted. */
enum { FR_MAX_VARIANTS = 16 };

/* Zeroed, it is empty. */
typedef struct fr_recent {
    _Atomic(fr_model *) models[FR_MAX_VARIANTS];
    _Atomic int64_t used[FR_MAX_VARIANTS], clock;
    atomic_int readers;
    _Atomic(struct fr_dropped *) dropped; /* evicted, but a reader may still be using them */
} fr_recent;

/* A new reference to a variant that fits the query, or NULL. */
fr_model *fr_recent_find(fr_recent *recent, const fr_variant_query *query);

/* Fills `held` with a new reference to each variant, and with NULL for the empty slots. */
void fr_recent_retain_all(fr_recent *recent, fr_model *held[FR_MAX_VARIANTS]);

/* Adds and retains the variant, unless memory runs out. Only one thread may add at a time. */
void fr_recent_add(fr_recent *recent, const fr_model *variant);

void fr_recent_free(fr_recent *recent);

#endif
