#include "target/common/geometry.h"

#include <string.h>

#include "base/integer.h"
#include "ops/data_movement.h"

static void axis_parameter(fr_kernel *k, const char *name, char axis, fr_dim value) {
    fr_kernel_size(k, fr_format(k->b->arena, "%s_%c", name, axis), value);
}

void fr_window_parameters(fr_kernel *k, const char *axes, fr_val x, fr_val y, fr_ints taps,
                          const fr_window *window) {
    fr_builder *b = k->b;
    fr_dim one = fr_int(b, 1);
    for (int i = taps.count - (int)strlen(axes); *axes; i++, axes++) {
        axis_parameter(k, "IN", *axes, i < 0 ? one : fr_extent(x, 1 + i));
        axis_parameter(k, "OUT", *axes, i < 0 ? one : fr_extent(y, 1 + i));
        axis_parameter(k, "TAPS", *axes, i < 0 ? one : fr_int(b, taps.at[i]));
        axis_parameter(k, "STRIDE", *axes, i < 0 ? one : fr_int(b, window->strides.at[i]));
        axis_parameter(k, "DILATION", *axes, i < 0 ? one : fr_int(b, window->dilations.at[i]));
        axis_parameter(k, "PAD", *axes, i < 0 ? fr_int(b, 0) : window->before.at[i]);
    }
}

fr_val fr_materialize_padding(fr_builder *b, fr_val x, fr_val fill, fr_window *window) {
    fr_shape before = {fr_rank(x)}, after = before;
    for (int axis = 0; axis < fr_rank(x); axis++) before.at[axis] = after.at[axis] = fr_int(b, 0);
    for (int i = 0; i < window->before.rank; i++) {
        before.at[1 + i] = window->before.at[i];
        after.at[1 + i] = window->after.at[i];
        window->before.at[i] = window->after.at[i] = fr_int(b, 0);
    }
    return fr_pad(b, x, fill, before, after);
}

int64_t fr_guess_product(fr_val v, int begin, int end) {
    enum { CAP = 1 << 30 };
    int64_t product = 1;
    for (int axis = begin; axis < end; axis++) {
        int64_t size = fr_min_int(fr_max_int(fr_dim_guess(fr_extent(v, axis)), 1), CAP);
        product = fr_min_int(product * size, CAP);
    }
    return product;
}
