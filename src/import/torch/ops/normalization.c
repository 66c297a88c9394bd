/* Normalisations. */
#include "oplib/normalization.h"

#include <float.h>

#include "import/torch/node.h"
#include "oplib/pooling.h"
#include "oplib/slicing.h"

static fr_affine affine_of(fr_torch_node *n) {
    return (fr_affine){fr_torch_optional(n, "weight"), fr_torch_optional(n, "bias")};
}

static double epsilon_of(fr_torch_node *n) { return fr_torch_float(n, "eps", 1e-5); }

static fr_moments running_moments(fr_torch_node *n) {
    return (fr_moments){fr_torch_optional(n, "running_mean"), fr_torch_optional(n, "running_var")};
}

/* Sets the extra results of the native_ forms: the mean and the inverse deviation. */
static void give_moments(fr_torch_node *n, fr_moments moments, fr_shape shape) {
    fr_builder *b = n->b;
    n->out[1] = fr_reshape(b, moments.mean, shape);
    n->out[2] = fr_reshape(b, fr_inverse_deviation(b, moments.variance, epsilon_of(n)), shape);
}

/* A batch norm without running statistics has training=True even in evaluation mode, and uses the
 * batch's moments. */
static fr_val batch_norm(fr_torch_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    fr_moments moments = running_moments(n);
    if (fr_torch_flag(n, "training", false)) {
        if (moments.mean) return fr_torch_refuse_training(n, "batch norm updates its statistics");
        moments = fr_moments_of(b, x, fr_axis_range(0, fr_rank(x)) & ~FR_AXIS(1), false);
        moments = (fr_moments){fr_flattened(b, moments.mean), fr_flattened(b, moments.variance)};
        give_moments(n, moments, FR_SHAPE(fr_extent(x, 1)));
    }
    if (!moments.mean || !moments.variance)
        return fr_build_fail(b, FR_E_FORMAT, "it has no statistics");
    return fr_batch_norm(b, x, moments, affine_of(n), epsilon_of(n));
}

static fr_val instance_norm(fr_torch_node *n) {
    if (!fr_torch_flag(n, "use_input_stats", true)) return batch_norm(n);
    if (running_moments(n).mean)
        return fr_torch_refuse_training(n, "instance norm updates its statistics");
    return fr_group_norm(n->b, n->in[0], fr_extent(n->in[0], 1), affine_of(n), epsilon_of(n));
}

static fr_val group_norm(fr_torch_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    fr_dim groups = fr_torch_size(n, n->n_out > 1 ? "group" : "num_groups", 1);
    fr_val y = fr_group_norm(b, x, groups, affine_of(n), epsilon_of(n));
    if (n->n_out > 1) {
        fr_val rows = fr_reshape_open(b, x, FR_SHAPE(fr_extent(x, 0), groups, groups), 2);
        give_moments(n, fr_moments_of(b, rows, FR_AXIS(2), false),
                     FR_SHAPE(fr_extent(x, 0), groups));
    }
    return y;
}

/* The row's variant is true for RMS norm. */
static fr_val layer_norm(fr_torch_node *n) {
    fr_builder *b = n->b;
    fr_val x = n->in[0];
    int first = fr_rank(x) - fr_torch_shape(n, "normalized_shape").rank;
    if (!fr_expect(b, first >= 0, "the input has fewer axes than normalized_shape")) return NULL;
    fr_layer_norm_attrs attrs = {epsilon_of(n), n->variant};
    if (attrs.rms && !fr_torch_find(n, "eps"))
        attrs.epsilon = n->dtype == FR_F64 ? DBL_EPSILON : FLT_EPSILON;
    if (n->n_out > 2) {
        fr_moments moments = fr_moments_of(b, x, fr_axis_range(first, fr_rank(x)), false);
        give_moments(n, moments, moments.mean->type.shape);
    }
    return fr_trailing_norm(b, x, first, affine_of(n), attrs);
}

/* v g / norm(v), with the norm over all axes but `dim`; or over all axes, if `dim` is -1. */
static fr_val weight_norm(fr_torch_node *n) {
    fr_builder *b = n->b;
    fr_val v = fr_widen(b, n->in[0]);
    fr_axes axes = fr_axis_range(0, fr_rank(v));
    if (fr_torch_int(n, "dim", 0) != -1) axes &= ~FR_AXIS(fr_torch_axis(n, "dim", 0, fr_rank(v)));
    return fr_mul(b, v, fr_div(b, fr_widen(b, n->in[1]), fr_lp_norm(b, v, axes, 2)));
}

/* clang-format off */
FR_TORCH_ROWS(normalization, "Normalisations",
    {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training "
     "_native_batch_norm_legit_functional", batch_norm, 1, 2},
    {"instance_norm", instance_norm, 1, 2},
    {"group_norm native_group_norm", group_norm, 1, 2, .ignored = "N C HxW"},
    {"layer_norm native_layer_norm", layer_norm, 1, 1},
    {"rms_norm", layer_norm, 1, 1, .variant = true},
    {"_weight_norm", weight_norm, 2, 1});
/* clang-format on */
