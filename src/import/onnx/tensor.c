/* TensorProto and SparseTensorProto to literals. Data that is laid out as in memory stays in the
 * mapped file. The numbers in the cases are the field numbers of onnx.proto. */
#include <inttypes.h>
#include <string.h>

#include "base/integer.h"
#include "import/onnx/strings.h"
#include "import/onnx/wire.h"

static const int64_t max_elements = (int64_t)1 << 48;
static const size_t max_sparse_bytes = (size_t)1 << 32;

typedef struct reader {
    fr_onnx_importer *importer;
    fr_arena *arena;
    fr_error *err;
    bool damaged;
} reader;

/* The fields of a TensorProto other than its typed data (float_data, int32_data and so on). */
typedef struct header {
    fr_tensor tensor;
    fr_bytes raw; /* `data` is NULL without the field */
    bool external;
    const char *location, *offset, *length;
} header;

static fr_status read_sizes(reader *r, fr_wire_field f, fr_ints *shape) {
    int64_t elements = 1;
    for (fr_wire run = fr_wire_numbers(f, FR_WIRE_VARINT); fr_wire_more(&run);) {
        if (shape->count == FR_MAX_RANK)
            return fr_fail(r->err, FR_E_LIMIT, "it has more than %d axes", FR_MAX_RANK);
        shape->at[shape->count++] = (int64_t)fr_wire_number(&run, FR_WIRE_VARINT);
    }
    for (int axis = 0; axis < shape->count; axis++) {
        int64_t size = shape->at[axis];
        if (size < 0 || size > max_elements / elements)
            return fr_fail(r->err, FR_E_FORMAT, "its size %" PRId64 " is impossible", size);
        elements *= fr_max_int(size, 1);
    }
    return FR_OK;
}

static void read_external_entry(reader *r, fr_wire message, header *h) {
    const char *key = "", *value = "";
    for (fr_wire_field f; fr_wire_next(&message, &f);) {
        if (f.number == 1) key = fr_wire_text(f, r->importer->scratch);
        if (f.number == 2) value = fr_wire_text(f, r->importer->scratch);
    }
    if (strcmp(key, "location") == 0) h->location = value;
    if (strcmp(key, "offset") == 0) h->offset = value;
    if (strcmp(key, "length") == 0) h->length = value;
}

static fr_status read_header(reader *r, fr_wire message, header *h) {
    *h = (header){.location = "", .offset = "", .length = ""};
    for (fr_wire_field f; fr_wire_next(&message, &f);) {
        switch (f.number) {
        case 1: FR_TRY(read_sizes(r, f, &h->tensor.shape)); break;
        case 2: h->tensor.dtype = (fr_dtype)fr_wire_integer(f); break;
        case 9: h->raw = fr_wire_rest(fr_wire_message(f)); break;
        case 13: read_external_entry(r, fr_wire_message(f), h); break;
        case 14: h->external = fr_wire_integer(f) == 1; break;
        default: break;
        }
    }
    if (r->damaged) return fr_fail(r->err, FR_E_FORMAT, "it is damaged");
    if (!fr_dtype_bits(h->tensor.dtype) && h->tensor.dtype != FR_ONNX_STRING_TYPE)
        return fr_fail(r->err, FR_E_UNSUPPORTED, "it holds %s, which is not supported",
                       fr_onnx_type_name(r->arena, h->tensor.dtype));
    return FR_OK;
}

/* ---- The three places where the elements can be. */

static fr_status read_decimal(reader *r, const char *text, size_t *value) {
    *value = 0;
    for (const char *digit = text; *digit; digit++) {
        if (*digit < '0' || *digit > '9' || *value > SIZE_MAX / 16)
            return fr_fail(r->err, FR_E_FORMAT, "\"%s\" is not an offset or a length", text);
        *value = *value * 10 + (size_t)(*digit - '0');
    }
    return FR_OK;
}

static fr_status read_external(reader *r, const header *h, fr_bytes *data) {
    if (!*h->location) return fr_fail(r->err, FR_E_FORMAT, "its external data has no location");
    fr_bytes file;
    size_t offset, length;
    FR_TRY(read_decimal(r, h->offset, &offset));
    FR_TRY(read_decimal(r, h->length, &length));
    FR_TRY(fr_onnx_map_external(r->importer, h->location, &file, r->err));
    if (length == 0) length = fr_tensor_bytes(&h->tensor);
    if (offset > file.size || length > file.size - offset)
        return fr_fail(r->err, FR_E_FORMAT,
                       "its %zu bytes at offset %zu lie past the end of \"%s\", which has %zu",
                       length, offset, h->location, file.size);
    *data = (fr_bytes){file.data + offset, length};
    return FR_OK;
}

