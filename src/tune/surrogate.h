/* The surrogate model of the Bayesian optimisation. It learns from the trials to predict a
 * candidate's log ratio (tune/space.h), with an uncertainty. One surrogate serves all spaces: if
 * `unroll=1` has gained in three matmuls, it is predicted to gain in a fourth that has no trial. */
#ifndef FR_TUNE_SURROGATE_H
#define FR_TUNE_SURROGATE_H

#include "tune/space.h"

typedef struct fr_surrogate fr_surrogate;

fr_surrogate *fr_surrogate_new(fr_arena *arena, const fr_spaces *spaces);

/* Fits the surrogate to all the candidates' trials so far, starting from the last fit. */
void fr_surrogate_fit(fr_surrogate *m);

/* Only the candidate's option and knobs are read, so it need not be one of the space's. */
fr_gaussian fr_surrogate_predict(const fr_surrogate *m, const fr_space *space,
                                 const fr_candidate *c);

#endif
