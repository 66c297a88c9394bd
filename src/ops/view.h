/* Views: primitives that compute nothing, since each element of the result is an element of the
 * operand. They take any type of a byte or more. Axes are never negative in src/ops: importers
 * resolve them. */
#ifndef FR_OPS_VIEW_H
#define FR_OPS_VIEW_H

#include "ops/table.h"

/* result[i, j, ...] = the operand's element number offset + i * strides[0] + j * strides[1] ... */
typedef struct fr_view {
    fr_shape shape, strides;
    fr_dim offset;
} fr_view; /* also the attributes of strided */

typedef struct fr_shape_attrs {
    fr_shape shape;
} fr_shape_attrs; /* reshape, broadcast */

typedef struct fr_transpose_attrs {
    fr_ints perm;
} fr_transpose_attrs;

typedef struct fr_slice_attrs {
    int axis;
    fr_dim start, count, step;
} fr_slice_attrs;

typedef struct fr_reinterpret_attrs {
    fr_dtype to;
    fr_shape shape;
} fr_reinterpret_attrs;

/* Expresses a node with the flag FR_VIEW as strides over its dense operand. Broadcasting a size
 * that may or may not be 1 gives a symbolic stride, which is 0 when the size is 1. */
fr_view fr_view_of(fr_algebra *algebra, const fr_node *n);

/* The operand of the transpose that gives x, with `*axis` renumbered for it; or else x. It spares
 * the copy where only that axis matters, and not the order of the others. */
fr_val fr_before_transpose(fr_val x, int *axis);

fr_val fr_reshape(fr_builder *b, fr_val x, fr_shape shape);
fr_val fr_transpose(fr_builder *b, fr_val x, fr_ints perm);
fr_val fr_broadcast(fr_builder *b, fr_val x, fr_shape shape); /* x must broadcast to `shape` */

/* Elements start, start + step, ... of one axis. The caller proves or requires that they exist. */
fr_val fr_slice(fr_builder *b, fr_val x, int axis, fr_dim start, fr_dim count, fr_dim step);

/* A general strided view, which may read an element more than once. The caller proves or requires
 * that all the elements exist. */
fr_val fr_strided(fr_builder *b, fr_val x, fr_view view);

/* Reinterprets the bytes of x as any type and shape of the same size. It is the only operator that
 * takes types narrower than a byte. It does not have the flag FR_VIEW. */
fr_val fr_reinterpret(fr_builder *b, fr_val x, fr_type type);

/* ---- Shorthands. */

fr_val fr_narrow(fr_builder *b, fr_val x, int axis, fr_dim start, fr_dim count); /* step 1 */
fr_val fr_pick(fr_builder *b, fr_val x, int axis, fr_dim index); /* drops the axis */
fr_val fr_flip(fr_builder *b, fr_val x, int axis);
fr_val fr_unsqueeze(fr_builder *b, fr_val x, fr_axes axes); /* axes of the result */
fr_val fr_squeeze(fr_builder *b, fr_val x, fr_axes axes);
fr_val fr_move_axis(fr_builder *b, fr_val x, int from, int to);
/* an empty range adds an axis of size 1 */
fr_val fr_merge_axes(fr_builder *b, fr_val x, int begin, int end);
fr_val fr_split_axis(fr_builder *b, fr_val x, int axis, fr_shape parts);
fr_val fr_with_rank(fr_builder *b, fr_val x, int rank); /* adds leading sizes of 1 */
fr_val fr_full(fr_builder *b, fr_dtype dtype, fr_shape shape, double value);

#endif
