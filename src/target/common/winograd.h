/* What the CPU's and the GPU's Winograd strategies share: where they apply, and their matrices.
 *
 * F(m, r) computes a tile of m outputs of a filter with r taps from m + r - 1 products, one at each
 * interpolation point. In two dimensions, each pair of points is a plane, and has one matrix
 * product over the channels. */
#ifndef FR_TARGET_COMMON_WINOGRAD_H
#define FR_TARGET_COMMON_WINOGRAD_H

#include "target/common/products.h"

enum { FR_WINOGRAD_PAIRS = 3 }; /* the most pairs of points of opposite sign */

typedef struct fr_winograd_form {
    int taps[2], points[2], tile[2]; /* along the height and the width */
    int phases[2];                   /* the taps within one stride; 1 at stride 1 */
    int planes;                      /* points[0] * points[1] */
    int64_t channels, outputs;       /* input channels times phases; output channels */
    fr_dim tiles;                    /* in all images */
} fr_winograd_form;

/* Fills `f` for a convolution at stride 1, with `points` (4, 6 or 8) along each axis that has more
 * than one tap. Returns false if the form does not suit the convolution, the precision policy
 * forbids it, its weights count or mask, or too many convolutions follow. */
bool fr_winograd_form_of(const fr_lowering *l, const fr_node *conv, int points,
                         fr_winograd_form *f);

/* The same for strides up to 4, by polyphase decomposition: the pixels within a stride (its phases)
 * become extra input channels of a convolution at stride 1 with fewer taps. */
bool fr_strided_winograd_form_of(const fr_lowering *l, const fr_node *conv, int points,
                                 fr_winograd_form *f);

/* Whether few enough convolutions follow for the form's rounding error. */
bool fr_winograd_is_accurate(const fr_lowering *l, const fr_winograd_form *f);

/* A factor for a form's cost. A convolution of raw data is often an image filter, whose results are
 * read one by one, so it gets a form that rounds more than a plain sum only by tuning. The strided
 * first layer of a network is no such filter. */
double fr_winograd_handicap(const fr_lowering *l, const fr_winograd_form *f);

/* The products between the transforms: one for each plane. */
fr_product_size fr_winograd_size(const fr_winograd_form *f);

/* Interpolation point `i`. Point 0 is 0, and the pairs follow, the positive one first. Do not ask
 * for the last point, which is infinity. */
double fr_winograd_point(int points, int i);

/* The matrix of [planes, taps] that transforms the weights. */
fr_val fr_winograd_weight_matrix(fr_builder *b, const fr_winograd_form *f);

/* Every output of a tile gets an error in proportion to the tile's largest input, even if that lies
 * outside its own window. So where the input is raw, a kernel checks each tile, and sums it plainly
 * if the tile's peak is more than MAX_RATIO times some window's, or is not below MAX_PEAK. A peak
 * is the largest magnitude of an element times the gain of its channel. This defines the two
 * limits. */
void fr_winograd_check_parameters(fr_kernel *k);

/* The largest magnitude among the weights of each input channel. */
fr_val fr_channel_gains(fr_builder *b, fr_val w);

/* Defines a row of a target's strategy table from the functions cost(l, n, points) and lower(l, b,
 * n, out, points) of the including file. */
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
