/* One element of a caller's array, as text. */
#include <inttypes.h>
#include <stdio.h>

#include "ferrule/analyze.h"
#include "ir/tensor.h"

bool fr_element_text(const fr_array *array, int64_t index, char text[FR_ELEMENT_TEXT_SIZE]) {
    enum { SIZE = FR_ELEMENT_TEXT_SIZE };
    fr_dtype dtype = array->dtype;
    int64_t bytes = fr_array_bytes(array), width = fr_dtype_bits(dtype) / 8;
    if (!array->data || width == 0 || fr_is_storage(dtype) || index < 0 || index >= bytes / width)
        return false;
    if (fr_is_float(dtype))
        (void)snprintf(text, SIZE, "%g", fr_get_float(dtype, array->data, index));
    else if (fr_is_unsigned(dtype))
        (void)snprintf(text, SIZE, "%" PRIu64, (uint64_t)fr_get_int(dtype, array->data, index));
    else
        (void)snprintf(text, SIZE, "%" PRId64, fr_get_int(dtype, array->data, index));
    return true;
}
