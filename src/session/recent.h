/* The variants that a session keeps. Any number of threads may look among them, without a lock,
 * while one adds. So a warm run never waits, and neither does the child of a fork. */
#ifndef FR_SESSION_RECENT_H
#define FR_SESSION_RECENT_H

#include <stdatomic.h>

#include "ferrule/runtime.h"

/* Beyond this many, the variant that was asked for longest ago is dropped. */
enum { FR_MAX_VARIANTS = 16 };

/* Zeroed, it is empty. */
typedef struct fr_recent {
    _Atomic(fr_model *) models[FR_MAX_VARIANTS];
    _Atomic int64_t used[FR_MAX_VARIANTS], clock;
    atomic_int lookers;
    _Atomic(struct fr_dropped *) dropped; /* not yet freed, because a looker may have seen them */
} fr_recent;

/* A new reference to a variant that fits those inputs (session/variant.h), or NULL. */
fr_model *fr_recent_find(fr_recent *recent, const fr_model *dispatcher, const fr_array *const *fed);

/* A new reference to each, and NULL in the other places. */
void fr_recent_hold(fr_recent *recent, fr_model *held[FR_MAX_VARIANTS]);

/* Retains the variant, unless memory runs out. For one thread at a time. */
void fr_recent_add(fr_recent *recent, const fr_model *variant);

void fr_recent_free(fr_recent *recent);

#endif
