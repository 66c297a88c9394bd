#include "measure/compare.h"

#include <math.h>
#include <string.h>

#include "ir/tensor.h"

static bool same_type(const fr_array *a, const fr_array *b) {
    return a->dtype == b->dtype && a->rank == b->rank &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}

static bool is_identical(const fr_array *a, const fr_array *b) {
    size_t bytes = (size_t)fr_array_bytes(a);
    return same_type(a, b) && (bytes == 0 || memcmp(a->data, b->data, bytes) == 0);
}

double fr_relative_distance(const fr_array *got, const fr_array *expected) {
    fr_dtype dtype = got->dtype;
    if (is_identical(got, expected)) return 0;
    if (!same_type(got, expected) || fr_is_storage(dtype)) return INFINITY;
    long double difference = 0, norm = 0;
    int64_t count = fr_array_bytes(got) / (fr_dtype_bits(dtype) / 8);
    for (int64_t i = 0; i < count; i++) {
        long double x = fr_get_float(dtype, got->data, i),
                    y = fr_get_float(dtype, expected->data, i);
        if (isfinite(x) && isfinite(y)) {
            difference += (x - y) * (x - y);
            norm += y * y;
        } else if (x != y && !(isnan(x) && isnan(y))) {
            return INFINITY;
        }
    }
    return (double)sqrtl(norm > 0 ? difference / norm : difference);
}

double fr_relative_error(const fr_array *got, const fr_array *expected) {
    if (fr_is_float(got->dtype)) return fr_relative_distance(got, expected);
    return is_identical(got, expected) ? 0 : INFINITY;
}
