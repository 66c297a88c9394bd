/* Resize, and its predecessor Upsample. */
#include "oplib/resize.h"

#include "import/onnx/importer.h"
#include "ops/compose.h"

static fr_interpolation interpolation_of(fr_onnx_node *n) {
    static const char *const modes[] = {"nearest", "linear", "cubic", "bilinear", NULL};
    int mode = fr_onnx_choice(n, "mode", modes);
    return mode > FR_CUBIC ? FR_LINEAR : (fr_interpolation)mode;
}

/* Exporters write an empty tensor for an operand that they do not use. */
static fr_val unless_empty(fr_builder *b, fr_val v) {
    return v && fr_dim_is(fr_elements(b, v), 0) ? NULL : v;
}

static fr_val element(fr_builder *b, fr_val v, int index) {
    return fr_pick(b, v, 0, fr_int(b, index));
}

/* The axes that the scales, sizes and region apply to, in the order of those lists. */
static fr_ints listed_axes(fr_onnx_node *n) {
    int rank = fr_rank(n->in[0]);
    fr_onnx_integers given = fr_onnx_int_list(n, "axes");
    fr_ints listed = fr_perm_identity(rank);
    fr_onnx_axes(n, given, rank);
    if (!given.count || fr_failed(n->b)) return listed;
    listed.count = given.count;
    for (int i = 0; i < given.count; i++) listed.at[i] = fr_onnx_axis(n, given.at[i], rank);
    return listed;
}

static void apply_scales(fr_onnx_node *n, fr_val scales, fr_ints listed, fr_resize_axis *axes) {
    fr_builder *b = n->b;
    if (fr_rank(scales) > 1) scales = fr_merge_axes(b, scales, 0, fr_rank(scales));
    if (!fr_expect_dtype(b, scales, "the scales", FR_F32) ||
        !fr_expect_shape(b, scales, "the scales", FR_SHAPE(fr_int(b, listed.count))))
        return;
    for (int i = 0; i < listed.count; i++) {
        fr_resize_axis *a = &axes[listed.at[i]];
        a->scale = element(b, scales, i);
        a->size = fr_scaled_size(b, fr_extent(n->in[0], (int)listed.at[i]), a->scale);
    }
}

/* Keeps the aspect ratio: scales all the listed axes by the least or the greatest of their ratios,
 * and rounds the sizes. */
static void keep_aspect_ratio(fr_onnx_node *n, bool greatest, fr_ints listed,
                              fr_resize_axis *axes) {
    fr_builder *b = n->b;
    fr_val from[FR_MAX_RANK], scale = NULL;
    for (int i = 0; i < listed.count; i++) {
        from[i] = fr_size_as(b, fr_extent(n->in[0], (int)listed.at[i]), FR_F32);
        fr_val ratio = fr_div(b, fr_size_as(b, axes[listed.at[i]].size, FR_F32), from[i]);
        scale = scale ? fr_binary(b, greatest ? &fr_op_max : &fr_op_min, scale, ratio) : ratio;
    }
    for (int i = 0; i < listed.count; i++) {
        fr_val size = fr_add_scalar(b, fr_mul(b, scale, from[i]), 0.5);
        axes[listed.at[i]] =
            (fr_resize_axis){fr_read_extent(b, size, "a size is too large"), scale};
    }
}

static void apply_sizes(fr_onnx_node *n, fr_val sizes, fr_ints listed, fr_resize_axis *axes) {
    static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
    fr_shape shape = fr_onnx_shape_of(n, sizes);
    if (!fr_expect(n->b, shape.rank == listed.count, "there must be a size for each axis")) return;
    for (int i = 0; i < listed.count; i++) axes[listed.at[i]].size = shape.at[i];
    int policy = fr_onnx_choice(n, "keep_aspect_ratio_policy", policies);
    if (policy) keep_aspect_ratio(n, policy == 2, listed, axes);
}

static void apply_region(fr_builder *b, fr_val region, fr_ints listed, fr_resize_axis *axes) {
    if (!fr_expect_shape(b, region, "the region", FR_SHAPE(fr_int(b, 2 * (int64_t)listed.count))))
        return;
    for (int i = 0; i < listed.count; i++) {
        axes[listed.at[i]].start = element(b, region, i);
        axes[listed.at[i]].end = element(b, region, listed.count + i);
    }
}

static fr_resize_options options_of(fr_onnx_node *n) {
    static const char *const mappings[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
    static const char *const rules[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil",
                                        NULL};
    /* ONNX Runtime takes an empty rule for that of opset 10. */
    bool old_rule = !*fr_onnx_string(n, "nearest_mode", rules[0]);
    return (fr_resize_options){
        .kind = interpolation_of(n),
        .mapping = (fr_resize_mapping)fr_onnx_choice(n, "coordinate_transformation_mode", mappings),
        .nearest = old_rule ? FR_UP_IF_SHRINKING
                            : (fr_nearest_rule)fr_onnx_choice(n, "nearest_mode", rules),
        .cubic_a = fr_onnx_float(n, "cubic_coeff_a", -0.75),
        .outside = fr_onnx_float(n, "extrapolation_value", 0),
        .exclude_outside = fr_onnx_flag(n, "exclude_outside", false),
        .antialias = fr_onnx_flag(n, "antialias", false),
    };
}

static void resize(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_resize_options options = options_of(n);
    fr_resize_axis axes[FR_MAX_RANK] = {0};
    fr_ints listed = listed_axes(n);
    fr_val scales = unless_empty(b, n->in[2]), sizes = unless_empty(b, n->in[3]);
    fr_onnx_ignore(n, "keep_aspect_ratio_policy"); /* it does not apply to scales */
    if (sizes)
        apply_sizes(n, sizes, listed, axes);
    else if (fr_expect(b, scales != NULL, "either scales or sizes are needed"))
        apply_scales(n, scales, listed, axes);
    if (options.mapping == FR_CROP) apply_region(b, n->in[1], listed, axes);
    n->out[0] = fr_resize(b, n->in[0], axes, options);
}

/* Until opset 9 the scales were attributes. */
static fr_val stated_scales(fr_onnx_node *n) {
    fr_builder *b = n->b;
    double image[] = {1, 1, 1, 1};
    if (n->opset < 7) {
        image[2] = fr_onnx_float(n, "height_scale", 1);
        image[3] = fr_onnx_float(n, "width_scale", 1);
    }
    fr_onnx_reals list = n->opset < 7 ? (fr_onnx_reals){4, image} : fr_onnx_float_list(n, "scales");
    float *scales = FR_NEW(b->arena, float, list.count);
    for (int i = 0; i < list.count; i++) scales[i] = (float)list.at[i];
    return fr_literal(b, (fr_type){FR_F32, FR_SHAPE(fr_int(b, list.count))}, scales);
}

static void upsample(fr_onnx_node *n) {
    fr_resize_axis axes[FR_MAX_RANK] = {0};
    apply_scales(n, n->opset < 9 ? stated_scales(n) : n->in[1], listed_axes(n), axes);
    fr_resize_options options = {interpolation_of(n), FR_ASYMMETRIC, FR_UP_IF_SHRINKING, -0.75};
    n->out[0] = fr_resize(n->b, n->in[0], axes, options);
}

/* clang-format off */
FR_ONNX_ROWS(resize, "",
    {"Resize", 10, upsample, 2, 2},
    {"Resize", 11, resize, 1, 4},
    {"Upsample", 1, upsample, 1, 1},
    {"Upsample", 9, upsample, 2, 2});
/* clang-format on */
