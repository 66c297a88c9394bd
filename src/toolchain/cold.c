/* The most work that a kernel can be given is compared with the least that every run does, so no
 * guess at a size enters. Work is counted in bytes, and a byte takes as long as FLOPS_PER_BYTE. */
#include "toolchain/cold.h"

#include <math.h>

#include "base/sort.h"

enum { FLOPS_PER_BYTE = 16, HEAVY_STEP = 128 << 10 };

/* Of a run's work, for all cold kernels together. They may take some three times as long. */
static const double cold_share = 0.002;

typedef struct survey {
    const fr_schedule *schedule;
    double *most; /* by kernel */
    double least;
    bool has_loops;
} survey;

typedef enum frequency { ONCE, AT_MOST_ONCE, ANY_NUMBER } frequency;

/* Templates are never cold, since they rely on the optimiser to keep their tiles in registers. */
static void survey_call(survey *s, const fr_call_step *call, frequency runs) {
    const fr_step_facts *facts = &s->schedule->facts.at[call->number];
    if (call->on_device) return;
    bool is_counted = facts->work.bytes && facts->work.flops;
    fr_range bytes = is_counted ? fr_dim_range(facts->work.bytes) : (fr_range){0};
    fr_range flops = is_counted ? fr_dim_range(facts->work.flops) : (fr_range){0};
    if (runs == ONCE) s->least += fmax((double)bytes.low, (double)flops.low / FLOPS_PER_BYTE);
    bool is_bounded = is_counted && runs != ANY_NUMBER && !facts->anchor;
    s->most[call->kernel] += is_bounded ? (double)bytes.high + (double)flops.high : INFINITY;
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

/* The work of the least busy kernel that no longer fits into the cold ones' share. */
static double first_hot_work(fr_arena *arena, const survey *s, int count) {
    double *sorted = fr_copy(arena, s->most, (size_t)count * sizeof *sorted), sum = 0;
    fr_sort_doubles(sorted, count);
    for (int k = 0; k < count; k++) {
        sum += sorted[k];
        if (sum > cold_share * s->least) return sorted[k];
    }
    return INFINITY;
}

fr_cold_code fr_find_cold_code(fr_arena *arena, const fr_schedule *schedule) {
    int count = schedule->host.kernels.count;
    survey s = {schedule, FR_NEW(arena, double, count)};
    survey_steps(&s, schedule->steps, ONCE);
    fr_cold_code cold = {!s.has_loops && s.least > (double)HEAVY_STEP * schedule->facts.count,
                         FR_NEW(arena, bool, count)};
    double hot = first_hot_work(arena, &s, count);
    for (int k = 0; k < count; k++)
        cold.kernels[k] = s.most[k] < hot && !schedule->host.kernels.at[k].is_part;
    return cold;
}
