/* Normalisations. */
#include "import/onnx/node.h"

#include "oplib/normalization.h"
#include "oplib/pooling.h"
#include "ops/compose.h"

static double epsilon_of(fr_onnx_node *n) { return fr_onnx_float(n, "epsilon", 1e-5F); }

static fr_val flat(fr_builder *b, fr_val v) { return fr_along(b, v, 0, 1); }

static fr_val running_average(fr_onnx_node *n, fr_val old, fr_val current) {
    fr_builder *b = n->b;
    double momentum = fr_onnx_float(n, "momentum", 0.9F);
    fr_val kept = fr_mul_scalar(b, fr_cast(b, old, fr_dtype_of(current)), momentum);
    fr_val added = fr_mul_scalar(b, fr_reshape(b, current, old->type.shape), 1 - momentum);
    return fr_cast(b, fr_add(b, kept, added), fr_dtype_of(old));
}

/* Training mode: returns the batch's own moments, and sets the extra results, which are the updated
 * running moments and the batch's. */
static fr_moments train_batch_norm(fr_onnx_node *n, fr_val x) {
    fr_builder *b = n->b;
    fr_moments moments = fr_moments_of(b, x, fr_axis_range(0, fr_rank(x)) & ~FR_AXIS(1), false);
    n->out[1] = running_average(n, n->in[3], moments.mean);
    n->out[2] = running_average(n, n->in[4], moments.variance);
    n->out[3] = fr_cast(b, fr_reshape(b, moments.mean, n->in[3]->type.shape), fr_dtype_of(x));
    n->out[4] = fr_cast(b, fr_reshape(b, moments.variance, n->in[4]->type.shape), fr_dtype_of(x));
    return moments;
}

static void batch_normalization(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    if (!fr_expect_rank_within(b, x, "the input", 1, FR_MAX_RANK)) return;
    /* With spatial=0, each element of a sample is a channel of its own. An input of rank 1 has a
     * single channel. */
    if ((!fr_onnx_flag(n, "spatial", true) && fr_rank(n->in[1]) > 1) || fr_rank(x) == 1)
        x = fr_merge_axes(b, x, 1, fr_rank(x));
    bool training = fr_onnx_flag(n, "training_mode", n->opset < 14 && fr_onnx_wants(n, 1));
    fr_moments moments = training ? train_batch_norm(n, x) : (fr_moments){n->in[3], n->in[4]};
    moments = (fr_moments){flat(b, moments.mean), flat(b, moments.variance)};
    fr_affine affine = {flat(b, n->in[1]), flat(b, n->in[2])};
    n->out[0] =
        fr_reshape(b, fr_batch_norm(b, x, moments, affine, epsilon_of(n)), n->in[0]->type.shape);
}

static void instance_normalization(fr_onnx_node *n) {
    fr_val x = n->in[0];
    if (!fr_expect_rank_within(n->b, x, "the input", 2, FR_MAX_RANK)) return;
    n->out[0] =
        fr_group_norm(n->b, x, fr_extent(x, 1), (fr_affine){n->in[1], n->in[2]}, epsilon_of(n));
}

static fr_val repeat_for_channels(fr_builder *b, fr_val v, fr_dim groups, fr_dim channels) {
    fr_dim each = fr_divide_evenly(b, channels, groups, "the number of channels");
    return flat(b, fr_broadcast(b, fr_along(b, v, 0, 2), FR_SHAPE(groups, each)));
}

static void group_normalization(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    int64_t count = fr_onnx_int(n, "num_groups", 0);
    if (!fr_expect(b, count > 0, "num_groups must be positive") ||
        !fr_expect_rank_within(b, x, "the input", 2, FR_MAX_RANK))
        return;
    fr_dim groups = fr_int(b, count);
    fr_affine affine = {n->in[1], n->in[2]};
    if (n->opset < 21) /* the scale and bias had one value for each group */
        affine = (fr_affine){repeat_for_channels(b, affine.scale, groups, fr_extent(x, 1)),
                             repeat_for_channels(b, affine.shift, groups, fr_extent(x, 1))};
    n->out[0] = fr_group_norm(b, x, groups, affine, epsilon_of(n));
}

