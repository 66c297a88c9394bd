#include "import/torch/json.h"

#include <string.h>

#include "base/integer.h"
#include "base/json.h"

const json_t *fr_json_parse(fr_arena *arena, fr_bytes text, json_error_t *error) {
    return fr_json_load(arena, text, JSON_DECODE_ANY, error);
}

const json_t *fr_json_at(const json_t *object, const char *path) {
    for (;;) {
        size_t length = strcspn(path, ".");
        object = json_object_getn(object, path, length);
        if (!path[length]) return object;
        path += length + 1;
    }
}

const char *fr_json_text(const json_t *object, const char *path) {
    const char *text = json_string_value(fr_json_at(object, path));
    return text ? text : "";
}

const char *fr_json_tag(const json_t *object) {
    if (json_object_size(object) != 1) return "";
    return json_object_iter_key(json_object_iter((json_t *)object));
}

const json_t *fr_json_content(const json_t *object) {
    return json_object_get(object, fr_json_tag(object));
}

fr_dtype fr_torch_dtype(int64_t code) {
    static const fr_dtype dtypes[] = {
        [1] = FR_U8,      [2] = FR_I8,          [3] = FR_I16,         [4] = FR_I32,
        [5] = FR_I64,     [6] = FR_F16,         [7] = FR_F32,         [8] = FR_F64,
        [12] = FR_BOOL,   [13] = FR_BF16,       [28] = FR_U16,        [29] = FR_F8E4M3FN,
        [30] = FR_F8E5M2, [31] = FR_F8E4M3FNUZ, [32] = FR_F8E5M2FNUZ, [33] = FR_F8E8M0,
        [34] = FR_U32,    [35] = FR_U64};
    return code >= 0 && code < FR_COUNT(dtypes) ? dtypes[code] : FR_NO_DTYPE;
}

fr_dtype fr_torch_meta_dtype(const json_t *meta) {
    return fr_torch_dtype(json_integer_value(fr_json_at(meta, "dtype")));
}

fr_dtype fr_torch_part_dtype(const json_t *meta) {
    json_int_t code = json_integer_value(fr_json_at(meta, "dtype"));
    return code == 10 ? FR_F32 : code == 11 ? FR_F64 : FR_NO_DTYPE;
}

int64_t fr_torch_example(const json_t *size) {
    const json_t *value = fr_json_at(size, "as_int");
    if (!value) value = fr_json_at(size, "as_expr.hint.as_int");
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

static int64_t example_at(const json_t *meta, const char *list, int64_t axis) {
    return fr_torch_example(json_array_get(fr_json_at(meta, list), (size_t)axis));
}

bool fr_torch_is_dense(const json_t *meta, fr_ints order) {
    uint64_t step = 1;
    for (int i = order.count - 1; i >= 0; i--) {
        int64_t size = example_at(meta, "sizes", order.at[i]);
        if (size != 1 && (uint64_t)example_at(meta, "strides", order.at[i]) != step) return false;
        /* an empty or unknown size says nothing about the strides further out */
        if (size <= 0) break;
        step *= (uint64_t)size;
    }
    return true;
}

fr_ints fr_torch_memory_order(const json_t *meta) {
    int64_t rank = (int64_t)json_array_size(fr_json_at(meta, "sizes"));
    fr_ints order = fr_perm_identity((int)fr_min_int(rank, FR_MAX_RANK));
    if (fr_torch_is_dense(meta, order)) return order;
    for (int axis = 1; axis < order.count; axis++) {
        int place = axis;
        int64_t stride = example_at(meta, "strides", axis);
        for (; place > 0 && example_at(meta, "strides", order.at[place - 1]) < stride; place--)
            order.at[place] = order.at[place - 1];
        order.at[place] = axis;
    }
    return order;
}
