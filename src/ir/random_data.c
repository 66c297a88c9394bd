#include "ir/random_data.h"

#include <math.h>
#include <stdlib.h>

/* For a type of at most 8 bits. */
static fr_data_range full_range(fr_dtype dtype) {
    if (dtype == FR_I8) return (fr_data_range){INT8_MIN, INT8_MAX};
    return (fr_data_range){0, dtype == FR_BOOL ? 1 : UINT8_MAX};
}

fr_data_range fr_data_range_for(fr_dtype dtype, fr_integer_rule rule) {
    if (fr_is_float(dtype)) return (fr_data_range){-1, 1};
    if (rule == FR_SMALL_INTEGERS) {
        if (!fr_is_integer(dtype)) return full_range(dtype);
        return fr_is_signed(dtype) ? (fr_data_range){-4, 4} : (fr_data_range){0, 8};
    }
    if (rule == FR_BYTES_OR_ZEROS)
        return fr_dtype_bits(dtype) <= 8 ? full_range(dtype) : (fr_data_range){0, 0};
    if (rule == FR_BYTES_OR_ONES && (dtype == FR_I8 || dtype == FR_U8)) return full_range(dtype);
    return fr_is_storage(dtype) ? (fr_data_range){0, 0} : (fr_data_range){1, 1};
}

static void fill(fr_dtype dtype, void *data, int64_t bytes, fr_data_range range,
                 unsigned short state[3]) {
    if (fr_is_storage(dtype)) dtype = FR_U8;
    bool is_float = fr_is_float(dtype), varies = range.high > range.low;
    double width = range.high - range.low + !is_float;
    for (int64_t i = 0, count = bytes / (fr_dtype_bits(dtype) / 8); i < count; i++) {
        double value = range.low + (varies ? width * erand48(state) : 0);
        fr_set_float(dtype, data, i, is_float ? value : floor(value));
    }
}

void fr_fill_uniform(const fr_tensor *t, fr_data_range range, unsigned short state[3]) {
    fill(t->dtype, t->data, (int64_t)fr_tensor_bytes(t), range, state);
}

void fr_invent_data(fr_arena *arena, fr_array *array, fr_data_range range,
                    unsigned short state[3]) {
    int64_t bytes = fr_array_bytes(array);
    void *data = fr_alloc(arena, (size_t)bytes, 1);
    fill(array->dtype, data, bytes, range, state);
    array->data = data;
}
