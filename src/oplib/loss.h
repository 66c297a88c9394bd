/* Loss functions. */
#ifndef FR_OPLIB_LOSS_H
#define FR_OPLIB_LOSS_H

#include "ops/table.h"

typedef enum fr_loss_total { FR_LOSS_MEAN, FR_LOSS_SUM, FR_LOSS_EACH } fr_loss_total;

/* Minus x[batch, classes, ...] at the class targets[batch, ...], times that class's weight.
 * `weights` may be NULL, and so may `ignored`, an int64 scalar: a target that has no weight. The
 * mean is over the weights. */
fr_val fr_negative_log_likelihood(fr_builder *b, fr_val x, fr_val targets, fr_val weights,
                                  fr_val ignored, fr_loss_total total);

#endif
