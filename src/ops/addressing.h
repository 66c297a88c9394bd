/* Index arithmetic for views: which element of the underlying tensor a view reads. An index is a
 * symbolic expression for each axis, in terms of loop counters. */
#ifndef FR_OPS_ADDRESSING_H
#define FR_OPS_ADDRESSING_H

#include "ops/view.h"

/* start + the sum of index * strides */
fr_dim fr_flatten(fr_dim start, const fr_shape *index, const fr_shape *strides);

/* The index, in `shape`, of the element at the row-major position `flat`. */
fr_shape fr_unflatten(fr_dim flat, const fr_shape *shape);

/* When `part` is broadcast to `whole`, the index into `part` that element `index` comes from. */
fr_shape fr_unbroadcast(const fr_shape *index, fr_val whole, fr_val part);

/* For a node with the flag FR_VIEW, the index into its operand that element `index` comes from. */
fr_shape fr_index_through(const fr_node *view, const fr_shape *index);

/* For element `index` of a gather: the index into its indices; and, given what is `found` there,
 * the index into its data. */
fr_shape fr_index_in_indices(const fr_node *gather, const fr_shape *index);
fr_shape fr_index_in_data(const fr_node *gather, const fr_shape *index, fr_dim found);

/* How often counters occur in the text of an index; 0 for NULL. Each reshape between transposes
 * multiplies that, so a chain of views is followed only until it is past the limit. */
int64_t fr_index_weight(const fr_shape *index);

enum { FR_MAX_INDEX_WEIGHT = 200 };

/* An index that has a new loop counter for each axis, or 0 for an axis of size 1. */
fr_shape fr_counters(const fr_shape *shape);

/* Writes `flat` as an offset plus a stride for each counter. False if it is not affine in them. */
bool fr_as_strides(fr_dim flat, const fr_shape *counters, fr_view *view);

/* Whether the view's elements are consecutive, and in order. */
bool fr_view_is_dense(const fr_view *view);

/* A value, expressed as a strided view of the dense value `base`. */
typedef struct fr_located {
    fr_val base;
    fr_view view;
} fr_located;

/* Follows the chain of views behind `v` as far back as a single strided view can express. At worst
 * the base is `v` itself. The view's rank is at least 1. */
fr_located fr_locate(fr_val v);

/* The same, going no further back than `limit`. */
fr_located fr_locate_within(fr_val v, fr_val limit);

#endif