typedef struct typed_field {
    uint64_t number;
    fr_wire_type type;
    size_t bytes; /* how many bytes each number holds; types of 2 and 4 bits come packed */
} typed_field;

static typed_field typed_field_of(fr_dtype dtype) {
    size_t bytes = (size_t)(fr_dtype_bits(dtype) + 7) / 8;
    switch (dtype) {
    case FR_F32: return (typed_field){4, FR_WIRE_FIXED32, bytes};
    case FR_I64: return (typed_field){7, FR_WIRE_VARINT, bytes};
    case FR_F64: return (typed_field){10, FR_WIRE_FIXED64, bytes};
    case FR_U32:
    case FR_U64: return (typed_field){11, FR_WIRE_VARINT, bytes};
    default: return (typed_field){5, FR_WIRE_VARINT, bytes};
    }
}

/* Decodes a typed data field into `to`, and returns its size in bytes. If `to` is NULL, it only
 * measures. */
static size_t unpack(fr_wire message, typed_field field, uint8_t *to) {
    size_t size = 0;
    for (fr_wire_field f; fr_wire_next(&message, &f);) {
        if (f.number != field.number) continue;
        for (fr_wire run = fr_wire_numbers(f, field.type); fr_wire_more(&run);) {
            uint64_t number = fr_wire_number(&run, field.type);
            if (to) memcpy(to + size, &number, field.bytes);
            size += field.bytes;
        }
    }
    return size;
}

/* The 6-bit types have a number for each element, and are packed here. */
static fr_bytes read_six_bit_codes(reader *r, fr_wire message, typed_field field, size_t count) {
    uint8_t *codes = fr_alloc_raw(r->arena, count + 1, 1), *data = fr_alloc(r->arena, count + 1, 1);
    unpack(message, field, codes);
    for (size_t i = 0, bit = 0; i < count; i++, bit += 6) {
        unsigned placed = (codes[i] & 63U) << bit % 8;
        data[bit / 8] |= (uint8_t)placed;
        data[bit / 8 + 1] |= (uint8_t)(placed >> 8);
    }
    return (fr_bytes){data, (count * 6 + 7) / 8};
}

static fr_bytes read_typed(reader *r, fr_wire message, const fr_tensor *tensor) {
    typed_field field = typed_field_of(tensor->dtype);
    size_t size = unpack(message, field, NULL);
    if (!r->damaged && fr_dtype_bits(tensor->dtype) == 6)
        return read_six_bit_codes(r, message, field, size);
    if (r->damaged || size != fr_tensor_bytes(tensor)) return (fr_bytes){NULL, size};
    fr_wire rest = message;
    for (fr_wire_field f; field.type != FR_WIRE_VARINT && fr_wire_next(&rest, &f);)
        if (f.number == field.number && fr_wire_rest(f.payload).size == size)
            return fr_wire_rest(f.payload);
    uint8_t *data = fr_alloc_raw(r->arena, size + 1, 1);
    return (fr_bytes){data, unpack(message, field, data)};
}

/* Normalises booleans to 0 or 1, as kernels assume. The data is copied only if it has other
 * values. */
static const uint8_t *tidy_booleans(reader *r, fr_bytes given) {
    uint8_t seen = 0;
    for (size_t i = 0; i < given.size; i++) seen |= given.data[i];
    if (seen <= 1) return given.data;
    uint8_t *data = fr_alloc_raw(r->arena, given.size, 1);
    for (size_t i = 0; i < given.size; i++) data[i] = given.data[i] != 0;
    return data;
}

static fr_bytes read_codes(reader *r, fr_wire message) {
    FR_LIST(uint32_t) codes = {0};
    for (fr_wire_field f; fr_wire_next(&message, &f);)
        if (f.number == 6)
            FR_PUSH(r->arena, codes,
                    fr_onnx_code_of(r->importer, fr_wire_text(f, r->importer->scratch)));
    size_t size = (size_t)codes.count * sizeof(uint32_t);
    return (fr_bytes){size ? (const uint8_t *)codes.at : fr_alloc(r->arena, 1, 1), size};
}

static fr_status read_dense(reader *r, fr_wire message, fr_tensor *tensor) {
    header h;
    FR_TRY(read_header(r, message, &h));
    fr_bytes data = h.raw;
    if (h.tensor.dtype == FR_ONNX_STRING_TYPE) {
        h.tensor.dtype = FR_STRING_CODE;
        data = read_codes(r, message);
    } else if (h.external) {
        FR_TRY(read_external(r, &h, &data));
    } else if (data.size == 0) {
        data = read_typed(r, message, &h.tensor);
    }
    if (r->damaged) return fr_fail(r->err, FR_E_FORMAT, "it is damaged");
    if (data.size != fr_tensor_bytes(&h.tensor))
        return fr_fail(r->err, FR_E_FORMAT, "it has %zu bytes of data, and its shape needs %zu",
                       data.size, fr_tensor_bytes(&h.tensor));
    *tensor = h.tensor;
    tensor->data = (void *)(tensor->dtype == FR_BOOL ? tidy_booleans(r, data) : data.data);
    return FR_OK;
}

