/* Selects the tuning records that a compile follows, and looks nodes up in them. */
#ifndef FR_STRATEGY_TUNING_H
#define FR_STRATEGY_TUNING_H

#include "strategy/records.h"

/* Returns copies of the winners to follow: at most one for each target and workload.
 *
 * For a workload, only the records of the closest configuration count: those of this CPU model if
 * there are any, and among them those with the nearest thread count. Their last winner is taken,
 * unless it is a retraction. */
fr_records fr_select_winners(fr_arena *arena, const fr_records *records, const char *cpu,
                             int threads);

/* An index of the winners, for fr_choice_hooks. They must last as long as the result. */
fr_tuning *fr_tuning_of(fr_arena *arena, const fr_records *winners);

/* The recorded choice for the question's workload; NULL if there is none, or if its strategy does
 * not apply. */
const fr_choice *fr_tuned_choice(fr_tuning *tuning, const fr_question *q);

/* How many distinct winners fr_tuned_choice has returned. `tuning` may be NULL. */
int fr_records_used(const fr_tuning *tuning);

#endif
