/* Running artifacts, which is only ever done in a child process. */
#ifndef FR_TUNE_RACE_H
#define FR_TUNE_RACE_H

#include "tune/space.h"

typedef struct fr_race {
    const char *untuned, *tuned; /* the artifacts' paths */
    const fr_sample *sample;
    int threads;
    int spaces;     /* how many to time, by their marks on the steps; with 0, nothing is profiled */
    double seconds; /* to go on for, */
    int heats;      /* and at least this many turns for each side */
    double limit;   /* in seconds, or 0 */
    fr_precision precision; /* sets the tolerance of the outputs */
} fr_race;

typedef struct fr_race_result {
    /* The untuned model does not give the sample's outputs, as when it magnifies rounding or draws
     * random numbers. So the tuned one was held to the untuned one's. */
    bool departs;
    fr_timing whole, spaces[];
} fr_race_result;

fr_race_result *fr_new_race_result(fr_arena *arena, int spaces);

/* Checks the tuned artifact's outputs, and then has the two take turns. */
fr_status fr_run_race(fr_arena *arena, const fr_race *race, fr_race_result **result, fr_error *err);

/* Only checks that `tuned` gives the sample's outputs. */
fr_status fr_run_sample(fr_arena *arena, const fr_race *race, fr_error *err);

#endif
