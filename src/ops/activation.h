/* Activation functions, built from elementwise primitives. The 16-bit floats compute in float32. */
#ifndef FR_OPS_ACTIVATION_H
#define FR_OPS_ACTIVATION_H

#include "ops/table.h"

/* In these formulas, a is the activation's alpha and b is its beta. */
typedef enum fr_activation_kind {
    FR_RELU,             /* max(x, 0); integers too */
    FR_SIGMOID,          /* 1 / (1 + exp(-x)) */
    FR_TANH,             /* tanh(x) */
    FR_AFFINE,           /* a x + b */
    FR_LEAKY_RELU,       /* x < 0 ? a x : x */
    FR_THRESHOLDED_RELU, /* x > a ? x : 0 */
    FR_SCALED_TANH,      /* a tanh(b x) */
    FR_HARD_SIGMOID,     /* clamp(a x + b, 0, 1) */
    FR_HARD_SWISH,       /* x clamp(x / 6 + 1/2, 0, 1) */
    FR_ELU,              /* x < 0 ? a (exp(x) - 1) : x */
    FR_SELU,             /* b elu(x) */
    FR_CELU,             /* max(x, 0) + min(a (exp(x / a) - 1), 0) */
    FR_SOFTSIGN,         /* x / (1 + |x|) */
    FR_SOFTPLUS,         /* log(1 + exp(x)) */
    FR_MISH,             /* x tanh(softplus(x)) */
    FR_SWISH,            /* x sigmoid(a x) */
    FR_SHRINK            /* x < -a ? x + b : x > a ? x - b : 0; integers too */
} fr_activation_kind;

extern const char *const fr_activation_names[];

typedef struct fr_activation {
    fr_activation_kind kind;
    double alpha, beta;
} fr_activation;

fr_val fr_activate(fr_builder *b, fr_val x, fr_activation f);

/* x < 0 ? slope x : x */
fr_val fr_prelu(fr_builder *b, fr_val x, fr_val slope);

/* 1 at the first greatest element along the axis, and 0 elsewhere. */
fr_val fr_hardmax(fr_builder *b, fr_val x, int axis);

#endif
