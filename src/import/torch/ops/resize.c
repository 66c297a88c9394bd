/* Resizing and sampling images. */
#include "oplib/resize.h"

#include <math.h>

#include "import/torch/node.h"
#include "oplib/slicing.h"

enum { NEAREST, NEAREST_EXACT, LINEAR, CUBIC, SMOOTH_LINEAR, SMOOTH_CUBIC };

/* The scale that the caller gave for a spatial axis, or 0. */
static double given_scale(fr_torch_node *n, int axis, int axes) {
    static const char *const names[] = {"scales_d", "scales_h", "scales_w"};
    fr_vals factors = fr_torch_tensors(n, "scale_factors", true);
    double scale = fr_torch_float(n, axes == 1 ? "scales" : names[axis + 3 - axes], 0);
    if (axis < factors.count &&
        !(factors.at[axis] && fr_is_scalar_literal(factors.at[axis], &scale)))
        fr_build_fail(n->b, FR_E_UNSUPPORTED, "its scale factors must be constants");
    return scale;
}

/* Nearest-neighbour resizing along one axis. It cannot use fr_resize: PyTorch multiplies by the
 * inverse scale where ONNX divides by the scale, and after floor the two can pick different
 * pixels. */
static fr_val nearest_along(fr_builder *b, fr_val x, int axis, fr_dim size, double scale,
                            bool exact) {
    fr_dim from = fr_extent(x, axis);
    fr_dim times = fr_dim_is(from, 0) ? NULL : fr_dim_exact_div(size, from);
    if (times && fr_dim_is_const(times) && (scale == 0 || scale == (double)fr_dim_value(times)))
        return fr_repeat_each(b, x, axis, times);
    fr_val step = scale > 0 ? fr_scalar(b, FR_F32, 1 / scale)
                            : fr_div(b, fr_size_as(b, from, FR_F32), fr_size_as(b, size, FR_F32));
    fr_val i = fr_add_scalar(b, fr_cast(b, fr_iota(b, size), FR_F32), exact ? 0.5 : 0);
    fr_val at = fr_cast(b, fr_mul(b, i, step), FR_I64);
    return fr_gather(b, x, fr_min(b, at, fr_from_size(b, fr_dim_addi(from, -1))), axis);
}

static fr_val upsample(fr_torch_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    if (!fr_expect_rank_within(b, x, "the input", 3, 5)) return NULL;
    int count = fr_rank(x) - 2;
    bool smooth = n->variant >= SMOOTH_LINEAR, corners = fr_torch_flag(n, "align_corners", false);
    fr_shape sizes = fr_torch_shape(n, "output_size");
    fr_resize_axis axes[FR_MAX_RANK] = {0};
    for (int i = count - 1; i >= 0; i--) {
        double scale = given_scale(n, i, count);
        fr_dim size = i < sizes.rank ? fr_as_extent(b, sizes.at[i])
                                     : fr_size_times(b, fr_extent(x, i + 2), scale, 64);
        if (n->variant <= NEAREST_EXACT)
            x = nearest_along(b, x, i + 2, size, scale, n->variant == NEAREST_EXACT);
        else if (size != fr_extent(x, i + 2) || n->variant == CUBIC)
            axes[i + 2] =
                (fr_resize_axis){size, scale > 0 && !corners ? fr_scalar(b, FR_F64, scale) : NULL};
    }
    if (n->variant <= NEAREST_EXACT) return x;
    if (smooth && corners)
        return fr_build_fail(b, FR_E_UNSUPPORTED, "antialias with align_corners is not supported");
    fr_resize_options options = {
        .kind = n->variant == LINEAR || n->variant == SMOOTH_LINEAR ? FR_LINEAR : FR_CUBIC,
        .mapping = corners ? FR_ALIGN_CORNERS : FR_HALF_PIXEL,
        .cubic_a = smooth ? -0.5 : -0.75,
        .exclude_outside = smooth,
        .antialias = smooth,
    };
    return fr_resize(b, x, axes, options);
}

static fr_val grid_sample(fr_torch_node *n) {
    static const fr_interpolation kinds[] = {FR_LINEAR, FR_NEAREST, FR_CUBIC};
    uint64_t kind = (uint64_t)fr_torch_int(n, "interpolation_mode", 0);
    uint64_t border = (uint64_t)fr_torch_int(n, "padding_mode", 0);
    if (kind > 2 || border > FR_BORDER_REFLECTION)
        return fr_build_fail(n->b, FR_E_UNSUPPORTED, "its mode is not supported");
    return fr_grid_sample(n->b, n->in[0], n->in[1], kinds[kind], (fr_border)border,
                          fr_torch_flag(n, "align_corners", false));
}

static fr_val affine_grid(fr_torch_node *n) {
    fr_shape image = fr_torch_shape(n, "size"), sizes = {0};
    for (int axis = 2; axis < image.rank; axis++)
        sizes.at[sizes.rank++] = fr_as_extent(n->b, image.at[axis]);
    return fr_affine_grid(n->b, n->in[0], sizes, fr_torch_flag(n, "align_corners", false));
}

/* clang-format off */
FR_TORCH_ROWS(resize, "Resizing and sampling",
    {"upsample_nearest1d upsample_nearest2d upsample_nearest3d", upsample, 1, .variant = NEAREST},
    {"_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d", upsample, 1,
     .variant = NEAREST_EXACT},
    {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d", upsample, 1, .variant = LINEAR},
    {"upsample_bicubic2d", upsample, 1, .variant = CUBIC},
    {"_upsample_bilinear2d_aa", upsample, 1, .variant = SMOOTH_LINEAR},
    {"_upsample_bicubic2d_aa", upsample, 1, .variant = SMOOTH_CUBIC},
    {"grid_sampler grid_sampler_2d grid_sampler_3d", grid_sample, 2},
    {"affine_grid_generator", affine_grid, 1});
/* clang-format on */
