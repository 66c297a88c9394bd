/* The device as the estimates see it. The figures are round guesses for a card like the A100, and
 * none has been measured. They only have to rank the ways of running one operator. */
#include <math.h>

#include "strategy/knob.h"
#include "target/gpu/strategies.h"

enum {
    WARP = 32,
    LANES = 64, /* that a unit runs in a cycle */
    MOST_RESIDENT_GROUPS = 16,
    THREADS_WITH_FULL_REGISTERS = 512,
    USUAL_REGISTERS = 52,
    LAUNCH_CYCLES = 3000,
    WAIT_CYCLES = 400,
    CACHE_FLOATS_A_CYCLE = 8, /* for each unit */
    MEMORY_FLOATS_A_CYCLE = 3
};

/* The groups that share a unit, and so hide each other's waits. */
static double resident_groups(const fr_lowering *l, const fr_gpu_work *work, double threads) {
    double by_registers = THREADS_WITH_FULL_REGISTERS * (double)l->target->device->registers /
                          (threads * (work->registers + USUAL_REGISTERS));
    double by_memory = 2.0 * fr_local_floats(l) / (work->local_floats + 1);
    return fmax(floor(fmin(fmin(by_registers, by_memory), MOST_RESIDENT_GROUPS)), 1);
}

double fr_gpu_cycles(const fr_lowering *l, const fr_gpu_work *work) {
    double units = l->target->device->units, threads = (double)fr_round_up_int(work->threads, WARP);
    double each = ceil(work->groups / units);
    double issue = each * threads * work->instructions / LANES;
    double latency = ceil(each / resident_groups(l, work, threads)) *
                     (2 * work->instructions + WAIT_CYCLES * work->waits);
    double traffic = fmax(work->floats_read / work->groups * each / CACHE_FLOATS_A_CYCLE,
                          work->floats_new / units / MEMORY_FLOATS_A_CYCLE);
    /* The three overlap, but never wholly. */
    return LAUNCH_CYCLES + 0.75 * fmax(fmax(issue, latency), traffic) +
           0.25 * (issue + latency + traffic);
}

int fr_local_floats(const fr_lowering *l) {
    return l->target->device->local_bytes / (int)sizeof(float);
}

int fr_pitch(int floats) { return (int)fr_round_up_int(floats, 4) + 4; }

double fr_gpu_guess(fr_dim size) { return fmax((double)fr_dim_guess(size), 1); }

int fr_power_for(double wanted, int most) {
    int power = 1;
    while (power < wanted && power <= most / 2) power *= 2;
    return power;
}

int fr_power_knob(const fr_lowering *l, const char *name, int preferred, int most) {
    fr_ints choices = FR_INTS(1);
    for (int power = 2; power <= most && choices.count < FR_MAX_RANK; power *= 2)
        choices.at[choices.count++] = power;
    return fr_knob(l, name, fr_power_for(preferred, most), choices);
}

int fr_flat_threads(const fr_lowering *l) {
    return fr_power_for(4 * WARP, l->target->device->max_threads);
}

void fr_flat_grid(fr_kernel *k, fr_dim count, int threads) {
    fr_kernel_grid(k, fr_dim_ceil_divi(count, threads), threads, 0);
}
