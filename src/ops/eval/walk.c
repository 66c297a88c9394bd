#include "ops/eval/walk.h"

#include <string.h>

#include "base/integer.h"

/* The product wraps on overflow, because the other sizes of an empty tensor may be arbitrarily
 * large. */
int64_t fr_ints_product(const fr_ints *values, int begin, int end) {
    uint64_t product = 1;
    for (int k = begin; k < end; k++) product *= (uint64_t)values->at[k];
    return (int64_t)product;
}

fr_ints fr_ints_permute(const fr_ints *values, fr_ints perm) {
    fr_ints result = {perm.count};
    for (int k = 0; k < perm.count; k++) result.at[k] = values->at[perm.at[k]];
    return result;
}

fr_ints fr_strides_of(const fr_ints *shape) {
    fr_ints strides = {shape->count};
    for (int k = 0; k < shape->count; k++)
        strides.at[k] = fr_ints_product(shape, k + 1, shape->count);
    return strides;
}

fr_walk fr_walk_strided(const fr_ints *shape, const fr_ints *strides, int64_t offset) {
    fr_walk walk = {.shape = {1, {1}}, .strides = {1, {1}}, .offset = offset};
    if (fr_ints_product(shape, 0, shape->count) == 0) {
        walk.shape.at[0] = 0;
        return walk;
    }
    int last = -1;
    for (int k = 0; k < shape->count; k++) {
        if (shape->at[k] == 1) continue;
        if (last >= 0 && walk.strides.at[last] == strides->at[k] * shape->at[k])
            walk.shape.at[last] *= shape->at[k];
        else
            walk.shape.at[++last] = shape->at[k];
        walk.strides.at[last] = strides->at[k];
        walk.shape.count = walk.strides.count = last + 1;
    }
    return walk;
}

fr_walk fr_walk_broadcast(const fr_ints *from, const fr_ints *to) {
    fr_ints dense = fr_strides_of(from), strides = {to->count};
    for (int k = 0; k < from->count; k++)
        strides.at[to->count - from->count + k] = from->at[k] == 1 ? 0 : dense.at[k];
    return fr_walk_strided(to, &strides, 0);
}

fr_walk fr_walk_axes_last(const fr_ints *shape, fr_axes inner) {
    fr_ints perm = {0}, dense = fr_strides_of(shape);
    for (fr_axes is_inner = 0; is_inner < 2; is_inner++)
        for (int k = 0; k < shape->count; k++)
            if ((inner >> k & 1) == is_inner) perm.at[perm.count++] = k;
    fr_ints sizes = fr_ints_permute(shape, perm), strides = fr_ints_permute(&dense, perm);
    return fr_walk_strided(&sizes, &strides, 0);
}

fr_span fr_walk_next(fr_walk *walk, int64_t max_count) {
    int64_t *index = walk->index.at;
    const int64_t *shape = walk->shape.at, *strides = walk->strides.at;
    int k = walk->shape.count - 1;
    fr_span span = {walk->offset, strides[k], fr_min_int(max_count, shape[k] - index[k])};
    index[k] += span.count;
    walk->offset += span.count * span.stride;
    for (; k > 0 && index[k] == shape[k]; k--) {
        walk->offset += strides[k - 1] - shape[k] * strides[k];
        index[k] = 0;
        index[k - 1]++;
    }
    return span;
}

/* ---- Copying. It is cache-oblivious: the longest axis is halved until a piece fits in the cache
 * in any order of access, so it suits every permutation. Steps count bytes, and a unit is a run of
 * contiguous bytes. */

enum { PIECE_UNITS = 1024 };

typedef struct copy {
    int rank;
    size_t unit;
    int64_t count[FR_MAX_RANK], from_step[FR_MAX_RANK], to_step[FR_MAX_RANK];
} copy;

static inline __attribute__((always_inline)) void
copy_units(const copy *c, int axis, const char *from, char *to, size_t unit) {
    int64_t count = c->count[axis], from_step = c->from_step[axis], to_step = c->to_step[axis];
    for (int64_t i = 0; i < count; i++) memcpy(to + i * to_step, from + i * from_step, unit);
}

/* Loops over the axes from `axis` on, with `inner` innermost. */
static void copy_piece(const copy *c, int axis, int inner, const char *from, char *to) {
    if (axis == inner) axis++;
    if (axis < c->rank) {
        for (int64_t i = 0; i < c->count[axis]; i++)
            copy_piece(c, axis + 1, inner, from + i * c->from_step[axis],
                       to + i * c->to_step[axis]);
        return;
    }
    switch (c->unit) {
    case 1: copy_units(c, inner, from, to, 1); break;
    case 2: copy_units(c, inner, from, to, 2); break;
    case 4: copy_units(c, inner, from, to, 4); break;
    case 8: copy_units(c, inner, from, to, 8); break;
    default: copy_units(c, inner, from, to, c->unit);
    }
}

static void copy_halves(copy *c, int64_t units, const char *from, char *to) {
    int longest = 0;
    for (int k = 1; k < c->rank; k++)
        if (c->count[k] > c->count[longest]) longest = k;
    int64_t whole = c->count[longest], half = whole / 2;
    if (units <= PIECE_UNITS || half == 0) {
        /* The last axis is written sequentially, so it is the innermost loop unless it is short. */
        int last = c->rank - 1;
        copy_piece(c, 0, c->count[last] >= 8 ? last : longest, from, to);
        return;
    }
    c->count[longest] = half;
    copy_halves(c, units / whole * half, from, to);
    c->count[longest] = whole - half;
    copy_halves(c, units / whole * (whole - half), from + half * c->from_step[longest],
                to + half * c->to_step[longest]);
    c->count[longest] = whole;
}

void fr_walk_copy(const fr_walk *walk, const void *from, fr_tensor *to) {
    if (walk->shape.at[0] == 0) return;
    int64_t width = fr_width_of(to->dtype);
    fr_ints dense = fr_strides_of(&walk->shape);
    copy c = {walk->shape.count, (size_t)width};
    for (int k = 0; k < c.rank; k++) {
        c.count[k] = walk->shape.at[k];
        c.from_step[k] = walk->strides.at[k] * width;
        c.to_step[k] = dense.at[k] * width;
    }
    if (walk->strides.at[c.rank - 1] == 1) c.unit *= (size_t)c.count[--c.rank];
    const char *first = (const char *)from + walk->offset * width;
    if (c.rank == 0)
        memcpy(to->data, first, c.unit);
    else
        copy_halves(&c, fr_ints_product(&walk->shape, 0, c.rank), first, to->data);
}
