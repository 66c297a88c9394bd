/* Convolutions, and the operators that rearrange windows and blocks. */
#include "import/onnx/ops/window.h"

#include "oplib/image_sampling.h"
#include "ops/compose.h"

typedef enum auto_pad { NOT_SET, SAME_UPPER, SAME_LOWER, VALID } auto_pad;

static auto_pad auto_pad_of(fr_onnx_node *n) {
    static const char *const names[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", "", NULL};
    int choice = fr_onnx_choice(n, "auto_pad", names);
    return choice > VALID ? NOT_SET : (auto_pad)choice;
}

static bool is_same(auto_pad mode) { return mode == SAME_UPPER || mode == SAME_LOWER; }

fr_window fr_onnx_window(fr_onnx_node *n, int axes) {
    fr_window window = {fr_onnx_ints(n, "strides", axes, 1),
                        fr_onnx_ints(n, "dilations", axes, 1),
                        {.rank = axes},
                        {.rank = axes}};
    fr_onnx_ignore(n, "pads"); /* if auto_pad overrides them */
    fr_ints pads = auto_pad_of(n) == NOT_SET ? fr_onnx_ints(n, "pads", 2 * axes, 0) : (fr_ints){0};
    for (int i = 0; i < axes; i++) {
        window.before.at[i] = fr_int(n->b, pads.at[i]);
        window.after.at[i] = fr_int(n->b, pads.at[axes + i]);
    }
    return window;
}

static void apply_auto_pad(fr_onnx_node *n, fr_val x, fr_ints taps, fr_window *window) {
    auto_pad mode = auto_pad_of(n);
    if (is_same(mode)) fr_pad_to_same(n->b, x, taps, mode == SAME_LOWER, window);
}

/* The fast kernels need the weights' whole shape. A number of channels that depends on data is left
 * open all the same. */
static void fix_shape(fr_onnx_node *n, fr_val w) {
    for (int axis = 0; axis < fr_rank(w); axis++)
        if (axis >= 2 || !fr_dim_uses_kind(fr_extent(w, axis), FR_SYMBOL_LATE))
            fr_onnx_constant_size(n, fr_extent(w, axis), "the shape of the weights");
}

static int positive_attribute(fr_onnx_node *n, const char *name) {
    int64_t value = fr_onnx_int(n, name, 1);
    if (value >= 1 && value <= INT32_MAX) return (int)value;
    fr_onnx_invalid(n, "%s must be positive", name);
    return 1;
}

/* Reads a convolution's attributes other than auto_pad. The window is valid afterwards, unless the
 * build has failed. */
static fr_conv_attrs explicit_attrs(fr_onnx_node *n, fr_val x, fr_val w) {
    fr_builder *b = n->b;
    if (!fr_expect_image(b, x) || !fr_expect_rank(b, w, "the weights", fr_rank(x)))
        return (fr_conv_attrs){0};
    fix_shape(n, w);
    int axes = fr_rank(x) - 2;
    fr_conv_attrs attrs = {fr_onnx_window(n, axes), positive_attribute(n, "group")};
    fr_ints taps = fr_filter_taps(b, w), stated = fr_onnx_ints(n, "kernel_shape", axes, 0);
    if (!fr_expect_window(b, axes, taps, &attrs.window)) return attrs;
    for (int i = 0; i < axes; i++)
        fr_expect(b, !stated.at[i] || stated.at[i] == taps.at[i],
                  "kernel_shape differs from the weights' shape");
    return attrs;
}

fr_conv_attrs fr_onnx_conv_attrs(fr_onnx_node *n, fr_val x, fr_val w) {
    fr_conv_attrs attrs = explicit_attrs(n, x, w);
    apply_auto_pad(n, x, fr_filter_taps(n->b, w), &attrs.window);
    return attrs;
}

fr_pooling fr_onnx_pooling(fr_onnx_node *n, fr_val x) {
    if (!fr_expect_image(n->b, x) || !fr_onnx_needs(n, "kernel_shape")) return (fr_pooling){0};
    int axes = fr_rank(x) - 2;
    fr_pooling p = {fr_onnx_window(n, axes), fr_onnx_ints(n, "kernel_shape", axes, 1),
                    fr_onnx_flag(n, "ceil_mode", false) && !is_same(auto_pad_of(n))};
    /* ONNX Runtime rounds the count of further windows towards zero, and text recognisers rely on
     * it. */
    p.admits_small = true;
    apply_auto_pad(n, x, p.taps, &p.window);
    return p;
}

static void conv(fr_onnx_node *n) {
    fr_conv_attrs attrs = fr_onnx_conv_attrs(n, n->in[0], n->in[1]);
    n->out[0] = fr_convolve(n->b, n->in[0], n->in[1], n->in[2], attrs);
}

static void conv_transpose(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0], w = n->in[1];
    fr_conv_attrs attrs = explicit_attrs(n, x, w);
    fr_window *window = &attrs.window;
    fr_shape sizes = fr_spatial_sizes(x);
    fr_ints taps = fr_filter_taps(b, w), extra = fr_onnx_ints(n, "output_padding", sizes.rank, 0);
    fr_onnx_integers stated = fr_onnx_int_list(n, "output_shape");
    auto_pad mode = auto_pad_of(n);
    if (stated.count && stated.count != sizes.rank && stated.count != fr_rank(x))
        fr_onnx_invalid(n, "output_shape must have a size for each spatial axis");
    for (int i = 0; i < sizes.rank && !fr_failed(b); i++) {
        fr_dim strided = fr_dim_muli(sizes.at[i], window->strides.at[i]);
        int64_t rest =
            fr_window_extent(taps.at[i], window->dilations.at[i]) - window->strides.at[i];
        fr_dim full = fr_dim_addi(fr_dim_addi(strided, rest), extra.at[i]);
        if (stated.count || is_same(mode)) {
            sizes.at[i] =
                stated.count ? fr_int(b, stated.at[stated.count - sizes.rank + i]) : strided;
            fr_share_padding(window, i, fr_dim_maxi(fr_dim_sub(full, sizes.at[i]), 0),
                             mode != SAME_UPPER);
        } else {
            sizes.at[i] = fr_dim_sub(full, fr_dim_add(window->before.at[i], window->after.at[i]));
        }
    }
    n->out[0] = fr_convolve_transposed(b, x, w, n->in[2], attrs, sizes);
}

