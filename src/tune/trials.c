#include "tune/trials.h"

#include "tune/check.h"
#include "tune/records_io.h"
#include "tune/remote.h"

/* Tests all of a plan's candidates at once, and notes that they passed. */
typedef fr_status (*test_fn)(fr_arena *arena, fr_trials *t, fr_plan plan, fr_error *err);

static bool is_untried(const fr_candidate *c) { return c && !c->trials && !c->fault; }

/* The first timing of the untuned model may have fallen in a bad second. */
static void keep_least(double *seconds, fr_timing timing) {
    if (timing.untuned > 0 && timing.untuned < *seconds) *seconds = timing.untuned;
}

static fr_status note_timings(fr_arena *arena, fr_trials *t, fr_plan plan,
                              const fr_race_result *result, fr_error *err) {
    keep_least(&t->runner->run_seconds, result->whole);
    FR_EACH (space, t->runner->spaces.all) {
        fr_candidate *c = plan[(*space)->number];
        fr_timing timing = result->spaces[(*space)->number];
        keep_least(&(*space)->seconds, timing);
        if (!c || timing.untuned <= 0) continue;
        fr_record record = fr_record_of(arena, &t->runner->spaces, *space, FR_TRIAL, c);
        fr_set_times(&record, *space, timing);
        FR_TRY(fr_append_record(arena, t->records, &record, err));
        t->report->candidates += is_untried(c);
        fr_add_timing(c, timing);
    }
    return FR_OK;
}

static fr_status time_plan(fr_arena *arena, fr_trials *t, fr_plan plan, fr_error *err) {
    fr_race_result *result;
    FR_TRY(fr_try_plan(arena, t->runner, plan, &result, err));
    return note_timings(arena, t, plan, result, err);
}

static fr_status check_plan(fr_arena *arena, fr_trials *t, fr_plan plan, fr_error *err) {
    FR_TRY(fr_check_plan(arena, t->runner, plan, err));
    for (int i = 0; i < t->runner->spaces.all.count; i++)
        if (plan[i]) plan[i]->checked = true;
    return FR_OK;
}

/* ---- Blame. */

static fr_status reject(fr_arena *arena, fr_trials *t, fr_plan alone, fr_error *err) {
    const fr_workload_model *s = &t->runner->subject;
    int number = 0;
    while (!alone[number]) number++;
    fr_candidate *c = alone[number];
    t->report->candidates += is_untried(c);
    t->report->rejected++;
    fr_record record =
        fr_record_of(arena, &t->runner->spaces, t->runner->spaces.all.at[number], FR_TRIAL, c);
    record.fault = c->fault = fr_fault_text(s->arena, err);
    fr_warn(s, fr_format(arena, "rejected \"%s\" for %s: %s", c->name, record.workload, c->fault));
    return fr_append_record(arena, t->records, &record, err);
}

static fr_status sift(fr_arena *arena, fr_trials *t, test_fn test, fr_plan plan, fr_error *err);

/* The plan has failed, with `err`. A candidate is rejected only when it fails alone, so the others
 * are halved until one does. Those that have passed a trial are let off, if there are others. */
static fr_status blame(fr_arena *arena, fr_trials *t, test_fn test, fr_plan plan, fr_error *err) {
    const fr_spaces *spaces = &t->runner->spaces;
    if (fr_plan_size(spaces, plan) == 1) return reject(arena, t, plan, err);
    bool has_untried = false;
    for (int i = 0; i < spaces->all.count; i++) has_untried |= is_untried(plan[i]);
    fr_plan halves[2] = {fr_new_plan(arena, spaces), fr_new_plan(arena, spaces)};
    for (int i = 0, suspects = 0; i < spaces->all.count; i++)
        if (has_untried ? is_untried(plan[i]) : plan[i] != NULL)
            halves[suspects++ % 2][i] = plan[i];
    FR_TRY(sift(arena, t, test, halves[0], err));
    return sift(arena, t, test, halves[1], err);
}

static fr_status sift(fr_arena *arena, fr_trials *t, test_fn test, fr_plan plan, fr_error *err) {
    if (fr_plan_size(&t->runner->spaces, plan) == 0) return FR_OK;
    fr_arena *scratch = fr_arena_child(arena);
    fr_status status = test(scratch, t, plan, err);
    fr_arena_release(scratch);
    return fr_blames_candidates(status) ? blame(arena, t, test, plan, err) : status;
}

fr_status fr_check_candidates(fr_arena *arena, fr_trials *t, fr_plan plan, fr_error *err) {
    return sift(arena, t, check_plan, plan, err);
}

/* ---- Trials, here or elsewhere. */

/* A plan that is lost with its worker may be proposed again. */
static fr_status take_result(fr_arena *arena, fr_trials *t, fr_plan plan, const char *text,
                             fr_error *err) {
    const fr_spaces *spaces = &t->runner->spaces;
    for (int i = 0; !text && i < spaces->all.count; i++)
        if (is_untried(plan[i])) plan[i]->proposed = false;
    if (!text) return FR_OK;
    fr_race_result *result;
    if (fr_read_result(arena, spaces, text, &result, err) != FR_OK)
        return blame(arena, t, time_plan, plan, err);
    return note_timings(arena, t, plan, result, err);
}

static fr_status delegate(fr_arena *arena, fr_trials *t, const fr_plan *plans, int count,
                          double seconds, fr_error *err) {
    const char **trials = FR_NEW(arena, const char *, count);
    const char **results = FR_NEW(arena, const char *, count);
    for (int i = 0; i < count; i++)
        FR_TRY(fr_write_trial(arena, &t->runner->spaces, plans[i], &trials[i], err));
    t->options->delegate(t->options->user, trials, results, count, seconds);
    bool answered = false;
    for (int i = 0; i < count; i++) {
        FR_TRY(take_result(arena, t, plans[i], results[i], err));
        answered |= results[i] != NULL;
    }
    FR_TRY(fr_arena_poll(arena, err));
    if (answered) return FR_OK;
    t->options->workers = 0;
    fr_warn(&t->runner->subject, "no worker answers, so the search goes on here");
    return FR_OK;
}

fr_status fr_try_plans(fr_arena *arena, fr_trials *t, const fr_plan *plans, int count,
                       double seconds, fr_error *err) {
    if (t->options->workers) return delegate(arena, t, plans, count, seconds, err);
    for (int i = 0; i < count; i++) FR_TRY(sift(arena, t, time_plan, plans[i], err));
    return FR_OK;
}
