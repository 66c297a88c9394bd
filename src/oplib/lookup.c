/* A binary search, unrolled into gathers that fuse into one loop. */
#include "oplib/lookup.h"

#include <math.h>
#include <stdlib.h>

#include "oplib/math.h"

typedef struct entry {
    int64_t key, position;
} entry;

static int compare_entries(const void *first, const void *second) {
    const entry *x = first, *y = second;
    if (x->key != y->key) return x->key < y->key ? -1 : 1;
    return (x->position > y->position) - (x->position < y->position);
}

/* Floats are compared by their bits as float64, once zeros and NaNs have one form each. */
enum { NAN_KEY = -1 };

static int64_t key_at(fr_val keys, int64_t i) {
    if (!fr_is_float(fr_dtype_of(keys))) return fr_get_int(fr_dtype_of(keys), keys->data, i);
    double value = fr_get_float(fr_dtype_of(keys), keys->data, i);
    return isnan(value) ? NAN_KEY : value == 0 ? 0 : fr_get_int(FR_I64, &value, 0);
}

static fr_val keys_of(fr_builder *b, fr_val x) {
    if (!fr_is_float(fr_dtype_of(x))) return fr_cast(b, x, FR_I64);
    fr_val bits = fr_bitcast(b, fr_cast(b, x, FR_F64), FR_I64);
    bits = fr_select_or(b, fr_not(b, fr_eq(b, x, fr_scalar_like(b, x, 0))), bits, 0);
    return fr_select_or(b, fr_not(b, fr_is_nan(b, x)), bits, NAN_KEY);
}

/* The position of the last of `sorted` that is at most x; or 0. */
static fr_val bisect(fr_builder *b, fr_val sorted, int64_t count, fr_val x) {
    fr_val at = fr_scalar_int(b, FR_I64, 0);
    for (; count > 1; count -= count / 2) {
        fr_val middle = fr_add(b, at, fr_scalar_int(b, FR_I64, count / 2));
        at = fr_select(b, fr_le(b, fr_gather(b, sorted, middle, 0), x), middle, at);
    }
    return at;
}

fr_val fr_find_among(fr_builder *b, fr_val x, fr_val keys, fr_find_rules rules) {
    if (!fr_expect_rank(b, keys, "the keys", 1) ||
        !fr_expect(b,
                   keys->kind == FR_LITERAL && fr_dtype_of(keys) == fr_dtype_of(x) &&
                       !fr_is_storage(fr_dtype_of(x)),
                   "the keys are not of the input's type"))
        return b->placeholder;
    int64_t count = fr_static_elements(&keys->type.shape), kept = 0;
    entry *entries = FR_NEW(b->arena, entry, count + 1);
    for (int64_t i = 0; i < count; i++) entries[i] = (entry){key_at(keys, i), i};
    qsort(entries, (size_t)count, sizeof *entries, compare_entries);
    int64_t *sorted = FR_NEW(b->arena, int64_t, count + 1),
            *positions = FR_NEW(b->arena, int64_t, count + 1);
    for (const entry *e = entries; e < entries + count; e++) {
        if (e->key == NAN_KEY && fr_is_float(fr_dtype_of(x)) && !rules.finds_nan) continue;
        bool repeats = kept > 0 && sorted[kept - 1] == e->key;
        if (!repeats) sorted[kept++] = e->key;
        if (!repeats || rules.takes_last) positions[kept - 1] = e->position;
    }
    if (kept == 0) return fr_full(b, FR_I64, x->type.shape, (double)count);
    fr_type type = {FR_I64, FR_SHAPE(fr_int(b, kept))};
    fr_val table = fr_literal(b, type, sorted), wanted = keys_of(b, x);
    fr_val at = bisect(b, table, kept, wanted);
    return fr_select_or(b, fr_eq(b, fr_gather(b, table, at, 0), wanted),
                        fr_gather(b, fr_literal(b, type, positions), at, 0), (double)count);
}
