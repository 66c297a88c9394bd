#include "ir/type.h"

bool fr_is_half(fr_dtype dtype) { return dtype == FR_F16 || dtype == FR_BF16; }
bool fr_is_float(fr_dtype dtype) { return dtype == FR_F32 || dtype == FR_F64 || fr_is_half(dtype); }

bool fr_is_signed(fr_dtype dtype) {
    return dtype == FR_I8 || dtype == FR_I16 || dtype == FR_I32 || dtype == FR_I64;
}

bool fr_is_unsigned(fr_dtype dtype) {
    return dtype == FR_U8 || dtype == FR_U16 || dtype == FR_U32 || dtype == FR_U64;
}

bool fr_is_integer(fr_dtype dtype) { return fr_is_signed(dtype) || fr_is_unsigned(dtype); }

bool fr_is_storage(fr_dtype dtype) {
    return !fr_is_float(dtype) && !fr_is_integer(dtype) && dtype != FR_BOOL;
}

fr_dim fr_shape_product(fr_algebra *algebra, const fr_shape *shape, int begin, int end) {
    fr_dim product = fr_dim_const(algebra, 1);
    for (int axis = begin; axis < end; axis++) product = fr_dim_mul(product, shape->at[axis]);
    return product;
}

fr_dim fr_shape_elements(fr_algebra *algebra, const fr_shape *shape) {
    return fr_shape_product(algebra, shape, 0, shape->rank);
}

fr_dim fr_type_bytes(fr_algebra *algebra, const fr_type *type) {
    fr_dim elements = fr_shape_elements(algebra, &type->shape);
    int bits = fr_dtype_bits(type->dtype);
    if (bits % 8 == 0) return fr_dim_muli(elements, bits / 8);
    return fr_dim_ceil_divi(fr_dim_muli(elements, bits), 8);
}

fr_shape fr_dense_strides(fr_algebra *algebra, const fr_shape *shape) {
    fr_shape strides = {shape->rank};
    for (int axis = shape->rank - 1; axis >= 0; axis--)
        strides.at[axis] = axis == shape->rank - 1
                               ? fr_dim_const(algebra, 1)
                               : fr_dim_mul(strides.at[axis + 1], shape->at[axis + 1]);
    return strides;
}

bool fr_shape_is_static(const fr_shape *shape) { return fr_static_elements(shape) >= 0; }

bool fr_shape_equal(const fr_shape *a, const fr_shape *b) {
    if (a->rank != b->rank) return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (fr_dim_equal(a->at[axis], b->at[axis]) != FR_YES) return false;
    return true;
}

bool fr_type_equal(const fr_type *a, const fr_type *b) {
    return a->dtype == b->dtype && fr_shape_equal(&a->shape, &b->shape);
}

int64_t fr_static_elements(const fr_shape *shape) {
    int64_t elements = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!fr_dim_is_const(shape->at[axis]) || fr_dim_value(shape->at[axis]) < 0) return -1;
        if (__builtin_mul_overflow(elements, fr_dim_value(shape->at[axis]), &elements))
            elements = INT64_MAX;
    }
    return elements;
}

fr_ints fr_perm_identity(int rank) {
    fr_ints perm = {rank};
    for (int axis = 0; axis < rank; axis++) perm.at[axis] = axis;
    return perm;
}

fr_ints fr_perm_inverse(fr_ints perm) {
    fr_ints inverse = {perm.count};
    for (int axis = 0; axis < perm.count; axis++) inverse.at[perm.at[axis]] = axis;
    return inverse;
}

fr_ints fr_perm_compose(fr_ints first, fr_ints second) {
    fr_ints both = {second.count};
    for (int axis = 0; axis < second.count; axis++) both.at[axis] = first.at[second.at[axis]];
    return both;
}

bool fr_perm_is_identity(fr_ints perm) {
    for (int axis = 0; axis < perm.count; axis++)
        if (perm.at[axis] != axis) return false;
    return true;
}

fr_shape fr_shape_permute(const fr_shape *shape, fr_ints perm) {
    fr_shape permuted = {perm.count};
    for (int axis = 0; axis < perm.count; axis++) permuted.at[axis] = shape->at[perm.at[axis]];
    return permuted;
}

const char *fr_shape_str(fr_arena *arena, const fr_shape *shape) {
    fr_text text = fr_text_in(arena);
    fr_put(&text, "[");
    for (int axis = 0; axis < shape->rank; axis++) {
        if (axis) fr_put(&text, ", ");
        fr_dim_print(&text, shape->at[axis]);
    }
    fr_put(&text, "]");
    return text.data;
}

const char *fr_type_str(fr_arena *arena, const fr_type *type) {
    const char *name = fr_dtype_name(type->dtype);
    return fr_format(arena, "%s%s", name ? name : "?", fr_shape_str(arena, &type->shape));
}
