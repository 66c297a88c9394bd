/* A value is a dense tensor. A binding shares it with its maker, so its references are counted. */
#ifndef FERRULE_ORT_VALUE_H
#define FERRULE_ORT_VALUE_H

#include <stdatomic.h>

#include "allocator.h"
#include "ferrule/runtime.h"

struct OrtValue {
    atomic_int references;
    fr_dtype dtype;
    void *data;
    size_t bytes;
    OrtAllocator *owner; /* frees the data; NULL if that is left to the client */
    OrtMemoryInfo memory;
    int rank;
    int64_t shape[];
};

/* A value of the array's type and shape, as yet without data. */
OrtStatus *ort_value_like(const fr_array *array, OrtValue **out);
OrtStatus *ort_value_allocate(OrtValue *value, OrtAllocator *allocator);

static inline fr_array ort_value_array(const OrtValue *value, const char *name) {
    return (fr_array){.name = name,
                      .dtype = value->dtype,
                      .rank = value->rank,
                      .shape = value->shape,
                      .data = value->data};
}

OrtValue *ort_value_retain(const OrtValue *value);
void ort_value_release(OrtValue *value);

#endif
