/* A cost model that learns from the trials: it predicts the change in time that a candidate makes,
 * and says how sure it is. One model serves all spaces, so that what one layer teaches helps the
 * next. */
#ifndef FR_TUNE_SURROGATE_H
#define FR_TUNE_SURROGATE_H

#include "tune/space.h"

typedef struct fr_surrogate fr_surrogate;

fr_surrogate *fr_surrogate_new(fr_arena *arena, const fr_spaces *spaces);

/* Catches up with the candidates' timings. */
void fr_surrogate_fit(fr_surrogate *m);

/* Only the candidate's option and knobs are read, so it need not be one of the space's. */
fr_belief fr_surrogate_predict(const fr_surrogate *m, const fr_space *space, const fr_candidate *c);

#endif
