/* The knobs that several kernels have. */
#include "base/integer.h"
#include "target/cpu/strategies.h"

int fr_size_knob(const fr_lowering *l, const char *name, int64_t preferred, fr_ints choices,
                 int64_t limit) {
    limit = fr_max_int(limit, 1);
    for (int i = 0; i < choices.count; i++) choices.at[i] = fr_min_int(choices.at[i], limit);
    return fr_knob(l, name, fr_min_int(preferred, limit), choices);
}

void fr_add_unroll(const fr_lowering *l, fr_kernel *k, int preferred, fr_ints choices) {
    fr_kernel_define(k, "UNROLL",
                     fr_format(k->b->arena, "%d", fr_knob(l, "unroll", preferred, choices)));
}

/* With AVX2 a term is only twelve multiply-adds, and the loop's own instructions show. With words
 * of 8-bit terms, any unrolling makes gcc spill the sums. */
void fr_add_tile_unroll(const fr_lowering *l, fr_kernel *k) {
    if (fr_dtype_of(k->operands.at[0]) != FR_F32)
        fr_add_unroll(l, k, 1, FR_INTS(2));
    else
        fr_add_unroll(l, k, l->target->defaults.tile_unroll, FR_INTS(1, 2, 4));
}

int fr_split_knob(const fr_lowering *l) { return fr_knob_between(l, "split", 0, 0, 3); }

/* Only near the kernels' own threshold can the other choices win. */
void fr_add_spread(const fr_lowering *l, fr_kernel *k, fr_dim flops) {
    enum { NEVER, BY_SIZE, ALWAYS, SURELY_WORTH_IT = 4 << 20 };
    bool open = fr_dim_range(flops).low < SURELY_WORTH_IT;
    fr_kernel_int(k, "SPREAD", open ? FR_KNOB(l, "spread", BY_SIZE, NEVER, ALWAYS) : BY_SIZE);
}