static fr_status read_given(reader *r, fr_wire message, const fr_tensor *given, fr_tensor *tensor) {
    header h;
    FR_TRY(read_header(r, message, &h));
    bool same = h.tensor.dtype == given->dtype && h.tensor.shape.count == given->shape.count;
    for (int axis = 0; same && axis < given->shape.count; axis++)
        same = h.tensor.shape.at[axis] == given->shape.at[axis];
    if (!same) return fr_fail(r->err, FR_E_ARGUMENT, "it is given with another type or shape");
    *tensor = *given;
    if (given->dtype == FR_BOOL)
        tensor->data = (void *)tidy_booleans(r, (fr_bytes){given->data, fr_tensor_bytes(given)});
    return FR_OK;
}

/* ---- Sparse tensors become dense. */

/* The row-major position of value `i` of a sparse tensor, or -1 if it is out of range. `indices` is
 * either [count] flat positions or [count, rank] coordinates. */
static int64_t sparse_position(const fr_tensor *dense, const fr_tensor *indices, int64_t i) {
    fr_ints shape = indices->shape.count == 2 ? dense->shape : FR_INTS(fr_tensor_elements(dense));
    int64_t position = 0;
    for (int axis = 0; axis < shape.count; axis++) {
        int64_t index = fr_get_int(indices->dtype, indices->data, i * shape.count + axis);
        if (index < 0 || index >= shape.at[axis]) return -1;
        position = position * shape.at[axis] + index;
    }
    return position;
}

static fr_status spread(reader *r, const fr_tensor *values, const fr_tensor *indices,
                        fr_tensor *dense) {
    int64_t count = fr_tensor_elements(values);
    int64_t columns = indices->shape.count == 2 ? dense->shape.count : 1;
    size_t width = (size_t)fr_dtype_bits(values->dtype) / 8;
    if (count && (!fr_is_integer(indices->dtype) || fr_tensor_elements(indices) != count * columns))
        return fr_fail(r->err, FR_E_FORMAT, "its indices do not match its values");
    dense->dtype = values->dtype;
    if (width == 0 || fr_tensor_bytes(dense) > max_sparse_bytes)
        return fr_fail(r->err, FR_E_LIMIT,
                       "a sparse tensor must have elements of whole bytes, and 4 GiB at most");
    dense->data = fr_alloc(r->arena, fr_tensor_bytes(dense) + 1, 1);
    for (int64_t i = 0; i < count; i++) {
        int64_t position = sparse_position(dense, indices, i);
        if (position < 0) return fr_fail(r->err, FR_E_FORMAT, "an index lies outside its shape");
        memcpy((char *)dense->data + (size_t)position * width,
               (const char *)values->data + (size_t)i * width, width);
    }
    return FR_OK;
}

static fr_status read_sparse(reader *r, fr_wire message, fr_tensor *dense) {
    fr_tensor values = {0}, indices = {0};
    for (fr_wire_field f; fr_wire_next(&message, &f);) {
        if (f.number == 1) FR_TRY(read_dense(r, fr_wire_message(f), &values));
        if (f.number == 2) FR_TRY(read_dense(r, fr_wire_message(f), &indices));
        if (f.number == 3) FR_TRY(read_sizes(r, f, &dense->shape));
    }
    if (r->damaged || !values.data) return fr_fail(r->err, FR_E_FORMAT, "it is damaged");
    return spread(r, &values, &indices, dense);
}

fr_val fr_onnx_load(fr_onnx_importer *importer, fr_onnx_stored *stored) {
    fr_builder *b = importer->b;
    if (stored->literal) return stored->literal;
    if (fr_failed(b)) return b->placeholder;
    fr_error fault;
    reader r = {importer, b->arena, &fault};
    fr_wire message = fr_wire_over(stored->message, &r.damaged);
    fr_tensor tensor = {0};
    fr_status status = stored->given    ? read_given(&r, message, stored->given, &tensor)
                       : stored->sparse ? read_sparse(&r, message, &tensor)
                                        : read_dense(&r, message, &tensor);
    if (status != FR_OK) {
        importer->damaged = true;
        return fr_build_fail(b, status, "tensor \"%s\": %s", stored->name, fault.message);
    }
    fr_type type = {tensor.dtype, {tensor.shape.count}};
    for (int axis = 0; axis < tensor.shape.count; axis++)
        type.shape.at[axis] = fr_int(b, tensor.shape.at[axis]);
    fr_val literal = fr_literal(b, type, tensor.data);
    if (!fr_failed(b)) stored->literal = literal;
    return literal;
}
