/* The knobs that several strategies share. */
#include "base/integer.h"
#include "target/cpu/strategies.h"

int fr_size_knob(const fr_lowering *l, const char *name, int64_t preferred, fr_ints choices,
                 int64_t limit) {
    limit = fr_max_int(limit, 1);
    for (int i = 0; i < choices.count; i++) choices.at[i] = fr_min_int(choices.at[i], limit);
    return fr_knob(l, name, fr_min_int(preferred, limit), choices);
}

void fr_add_unroll_knob(const fr_lowering *l, fr_kernel *k, int preferred, fr_ints choices) {
    fr_kernel_define(k, "UNROLL",
                     fr_format(k->b->arena, "%d", fr_knob(l, "unroll", preferred, choices)));
}

/* With float32, unrolling hides the loop's overhead where a step of the tile is short (twelve
 * multiply-adds with AVX2). With packed 8-bit terms, any unrolling makes gcc spill the sums. */
void fr_add_tile_unroll_knob(const fr_lowering *l, fr_kernel *k) {
    if (fr_dtype_of(k->operands.at[0]) != FR_F32)
        fr_add_unroll_knob(l, k, 1, FR_INTS(2));
    else
        fr_add_unroll_knob(l, k, l->target->defaults.tile_unroll, FR_INTS(1, 2, 4));
}

int fr_split_knob(const fr_lowering *l) { return fr_knob_between(l, "split", 0, 0, 3); }

/* A large kernel always gains from threads, so only one that may be small offers the tuner this
 * knob. */
void fr_add_spread_knob(const fr_lowering *l, fr_kernel *k, fr_dim flops) {
    enum { NEVER, BY_SIZE, ALWAYS, ALWAYS_WORTH_THREADS = 4 << 20 };
    bool may_be_small = fr_dim_range(flops).low < ALWAYS_WORTH_THREADS;
    fr_kernel_int(k, "SPREAD",
                  may_be_small ? FR_KNOB(l, "spread", BY_SIZE, NEVER, ALWAYS) : BY_SIZE);
}
