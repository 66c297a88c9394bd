/* Which of the records a compile follows.
 *
 * Of a workload's records for the target, those of one machine count: this CPU model if it has any,
 * and then the nearest thread count. Of their winners, the last that applies to the node is taken.
 */
#ifndef FR_STRATEGY_TUNING_H
#define FR_STRATEGY_TUNING_H

#include "base/digest.h"
#include "strategy/records.h"

/* The winners that count for one target and thread count. */
typedef struct fr_tuning fr_tuning;

/* `records` must last as long as the result. */
fr_tuning *fr_select_tuning(fr_arena *arena, const fr_records *records, const char *target_key,
                            const char *cpu, int threads);

/* An adviser that follows them. */
fr_adviser fr_tuning_adviser(fr_tuning *tuning);

/* How many records that adviser has given a node, the retractions apart. */
int fr_records_used(const fr_tuning *tuning);

/* Of all that can change a compile: trials and times cannot. Empty if there is no winner. */
fr_digest fr_tuning_digest(const fr_tuning *tuning);

#endif
