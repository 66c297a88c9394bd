/* Tensors with data, and access to their elements. */
#ifndef FR_IR_TENSOR_H
#define FR_IR_TENSOR_H

#include "ir/type.h"

/* `data` need not be aligned. */
typedef struct fr_tensor {
    fr_dtype dtype;
    fr_ints shape;
    void *data;
} fr_tensor;

/* For reading such data in place. */
typedef float fr_loose_float __attribute__((aligned(1)));

/* A tensor of a type, over existing data or newly allocated. `symbols` is as for fr_dim_evaluate,
 * and may be NULL if the type is static. */
fr_tensor fr_tensor_over(const fr_type *type, const int64_t *symbols, const void *data);
fr_tensor fr_tensor_new(fr_arena *arena, const fr_type *type, const int64_t *symbols);
int64_t fr_tensor_elements(const fr_tensor *t);
size_t fr_tensor_bytes(const fr_tensor *t);

/* Read or write element `i`, converting as the cast operator does: floats round to nearest even; a
 * float becomes an integer by truncation, saturating, with NaN as 0; integers wrap; any non-zero is
 * true. A uint64 is passed as its bit pattern in an int64_t. Not for the storage types. */
double fr_get_float(fr_dtype dtype, const void *data, int64_t i);
int64_t fr_get_int(fr_dtype dtype, const void *data, int64_t i);
void fr_set_float(fr_dtype dtype, void *data, int64_t i, double value);
void fr_set_int(fr_dtype dtype, void *data, int64_t i, int64_t value);

#endif
