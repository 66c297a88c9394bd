/* Kernels are timed in place, as steps of the whole model. So their weights are as cold and their
 * inputs as warm as in a real run, and one race times a candidate for every space. */
#include "tune/race.h"

#include <math.h>
#include <string.h>

#include "artifact/step_metadata.h"
#include "base/child.h"
#include "base/sort.h"
#include "measure/compare.h"

enum { UNTUNED, TUNED, SIDES };
enum { MOST_HEATS = 200 };

static const double shortest_lap = 0.5e-3, short_run = 0.02, long_run = 0.25;

typedef struct job {
    const fr_race *race;
    fr_race_result *result;
} job;

/* Times come in rows: one for each space, and then the whole model's. */
typedef struct runner {
    const fr_race *race;
    fr_context *context;
    int step_count, *space_of_step;
    double *lap, *heats;
} runner;

/* A loop counts with the kernel before it, since one strategy may fuse what another leaves. */
static void assign_steps(fr_arena *arena, runner *r, const fr_model *model) {
    r->step_count = r->race->spaces ? fr_model_code(model)->step_count : 0;
    r->space_of_step = FR_NEW(arena, int, r->step_count);
    for (int i = 0, last = -1; i < r->step_count; i++) {
        int space = fr_step_tag(arena, fr_model_step(model, i));
        r->space_of_step[i] = last = space >= 0 ? space : last;
    }
}

static fr_status run(const runner *r, fr_error *err) {
    const fr_arrays *inputs = &r->race->sample->inputs;
    return fr_context_run(r->context, inputs->at, inputs->count, err);
}

/* Nothing is freed, since the process is about to end. */
static fr_status start_runner(fr_arena *arena, const fr_race *race, const char *path, runner *r,
                              fr_error *err) {
    fr_model *model;
    int row = race->spaces + 1;
    *r = (runner){race, .lap = FR_NEW(arena, double, row),
                  .heats = FR_NEW(arena, double, (size_t)MOST_HEATS *row)};
    FR_TRY(fr_model_load(path, &model, err));
    FR_TRY(fr_context_new(model, &r->context, err));
    fr_context_set_threads(r->context, race->threads);
    fr_context_set_seed(r->context, 1);
    assign_steps(arena, r, model);
    return run(r, err);
}

/* ---- Checking. */

static fr_status check_output(const fr_race *race, const fr_array *got, const fr_array *expected,
                              fr_error *err) {
    double error = fr_relative_error(got, expected);
    if (error <= fr_tolerance_for(race->precision, got->dtype)) return FR_OK;
    return fr_fail(err, FR_E_INTERNAL, "it is wrong: output \"%s\" has a relative error of %.1e",
                   got->name, error);
}

static fr_status check_tuned(const job *j, const runner *sides, fr_error *err) {
    const fr_arrays *outputs = &j->race->sample->outputs;
    for (int i = 0; i < outputs->count; i++) {
        const fr_array *untuned = fr_context_output(sides[UNTUNED].context, i);
        bool departs = check_output(j->race, untuned, &outputs->at[i], NULL) != FR_OK;
        j->result->departs |= departs;
        FR_TRY(check_output(j->race, fr_context_output(sides[TUNED].context, i),
                            departs ? untuned : &outputs->at[i], err));
    }
    return FR_OK;
}

static fr_status check_alone(fr_arena *arena, void *context, fr_error *err) {
    const fr_race *race = context;
    runner r;
    FR_TRY(start_runner(arena, race, race->tuned, &r, err));
    for (int i = 0; i < race->sample->outputs.count; i++)
        FR_TRY(
            check_output(race, fr_context_output(r.context, i), &race->sample->outputs.at[i], err));
    return FR_OK;
}

fr_status fr_run_sample(fr_arena *arena, const fr_race *race, fr_error *err) {
    return fr_run_child(arena, &(fr_child){check_alone, (void *)race, .seconds = race->limit}, err);
}

/* ---- Timing. */

