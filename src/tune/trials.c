#include "tune/trials.h"

#include "tune/check.h"
#include "tune/records_io.h"
#include "tune/remote.h"

/* Times or checks all candidates of a configuration at once, and stores the result if they pass. */
typedef fr_status (*test_fn)(fr_arena *arena, fr_trials *t, fr_config config, fr_error *err);

static bool is_untried(const fr_candidate *c) { return c && !c->trials && !c->fault; }

/* Keeps the fastest time of the untuned model, since the machine may have been busy at first. */
static void keep_fastest(double *seconds, fr_paired_time timing) {
    if (timing.baseline > 0 && timing.baseline < *seconds) *seconds = timing.baseline;
}

static fr_status note_timings(fr_arena *arena, fr_trials *t, fr_config config,
                              const fr_comparison_result *result, fr_error *err) {
    keep_fastest(&t->runner->run_seconds, result->whole);
    FR_EACH (space, t->runner->spaces.all) {
        fr_candidate *c = config[(*space)->number];
        fr_paired_time timing = result->spaces[(*space)->number];
        keep_fastest(&(*space)->seconds, timing);
        if (!c || timing.baseline <= 0) continue;
        fr_record record = fr_record_of(arena, &t->runner->spaces, *space, FR_TRIAL, c);
        fr_set_times(&record, *space, timing);
        FR_TRY(fr_append_record(arena, t->records, &record, err));
        t->report->candidates += is_untried(c);
        fr_add_timing(c, timing);
    }
    return FR_OK;
}

static fr_status time_config(fr_arena *arena, fr_trials *t, fr_config config, fr_error *err) {
    fr_comparison_result *result;
    FR_TRY(fr_run_trial(arena, t->runner, config, &result, err));
    return note_timings(arena, t, config, result, err);
}

static fr_status check_config(fr_arena *arena, fr_trials *t, fr_config config, fr_error *err) {
    FR_TRY(fr_check_config(arena, t->runner, config, err));
    for (int i = 0; i < t->runner->spaces.all.count; i++)
        if (config[i]) config[i]->checked = true;
    return FR_OK;
}

/* ---- Finding the candidate that made a configuration fail. */

/* `alone` has one candidate, which failed with `err`. */
static fr_status reject(fr_arena *arena, fr_trials *t, fr_config alone, fr_error *err) {
    const fr_workload_model *model = &t->runner->model;
    int number = 0;
    while (!alone[number]) number++;
    fr_candidate *c = alone[number];
    t->report->candidates += is_untried(c);
    t->report->rejected++;
    fr_record record =
        fr_record_of(arena, &t->runner->spaces, t->runner->spaces.all.at[number], FR_TRIAL, c);
    record.fault = c->fault = fr_fault_text(model->arena, err);
    fr_tune_warn(
        model, fr_format(arena, "rejected \"%s\" for %s: %s", c->name, record.workload, c->fault));
    return fr_append_record(arena, t->records, &record, err);
}

static fr_status test_or_bisect(fr_arena *arena, fr_trials *t, test_fn test, fr_config config,
                                fr_error *err);

/* The configuration has failed with `err`. A candidate is rejected only when it fails alone, so the
 * suspects are tested again in two halves. The suspects are the untried candidates, or all of them
 * if none is untried. */
static fr_status bisect(fr_arena *arena, fr_trials *t, test_fn test, fr_config config,
                        fr_error *err) {
    const fr_spaces *spaces = &t->runner->spaces;
    if (fr_config_size(spaces, config) == 1) return reject(arena, t, config, err);
    bool has_untried = false;
    for (int i = 0; i < spaces->all.count; i++) has_untried |= is_untried(config[i]);
    fr_config halves[2] = {fr_new_config(arena, spaces), fr_new_config(arena, spaces)};
    for (int i = 0, suspects = 0; i < spaces->all.count; i++)
        if (has_untried ? is_untried(config[i]) : config[i] != NULL)
            halves[suspects++ % 2][i] = config[i];
    FR_TRY(test_or_bisect(arena, t, test, halves[0], err));
    return test_or_bisect(arena, t, test, halves[1], err);
}

static fr_status test_or_bisect(fr_arena *arena, fr_trials *t, test_fn test, fr_config config,
                                fr_error *err) {
    if (fr_config_size(&t->runner->spaces, config) == 0) return FR_OK;
    fr_arena *scratch = fr_arena_child(arena);
    fr_status status = test(scratch, t, config, err);
    fr_arena_release(scratch);
    return fr_is_candidate_fault(status) ? bisect(arena, t, test, config, err) : status;
}

fr_status fr_check_candidates(fr_arena *arena, fr_trials *t, fr_config config, fr_error *err) {
    return test_or_bisect(arena, t, check_config, config, err);
}

/* ---- Trials on this machine or on workers. */

/* `text` is NULL if the worker was lost. The trial's new candidates may then be proposed again. */
static fr_status take_result(fr_arena *arena, fr_trials *t, fr_config config, const char *text,
                             fr_error *err) {
    const fr_spaces *spaces = &t->runner->spaces;
    for (int i = 0; !text && i < spaces->all.count; i++)
        if (is_untried(config[i])) config[i]->proposed = false;
    if (!text) return FR_OK;
    fr_comparison_result *result;
    if (fr_read_result(arena, spaces, text, &result, err) != FR_OK)
        return bisect(arena, t, time_config, config, err);
    return note_timings(arena, t, config, result, err);
}

static fr_status delegate(fr_arena *arena, fr_trials *t, const fr_config *configs, int count,
                          double seconds, fr_error *err) {
    const char **trials = FR_NEW(arena, const char *, count);
    const char **results = FR_NEW(arena, const char *, count);
    for (int i = 0; i < count; i++)
        FR_TRY(fr_write_trial(arena, &t->runner->spaces, configs[i], &trials[i], err));
    t->options->delegate(t->options->user, trials, results, count, seconds);
    bool answered = false;
    for (int i = 0; i < count; i++) {
        FR_TRY(take_result(arena, t, configs[i], results[i], err));
        answered |= results[i] != NULL;
    }
    FR_TRY(fr_arena_poll(arena, err));
    if (answered) return FR_OK;
    t->options->workers = 0;
    fr_tune_warn(&t->runner->model, "no worker answers, so the search goes on here");
    return FR_OK;
}

fr_status fr_run_trials(fr_arena *arena, fr_trials *t, const fr_config *configs, int count,
                        double seconds, fr_error *err) {
    if (t->options->workers) return delegate(arena, t, configs, count, seconds, err);
    for (int i = 0; i < count; i++) FR_TRY(test_or_bisect(arena, t, time_config, configs[i], err));
    return FR_OK;
}
