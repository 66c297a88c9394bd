/* Helpers that size work-groups and grids within a device's limits. */
#include "strategy/knob.h"
#include "target/gpu/strategies.h"

int fr_local_floats(const fr_lowering *l) { return l->device->local_bytes / (int)sizeof(float); }

int fr_pitch(int floats) { return (int)fr_round_up_int(floats, 4) + 4; }

int fr_ceil_pow2(double wanted, int limit) {
    int power = 1;
    while (power < wanted && power <= limit / 2) power *= 2;
    return power;
}

int fr_pow2_knob(const fr_lowering *l, const char *name, int preferred, int limit) {
    fr_ints choices = FR_INTS(1);
    for (int power = 2; power <= limit && choices.count < FR_MAX_RANK; power *= 2)
        choices.at[choices.count++] = power;
    return fr_knob(l, name, fr_ceil_pow2(preferred, limit), choices);
}

int fr_flat_threads(const fr_lowering *l) {
    return fr_ceil_pow2(4 * FR_WARP, l->device->max_threads);
}

void fr_flat_grid(fr_kernel *k, fr_dim count, int threads) {
    fr_kernel_grid(k, fr_dim_ceil_divi(count, threads), threads, 0);
}
