/* The fusions that ONNX Runtime's optimiser makes in diffusion models. */
#include "import/onnx/ops/window.h"
#include "oplib/normalization.h"
#include "ops/activation.h"
#include "ops/compose.h"

/* x plus a value for each element of `axis`. */
static fr_val add_bias(fr_builder *b, fr_val x, fr_val bias, int axis) {
    if (!fr_expect_shape(b, bias, "the bias", FR_SHAPE(fr_extent(x, axis)))) return b->placeholder;
    return fr_add(b, x, fr_along(b, fr_widen(b, bias), axis, fr_rank(x)));
}

static void bias_add(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0], skip = n->in[2];
    if (!fr_expect_rank_within(b, x, "the input", 1, FR_MAX_RANK) ||
        !fr_expect_shape(b, skip, "the skip connection", x->type.shape))
        return;
    fr_val sum =
        fr_add(b, add_bias(b, fr_widen(b, x), n->in[1], fr_rank(x) - 1), fr_widen(b, skip));
    n->out[0] = fr_cast(b, sum, fr_dtype_of(x));
}

/* left * gelu(right), for the halves of the last axis of x + bias. */
static void bias_split_gelu(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    if (!fr_expect_rank_within(b, x, "the input", 1, FR_MAX_RANK)) return;
    int last = fr_rank(x) - 1;
    fr_val sum = add_bias(b, fr_widen(b, x), n->in[1], last);
    if (fr_failed(b)) return;
    fr_dim half = fr_divide_evenly(b, fr_extent(sum, last), fr_int(b, 2), "the last axis");
    fr_val gate = fr_gelu(b, fr_narrow(b, sum, last, half, half), false);
    n->out[0] =
        fr_cast(b, fr_mul(b, fr_narrow(b, sum, last, fr_int(b, 0), half), gate), fr_dtype_of(x));
}

/* A skip connection is as large as the image x, or has one value for each image and channel. */
static fr_val add_skip(fr_builder *b, fr_val x, fr_val skip, int channels) {
    if (fr_rank(skip) == 2) skip = fr_unsqueeze(b, skip, fr_axis_range(1, 4) & ~FR_AXIS(channels));
    if (!fr_expect_rank(b, skip, "the skip connection", 4)) return b->placeholder;
    return fr_add(b, x, fr_broadcast(b, fr_widen(b, skip), x->type.shape));
}

/* SkipGroupNorm adds two more operands first, and its second result is that sum. */
static void group_norm(fr_onnx_node *n) {
    enum { X, GAMMA, BETA, SKIP, BIAS };
    fr_builder *b = n->b;
    fr_val x = fr_widen(b, n->in[X]);
    int channels = fr_onnx_flag(n, "channels_last", true) ? 3 : 1;
    int64_t groups = fr_onnx_int(n, "groups", 0), activation = fr_onnx_int(n, "activation", 0);
    if (!fr_expect_rank(b, x, "the input", 4) ||
        !fr_expect(b, groups > 0, "groups must be positive") ||
        !fr_expect(b, activation == 0 || activation == 1, "activation must be 0, or 1 for SiLU"))
        return;
    if (n->n_in > SKIP) x = add_skip(b, x, n->in[SKIP], channels);
    if (n->n_in > BIAS && n->in[BIAS] && !fr_failed(b)) x = add_bias(b, x, n->in[BIAS], channels);
    if (fr_failed(b)) return;
    fr_val y =
        fr_group_norm(b, fr_move_axis(b, x, channels, 1), fr_int(b, groups),
                      (fr_affine){n->in[GAMMA], n->in[BETA]}, fr_onnx_float(n, "epsilon", 1e-5F));
    if (fr_failed(b)) return;
    if (activation) y = fr_activate(b, y, (fr_activation){FR_SWISH, 1});
    n->out[0] = fr_cast(b, fr_move_axis(b, y, 1, channels), fr_dtype_of(n->in[X]));
    n->out[1] = fr_cast(b, x, fr_dtype_of(n->in[X]));
}

/* The weights have their channels last too, whatever the operator's schema says. */
static void channels_last_conv(fr_onnx_node *n) {
    fr_builder *b = n->b;
    int rank = fr_rank(n->in[0]);
    if (!fr_expect_image(b, n->in[0]) || !fr_expect_rank(b, n->in[1], "the weights", rank)) return;
    fr_val x = fr_move_axis(b, n->in[0], rank - 1, 1), w = fr_move_axis(b, n->in[1], rank - 1, 1);
    fr_val y = fr_convolve(b, x, w, n->in[2], fr_onnx_conv_attrs(n, x, w));
    if (!fr_failed(b)) n->out[0] = fr_move_axis(b, y, 1, rank - 1);
}

/* clang-format off */
FR_ONNX_ROWS(microsoft_diffusion, "com.microsoft",
    {"BiasAdd", 1, bias_add, 3, 3},
    {"BiasSplitGelu", 1, bias_split_gelu, 2, 2},
    {"GroupNorm", 1, group_norm, 3, 3},
    {"NhwcConv", 1, channels_last_conv, 2, 3},
    {"SkipGroupNorm", 1, group_norm, 4, 5});
/* clang-format on */