static void deform_conv(fr_onnx_node *n) {
    fr_conv_attrs attrs = explicit_attrs(n, n->in[0], n->in[1]);
    fr_deformation deformation = {n->in[2], n->in[4], positive_attribute(n, "offset_group")};
    n->out[0] = fr_convolve_deformed(n->b, n->in[0], n->in[1], n->in[3], attrs, deformation);
}

static void col2im(fr_onnx_node *n) {
    fr_onnx_sizes image = fr_onnx_sizes_of(n, n->in[1]);
    fr_onnx_integers block = fr_onnx_constant_ints(n, n->in[2], "the block shape");
    if (!fr_expect(n->b, image.count == block.count && block.count <= FR_MAX_SPATIAL,
                   "the image and block shapes must have the same length, of at most 4"))
        return;
    fr_shape sizes = {.rank = image.count};
    fr_ints taps = {.count = block.count};
    for (int i = 0; i < block.count; i++) {
        sizes.at[i] = fr_dim_maxi(image.at[i], 0);
        taps.at[i] = block.at[i];
    }
    fr_window window = fr_onnx_window(n, block.count);
    n->out[0] = fr_col2im(n->b, n->in[0], sizes, taps, &window);
}

static void move_blocks(fr_onnx_node *n) {
    static const char *const modes[] = {"DCR", "CRD", NULL};
    fr_onnx_needs(n, "blocksize");
    int64_t block = fr_onnx_int(n, "blocksize", 1);
    bool channels_outer = fr_onnx_choice(n, "mode", modes) == 1;
    n->out[0] =
        (n->variant ? fr_space_to_depth : fr_depth_to_space)(n->b, n->in[0], block, channels_outer);
}

/* clang-format off */
FR_ONNX_ROWS(convolution, "",
    {"Col2Im", 18, col2im, 3, 3},
    {"Conv", 1, conv, 2, 3},
    {"ConvTranspose", 1, conv_transpose, 2, 3},
    {"DeformConv", 19, deform_conv, 3, 5},
    {"DepthToSpace", 1, move_blocks, 1, 1},
    {"SpaceToDepth", 1, move_blocks, 1, 1, .variant = 1});
/* clang-format on */
