#include "npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_SIZE = 6, MAX_RANK = 64, DATA_ALIGNMENT = 64 };

static const struct {
    char kind;
    fr_dtype dtype;
} kinds[] = {{'f', FR_F16}, {'f', FR_F32}, {'f', FR_F64}, {'b', FR_BOOL},
             {'i', FR_I8},  {'i', FR_I16}, {'i', FR_I32}, {'i', FR_I64},
             {'u', FR_U8},  {'u', FR_U16}, {'u', FR_U32}, {'u', FR_U64}};

/* NumPy's kind character for a type; 'V' (raw bytes) for a type that NumPy lacks. */
static char kind_of(fr_dtype dtype) {
    for (int i = 0; i < FR_COUNT(kinds); i++)
        if (kinds[i].dtype == dtype) return kinds[i].kind;
    return 'V';
}

/* The bytes of an element in a .npy file, where types narrower than a byte are not packed. */
static int width_of(fr_dtype dtype) { return (fr_dtype_bits(dtype) + 7) / 8; }

static int64_t count_of(const fr_array *array) {
    return fr_array_bytes(&(fr_array){.dtype = FR_U8, .rank = array->rank, .shape = array->shape});
}

/* ---- The header: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */

/* What follows the key and its colon, or "". */
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    if (!at) return "";
    at += strlen(key);
    return at + strspn(at, "'\": ");
}

static fr_dtype parse_dtype(const char *descr, fr_dtype expected) {
    if (!*descr || !strchr("<>|=", *descr) || !descr[1]) return FR_NO_DTYPE;
    long width = strtol(descr + 2, NULL, 10);
    for (int i = 0; i < FR_COUNT(kinds); i++)
        if (kinds[i].kind == descr[1] && width_of(kinds[i].dtype) == width) return kinds[i].dtype;
    bool raw = strchr("Vf", descr[1]) && kind_of(expected) == 'V' && width_of(expected) == width;
    return raw ? expected : FR_NO_DTYPE;
}

static bool parse_shape(fr_arena *arena, const char *at, fr_array *array) {
    int64_t *shape = FR_NEW(arena, int64_t, MAX_RANK);
    array->shape = shape;
    array->rank = 0;
    if (*at++ != '(') return false;
    for (char *end; *(at += strspn(at, ", L")) != ')'; at = end) {
        if (!isdigit((unsigned char)*at) || array->rank == MAX_RANK) return false;
        shape[array->rank++] = strtoll(at, &end, 10);
    }
    return count_of(array) >= 0;
}

/* Returns the header, and advances `file` to the data. NULL if the file is truncated. */
static const char *take_header(fr_arena *arena, fr_bytes *file) {
    size_t length = 0, field = file->data[MAGIC_SIZE] == 1 ? 2 : 4, start = MAGIC_SIZE + 2 + field;
    if (file->size < start) return NULL;
    memcpy(&length, file->data + start - field, field);
    if (length > file->size - start) return NULL;
    const char *header = fr_copy_string(arena, (const char *)file->data + start, length);
    *file = (fr_bytes){file->data + start + length, file->size - start - length};
    return header;
}

/* ---- The data. */

/* Where row-major element `i` lies in column-major order. */
static int64_t transposed(const fr_array *array, int64_t i) {
    int64_t index = 0;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        index = index * array->shape[axis] + i % array->shape[axis];
        i /= array->shape[axis];
    }
    return index;
}

static const uint8_t *rearranged(fr_arena *arena, const fr_array *array, const uint8_t *data,
                                 bool column_major, bool big_endian) {
    int64_t count = count_of(array), width = width_of(array->dtype);
    uint8_t *out = fr_alloc_raw(arena, (size_t)count, (size_t)width);
    for (int64_t i = 0; i < count; i++) {
        const uint8_t *element = data + width * (column_major ? transposed(array, i) : i);
        for (int64_t k = 0; k < width; k++)
            out[i * width + k] = element[big_endian ? width - 1 - k : k];
    }
    return out;
}

static const uint8_t *packed(fr_arena *arena, const fr_array *array, const uint8_t *data) {
    int64_t count = count_of(array), bits = fr_dtype_bits(array->dtype);
    uint8_t *out = FR_NEW(arena, uint8_t, fr_array_bytes(array));
    for (int64_t bit = 0; bit < count * bits; bit++)
        out[bit / 8] |= (uint8_t)((data[bit / bits] >> bit % bits & 1) << bit % 8);
    return out;
}

static uint8_t packed_element(const uint8_t *data, int64_t i, int bits) {
    int element = 0;
    for (int64_t k = 0, bit = i * bits; k < bits; k++, bit++)
        element |= (data[bit / 8] >> bit % 8 & 1) << k;
    return (uint8_t)element;
}

fr_status npy_parse(fr_arena *arena, fr_bytes file, const char *label, fr_dtype expected,
                    fr_array *array, fr_error *err) {
    if (file.size <= MAGIC_SIZE || memcmp(file.data, magic, MAGIC_SIZE) != 0)
        return fr_fail(err, FR_E_FORMAT, "%s is not a .npy file", label);
    const char *header = take_header(arena, &file);
    if (!header || !parse_shape(arena, value_of(header, "shape"), array))
        return fr_fail(err, FR_E_FORMAT, "%s has a damaged header", label);
    const char *descr = value_of(header, "descr");
    array->dtype = parse_dtype(descr, expected);
    if (!array->dtype)
        return fr_fail(err, FR_E_INPUT, "%s has an unusable element type, \"%.*s\"", label,
                       (int)strcspn(descr, "'\""), descr);
    size_t width = (size_t)width_of(array->dtype);
    if ((size_t)count_of(array) > file.size / width)
        return fr_fail(err, FR_E_FORMAT, "%s is truncated", label);

    const uint8_t *data = file.data;
    bool column_major = *value_of(header, "fortran_order") == 'T', big_endian = *descr == '>';
    if (column_major || big_endian || (uintptr_t)data % width != 0)
        data = rearranged(arena, array, data, column_major, big_endian);
    array->data = fr_dtype_bits(array->dtype) < 8 ? packed(arena, array, data) : data;
    return FR_OK;
}

fr_text npy_format(fr_arena *arena, const fr_array *array) {
    enum { PREAMBLE = MAGIC_SIZE + 4 };
    int width = width_of(array->dtype), bits = fr_dtype_bits(array->dtype);
    fr_text out = fr_text_in(arena);
    fr_put(&out, magic);
    fr_put_bytes(&out, "\1\0\0", 4); /* version 1.0, and room for the header's length */
    fr_printf(&out, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (", width > 1 ? '<' : '|',
              kind_of(array->dtype), width);
    for (int axis = 0; axis < array->rank; axis++)
        fr_printf(&out, "%" PRId64 ",", array->shape[axis]);
    fr_put(&out, "), }");
    fr_printf(&out, "%*s", (int)(DATA_ALIGNMENT - out.length % DATA_ALIGNMENT), "\n");
    memcpy(out.data + PREAMBLE - 2, &(uint16_t){(uint16_t)(out.length - PREAMBLE)}, 2);

    const uint8_t *data = array->data;
    if (bits >= 8) fr_put_bytes(&out, data, (size_t)fr_array_bytes(array));
    for (int64_t i = 0, count = bits < 8 ? count_of(array) : 0; i < count; i++)
        fr_put_bytes(&out, &(uint8_t){packed_element(data, i, bits)}, 1);
    return out;
}
