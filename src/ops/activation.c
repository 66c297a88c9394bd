#include "ops/activation.h"

#include "ops/compose.h"

const char *const fr_activation_names[] = {
    "relu",        "sigmoid",      "tanh",       "affine", "leaky_relu", "thresholded_relu",
    "scaled_tanh", "hard_sigmoid", "hard_swish", "elu",    "selu",       "celu",
    "softsign",    "softplus",     "mish",       "swish",  "shrink",     NULL};

static fr_val below(fr_builder *b, fr_val x, double limit) {
    return fr_lt(b, x, fr_scalar_like(b, x, limit));
}

static fr_val above(fr_builder *b, fr_val x, double limit) {
    return fr_lt(b, fr_scalar_like(b, x, limit), x);
}

static fr_val times(fr_builder *b, fr_val x, double factor) {
    return factor == 1 ? x : fr_mul_scalar(b, x, factor);
}

static fr_val relu(fr_builder *b, fr_val x) { return fr_max(b, x, fr_scalar_like(b, x, 0)); }

static fr_val affine(fr_builder *b, fr_val x, double alpha, double beta) {
    return fr_add_scalar(b, times(b, x, alpha), beta);
}

static fr_val hard_sigmoid(fr_builder *b, fr_val x, double alpha, double beta) {
    return fr_clamp_scalar(b, affine(b, x, alpha, beta), 0, 1);
}

/* x < 0 ? alpha (exp(rate x) - 1) : x */
static fr_val elu(fr_builder *b, fr_val x, double alpha, double rate) {
    fr_val curve = times(b, fr_unary(b, &fr_op_expm1, times(b, x, rate)), alpha);
    return fr_select(b, below(b, x, 0), curve, x);
}

/* max(x, 0) + log(1 + exp(-|x|)), which cannot overflow. */
static fr_val softplus(fr_builder *b, fr_val x) {
    fr_val decay = fr_unary(b, &fr_op_exp, fr_unary(b, &fr_op_neg, fr_unary(b, &fr_op_abs, x)));
    return fr_add(b, relu(b, x), fr_unary(b, &fr_op_log1p, decay));
}

static fr_val shrink(fr_builder *b, fr_val x, double limit, double bias) {
    if (!fr_is_float(fr_dtype_of(x))) x = fr_cast(b, x, FR_F64);
    fr_val rest = fr_select_or(b, above(b, x, limit), fr_add_scalar(b, x, -bias), 0);
    return fr_select(b, below(b, x, -limit), fr_add_scalar(b, x, bias), rest);
}

static fr_val activate_wide(fr_builder *b, fr_val x, fr_activation f) {
    switch (f.kind) {
    case FR_RELU: return relu(b, x);
    case FR_SIGMOID: return fr_unary(b, &fr_op_sigmoid, x);
    case FR_TANH: return fr_unary(b, &fr_op_tanh, x);
    case FR_AFFINE: return affine(b, x, f.alpha, f.beta);
    case FR_LEAKY_RELU: return fr_prelu(b, x, fr_scalar_like(b, x, f.alpha));
    case FR_THRESHOLDED_RELU: return fr_select_or(b, above(b, x, f.alpha), x, 0);
    case FR_SCALED_TANH: return times(b, fr_unary(b, &fr_op_tanh, times(b, x, f.beta)), f.alpha);
    case FR_HARD_SIGMOID: return hard_sigmoid(b, x, f.alpha, f.beta);
    case FR_HARD_SWISH: return fr_mul(b, x, hard_sigmoid(b, x, 1.0 / 6, 0.5));
    case FR_ELU: return elu(b, x, f.alpha, 1);
    case FR_SELU: return times(b, elu(b, x, f.alpha, 1), f.beta);
    case FR_CELU: return elu(b, x, f.alpha, 1 / f.alpha);
    case FR_SOFTSIGN: return fr_div(b, x, fr_add_scalar(b, fr_unary(b, &fr_op_abs, x), 1));
    case FR_SOFTPLUS: return softplus(b, x);
    case FR_MISH: return fr_mul(b, x, fr_unary(b, &fr_op_tanh, softplus(b, x)));
    case FR_SWISH: return fr_mul(b, x, fr_unary(b, &fr_op_sigmoid, times(b, x, f.alpha)));
    case FR_SHRINK: return shrink(b, x, f.alpha, f.beta);
    }
    return fr_build_fail(b, FR_E_INTERNAL, "unknown activation %d", f.kind);
}

fr_val fr_activate(fr_builder *b, fr_val x, fr_activation f) {
    if (f.kind == FR_RELU) return relu(b, x);
    if (f.kind != FR_SHRINK && !fr_expect_float(b, x, "the input")) return b->placeholder;
    return fr_cast(b, activate_wide(b, fr_widen(b, x), f), fr_dtype_of(x));
}

fr_val fr_prelu(fr_builder *b, fr_val x, fr_val slope) {
    return fr_select(b, below(b, x, 0), fr_mul(b, x, slope), x);
}

fr_val fr_hardmax(fr_builder *b, fr_val x, int axis) {
    if (!fr_expect_rank_within(b, x, "the input", axis + 1, FR_MAX_RANK)) return b->placeholder;
    fr_val best = fr_reduce(b, FR_ARGMAX, x, FR_AXIS(axis));
    fr_val chosen = fr_eq(b, fr_positions(b, fr_extent(x, axis), axis, fr_rank(x)), best);
    return fr_cast(b, chosen, fr_dtype_of(x));
}
