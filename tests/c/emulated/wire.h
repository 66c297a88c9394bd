/* An array in a stream: this header, and then its bytes. */
#ifndef FR_TESTS_WIRE_H
#define FR_TESTS_WIRE_H

#include <stdio.h>

#include "ferrule/runtime.h"

typedef struct wire_header {
    fr_dtype dtype;
    int32_t rank;
    int64_t bytes, shape[12];
} wire_header;

static inline void write_array(FILE *out, const fr_array *array) {
    wire_header header = {array->dtype, array->rank, fr_array_bytes(array)};
    for (int axis = 0; axis < array->rank; axis++) header.shape[axis] = array->shape[axis];
    fwrite(&header, sizeof header, 1, out);
    fwrite(array->data, 1, (size_t)header.bytes, out);
}

#endif
