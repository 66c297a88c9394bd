#include "measure/paired_timer.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/sort.h"

/* ---- Timing. */

/* One model's share of a round: `batches` batches of `runs` runs. The fastest batch counts, because
 * the first finds the caches full of another model's data, and other processes can only add time.
 */
typedef struct turn {
    int batches, runs;
} turn;

/* Gives the seconds of one run. The context's step times are then those of the whole batch. */
static fr_status run_batch(const fr_timed_model *m, int runs, double *seconds, fr_error *err) {
    fr_context_set_profiling(m->context, m->group_count > 0);
    double start = fr_seconds();
    for (int i = 0; i < runs; i++)
        FR_TRY(fr_context_run(m->context, m->inputs, m->input_count, err));
    *seconds = (fr_seconds() - start) / runs;
    return FR_OK;
}

static void sum_by_group(const fr_timed_model *m, int runs, double *sums) {
    memset(sums, 0, (size_t)m->group_count * sizeof *sums);
    const fr_step_time *time;
    for (int i = 0; m->group_count > 0 && (time = fr_context_step_time(m->context, i)); i++)
        if (m->group_of_step[i] >= 0) sums[m->group_of_step[i]] += time->seconds / runs;
}

/* The first batch of a turn starts a new round. */
static void record(fr_round_times *times, int batch, double seconds) {
    if (batch == 0) times->at[times->count++] = seconds;
    times->at[times->count - 1] = fmin(times->at[times->count - 1], seconds);
}

/* `sums` has room for the model's groups. */
static fr_status take_turn(const fr_timed_model *m, turn t, double *sums, fr_error *err) {
    for (int batch = 0; batch < t.batches; batch++) {
        double seconds;
        FR_TRY(run_batch(m, t.runs, &seconds, err));
        record(m->whole, batch, seconds);
        sum_by_group(m, t.runs, sums);
        for (int i = 0; i < m->group_count; i++) record(&m->groups[i], batch, sums[i]);
    }
    return FR_OK;
}

/* All models get the same turn, since the minimum of more batches would be lower. It suits the
 * slowest, so that one slow model cannot take many times the budget. */
static fr_status choose_turn(const fr_timed_model *models, int count, turn *t, fr_error *err) {
    const double min_batch_seconds = 0.5e-3, short_run = 0.02, long_run = 0.25;
    double slowest = 1e-8, seconds;
    for (int i = 0; i < count; i++) {
        FR_TRY(run_batch(&models[i], 1, &seconds, err));
        slowest = fmax(slowest, seconds);
    }
    t->batches = slowest < short_run ? 4 : slowest < long_run ? 2 : 1;
    t->runs = (int)ceil(min_batch_seconds / slowest);
    return FR_OK;
}

fr_status fr_time_in_turns(fr_arena *arena, fr_timed_model *models, int count,
                           fr_timer_budget budget, fr_error *err) {
    int max_groups = 0;
    for (fr_timed_model *m = models; m < models + count; m++) {
        m->whole = FR_NEW(arena, fr_round_times, 1);
        m->groups = FR_NEW(arena, fr_round_times, m->group_count);
        if (m->group_count > max_groups) max_groups = m->group_count;
    }
    double *sums = FR_NEW(arena, double, max_groups + 1);
    turn t = {budget.runs_per_turn + 1, 1}; /* the extra run warms the caches */
    if (budget.runs_per_turn == 0) FR_TRY(choose_turn(models, count, &t, err));
    double end = fr_seconds() + budget.seconds;
    for (int round = 0; round < FR_MAX_TIMING_ROUNDS; round++) {
        if (round >= budget.min_rounds && fr_seconds() >= end) break;
        for (int i = 0; i < count; i++) /* each round starts with another model */
            FR_TRY(take_turn(&models[(round + i) % count], t, sums, err));
    }
    return FR_OK;
}

/* ---- Statistics. */

/* Sorts the values. */
static double median(double *values, int count) {
    fr_sort_doubles(values, count);
    return (values[count / 2] + values[(count - 1) / 2]) / 2;
}

double fr_median_time(const fr_round_times *times) {
    fr_round_times copy = *times;
    return median(copy.at, copy.count);
}

fr_paired_time fr_compare_times(const fr_round_times *baseline, const fr_round_times *other) {
    /* For n normal values, the median's standard error is about 1.86 MAD / sqrt(n), where MAD is
     * their median absolute deviation. Unlike the standard deviation, that ignores outliers. */
    const double error_per_mad = 1.86;
    int rounds = baseline->count;
    double logs[FR_MAX_TIMING_ROUNDS];
    for (int i = 0; i < rounds; i++) {
        if (baseline->at[i] <= 0 || other->at[i] <= 0) return (fr_paired_time){0};
        logs[i] = log(other->at[i] / baseline->at[i]);
    }
    fr_paired_time time = {fr_median_time(baseline), median(logs, rounds)};
    for (int i = 0; i < rounds; i++) logs[i] = fabs(logs[i] - time.log_ratio);
    time.noise = error_per_mad * median(logs, rounds) / sqrt(fmax(rounds - 1, 1));
    return time;
}
