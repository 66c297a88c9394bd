/* Following an index back through views. An index is a size for each axis, written over counters.
 */
#ifndef FR_OPS_ADDRESSING_H
#define FR_OPS_ADDRESSING_H

#include "ops/view.h"

/* start + the sum of index * strides */
fr_dim fr_flatten(fr_dim start, const fr_shape *index, const fr_shape *strides);

/* The index of element number `flat`. */
fr_shape fr_unflatten(fr_dim flat, const fr_shape *shape);

/* The index into `part` that broadcasting it to `whole` reads. */
fr_shape fr_unbroadcast(const fr_shape *index, fr_val whole, fr_val part);

/* The index into the operand that a node with the flag FR_VIEW reads. */
fr_shape fr_index_through(const fr_node *view, const fr_shape *index);

/* A new counter for each axis, and 0 for one of size 1. */
fr_shape fr_counters(const fr_shape *shape);

/* Writes `flat` as an offset and a stride for each of the counters, if it can be. */
bool fr_as_strides(fr_dim flat, const fr_shape *counters, fr_view *view);

/* Whether the view's elements are consecutive, and in order. */
bool fr_view_is_dense(const fr_view *view);

/* A value as strides over another that is dense. */
typedef struct fr_located {
    fr_val base;
    fr_view view;
} fr_located;

/* Over the furthest value behind its views for which that can be done; at worst, itself. Its rank
 * is at least 1. */
fr_located fr_locate(fr_val v);

/* The same, going no further back than `limit`. */
fr_located fr_locate_within(fr_val v, fr_val limit);

#endif
