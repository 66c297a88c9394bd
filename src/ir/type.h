/* The type of a value: an element type and a shape. Tensors are dense and row-major. */
#ifndef FR_IR_TYPE_H
#define FR_IR_TYPE_H

#include "ir/dim.h"

enum { FR_MAX_RANK = 12 };

/* A size for each axis. */
typedef struct fr_shape {
    int rank;
    fr_dim at[FR_MAX_RANK];
} fr_shape;

/* An integer for each axis. */
typedef struct fr_ints {
    int count;
    int64_t at[FR_MAX_RANK];
} fr_ints;

/* A set of axes: bit k stands for axis k. */
typedef uint32_t fr_axes;

typedef struct fr_type {
    fr_dtype dtype;
    fr_shape shape;
} fr_type;

/* FR_SHAPE(rows, columns) and FR_INTS(0, 2, 1). A scalar's shape is (fr_shape){0}. */
#define FR_SHAPE(...) ((fr_shape){FR_COUNT(((fr_dim[]){__VA_ARGS__})), {__VA_ARGS__}})
#define FR_INTS(...) ((fr_ints){FR_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define FR_AXIS(axis) ((fr_axes)1 << (axis))

/* The 8-bit floats and all types narrower than a byte are storage types, which are converted before
 * any arithmetic. They count as neither float, signed nor unsigned. */
bool fr_is_float(fr_dtype dtype);    /* float16, bfloat16, float32, float64 */
bool fr_is_signed(fr_dtype dtype);   /* int8 to int64 */
bool fr_is_unsigned(fr_dtype dtype); /* uint8 to uint64 */
bool fr_is_integer(fr_dtype dtype);
bool fr_is_half(fr_dtype dtype); /* float16, bfloat16 */
bool fr_is_storage(fr_dtype dtype);

/* The product of the sizes from axis `begin` up to `end`. */
fr_dim fr_shape_product(fr_algebra *algebra, const fr_shape *shape, int begin, int end);
fr_dim fr_shape_elements(fr_algebra *algebra, const fr_shape *shape);
fr_dim fr_type_bytes(fr_algebra *algebra, const fr_type *type);

/* The strides of a dense row-major tensor, in elements. */
fr_shape fr_dense_strides(fr_algebra *algebra, const fr_shape *shape);

bool fr_shape_is_static(const fr_shape *shape);
bool fr_shape_equal(const fr_shape *a, const fr_shape *b); /* whether they are provably equal */
bool fr_type_equal(const fr_type *a, const fr_type *b);

/* The number of elements, saturating; or -1 if the shape is not static. */
int64_t fr_static_elements(const fr_shape *shape);

/* A permutation lists, for each axis of the result, the axis that it comes from. */
fr_ints fr_perm_identity(int rank);
fr_ints fr_perm_inverse(fr_ints perm);
fr_ints fr_perm_compose(fr_ints first, fr_ints second);
bool fr_perm_is_identity(fr_ints perm);
fr_shape fr_shape_permute(const fr_shape *shape, fr_ints perm);

/* For messages: "[batch, 3]" and "float32[batch, 3]". */
const char *fr_shape_str(fr_arena *arena, const fr_shape *shape);
const char *fr_type_str(fr_arena *arena, const fr_type *type);

#endif
