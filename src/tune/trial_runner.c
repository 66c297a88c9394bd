#include "tune/trial_runner.h"

#include <math.h>
#include <unistd.h>

#include "driver/write_artifact.h"

enum { HEATS_IN_TRIAL = 5, HEATS_IN_FINAL = 12 };

/* ---- Building. */

typedef struct stopwatch {
    const fr_arena *arena;
    double limit; /* in seconds, or 0 */
    double start;
    bool expired;
} stopwatch;

static bool keep_building(void *user, const char *stage, int64_t done, int64_t total) {
    stopwatch *w = user;
    w->expired |= stage && w->limit > 0 && fr_seconds() - w->start > w->limit;
    return fr_arena_poll(w->arena, NULL) == FR_OK && !w->expired;
}

static fr_status build(fr_arena *arena, const fr_trial_runner *runner, fr_request request,
                       const fr_imported *imported, const char *path, fr_error *err) {
    stopwatch w = {arena, runner->build_seconds > 0 ? 30 + 10 * runner->build_seconds : 0,
                   fr_seconds()};
    request.options.progress = keep_building;
    request.options.progress_user = &w;
    request.splitter = fr_objects_splitter(runner->objects);
    unlink(path); /* a file that is renamed over another is sent to the disk at once */
    fr_outfile *file;
    FR_TRY(fr_outfile_open(arena, path, FR_PRIVATE_FILE, &file, err));
    fr_status status = fr_write_artifact(arena, &request, imported, file, err);
    if (status == FR_OK) fr_objects_keep(runner->objects);
    if (status != FR_E_CANCELLED || !w.expired) return status;
    return fr_fail(err, FR_E_LIMIT, "it was not built within %.0f s", w.limit);
}

typedef struct follower {
    const fr_spaces *spaces;
    fr_plan plan; /* or NULL */
} follower;

/* A workload that only this plan makes is part of the candidate that made it, and has its tag. */
static const fr_choice *follow_plan(void *context, const fr_question *q) {
    const follower *f = context;
    const fr_space *space = fr_find_space(f->spaces, q->target_key, q->workload.text);
    if (!space) return NULL;
    fr_tag_answer(q, space);
    return f->plan && f->plan[space->number] ? &f->plan[space->number]->choice : NULL;
}

static fr_status build_plan(const fr_trial_runner *runner, fr_plan plan, const char *path,
                            fr_error *err) {
    fr_arena *arena = fr_arena_child(runner->subject.arena);
    fr_request request = runner->subject.request;
    request.adviser = (fr_adviser){follow_plan, &(follower){&runner->spaces, plan}};
    fr_imported imported;
    fr_status status = fr_import_model(arena, &request, &imported, err);
    if (status == FR_OK) status = build(arena, runner, request, &imported, path, err);
    fr_arena_release(arena);
    return status;
}

/* ---- Racing. */

/* A device compiles its kernels as they are loaded, and may have had the untuned ones cached. */
static double time_limit(const fr_trial_runner *runner, double seconds) {
    bool has_device = false;
    FR_EACH (space, runner->spaces.all)
        has_device |= (*space)->question.lowering.target->device != NULL;
    return (has_device ? 120 : 2) + 5 * (runner->race_seconds + seconds);
}

/* The dearer a build is, the more a steady timing of it is worth. */
static fr_race trial_race(const fr_trial_runner *runner) {
    return (fr_race){runner->untuned,
                     runner->tuned,
                     &runner->sample,
                     runner->subject.request.options.threads,
                     runner->spaces.all.count,
                     fmin(0.2 * runner->build_seconds, 1),
                     HEATS_IN_TRIAL,
                     time_limit(runner, 0),
                     .precision = fr_precision_of(&runner->subject.request.options)};
}

fr_status fr_try_plan(fr_arena *arena, fr_trial_runner *runner, fr_plan plan,
                      fr_race_result **result, fr_error *err) {
    FR_TRY(build_plan(runner, plan, runner->tuned, err));
    fr_race race = trial_race(runner);
    return fr_run_race(arena, &race, result, err);
}

/* Every trial has met the same untuned artifact, whose pages may have fallen badly. */
fr_status fr_race_plan(fr_arena *arena, fr_trial_runner *runner, fr_plan plan, double seconds,
                       fr_race_result **result, fr_error *err) {
    FR_TRY(build_plan(runner, NULL, runner->untuned, err));
    FR_TRY(build_plan(runner, plan, runner->tuned, err));
    fr_race race = trial_race(runner);
    race.spaces = 0;
    race.seconds = seconds;
    race.heats = HEATS_IN_FINAL;
    race.limit = time_limit(runner, seconds + runner->race_seconds);
    return fr_run_race(arena, &race, result, err);
}

fr_status fr_try_graph(fr_arena *arena, fr_trial_runner *runner, const fr_request *request,
                       fr_graph *g, const fr_sample *sample, fr_error *err) {
    FR_TRY(build(arena, runner, *request, &(fr_imported){.graph = g}, runner->tuned, err));
    fr_race race = trial_race(runner);
    race.sample = sample;
    race.spaces = 0;
    return fr_run_sample(arena, &race, err);
}

/* ---- Setting up. */

fr_status fr_open_trial_runner(fr_arena *arena, const char *path, const fr_options *options,
                               const fr_tune_options *tune_options, fr_trial_runner *runner,
                               fr_error *err) {
    const char *folder;
    *runner = (fr_trial_runner){0};
    FR_TRY(fr_open_workload_model(arena, path, options, tune_options, &runner->subject, err));
    FR_TRY(fr_survey(&runner->subject, &runner->spaces, err));
    FR_TRY(fr_temporary_folder(arena, &folder, err));
    runner->objects = fr_objects_new(arena, folder);
    runner->untuned = fr_format(arena, "%s/untuned.frl", folder);
    runner->tuned = fr_format(arena, "%s/tuned.frl", folder);
    return FR_OK;
}

static fr_status evaluate(fr_trial_runner *runner, fr_error *err) {
    fr_workload_model *s = &runner->subject;
    fr_imported imported;
    runner->sample.inputs = s->inputs;
    FR_TRY(fr_import_model(s->arena, &s->request, &imported, err));
    return fr_evaluate_sample(s->arena, imported.graph, &runner->sample, err);
}

static fr_status time_untuned(fr_trial_runner *runner, fr_error *err) {
    fr_race race = trial_race(runner);
    race.tuned = race.untuned;
    race.limit = 0;
    fr_race_result *result;
    fr_status status = fr_run_race(runner->subject.arena, &race, &result, err);
    if (err && fr_blames_candidates(status))
        return fr_fail(err, status, "cannot run the untuned model: %s", err->message);
    FR_TRY(status);
    FR_EACH (space, runner->spaces.all)
        (*space)->seconds = result->spaces[(*space)->number].untuned;
    runner->run_seconds = result->whole.untuned;
    runner->departs = result->departs;
    return FR_OK;
}

static double lap_since(double *start) {
    double before = *start;
    *start = fr_seconds();
    return *start - before;
}

fr_status fr_prepare_trial_runner(fr_trial_runner *runner, fr_error *err) {
    double start = fr_seconds();
    FR_TRY(evaluate(runner, err));
    runner->reference_seconds = lap_since(&start);
    FR_TRY(build_plan(runner, NULL, runner->untuned, err));
    runner->build_seconds = lap_since(&start);
    FR_TRY(time_untuned(runner, err));
    runner->race_seconds = lap_since(&start);
    return FR_OK;
}