enum { CENTRED, RMS };

static void layer_normalization(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    fr_layer_norm_attrs attrs = {epsilon_of(n), n->variant == RMS};
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "axis", -1), fr_rank(x));
    fr_affine affine = {n->in[1], attrs.rms ? NULL : n->in[2]};
    fr_val y = fr_trailing_norm(b, x, axis, affine, attrs);
    n->out[0] = attrs.rms ? fr_cast(b, y, fr_dtype_of(affine.scale)) : y;
    if (n->n_out == 1) return;

    fr_dtype stash = fr_onnx_dtype(n, "stash_type", FR_F32);
    fr_moments moments = fr_moments_of(b, x, fr_axis_range(axis, fr_rank(x)), attrs.rms);
    n->out[1] = fr_cast(b, moments.mean, stash);
    n->out[attrs.rms ? 1 : 2] =
        fr_cast(b, fr_inverse_deviation(b, moments.variance, attrs.epsilon), stash);
}

static void lp_normalization(fr_onnx_node *n) {
    fr_builder *b = n->b;
    fr_val x = fr_widen(b, n->in[0]);
    int axis = fr_onnx_axis(n, fr_onnx_int(n, "axis", -1), fr_rank(x));
    fr_val norm = fr_lp_norm(b, x, FR_AXIS(axis), (double)fr_onnx_int(n, "p", 2));
    fr_val regular = fr_not(b, fr_eq(b, norm, fr_scalar_like(b, norm, 0)));
    n->out[0] = fr_cast(b, fr_select_or(b, regular, fr_div(b, x, norm), 0), fr_dtype_of(n->in[0]));
}

static void mean_variance_normalization(fr_onnx_node *n) {
    static const int64_t usual[] = {0, 2, 3};
    fr_builder *b = n->b;
    fr_val x = fr_widen(b, n->in[0]);
    fr_onnx_integers listed = fr_onnx_has(n, "axes") ? fr_onnx_int_list(n, "axes")
                                                     : (fr_onnx_integers){FR_COUNT(usual), usual};
    fr_axes axes =
        listed.count ? fr_onnx_axes(n, listed, fr_rank(x)) : fr_axis_range(0, fr_rank(x));
    fr_moments moments = fr_moments_of(b, x, axes, false);
    fr_val deviation = fr_add_scalar(b, fr_unary(b, &fr_op_sqrt, moments.variance),
                                     fr_onnx_float(n, "epsilon", 1e-9F));
    n->out[0] = fr_cast(b, fr_div(b, fr_sub(b, x, moments.mean), deviation), fr_dtype_of(n->in[0]));
}

static void lrn(fr_onnx_node *n) {
    fr_onnx_needs(n, "size");
    n->out[0] = fr_local_response_norm(n->b, n->in[0], fr_onnx_int(n, "size", 1),
                                       fr_onnx_float(n, "alpha", 1e-4F),
                                       fr_onnx_float(n, "beta", 0.75), fr_onnx_float(n, "bias", 1));
}

/* SimplifiedLayerNormalization is not standard, but ONNX Runtime's tools write it in this domain.
 */
/* clang-format off */
FR_ONNX_ROWS(normalization, "",
    {"BatchNormalization", 6, batch_normalization, 5, 5},
    {"GroupNormalization", 18, group_normalization, 3, 3},
    {"InstanceNormalization", 1, instance_normalization, 3, 3},
    {"LRN", 1, lrn, 1, 1},
    {"LayerNormalization", 1, layer_normalization, 2, 3, .variant = CENTRED},
    {"LpNormalization", 1, lp_normalization, 1, 1},
    {"MeanVarianceNormalization", 9, mean_variance_normalization, 1, 1},
    {"RMSNormalization", 23, layer_normalization, 2, 2, .variant = RMS},
    {"SimplifiedLayerNormalization", 1, layer_normalization, 2, 2, .variant = RMS});
/* clang-format on */
