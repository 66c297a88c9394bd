/* The losses that evaluation uses. */
#include "oplib/loss.h"

#include "import/torch/node.h"
#include "oplib/math.h"
#include "ops/activation.h"
#include "ops/layers.h"

static fr_loss_total total_of(fr_torch_node *n) {
    int64_t code = fr_torch_int(n, "reduction", 1);
    return code == 0 ? FR_LOSS_EACH : code == 1 ? FR_LOSS_MEAN : FR_LOSS_SUM;
}

/* The row's variant is true if the input is logits, and false if it is log-probabilities. */
static fr_val class_loss(fr_torch_node *n) {
    fr_builder *b = n->b;
    if (fr_is_float(fr_dtype_of(n->in[1])) || fr_torch_float(n, "label_smoothing", 0) != 0)
        return fr_build_fail(b, FR_E_UNSUPPORTED, "soft or smoothed targets are not supported");
    fr_val x = n->variant ? fr_softmax(b, n->in[0], 1, true) : n->in[0];
    fr_val ignored = fr_from_size(b, fr_torch_size(n, "ignore_index", -100));
    return fr_negative_log_likelihood(b, x, n->in[1], fr_torch_optional(n, "weight"), ignored,
                                      total_of(n));
}

/* ---- Losses of each element. */

static fr_val operand(const fr_torch_node *n, int i) { return fr_torch_working(n, n->in[i]); }

static fr_val weighted(fr_torch_node *n, fr_val x, const char *name) {
    fr_val weight = fr_torch_optional(n, name);
    return weight ? fr_mul(n->b, x, fr_torch_working(n, weight)) : x;
}

static fr_val reduced(fr_torch_node *n, fr_val losses) {
    fr_builder *b = n->b;
    fr_loss_total total = total_of(n);
    fr_axes all = fr_axis_range(0, fr_rank(losses));
    if (total == FR_LOSS_EACH) return losses;
    return fr_squeeze(
        b, total == FR_LOSS_MEAN ? fr_mean(b, losses, all) : fr_reduce(b, FR_SUM, losses, all),
        all);
}

enum { ABSOLUTE, SQUARED, SMOOTH, HUBER };

static fr_val error_loss(fr_torch_node *n) {
    fr_builder *b = n->b;
    fr_val error = fr_sub(b, operand(n, 0), operand(n, 1));
    fr_val square = fr_mul(b, error, error), size = fr_unary(b, &fr_op_abs, error);
    if (n->variant <= SQUARED) return reduced(n, n->variant == SQUARED ? square : size);
    double knee = fr_torch_float(n, n->variant == HUBER ? "delta" : "beta", 1);
    fr_val loss =
        fr_select(b, fr_lt(b, size, fr_scalar_like(b, size, knee)),
                  fr_mul_scalar(b, square, 0.5 / knee), fr_add_scalar(b, size, -knee / 2));
    return reduced(n, n->variant == HUBER ? fr_mul_scalar(b, loss, knee) : loss);
}

/* The row's variant is true if the input is logits. Otherwise it is probabilities, whose logarithms
 * PyTorch clamps at -100. */
static fr_val binary_cross_entropy(fr_torch_node *n) {
    fr_builder *b = n->b;
    fr_val x = operand(n, 0), minus_x = fr_unary(b, &fr_op_neg, x), target = operand(n, 1);
    fr_val most = fr_scalar_like(b, x, 100), if_true, if_false;
    if (n->variant) {
        if_true = weighted(n, fr_activate(b, minus_x, (fr_activation){FR_SOFTPLUS}), "pos_weight");
        if_false = fr_activate(b, x, (fr_activation){FR_SOFTPLUS});
    } else {
        if_true = fr_min(b, fr_unary(b, &fr_op_neg, fr_unary(b, &fr_op_log, x)), most);
        if_false = fr_min(b, fr_unary(b, &fr_op_neg, fr_unary(b, &fr_op_log1p, minus_x)), most);
    }
    fr_val loss =
        fr_add(b, fr_mul(b, target, if_true), fr_mul(b, fr_one_minus(b, target), if_false));
    return reduced(n, weighted(n, loss, "weight"));
}

static fr_val divergence(fr_torch_node *n) {
    fr_builder *b = n->b;
    fr_val x = operand(n, 0), target = operand(n, 1);
    if (fr_torch_flag(n, "log_target", false))
        return reduced(n, fr_mul(b, fr_unary(b, &fr_op_exp, target), fr_sub(b, target, x)));
    return reduced(n, fr_sub(b, fr_x_log_y(b, target, target), fr_mul(b, target, x)));
}

/* clang-format off */
FR_TORCH_ROWS(loss, "Losses",
    {"nll_loss nll_loss_nd", class_loss, 2, 2},
    {"cross_entropy_loss", class_loss, 2, 2, .variant = true},
    {"l1_loss", error_loss, 2, .variant = ABSOLUTE},
    {"mse_loss", error_loss, 2, .variant = SQUARED},
    {"smooth_l1_loss", error_loss, 2, .variant = SMOOTH},
    {"huber_loss", error_loss, 2, .variant = HUBER},
    {"binary_cross_entropy", binary_cross_entropy, 2},
    {"binary_cross_entropy_with_logits", binary_cross_entropy, 2, .variant = true},
    {"kl_div", divergence, 2});
/* clang-format on */
