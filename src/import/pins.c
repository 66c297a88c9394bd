#include "import/pins.h"

#include <inttypes.h>
#include <string.h>

const fr_pin *fr_pin_of(const fr_import *import, const char *name) {
    const fr_pin *last = NULL;
    FR_EACH (pin, import->pins)
        if (strcmp(pin->name, name) == 0) last = pin;
    return last;
}

fr_ints fr_pinned_shape(fr_builder *b, const fr_declaration *declared, const fr_pin *pin) {
    if (!pin) return declared->shape;
    fr_ints shape = pin->tensor.shape;
    if (!declared->has_rank) return shape;
    if (declared->shape.count == 0 && shape.count == 1 && shape.at[0] == 1) return declared->shape;
    if (shape.count != declared->shape.count) {
        fr_build_fail(b, FR_E_INPUT, "input \"%s\" has rank %d, not %d", declared->name,
                      declared->shape.count, shape.count);
        return declared->shape;
    }
    for (int axis = 0; axis < shape.count; axis++) {
        int64_t fixed = declared->shape.at[axis];
        if (shape.at[axis] < 0) shape.at[axis] = fixed;
        if (fixed >= 0 && shape.at[axis] != fixed)
            fr_build_fail(b, FR_E_INPUT,
                          "input \"%s\" has size %" PRId64 " on axis %d, not %" PRId64,
                          declared->name, fixed, axis, shape.at[axis]);
    }
    return shape;
}

fr_val fr_pinned_value(fr_builder *b, const char *name, fr_type type, const fr_tensor *value) {
    if (value->dtype != type.dtype)
        return fr_build_fail(b, FR_E_INPUT, "input \"%s\" has type %s, not %s", name,
                             fr_dtype_name(type.dtype), fr_dtype_name(value->dtype));
    return fr_literal(b, type, fr_copy(b->arena, value->data, fr_tensor_bytes(value)));
}
