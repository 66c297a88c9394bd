/* Which of the records a compile follows. */
#ifndef FR_STRATEGY_TUNING_H
#define FR_STRATEGY_TUNING_H

#include "strategy/records.h"

/* At most one for each target and workload. Only the records of one machine count: this CPU model
 * if it has any, and then the nearest thread count. Their last winner is taken, unless that is a
 * retraction. The result is a copy. */
fr_records fr_select_winners(fr_arena *arena, const fr_records *records, const char *cpu,
                             int threads);

/* For a target's `tuning`. The winners must last as long as the result. */
fr_tuning *fr_tuning_of(fr_arena *arena, const fr_records *winners);

/* The winner's choice, if there is one and its strategy applies; or NULL. */
const fr_choice *fr_tuned_choice(fr_tuning *tuning, const fr_question *q);

/* How many of the winners that has returned. */
int fr_records_used(const fr_tuning *tuning);

#endif
