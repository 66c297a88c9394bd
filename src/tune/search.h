/* What to try next, and what has won. */
#ifndef FR_TUNE_SEARCH_H
#define FR_TUNE_SEARCH_H

#include "tune/surrogate.h"

/* New candidates for the spaces where they promise most time, and for the others those that are
 * worth timing again. NULL if there is nothing new. */
fr_plan fr_plan_exploring(fr_arena *arena, const fr_spaces *spaces, fr_surrogate *surrogate);

/* Only candidates to time again, which need no compiling. NULL if none is in doubt. */
fr_plan fr_plan_confirming(fr_arena *arena, const fr_spaces *spaces);

/* Of the candidates that have gained more than once, the surest to gain most; or NULL. */
fr_candidate *fr_winner(const fr_space *space);

#endif
