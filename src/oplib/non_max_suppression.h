/* Non-maximum suppression of boxes. */
#ifndef FR_OPLIB_NON_MAX_SUPPRESSION_H
#define FR_OPLIB_NON_MAX_SUPPRESSION_H

#include "ops/table.h"

typedef struct fr_suppression {
    fr_dim max_selected; /* the most boxes to keep for each image and class */
    /* a scalar: a kept box suppresses those whose intersection over union is higher */
    fr_val overlap;
    fr_val threshold; /* a scalar that a score must exceed, or NULL */
    bool centred;     /* a box is a centre and two sizes, and not two opposite corners */
} fr_suppression;

/* Selects among boxes[batch, n, 4] by scores[batch, classes, n]. The result has an int64 row
 * (image, class, box) for each box that is kept, ordered by image, then class, then falling
 * score. */
fr_val fr_suppress_boxes(fr_builder *b, fr_val boxes, fr_val scores, fr_suppression options);

#endif
