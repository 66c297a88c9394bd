/* The most work that a kernel can be given is compared with the least that the same run does. Both
 * are expressions of the sizes, and the comparison must hold for all of those, so a wrong guess at
 * one costs no speed. Work is counted in operations, and a byte takes as long as FLOPS_PER_BYTE. */
#include "toolchain/cold.h"

#include <stdlib.h>

#include "ir/polynomial.h"

enum { FLOPS_PER_BYTE = 16, HEAVY_STEP = FLOPS_PER_BYTE << 17 };

/* All cold kernels together do one part in so many of a run's work. They may take some three times
 * as long as if they were optimised. */
enum { COLD_PARTS = 500 };

typedef struct load {
    int kernel;
    fr_dim most; /* NULL if it has no bound, or the kernel must be optimised */
    int64_t guess;
} load;

typedef struct survey {
    const fr_schedule *schedule;
    load *loads; /* by kernel */
    fr_dim least;
    bool has_loops;
} survey;

typedef enum frequency { ONCE, AT_MOST_ONCE, ANY_NUMBER } frequency;

/* a + b * factor, or NULL if that overflows. */
static fr_dim add_times(fr_dim a, fr_dim b, int64_t factor) {
    fr_dim sum = a && b ? fr_dim_add(a, fr_dim_muli(b, factor)) : NULL;
    return sum && !fr_algebra_take_overflow(fr_algebra_of(sum)) ? sum : NULL;
}

static bool is_never_negative(fr_dim work) { return work && fr_dim_interval(work).low >= 0; }

/* Templates are never cold, since they rely on the optimiser to keep their tiles in registers. A
 * loop's operations may be scalar, so they count as bytes do. */
static void survey_call(survey *s, const fr_call_step *call, frequency runs) {
    const fr_step_facts *facts = &s->schedule->facts.at[call->number];
    if (call->on_device) return;
    fr_dim bytes = facts->work.bytes, flops = facts->work.flops;
    fr_dim *most = &s->loads[call->kernel].most;
    *most = add_times(add_times(*most, bytes, FLOPS_PER_BYTE), flops, FLOPS_PER_BYTE);
    if (runs == ANY_NUMBER || facts->anchor) *most = NULL;
    fr_dim least = add_times(add_times(s->least, bytes, FLOPS_PER_BYTE), flops, 1);
    if (runs == ONCE && is_never_negative(least)) s->least = least;
}

static void survey_steps(survey *s, fr_steps steps, frequency runs) {
    FR_EACH (item, steps) {
        const fr_step *step = *item;
        if (step->kind == FR_STEP_CALL) survey_call(s, &step->call, runs);
        for (int arm = 0; step->kind == FR_STEP_BRANCH && arm < 2; arm++)
            survey_steps(s, step->branch.arms[arm], runs == ONCE ? AT_MOST_ONCE : runs);
        if (step->kind == FR_STEP_LOOP) survey_steps(s, step->loop.body, ANY_NUMBER);
        s->has_loops |= step->kind == FR_STEP_LOOP;
    }
}

static int lightest_first(const void *a, const void *b) {
    const load *x = a, *y = b;
    if (x->guess != y->guess) return x->guess < y->guess ? -1 : 1;
    return x->kernel - y->kernel;
}

fr_cold_code fr_find_cold_code(fr_arena *arena, const fr_schedule *schedule) {
    int count = schedule->host.kernels.count;
    fr_dim zero = fr_dim_const(schedule->graph->algebra, 0);
    survey s = {schedule, FR_NEW(arena, load, count), zero};
    for (int k = 0; k < count; k++)
        s.loads[k] = (load){k, schedule->host.kernels.at[k].is_part ? NULL : zero};
    survey_steps(&s, schedule->steps, ONCE);
    bool has_heavy_steps =
        fr_dim_interval(s.least).low > (int64_t)HEAVY_STEP * schedule->facts.count;
    fr_cold_code cold = {!s.has_loops && has_heavy_steps, FR_NEW(arena, bool, count)};

    for (load *l = s.loads; l < s.loads + count; l++)
        l->guess = l->most ? fr_dim_guess(l->most) : 0;
    qsort(s.loads, (size_t)count, sizeof *s.loads, lightest_first);
    fr_dim budget = s.least;
    for (const load *l = s.loads; l < s.loads + count; l++) {
        fr_dim left = add_times(budget, l->most, -COLD_PARTS);
        cold.kernels[l->kernel] = is_never_negative(left);
        if (cold.kernels[l->kernel]) budget = left;
    }
    return cold;
}
