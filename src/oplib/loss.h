/* Loss functions. */
#ifndef FR_OPLIB_LOSS_H
#define FR_OPLIB_LOSS_H

#include "ops/table.h"

typedef enum fr_loss_total { FR_LOSS_MEAN, FR_LOSS_SUM, FR_LOSS_EACH } fr_loss_total;

/* The loss of each target in targets[batch, ...] is minus its class's entry in x[batch, classes,
 * ...], times that class's weight. `weights` may be NULL. `ignored` is NULL, or an int64 scalar:
 * targets equal to it get a weight of 0. FR_LOSS_MEAN divides by the sum of the weights. */
fr_val fr_negative_log_likelihood(fr_builder *b, fr_val x, fr_val targets, fr_val weights,
                                  fr_val ignored, fr_loss_total total);

#endif
