/* What lowering must know of a convolution, and of its place in the model, before it may use a
 * method that rounds more than a plain sum. */
#ifndef FR_PASSES_CONV_RISKS_H
#define FR_PASSES_CONV_RISKS_H

#include "strategy/strategy.h"

typedef struct fr_conv_survey {
    fr_conv_risks *by_result; /* by value id */
    int count;                /* values made after the survey have higher ids, and no entry */
} fr_conv_survey;

fr_conv_survey fr_survey_convs(fr_graph *g);

/* All zero unless `n` is a convolution. */
fr_conv_risks fr_risks_of(const fr_conv_survey *survey, fr_arena *arena, const fr_node *n);

#endif
