/* Winograd's convolution: where it applies, and its points. */
#ifndef FR_TARGET_COMMON_WINOGRAD_H
#define FR_TARGET_COMMON_WINOGRAD_H

#include "target/common/products.h"

enum { FR_WINOGRAD_PAIRS = 3 }; /* the most, of points of opposite sign */

typedef struct fr_winograd_form {
    int taps[2], points[2], tile[2]; /* along the height and the width */
    int phases[2];                   /* 1, or the taps within a stride */
    int planes;                      /* the points of a tile */
    int64_t channels, outputs;
    fr_dim tiles;
} fr_winograd_form;

/* At stride 1, with 4, 6 or 8 points along each axis that has more than one tap. False if that does
 * not suit the convolution, or if the target forbids its rounding error. */
bool fr_winograd_form_of(const fr_lowering *l, const fr_node *conv, int points,
                         fr_winograd_form *f);

/* The same at any stride. The pixels within a stride are its phases, which count as more channels
 * of a convolution at stride 1 with fewer taps. */
bool fr_strided_winograd_form_of(const fr_lowering *l, const fr_node *conv, int points,
                                 fr_winograd_form *f);

/* The products between the transforms: one for each plane. */
fr_product_size fr_winograd_size(const fr_winograd_form *f);

/* Point 0 is 0; then come the pairs, the positive one first. The last is infinity. */
double fr_winograd_point(int points, int i);

/* The matrix of [planes, taps] that transforms the weights. */
fr_val fr_winograd_taps(fr_builder *b, const fr_winograd_form *f);

/* A row of a target's table, from its file's cost(l, n, points) and lower(l, b, n, out, points). */
#define FR_WINOGRAD_STRATEGY(target, points)                                                       \
    static double cost_##points(const fr_lowering *l, const fr_node *n) {                          \
        return cost(l, n, points);                                                                 \
    }                                                                                              \
    static void lower_##points(const fr_lowering *l, fr_builder *b, const fr_node *n,              \
                               fr_val *out) {                                                      \
        lower(l, b, n, out, points);                                                               \
    }                                                                                              \
    const fr_strategy fr_##target##_winograd_##points = {"winograd_" #points, &fr_op_conv,         \
                                                         cost_##points, lower_##points}

#endif
