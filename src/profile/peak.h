/* The roofline of this machine's CPU: its peak arithmetic and bandwidth, from built-in
 * microbenchmarks. */
#ifndef FR_PROFILE_PEAK_H
#define FR_PROFILE_PEAK_H

#include "measure/result.h"

/* Bandwidth depends on which cache the data fits in, so it is measured for several sizes. */
enum { FR_BANDWIDTH_SIZES = 7 };

typedef struct fr_roofline {
    fr_peak peak;
    double bytes[FR_BANDWIDTH_SIZES], gb_per_s[FR_BANDWIDTH_SIZES]; /* in order of rising size */
} fr_roofline;

fr_roofline fr_measure_roofline(fr_arena *arena, int threads);

/* The peak in GB/s for a step that touches so many bytes: that of the next measured size below. */
double fr_bandwidth_for(const fr_roofline *roofline, double bytes);

#endif
