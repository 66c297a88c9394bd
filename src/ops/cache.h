/* A cache of keys or values, whose capacity is apart from its length. */
#ifndef FR_OPS_CACHE_H
#define FR_OPS_CACHE_H

#include "ops/table.h"

typedef struct fr_update_cache_attrs {
    fr_dim capacity; /* of the result */
    /* The rows after the new ones are zeros, and not the cache's. But a run that updates the cache
     * in place leaves them as they are. */
    bool clears_rest;
} fr_update_cache_attrs;

/* The first starts[i] rows of each head of cache[batch, heads, rows, width], followed by those of
 * fresh[batch, heads, count, width]. `starts` is int64[batch]. The caller proves or requires that
 * the kept rows exist, and that the new ones fit the capacity, which is at least the cache's. */
fr_val fr_update_cache(fr_builder *b, fr_val cache, fr_val fresh, fr_val starts,
                       fr_update_cache_attrs attrs);

/* Gathers from each head of x[batch, heads, rows, width] the rows that int64[batch, 1, n] names. */
fr_val fr_rows_of_each_head(fr_builder *b, fr_val x, fr_val rows);

#endif