static fr_status run_lap(runner *r, int runs, fr_error *err) {
    int spaces = r->race->spaces;
    fr_context_set_profiling(r->context, spaces > 0);
    double start = fr_seconds();
    for (int i = 0; i < runs; i++) FR_TRY(run(r, err));
    r->lap[spaces] = (fr_seconds() - start) / runs;
    memset(r->lap, 0, (size_t)spaces * sizeof *r->lap);
    for (int i = 0; i < r->step_count; i++)
        if (r->space_of_step[i] >= 0)
            r->lap[r->space_of_step[i]] += fr_context_step_time(r->context, i)->seconds / runs;
    return FR_OK;
}

/* Each space's quickest lap counts: the first must win the caches back from the other side, and
 * whatever else the machine does can only add time. */
static fr_status run_heat(runner *r, int heat, double run_seconds, fr_error *err) {
    int row = r->race->spaces + 1, runs = (int)ceil(shortest_lap / fmax(run_seconds, 1e-8));
    int laps = run_seconds < short_run ? 4 : run_seconds < long_run ? 2 : 1;
    double *best = &r->heats[heat * row];
    for (int i = 0; i < row; i++) best[i] = INFINITY;
    for (int lap = 0; lap < laps; lap++) {
        FR_TRY(run_lap(r, runs, err));
        for (int i = 0; i < row; i++) best[i] = fmin(best[i], r->lap[i]);
    }
    return FR_OK;
}

static double median(double *values, int count) {
    fr_sort_doubles(values, count);
    return (values[count / 2] + values[(count - 1) / 2]) / 2;
}

/* Each heat is compared with the other side's next to it, so that a drift cancels. */
static fr_timing summarise(const runner *sides, int column, int heats) {
    const double error_of_median = 1.86; /* of normal values, in median absolute deviations */
    double times[MOST_HEATS], changes[MOST_HEATS];
    for (int heat = 0; heat < heats; heat++) {
        int at = heat * (sides->race->spaces + 1) + column;
        times[heat] = sides[UNTUNED].heats[at];
        if (times[heat] <= 0 || sides[TUNED].heats[at] <= 0) return (fr_timing){0};
        changes[heat] = log(sides[TUNED].heats[at] / times[heat]);
    }
    fr_timing timing = {median(times, heats), median(changes, heats)};
    for (int heat = 0; heat < heats; heat++) changes[heat] = fabs(changes[heat] - timing.change);
    timing.noise = error_of_median * median(changes, heats) / sqrt(heats - 1);
    return timing;
}

static fr_status take_turns(const job *j, runner *sides, fr_error *err) {
    const fr_race *race = j->race;
    FR_TRY(run_lap(&sides[UNTUNED], 1, err));
    double run_seconds = sides[UNTUNED].lap[race->spaces], end = fr_seconds() + race->seconds;
    int heats = 0;
    for (; heats < MOST_HEATS && (heats < race->heats || fr_seconds() < end); heats++)
        for (int turn = 0; turn < SIDES; turn++)
            FR_TRY(run_heat(&sides[(heats + turn) % SIDES], heats, run_seconds, err));
    for (int i = 0; i < race->spaces; i++) j->result->spaces[i] = summarise(sides, i, heats);
    j->result->whole = summarise(sides, race->spaces, heats);
    return FR_OK;
}

static fr_status race_both(fr_arena *arena, void *context, fr_error *err) {
    const job *j = context;
    runner sides[SIDES];
    FR_TRY(start_runner(arena, j->race, j->race->untuned, &sides[UNTUNED], err));
    FR_TRY(start_runner(arena, j->race, j->race->tuned, &sides[TUNED], err));
    FR_TRY(check_tuned(j, sides, err));
    return take_turns(j, sides, err);
}

static size_t result_size(int spaces) {
    return sizeof(fr_race_result) + (size_t)spaces * sizeof(fr_timing);
}

fr_race_result *fr_new_race_result(fr_arena *arena, int spaces) {
    return fr_alloc(arena, 1, result_size(spaces));
}

fr_status fr_run_race(fr_arena *arena, const fr_race *race, fr_race_result **result,
                      fr_error *err) {
    job j = {race, *result = fr_new_race_result(arena, race->spaces)};
    fr_child child = {race_both, &j, j.result, result_size(race->spaces), race->limit};
    return fr_run_child(arena, &child, err);
}
