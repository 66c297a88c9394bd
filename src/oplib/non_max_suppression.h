/* Non-maximum suppression of boxes. */
#ifndef FR_OPLIB_NON_MAX_SUPPRESSION_H
#define FR_OPLIB_NON_MAX_SUPPRESSION_H

#include "ops/table.h"

typedef struct fr_suppression {
    fr_dim most;      /* boxes to keep for each image and class */
    fr_val overlap;   /* a scalar: a kept box removes those whose intersection over union is more */
    fr_val threshold; /* a scalar that a score must exceed, or NULL */
    bool centred;     /* a box is a centre and two sizes, and not two opposite corners */
} fr_suppression;

/* Of boxes[batch, n, 4] with scores[batch, classes, n]. Gives a row (image, class, box) of int64
 * for each box kept, in that order but with the best box first. */
fr_val fr_suppress_boxes(fr_builder *b, fr_val boxes, fr_val scores, fr_suppression options);

#endif
