/* What this machine's CPU can do at best, measured by code that is built in. */
#ifndef FR_PROFILE_PEAK_H
#define FR_PROFILE_PEAK_H

#include "measure/result.h"

/* Bandwidth depends on which cache the data fits in, so it is measured for a ladder of sizes. */
enum { FR_RUNGS = 7 };

typedef struct fr_roof {
    fr_peak peak;
    double bytes[FR_RUNGS], gb_per_s[FR_RUNGS]; /* the sizes rise */
} fr_roof;

fr_roof fr_measure_roof(fr_arena *arena, int threads);

/* The most for work that touches so many bytes. */
double fr_bandwidth_for(const fr_roof *roof, double bytes);

#endif
