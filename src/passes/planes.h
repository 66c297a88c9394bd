/* Which convolutions' results are wanted in planes, that is, channels-first. */
#ifndef FR_PASSES_PLANES_H
#define FR_PASSES_PLANES_H

#include "ir/graph.h"

typedef struct fr_plane_survey {
    unsigned *orders; /* by the id of a result: a bit for each order in which it is used */
    int count;        /* values made after the survey have higher ids, and no entry */
} fr_plane_survey;

fr_plane_survey fr_survey_planes(fr_graph *g);

/* Whether `n` is a convolution whose result is used only through transposes to channels-first.
 * Views and elementwise operators may come before those. */
bool fr_is_wanted_in_planes(const fr_plane_survey *survey, const fr_node *n);

/* Whether a transpose of this order is that of fr_channels_first. */
bool fr_puts_channels_first(fr_ints perm);

/* Whether an elementwise operator's operand is cheap to have in either order, as a bias is. */
static inline bool fr_suits_any_order(fr_val v) { return v->constant || fr_rank(v) <= 1; }

#endif
