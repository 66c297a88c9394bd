/* Values that need no node: literals, and tensors of sizes. */
#include <string.h>

#include "base/integer.h"
#include "ir/builder.h"

/* Interns a small value. Equal values are then the same pointer, so the nodes that use them can be
 * merged. */
static fr_val intern(fr_builder *b, fr_value_kind kind, fr_type type, const void *contents,
                     size_t size) {
    int header[] = {(int)kind, (int)type.dtype, type.shape.rank};
    b->key.length = 0;
    fr_put_bytes(&b->key, header, sizeof header);
    fr_put_bytes(&b->key, type.shape.at, (size_t)type.shape.rank * sizeof(fr_dim));
    fr_put_bytes(&b->key, contents, size);
    fr_val v = fr_map_get(&b->graph->small_values, b->key.data, b->key.length);
    if (v) return v;
    v = fr_value_new(b->graph, kind, type);
    v->constant = kind == FR_LITERAL;
    if (kind == FR_LITERAL)
        v->data = fr_copy(b->arena, contents, size);
    else
        v->sizes = fr_copy(b->arena, contents, size);
    fr_map_put(&b->graph->small_values, b->key.data, b->key.length, v);
    return v;
}

fr_val fr_literal(fr_builder *b, fr_type type, const void *data) {
    if (fr_failed(b)) return b->placeholder;
    int64_t elements = fr_static_elements(&type.shape);
    if (elements < 0) return fr_build_fail(b, FR_E_INTERNAL, "a literal's shape is not static");
    if (elements <= FR_MAX_SIZES)
        return intern(b, FR_LITERAL, type, data,
                      (size_t)fr_ceil_div_int(elements * fr_dtype_bits(type.dtype), 8));
    fr_val v = fr_value_new(b->graph, FR_LITERAL, type);
    v->constant = true;
    v->data = data;
    b->graph->literal_elements += elements;
    return v;
}

fr_val fr_scalar(fr_builder *b, fr_dtype dtype, double value) {
    int64_t bytes = 0;
    if (!fr_is_storage(dtype)) fr_set_float(dtype, &bytes, 0, value);
    return fr_literal(b, (fr_type){dtype}, &bytes);
}

fr_val fr_scalar_int(fr_builder *b, fr_dtype dtype, int64_t value) {
    int64_t bytes = 0;
    fr_set_int(dtype, &bytes, 0, value);
    return fr_literal(b, (fr_type){dtype}, &bytes);
}

static bool can_hold_sizes(const fr_type *type) {
    int64_t elements = fr_static_elements(&type->shape);
    return elements >= 0 && elements <= FR_MAX_SIZES &&
           (fr_is_integer(type->dtype) || type->dtype == FR_BOOL);
}

fr_val fr_from_sizes(fr_builder *b, fr_type type, const fr_dim *sizes) {
    if (fr_failed(b)) return b->placeholder;
    if (!can_hold_sizes(&type))
        return fr_build_fail(b, FR_E_INTERNAL, "%s cannot hold sizes",
                             fr_type_str(b->arena, &type));
    int64_t count = fr_static_elements(&type.shape), bytes[FR_MAX_SIZES];
    fr_dim fresh[FR_MAX_SIZES];
    bool constant = true;
    for (int i = 0; i < count; i++) {
        fresh[i] = fr_dim_refresh(sizes[i]);
        constant &= fr_dim_is_const(fresh[i]);
        fr_set_int(type.dtype, bytes, i, fr_dim_value(fresh[i]));
    }
    if (constant) return fr_literal(b, type, bytes);
    return intern(b, FR_SIZES, type, fresh, (size_t)count * sizeof(fr_dim));
}

fr_val fr_from_size(fr_builder *b, fr_dim size) {
    return fr_from_sizes(b, (fr_type){FR_I64}, &size);
}

const fr_dim *fr_known_sizes(fr_builder *b, fr_val v) {
    if (!v || v->sizes) return v ? v->sizes : NULL;
    if (v->kind != FR_LITERAL || !can_hold_sizes(&v->type)) return NULL;
    int64_t count = fr_static_elements(&v->type.shape);
    fr_dim *sizes = FR_NEW(b->arena, fr_dim, count);
    for (int i = 0; i < count; i++) {
        int64_t value = fr_get_int(fr_dtype_of(v), v->data, i);
        if (value < 0 && fr_dtype_of(v) == FR_U64) return NULL;
        sizes[i] = fr_int(b, value);
    }
    return sizes;
}

bool fr_is_scalar_literal(fr_val v, double *value) {
    if (!v || v->kind != FR_LITERAL || fr_static_elements(&v->type.shape) != 1 ||
        fr_is_storage(fr_dtype_of(v)))
        return false;
    *value = fr_get_float(fr_dtype_of(v), v->data, 0);
    return true;
}
