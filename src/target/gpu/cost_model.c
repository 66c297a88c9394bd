/* The GPU cost model. Its figures are round guesses for a card like the A100, and none has been
 * measured. They only have to rank the strategies and tiles of one operator. */
#include <math.h>

#include "target/gpu/strategies.h"

enum {
    LANES = 64, /* threads that a compute unit executes per cycle */
    MAX_RESIDENT_GROUPS = 16,
    THREADS_WITH_FULL_REGISTERS = 512,
    BASE_REGISTERS = 52,
    LAUNCH_CYCLES = 3000,
    WAIT_CYCLES = 400,
    CACHE_FLOATS_PER_CYCLE = 8, /* for each unit */
    MEMORY_FLOATS_PER_CYCLE = 3
};

/* Occupancy: the work-groups that fit on a compute unit together, and so hide each other's
 * stalls. */
static double resident_groups(const fr_lowering *l, const fr_gpu_work *work, double threads) {
    double by_registers = THREADS_WITH_FULL_REGISTERS * (double)l->device->registers /
                          (threads * (work->registers + BASE_REGISTERS));
    double by_memory = 2.0 * fr_local_floats(l) / (work->local_floats + 1);
    return fmax(floor(fmin(fmin(by_registers, by_memory), MAX_RESIDENT_GROUPS)), 1);
}

double fr_gpu_cycles(const fr_lowering *l, const fr_gpu_work *work) {
    double units = l->device->units, threads = (double)fr_round_up_int(work->threads, FR_WARP);
    double groups_per_unit = ceil(work->groups / units);
    double issue = groups_per_unit * threads * work->instructions / LANES;
    double latency = ceil(groups_per_unit / resident_groups(l, work, threads)) *
                     (2 * work->instructions + WAIT_CYCLES * work->waits);
    double traffic =
        fmax(work->floats_moved / work->groups * groups_per_unit / CACHE_FLOATS_PER_CYCLE,
             work->floats_uncached / units / MEMORY_FLOATS_PER_CYCLE);
    /* Issuing instructions, stalls and memory traffic overlap, but never wholly. */
    return LAUNCH_CYCLES + 0.75 * fmax(fmax(issue, latency), traffic) +
           0.25 * (issue + latency + traffic);
}

double fr_gpu_guess(fr_dim size) { return fmax((double)fr_dim_guess(size), 1); }
