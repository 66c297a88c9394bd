/* The type and shape of a tensor, as a client asks for them. */
#ifndef FERRULE_ORT_SHAPE_H
#define FERRULE_ORT_SHAPE_H

#include "api.h"

struct OrtTensorTypeAndShapeInfo {
    ONNXTensorElementDataType type;
    bool has_rank;
    size_t rank;
    int64_t *sizes;
    char **names; /* NULL for a size without a name */
};

/* Every type is a tensor's. */
struct OrtTypeInfo {
    OrtTensorTypeAndShapeInfo tensor;
};

/* Copies the sizes and their names. The rank is -1 if it varies, and `names` may be NULL. */
OrtStatus *ort_type_info_new(fr_dtype dtype, int rank, const int64_t *sizes,
                             const char *const *names, OrtTypeInfo **out);

#endif
