/* Iterating over and copying strided views, for the evaluator. Offsets and strides count
 * elements. */
#ifndef FR_OPS_EVAL_WALK_H
#define FR_OPS_EVAL_WALK_H

#include "ir/tensor.h"

/* Elements offset, offset + stride, ... */
typedef struct fr_span {
    int64_t offset, stride, count;
} fr_span;

/* A position in a walk in row-major order. It has at least one axis. */
typedef struct fr_walk {
    fr_ints shape, strides, index;
    int64_t offset;
} fr_walk;

int64_t fr_ints_product(const fr_ints *values, int begin, int end);
fr_ints fr_ints_permute(const fr_ints *values, fr_ints perm);

/* The strides of a dense row-major tensor. */
fr_ints fr_strides_of(const fr_ints *shape);

/* A walk over a strided view. Axes that are contiguous in memory are merged, so that spans are as
 * long as possible. */
fr_walk fr_walk_strided(const fr_ints *shape, const fr_ints *strides, int64_t offset);

/* A walk over a dense tensor of shape `from`, broadcast to `to`. */
fr_walk fr_walk_broadcast(const fr_ints *from, const fr_ints *to);

/* A walk over a dense tensor, with the axes of `inner` moved to the end. */
fr_walk fr_walk_axes_last(const fr_ints *shape, fr_axes inner);

/* Advances the walk by one span of 1 to `max_count` elements, and returns it. The walk must not be
 * empty. */
fr_span fr_walk_next(fr_walk *walk, int64_t max_count);

/* Copies all the elements that a walk visits in `from` into `to`. The walk must be at its start. */
void fr_walk_copy(const fr_walk *walk, const void *from, fr_tensor *to);

/* The bytes in one element of a type of a byte or more. */
static inline int64_t fr_width_of(fr_dtype dtype) { return fr_dtype_bits(dtype) / 8; }

#endif
